//! Installs and upgrades that Helm alone cannot do, or that Rancher cannot start.

use sandbox::{Chart, Cli, PodFault, Version};
use serde_json::json;

use crate::scene::*;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
fn a_release_with_a_kind_that_is_no_longer_served_is_upgraded_and_destroyed() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::on(version, Cli::Tofu);
        scene.install_crd("old.example/v1", "Gone", true);
        scene.install_crd("moved.example/v1beta1", "Moved", true);
        let with = |label: &str, api_version: &str, kind: &str| {
            app(label, &format!("values = yamlencode({{object = {{apiVersion = {api_version:?}, kind = {kind:?}}}}})"))
        };
        scene.apply(with("kept", "old.example/v1", "Gone") + &with("dropped", "moved.example/v1beta1", "Moved")).ok();
        scene.kube().delete(&format!("{CRDS}/gones.old.example"));
        let path = format!("{CRDS}/moveds.moved.example");
        let old = scene.kube().get(&path).unwrap()["spec"]["versions"][0].clone();
        let (mut unserved, mut new) = (old.clone(), old);
        unserved["served"] = json!(false);
        (new["name"], new["storage"]) = (json!("v1"), json!(false));
        scene.kube().patch(&path, json!({"spec": {"versions": [unserved, new]}}));
        let is_served = |api_version: &str| scene.kube().get(&format!("/apis/{api_version}")).is_some();
        scene.wait_until("discovery", || !is_served("old.example/v1") && !is_served("moved.example/v1beta1"));

        let workload = scene.workload("kept");
        scene.converge(provider(r#"timeout = "10s""#) + &app("kept", "")).says(&["Removed kinds corrected"]);
        assert_eq!((scene.workload("kept"), scene.release("shop", "dropped")), (workload, None));
        assert_eq!(scene.kube().get("/apis/moved.example/v1/namespaces/shop/moveds/dropped-object"), None);
        assert_eq!(scene.runs().len(), 4);
    }
}

#[test]
fn a_removed_built_in_api_and_a_chart_that_is_too_large_fail_at_once() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::bare(version, Cli::Tofu);
        scene.repo("stable").publish(Chart::new("web", "1.0.0").named("big").with_record_size(700_000, 1));
        scene.create_catalog("stable", &scene.repo("stable").url());
        let policy = web(r#"object = {apiVersion = "policy/v1beta1", kind = "PodSecurityPolicy"}"#, "");
        let big = |body: &str| app("big", &format!("chart_name = \"big\"; {body}"));
        let padded = big(r#"values = yamlencode({file = format("%600000s", "x")})"#);
        scene.apply(provider(r#"timeout = "20s"; helm_binary = "absent""#) + &policy + &padded).fails_with(&[
            "does not serve PodSecurityPolicy in policy/v1beta1",
            "turn that part of the chart off",
            "Chart and values are too large",
            "limit is 1024 KiB",
            "the values have 58",
        ]);
        assert_eq!(scene.runs(), ["install web"]);
        scene.apply(web("", "") + &big("")).ok();
    }
}

#[test]
fn a_scaled_deployment_blocks_neither_an_upgrade_nor_a_rollback_on_helm_4() {
    let scene = Scene::new();
    let deployment = "/apis/apps/v1/namespaces/shop/deployments/web";
    let scale = || scene.kube().patch(deployment, json!({"spec": {"replicas": 5}}));
    let config = |values: &str| web(&format!("deployment = true, {values}"), "atomic = true");
    scene.apply(config("")).ok();
    scale();
    scene.apply(config(r#"hooks = {pre-upgrade = {outcome = "fail"}}"#)).fails_with(&["was rolled back"]);
    scale();
    scene.converge(config("a = 1"));
    assert_eq!(scene.kube().get(deployment).unwrap()["spec"]["replicas"], 1);

    scene.kube().create("/api/v1/namespaces/shop/serviceaccounts", json!({"metadata": {"name": "web-object"}}));
    scene.apply(config(r#"object = {apiVersion = "v1", kind = "ServiceAccount"}"#)).fails_with(&["invalid ownership"]);
}

#[test]
fn a_failing_init_container_and_a_mistyped_project_are_named() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.apply(web("", r#"project_id = "p-defualt""#)).fails_with(&["Unknown project", "c-m-sandbox1:p-default"]);
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop"), None);
    scene.next_pods(PodFault::InitFails, 8);
    let config = web("", r#"project_id = "p-default""#);
    scene.apply(&config).fails_with(&["its pod failed before Helm could start"]);
    scene.apply(config).ok();
}

#[test]
fn a_failed_uninstall_blames_no_hook_that_the_chart_does_not_have() {
    let scene = Scene::with_service_account("shop");
    scene.converge(web("", ""));
    scene.kube().delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/shop-installer");
    scene.tf.destroy().fails_with(&["Helm could not uninstall", "is forbidden"]).never_says(&["`force_destroy"]);
}
