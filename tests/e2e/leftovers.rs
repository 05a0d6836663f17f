//! What Helm itself gets wrong: it leaves what a failed revision has added, and deletes a claim that is a hook.

use sandbox::{Chart, Cli, Version};
use serde_json::{Value, json};

use crate::data_kept::CLAIM;
use crate::scene::*;

on_local_helms!(
    atomic_replaces_the_stuck_pod_of_a_stateful_set,
    the_next_upgrade_removes_what_a_failed_one_has_added,
    a_claim_that_becomes_a_hook_is_not_deleted
);

const OBJECTS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: extra}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec:
      containers: [{name: a, image: sandbox/run}]
      {{- if .Values.slip }}
      nodeSelector: {pool: mistyped}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: debug}}
      {{- end }}
"#;

#[test]
fn the_next_upgrade_removes_what_a_failed_one_has_added() {
    let scene = Scene::with_pods(Version::V2_9);
    let repository = scene.repo("own");
    repository.publish(Chart::new("web", "1.0.0").file("templates/extra.yaml", OBJECTS));
    scene.create_catalog("own", &repository.url());
    let config = |values: &str| web(values, r#"repo_name = "own"; fail_after = "15s""#);
    let selector = || -> Value {
        let deployment = scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/extra");
        deployment.unwrap()["spec"]["template"]["spec"]["nodeSelector"].take()
    };
    scene.apply(config("")).ok();
    scene.apply(config("slip = true")).fails_with(&["didn't match"]);
    assert!(selector() == json!({"pool": "mistyped"}) && scene.uid("configmaps/debug").is_some());

    scene.converge(config("")).never_says(&["Warning"]);
    assert_eq!((selector(), scene.uid("configmaps/debug")), (Value::Null, None));
}

#[test]
fn atomic_replaces_the_stuck_pod_of_a_stateful_set() {
    let scene = Scene::with_pods(Version::V2_15);
    let config = |values: &str| {
        workload("web", &format!(r#"kind = "StatefulSet", {values}"#), r#"fail_after = "3s"; atomic = true"#)
    };
    scene.apply(config("")).ok();
    scene.apply(config(r#"image = "sandbox/missing", service = "ClusterIP""#)).fails_with(&["Upgrade was rolled back"]);
    let pod = scene.kube().get("/api/v1/namespaces/shop/pods/web-0").unwrap();
    assert_eq!((&pod["status"]["phase"], scene.uid("services/web")), (&json!("Running"), None));
}

#[test]
fn a_claim_that_becomes_a_hook_is_not_deleted() {
    let claim = |annotations: &str| {
        let spec = &CLAIM[CLAIM.find("spec:").unwrap()..CLAIM.rfind('}').unwrap()];
        format!(
            "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: db-data\n  annotations: {annotations}\n{spec}\n"
        )
    };
    let versions = [("1.0.0", "{}"), ("2.0.0", r#"{helm.sh/hook: "pre-install,pre-upgrade"}"#)];
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let repository = scene.repo("own");
    for (version, annotations) in versions {
        let chart = Chart::new("web", version).file("templates/claim.yaml", &claim(annotations));
        repository.publish(chart);
    }
    scene.create_catalog("stable", &repository.url());
    scene.bind_all_claims();
    let at = |version: &str| app("web", &format!("chart_version = {version:?}"));
    scene.apply(at("1.0.0")).ok();
    scene.apply(at("2.0.0")).fails_with(&["db-data has data", "helm.sh/hook"]).never_says(&["Data was kept"]);
    let claim = scene.kube().get("/api/v1/namespaces/shop/persistentvolumeclaims/db-data").unwrap();
    assert_eq!(claim["metadata"]["deletionTimestamp"], Value::Null);
    scene.converge(at("1.0.0"));
}
