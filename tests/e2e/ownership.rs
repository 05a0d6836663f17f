//! Destroy removes only what the resource owns, and recovery deletes no workload.

use sandbox::{Cli, Version};
use serde_json::json;

use crate::scene::*;

fn replaced_and_renamed(cli: Cli) {
    let scene = Scene::on(Version::V2_15, cli);
    let config = web("", "lifecycle { create_before_destroy = true }");
    scene.converge(&config);
    let workload = scene.workload("web");
    scene.tf.run(&["apply", "-auto-approve", "-replace", WEB]).ok().says(&["Release left installed"]);
    scene.converge(web("", ""));

    let renamed =
        |label: &str, values| web(values, r#"name = "web""#).replacen("\"web\" {", &format!("{label:?} {{"), 1);
    scene.converge(renamed("second", "")).says(&["renamed without `moved`", "Release left installed"]);
    scene
        .apply(renamed("third", "replicas = 3"))
        .fails_with(&["differs from this configuration", "It was left installed"]);
    assert_eq!((scene.workload("web"), scene.runs()), (workload, vec!["install web".to_owned()]));

    scene.apply(provider("")).ok();
    assert_eq!(scene.workload("web"), None, "the last owner may destroy it");
}

#[test]
fn replacing_or_renaming_keeps_the_workload_under_tofu() {
    replaced_and_renamed(Cli::Tofu);
}

#[test]
fn replacing_or_renaming_keeps_the_workload_under_terraform() {
    replaced_and_renamed(Cli::Terraform);
}

#[test]
fn a_release_that_another_state_has_taken_is_only_forgotten() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let other = scene.workspace(Cli::Terraform, PROVIDER);
    other.write(web("", "")).apply().ok();
    // The stamp outlasts Helm's own rewriting of the records.
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values"]));
    scene.tf.destroy().ok().says(&["now belongs to another resource"]);
    assert!(scene.workload("web").is_some());
    other.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn a_strangers_release_survives_refusal_and_a_failed_adoption() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    assert!(scene.by_hand("web", "1.0.0", &[]));
    assert!(!scene.by_hand("broken", "1.0.0", &["--set", "hooks.post-install.outcome=fail"]));
    let workloads = || ["web", "broken"].map(|name| scene.workload(name).unwrap());
    let before = workloads();
    let both = |body: &str| app("web", body) + &app("broken", body);
    scene.apply(both("")).fails_with(&["c-m-sandbox1.shop/web", "c-m-sandbox1.shop/broken", "adopt_existing"]);
    assert_eq!(scene.runs(), [""; 0]);

    let failing =
        r#"values = yamlencode({hooks = {post-install = {outcome = "fail"}, post-upgrade = {outcome = "fail"}}})"#;
    scene.apply(both(&format!("adopt_existing = true; {failing}"))).fails_with(&["Helm failed"]);
    assert_eq!(scene.tf.state()["resources"], json!([]));
    scene.converge(both("adopt_existing = true"));
    assert_eq!(workloads(), before);
    assert_eq!(scene.release("shop", "web").unwrap().version, "1.0.0", "an installed version stays");
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn take_ownership_adopts_objects_and_a_failure_spares_them() {
    for version in [Version::V2_6, Version::V2_15] {
        let scene = Scene::on(version, Cli::Tofu);
        scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "shop"}}));
        scene.kube().create("/api/v1/namespaces/shop/configmaps", json!({"metadata": {"name": "web"}}));
        let workload = scene.workload("web");
        scene.apply(web("", "")).fails_with(&["invalid ownership metadata"]);
        let failing = r#"hooks = {post-install = {outcome = "fail"}}"#;
        scene.apply(web(failing, "take_ownership = true; atomic = true")).fails_with(&["Helm failed"]);
        let fresh = app("fresh", r#"take_ownership = true; namespace = "new"; project_id = "p-default""#);
        scene.converge(web("", "take_ownership = true") + &fresh);
        assert_eq!(scene.workload("web"), workload);
        let namespace = scene.kube().get("/api/v1/namespaces/new").unwrap();
        assert_eq!(namespace["metadata"]["annotations"]["field.cattle.io/projectId"], "c-m-sandbox1:p-default");
    }
}
