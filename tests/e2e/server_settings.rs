//! Rancher's settings, a cluster's registry, and flags that are not what they seem.

use sandbox::{CLUSTER, Cli, Fault, Rule, Version};
use serde_json::json;

use crate::scene::*;

#[test]
fn the_registry_survives_a_passing_refusal_and_ignores_one_for_some_machines() {
    let scene = Scene::new();
    scene.set_setting("system-default-registry", "server.example");
    let windows = json!({"config": {"system-default-registry": "windows.example"}, "machineLabelSelector": {}});
    let spec = json!({"rkeConfig": {"machineSelectorConfig": [windows]}});
    let body = json!({"metadata": {}, "spec": spec, "status": {"clusterName": CLUSTER}}).to_string();
    let provisioned = Fault::Reply { status: 200, content_type: "application/json".into(), body };
    scene.inject(Rule::on("GET", "provisioning.cattle.io.clusters").times(100).then(provisioned));
    let registry = |name| scene.values(name)["global"]["cattle"]["systemDefaultRegistry"].clone();
    scene.apply(app("first", "")).ok();
    assert_eq!(registry("first"), "server.example");

    scene.tf.write(app("first", "") + &app("second", "")).run(&["plan", "-out=plan"]).ok();
    scene.inject(Rule::on("GET", "/v3/settings/system-default-registry").times(2).then(Fault::Forbidden));
    scene.tf.run(&["apply", "plan"]).ok().never_says(&["Warning"]);
    assert_eq!(registry("second"), "server.example");
}

#[test]
fn prime_flags_are_off_and_flags_without_an_object_have_their_default() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let flags = r#"wait_for { features = { cluster-autoscaling = false, provisioningv2 = true, auth = true } }"#;
    scene.apply(sync(&format!("{flags}; timeouts {{ create = \"30s\" }}"))).ok();
    let refused = scene.apply(feature("cluster-autoscaling", "value = true"));
    refused.fails_with(&["needs Rancher Prime", "Set `value = false`"]);
    scene.converge(feature("cluster-autoscaling", "value = false"));
    assert_eq!(scene.restarts(), 0);
}
