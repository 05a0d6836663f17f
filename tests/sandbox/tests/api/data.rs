//! What a guard against data loss looks at: claims, Fleet's lists of objects, and which Rancher this is.

use sandbox::{CLUSTER, Sandbox, Token, Version};
use serde_json::json;

use crate::client::Client;

#[test]
fn a_scoped_token_reads_the_uuid_of_its_cluster_but_not_that_of_the_install() {
    let sandbox = Sandbox::start(Version::V2_15);
    let (member, scoped) = (Client::new(&sandbox, Token::Member), Client::new(&sandbox, Token::ClusterScoped));
    assert_eq!(member.json("/v3/settings/install-uuid")["value"].as_str().unwrap().len(), 36);
    assert_eq!(scoped.get("/v3/settings/install-uuid").0, 401);
    assert_eq!(scoped.json(&format!("/v3/clusters/{CLUSTER}"))["uuid"].as_str().unwrap().len(), 36);
}

#[test]
fn the_store_keeps_its_password_and_helm_deletes_its_bound_claim() {
    let sandbox = Sandbox::start(Version::V2_15);
    let repo = sandbox.repo("stable").url();
    let upgrade = |value| sandbox.helm(&["upgrade", "--install", "db", "store", "--repo", &repo, "--set", value]);
    let get = |path| sandbox.kube().get(&format!("/api/v1/namespaces/default/{path}"));
    upgrade("label=first").ok();
    sandbox.bind_claim("default", "db-data");
    let password = get("secrets/db").unwrap()["data"]["password"].take();

    assert!(!upgrade("label=not valid").success);
    upgrade("label=second").ok();
    assert_eq!(get("secrets/db").unwrap()["data"]["password"], password);
    assert_eq!(get("persistentvolumeclaims/db-data").unwrap()["status"]["phase"], "Bound");

    upgrade("persistence=false").ok();
    assert_eq!((get("secrets/db"), get("persistentvolumeclaims/db-data")), (None, None));
}

#[test]
fn a_helm_op_lists_its_claim_with_the_clusters_that_have_it() {
    let sandbox = Sandbox::start(Version::V2_15);
    sandbox.start_fleet();
    sandbox.bind_all_claims();
    let helm_ops = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default/helmops";
    let helm = json!({"repo": sandbox.repo("stable").url(), "chart": "store", "version": "1.0.0"});
    let helm_op = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp", "metadata": {"name": "db"},
        "spec": {"helm": helm, "defaultNamespace": "shop", "targets": [{"clusterSelector": {}}]},
    });
    sandbox.kube().create(helm_ops, helm_op);
    let resources = || sandbox.kube().get(&format!("{helm_ops}/db")).unwrap()["status"]["resources"].take();
    sandbox.wait_until("the claim to be ready", || resources()[1]["state"] == "Ready");
    let claim = json!({
        "apiVersion": "v1", "id": "shop/db-data", "kind": "PersistentVolumeClaim", "name": "db-data",
        "namespace": "shop", "perClusterState": {"ready": ["fleet-default/staging-prov"]}, "state": "Ready",
        "type": "persistentvolumeclaim",
    });
    assert_eq!(resources()[1], claim);
}
