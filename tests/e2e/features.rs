//! Feature flags, and the restarts that they cause.

use sandbox::{Cli, Version};
use serde_json::{Value, json};

use crate::scene::*;

const EMBEDDED: &str = "embedded-cluster-api";
const FLAG: &str = "rancherapps_feature.flag";

fn value(scene: &Scene, name: &str) -> Value {
    scene.feature(name).unwrap()["spec"]["value"].clone()
}

#[test]
fn a_restart_is_waited_out_and_destroy_restores_the_earlier_value() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    scene.apply(feature("fleet", "value = true")).ok();
    assert_eq!(scene.restarts(), 0, "the effective value did not change");
    scene.apply(feature("fleet", "value = false")).ok();
    assert_eq!((value(&scene, "fleet"), scene.restarts(), scene.is_serving()), (json!(false), 1, true));
    scene.tf.plan().unchanged();
    scene.tf.destroy().ok();
    assert_eq!((value(&scene, "fleet"), scene.restarts(), scene.is_serving()), (json!(null), 2, true));
    assert_eq!(scene.feature("fleet").unwrap()["status"]["default"], true, "the status survives the writes");
}

#[test]
fn dynamic_locked_and_imported_flags() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let path = "/apis/management.cattle.io/v3/features/legacy";
    scene.kube().patch(path, json!({"spec": {"value": true}}));
    scene.tf.write(feature("legacy", "value = true")).run(&["import", FLAG, "legacy"]).ok();
    scene.tf.plan().unchanged();
    scene.converge(feature("legacy", "value = false"));
    scene.kube().patch(path, json!({"spec": {"value": true}}));
    scene.tf.plan().changed();
    scene.tf.apply().ok();
    scene.tf.destroy().ok();
    assert_eq!((value(&scene, "legacy"), scene.restarts()), (json!(true), 0));

    scene.lock_feature("harvester", true);
    scene.apply(feature("harvester", "value = false")).fails_with(&["locked the feature \"harvester\" at true"]);
}

#[test]
fn embedded_cluster_api_goes_off_only_once_the_crds_exist() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    scene.apply(feature(EMBEDDED, "value = false")).fails_with(&[
        "does not start again",
        "Cluster, Machine",
        "force = true",
    ]);
    assert_eq!((scene.feature(EMBEDDED), scene.restarts()), (None, 0));
    scene.install_capi_crds();
    scene.converge(feature(EMBEDDED, "value = false"));
    assert_eq!((value(&scene, EMBEDDED), scene.restarts(), scene.is_serving()), (json!(false), 1, true));
    scene.tf.destroy().ok();
    assert_eq!((scene.feature(EMBEDDED), scene.restarts(), scene.is_serving()), (None, 2, true));
}

#[test]
fn the_guard_covers_destroy_and_force_lifts_it() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    scene.install_capi_crds();
    scene.converge(feature(EMBEDDED, "value = false"));
    // As if someone else had turned it off.
    let ours = json!({"metadata": {"annotations": null}});
    scene.kube().patch(&format!("/apis/management.cattle.io/v3/features/{EMBEDDED}"), ours);
    scene.tf.run(&["state", "rm", FLAG]).ok();
    scene.converge(feature(EMBEDDED, "value = true"));
    scene.kube().delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/machines.cluster.x-k8s.io");
    scene.wait_until("the CRD to go", || scene.kube().get("/apis/cluster.x-k8s.io/v1beta1/machines").is_none());
    scene.tf.destroy().fails_with(&["Not found on the local cluster: Machine."]);
    assert_eq!(value(&scene, EMBEDDED), true);

    scene.converge(feature(EMBEDDED, r#"value = true; force = true; timeouts { delete = "6s" }"#));
    scene.tf.destroy().fails_with(&["for Rancher to answer again"]);
    assert_eq!((value(&scene, EMBEDDED), scene.is_serving()), (json!(false), false));
}

#[test]
fn a_restart_that_never_comes_counts_as_done() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.converge(feature("flete", "value = true")).says(&["Unknown feature", "Similar names: fleet"]);
    assert_eq!((value(&scene, "flete"), scene.restarts()), (json!(true), 0));
}
