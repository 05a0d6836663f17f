//! Releases whose records, or whose App, stand in the way of a repair or a destroy.

use sandbox::{CLUSTER, Chart, Cli, Token, Version};
use serde_json::json;

use crate::scene::*;

const RECORDS: &str = "/api/v1/namespaces/shop/secrets/sh.helm.release.v1";

/// The usual cure for a stuck release, after which Rancher has no App for it.
fn delete_a_newer_record(scene: &Scene) {
    assert!(!scene.by_hand("web", "1.1.0", &["--set", "hooks.pre-upgrade.outcome=fail"]));
    scene.wait_idle();
    scene.kube().delete(&format!("{RECORDS}.web.v2"));
    scene.wait_until("the App to go", || {
        scene.kube().get("/apis/catalog.cattle.io/v1/namespaces/shop/apps/web").is_none()
    });
}

#[test]
fn a_release_without_an_app_is_destroyed() {
    let scene = Scene::new();
    scene.converge(provider(r#"timeout = "10s""#) + &web("", ""));
    delete_a_newer_record(&scene);
    scene.tf.destroy().ok();
    assert_eq!((scene.workload("web"), scene.release("shop", "web")), (None, None));
}

#[test]
fn a_token_without_secrets_does_not_take_a_missing_app_for_an_uninstall() {
    let scene = Scene::with_service_account("shop");
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::MemberWithoutSecrets));
    scene.converge(web("", ""));
    delete_a_newer_record(&scene);
    scene.tf.destroy().fails_with(&["Release has no App", "kubectl annotate secret --namespace shop"]);

    scene.kube().patch(&format!("{RECORDS}.web.v1"), json!({"metadata": {"annotations": {"republish": "1"}}}));
    scene.wait_idle();
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn an_imported_release_from_a_catalog_with_a_service_account_is_destroyed() {
    let scene = Scene::with_service_account("default");
    // As Rancher's interface installs it.
    let chart = Chart::new("web", "4.0.0").annotate("catalog.cattle.io/ui-source-repo-type", "cluster");
    scene.repo("stable").publish(chart.annotate("catalog.cattle.io/ui-source-repo", "stable"));
    assert!(scene.by_hand("web", "4.0.0", &[]));
    scene.tf.write(app("web", "")).run(&["import", WEB, &format!("{CLUSTER}.shop/web")]).ok();
    scene.tf.destroy().ok();
    assert_eq!((scene.workload("web"), scene.runs()), (None, vec!["uninstall web".to_owned()]));
}

#[test]
fn a_record_too_large_for_json_is_adopted_and_repaired() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.repo("stable").publish(Chart::new("web", "4.0.0").with_record_size(830_000, 1));
    scene.create_catalog("stable", &scene.repo("stable").url());
    assert!(scene.by_hand("web", "4.0.0", &[]));
    let config = |values: &str| {
        let timeouts = "timeouts {\ncreate = \"60s\"\nupdate = \"90s\"\n}";
        app("web", &format!("adopt_existing = true; values = yamlencode({{{values}}}); {timeouts}"))
    };
    scene.converge(config(""));
    assert_eq!(scene.runs(), [""; 0]);

    let apply = scene.begin(config(r#"hooks = {pre-upgrade = {hold = "gate"}}"#));
    scene.until_status("web", "pending-upgrade");
    scene.delete_running_pods();
    scene.release_hold("gate");
    apply.wait().ok().says(&["Release repaired"]);
    assert_eq!(scene.statuses("web"), ["superseded", "failed", "deployed"]);
}
