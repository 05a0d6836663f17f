//! Work that has ended is judged by how it ended: Jobs that remove themselves, and Helm under a frozen Operation.

use sandbox::{Fault, Rule, Version};
use serde_json::json;

use crate::manifests::{SHOP, config_map, manifest};
use crate::scene::*;

/// A Job that is deleted as soon as it has ended.
fn job(name: &str, image: &str, seconds: u8) -> String {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": image}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "backoffLimit": 0, "template": {"spec": pod}});
    let metadata = json!({"name": name, "annotations": {"sandbox/seconds": seconds.to_string()}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}).to_string()
}

#[test]
fn a_manifests_job_that_removes_itself_is_judged_once() {
    let scene = Scene::with_pods(Version::V2_15);
    let config =
        |more: &str| manifest("main", &format!("{SHOP}---\n{}\n---\n{more}\n", job("good", "sandbox/exit", 0)), "");
    scene.converge(config(&config_map("a", "")));
    let writes = scene.count("PATCH", "/jobs/good");

    scene
        .apply(config(&job("bad", "sandbox/crash", 4)))
        .fails_with(&["Job shop/bad", "it failed (BackoffLimitExceeded)"]);
    assert_eq!(scene.count("PATCH", "/jobs/good"), writes);

    scene.inject(Rule::on("GET", "/jobs?").times(usize::MAX).then(Fault::Forbidden));
    let apply = scene.begin(config(&job("unseen", "sandbox/exit", 200)));
    scene.until_it_says(&apply, "Job shop/unseen: it has not completed");
    scene.kube().delete("/apis/batch/v1/namespaces/shop/jobs/unseen?propagationPolicy=Background");
    apply.wait().fails_with(&["its result was not seen", "`ttlSecondsAfterFinished`"]);
}

/// The hook keeps Helm running until the Job is gone.
#[test]
fn a_charts_job_that_is_gone_before_helm_ends_is_judged() {
    let scene = Scene::with_pods(Version::V2_9);
    let config = |name: &str, image: &str, body: &str| {
        let values =
            format!("extraObjects = [{}], hooks = {{post-install = {{hold = {name:?}}}}}", job(name, image, 0));
        workload(name, &values, &format!("wait = false; wait_for_objects = true; {body}"))
    };
    let install = |name: &str, hcl: String| {
        let apply = scene.begin(hcl);
        let exists = |job: &str| scene.kube().get(&format!("/apis/batch/v1/namespaces/shop/jobs/{job}")).is_some();
        scene.wait_until("the Job to come and go", || exists(&format!("{name}-post-install")) && !exists(name));
        scene.release_hold(name);
        apply.wait()
    };
    install("good", config("good", "sandbox/exit", "")).ok().never_says(&["Warning:"]);
    let later = config("good", "sandbox/exit", "repair_drift = true");
    let run = install("bad", later + &config("bad", "sandbox/crash", ""));
    run.fails_with(&["Job shop/bad will not become ready: it failed", "Result of a Job is not known"])
        .never_says(&["Job shop/good will not"]);
    assert_eq!(scene.runs(), ["install good", "install bad"]);
}

#[test]
fn helm_has_ended_when_its_pod_has() {
    let scene = Scene::new();
    scene.controls().freeze_operations();
    let run = scene.apply(web("", r#"timeouts {; create = "60s"; }"#)).ok();
    run.never_says(&["Warning:"]);
    assert_eq!(scene.runs(), ["install web"]);
    assert!(scene.count("GET", "/cattle-system/pods/") > 0);
}
