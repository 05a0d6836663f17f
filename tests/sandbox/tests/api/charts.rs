//! The charts and the repositories, under real Helm.

use sandbox::Outcome::{Failed, Succeeded};
use sandbox::{Sandbox, Token, Version};
use serde_json::json;

use crate::client::{Client, assert_ends};

fn with_catalog(version: Version) -> Sandbox {
    let sandbox = Sandbox::start(version);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    sandbox
}

#[test]
fn hooks_and_workloads_end_under_every_helm() {
    for version in Version::ALL {
        let sandbox = with_catalog(version);
        let client = Client::new(&sandbox, Token::Admin);
        let values = json!({"deployment": true, "hooks": {"pre-install": {}, "pre-delete": {"outcome": "fail"}}});
        let passed = client.install("stable", "web", "good", values);
        assert_ends(&passed, Succeeded, "good says hello");
        let failed = client.install("stable", "web", "bad", json!({"hooks": {"post-install": {"outcome": "fail"}}}));
        assert_ends(&failed, Failed, "post-install");
        assert_ends(&client.uninstall("good"), Failed, "Error");
        assert_eq!(sandbox.release("shop", "good").unwrap().status, "uninstalling");
        assert_ends(&client.install("stable", "ingress", "ingress", json!({})), Succeeded, "deployed");
        for run in sandbox.helm_runs() {
            assert!(run.ended.unwrap() - run.started < std::time::Duration::from_secs(45), "{run:#?}");
        }
    }
}

#[test]
fn turtles_needs_the_feature_kind_and_restarts_rancher() {
    let sandbox = with_catalog(Version::V2_9);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.remove_feature_crd();
    assert_ends(
        &client.install("stable", "rancher-turtles", "turtles", json!({})),
        Failed,
        "no matches for kind \"Feature\"",
    );
    assert_ends(&client.uninstall("turtles"), Failed, "CAPIProvider");
    sandbox.kube().delete("/api/v1/namespaces/shop/secrets/sh.helm.release.v1.turtles.v1");
    sandbox.install_feature_crd();
    assert_ends(&client.install("stable", "rancher-turtles", "turtles", json!({})), Succeeded, "deployed");
    assert_eq!(sandbox.restarts(), 1);
    sandbox.wait_until("the server", || sandbox.is_serving());
    assert_ends(&client.uninstall("turtles"), Succeeded, "uninstalled");
}

#[test]
fn a_companion_brings_its_kind_and_a_webhook_must_answer() {
    let sandbox = with_catalog(Version::V2_15);
    let client = Client::new(&sandbox, Token::Admin);
    let charts =
        ["widgets-crd", "widgets"].map(|name| json!({"chartName": name, "version": "2.0.0", "releaseName": name}));
    let body = json!({"namespace": "widgets-system", "wait": true, "charts": charts});
    client.start("/v1/catalog.cattle.io.clusterrepos/stable?action=install", body);
    assert_ends(&client.last_run(), Succeeded, "NAME: widgets");

    let webhook = sandbox.webhook();
    assert_ends(&client.install("stable", "web", "early", json!({"webhook": true})), Failed, "failed calling webhook");
    webhook.start();
    assert_ends(&client.install("stable", "web", "late", json!({"webhook": true})), Succeeded, "deployed");

    let index = |query| client.get(&format!("/v1/catalog.cattle.io.clusterrepos/stable?link=index{query}")).1;
    assert!(!index("").contains("future") && index("&skipFilter=true").contains("future"));
}

#[test]
fn git_and_oci_repositories_index_and_install() {
    let sandbox = Sandbox::start(Version::V2_9);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.create_catalog("git", &sandbox.git_repo("charts").url());
    let oci = sandbox.oci_repo();
    sandbox.add_basic_auth_secret("default", "login", &oci.username, &oci.password);
    let secret = json!({"namespace": "default", "name": "login"});
    sandbox.create_catalog_with("oci", json!({"url": oci.url(), "insecurePlainHttp": true, "clientSecret": secret}));
    for repo in ["git", "oci"] {
        assert_ends(&client.install(repo, "web", repo, json!({})), Succeeded, "deployed");
    }
}

#[test]
fn members_have_only_their_projects_rights() {
    let sandbox = with_catalog(Version::V2_9);
    let member = Client::new(&sandbox, Token::Member);
    assert_ends(&member.install("stable", "web", "web", json!({"deployment": true})), Succeeded, "deployed");
    assert_ends(&member.install("stable", "widgets-crd", "crd", json!({})), Failed, "forbidden");
    assert_eq!(member.get("/api/v1/namespaces/shop/secrets").0, 200);
    for path in ["/api/v1/nodes", "/api/v1/namespaces/cattle-system/pods", "/v3/clusters/c-unknown"] {
        assert_eq!(member.get(path).0, 403, "{path}");
    }

    let limited = Client::new(&sandbox, Token::MemberWithoutSecrets);
    assert_eq!(limited.get("/api/v1/namespaces/shop/secrets").0, 403);
    sandbox.add_service_account("default", "installer");
    let url = sandbox.repo("stable").url();
    sandbox.create_catalog_with(
        "lent",
        json!({"url": url, "serviceAccount": "installer", "serviceAccountNamespace": "default"}),
    );
    assert_ends(&limited.install("lent", "web", "lent", json!({})), Succeeded, "deployed");

    let scoped = Client::new(&sandbox, Token::ClusterScoped);
    assert_eq!(scoped.get("/v3/settings/server-version").0, 401);
    assert_eq!(scoped.get("/v1/catalog.cattle.io.apps/shop/web").0, 200);
}
