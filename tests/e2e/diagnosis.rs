//! Why an install is stuck, and `wait_for_objects`, in a cluster where pods exist.

use sandbox::{Fault, Rule, Version};
use serde_json::json;

use crate::scene::*;

/// An app that is stuck for one reason. It has a namespace of its own name.
struct Stuck {
    name: &'static str,
    values: &'static str,
    reason: &'static str,
}

const STUCK: [Stuck; 9] = [
    Stuck {
        name: "pull",
        values: r#"image = "sandbox/missing:2", replicas = 10"#,
        reason: "container app: ImagePullBackOff: the image sandbox/missing:2 cannot be pulled",
    },
    Stuck {
        name: "large",
        values: "resources = {requests = {cpu = 100}}",
        reason: "it cannot be scheduled: 0/1 nodes are available: 1 Insufficient cpu.",
    },
    Stuck {
        name: "claim",
        values: r#"storageClass = "fast""#,
        reason: r#"PersistentVolumeClaim claim: storageclass.storage.k8s.io "fast" not found"#,
    },
    Stuck { name: "quota", values: "resources = {requests = {cpu = 1}}", reason: "exceeded quota: small" },
    Stuck {
        name: "policy",
        values: r#"kind = "DaemonSet", securityContext = {privileged = true}"#,
        reason: r#"violates PodSecurity "baseline:latest": privileged"#,
    },
    Stuck {
        name: "variable",
        values: r#"secretRef = "login""#,
        reason: r#"container app: CreateContainerConfigError: secret "login" not found"#,
    },
    Stuck {
        name: "mount",
        values: r#"secretVolume = "tls""#,
        reason: r#"FailedMount: MountVolume.SetUp failed for volume "credentials" : secret "tls" not found"#,
    },
    Stuck {
        name: "probe",
        values: r#"image = "sandbox/unready", probe = true"#,
        reason: "container app: Readiness probe failed: HTTP probe failed with statuscode: 503",
    },
    Stuck {
        name: "crash",
        values: r#"kind = "StatefulSet", image = "sandbox/crash", log = "starting\nlogin with ${"hunter"}2-x failed""#,
        reason: "Pod crash-0, container app: CrashLoopBackOff: it exited with code 1",
    },
];

/// Each Helm is held in a hook until the log has named every reason. The hook then fails, and Helm deletes it.
#[test]
fn each_cause_is_in_the_log_during_the_wait_and_in_the_error() {
    let scene = Scene::with_pods(Version::V2_15);
    let baseline = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "policy", "labels": baseline}}));
    scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "quota"}}));
    let quota = json!({"metadata": {"name": "small"}, "spec": {"hard": {"pods": 0}, "scopes": ["NotBestEffort"]}});
    scene.kube().create("/api/v1/namespaces/quota/resourcequotas", quota);

    let hook =
        r#"{image = "sandbox/crash", log = "no such table: orders", hold = "end", deletePolicy = "hook-failed"}"#;
    let stuck_app = |Stuck { name, values, .. }: &Stuck| {
        let body = format!(r#"namespace = {name:?}; wait = false; sensitive_values = "password: hunter2-x""#);
        workload(name, &format!("{values}, hooks = {{post-install = {hook}}}"), &body)
    };
    let apply =
        scene.begin(provider("max_operations_per_cluster = 9") + &STUCK.iter().map(stuck_app).collect::<String>());
    for Stuck { reason, .. } in STUCK {
        scene.until_it_says(&apply, reason);
    }
    let pods = || scene.kube().get("/api/v1/namespaces/pull/pods").unwrap().to_string();
    scene.wait_until("all ten replicas", || pods().matches("ImagePullBackOff").count() == 10);
    scene.release_hold("end");

    let run = apply.wait().fails_with(&["Helm failed"]).never_says(&["level=WARN"]);
    let errors: Vec<_> = run.text.split("Error: Helm failed").skip(1).collect();
    for Stuck { name, reason, .. } in STUCK {
        let error = errors.iter().find(|error| error.contains(&format!(".{name}/{name}:"))).expect(name);
        assert_eq!(error.matches(reason).count(), 1, "{error}");
        assert!(error.contains(&format!("Job {name}/{name}-post-install: ")), "{error}");
        assert!(error.contains("container job: it exited with code 1\n      | no such table: orders"), "{error}");
        assert!(!error.contains("hunter2-x"), "{error}");
    }
    assert_eq!(run.text.matches("waiting for Deployment quota/quota").count(), 1, "a reason is logged once");
    run.says(&["and 9 more, container app: ImagePullBackOff", "| starting | login with (sensitive) failed"]);
    assert_eq!(scene.kube().get("/apis/batch/v1/namespaces/pull/jobs/pull-post-install"), None);
}

#[test]
fn a_time_out_of_helm_3_is_explained_if_the_token_may_look() {
    let scene = Scene::with_pods(Version::V2_9);
    let stuck = |greeting: &str, body| {
        workload("web", &format!(r#"initImage = "sandbox/oom", config = {{greeting = {greeting:?}}}"#), body)
    };
    scene.apply(stuck("first", "wait = false")).ok();
    let pods = || scene.kube().get("/api/v1/namespaces/shop/pods").unwrap().to_string();
    scene.wait_until("the crash", || pods().contains("CrashLoopBackOff"));

    let impatient = r#"timeouts {; update = "15s"; }"#;
    scene.apply(stuck("second", impatient)).fails_with(&[
        "These objects are not ready: Deployment shop/web: 0 of 1 replicas are available",
        "container init: CrashLoopBackOff: it exited with code 137 (OOMKilled)",
    ]);

    for collection in ["/shop/pods", "/shop/events", "/shop/deployments"] {
        scene.inject(Rule::on("GET", collection).then(Fault::Forbidden));
    }
    let hook = r#"hooks = {pre-upgrade = {image = "sandbox/crash"}}"#;
    scene.inject(Rule::on("GET", "/shop/jobs").then(Fault::Forbidden));
    let run = scene.apply(workload("web", hook, ""));
    run.fails_with(&["Helm failed", "BackoffLimitExceeded"]).never_says(&["not ready", "403"]);
}

/// Helm's time ends just before the resource's, so the resource's can run out in any request that follows Helm's end.
#[test]
fn a_failure_that_ends_as_time_runs_out_is_still_explained() {
    let scene = Scene::with_pods(Version::V2_9);
    let failing = |name: &str, event: &str| {
        let hook = format!(r#"hooks = {{{event} = {{image = "sandbox/crash", log = "{name} has no table"}}}}"#);
        workload(name, &hook, &format!(r#"namespace = {name:?}; timeouts {{; create = "30s"; delete = "30s"; }}"#))
    };
    scene.apply(failing("removed", "pre-delete")).ok();

    // Two apps never get Helm's log. The third gets it, and then has no answer to its next look at the release.
    let mut has_read_log = false;
    scene.on_request(move |request| {
        let is_log = request.is("GET", "link=logs");
        if is_log && request.is("GET", "/judged/") {
            has_read_log = true;
            return None;
        }
        let is_next_look = request.is("GET", "/judged/operations?limit") && std::mem::take(&mut has_read_log);
        (is_log || is_next_look).then_some(Fault::Hang)
    });
    let run = scene.apply(failing("unjudged", "pre-install") + &failing("judged", "pre-install"));
    run.fails_with(&["| unjudged has no table", "| judged has no table", "| removed has no table"])
        .says(&["BackoffLimitExceeded", "Time ran out before Helm's log could be read."])
        .never_says(&["Timed out"]);
    assert!(scene.tf.is_tainted("rancherapps_app.unjudged") && scene.tf.is_tainted("rancherapps_app.judged"));
    assert!(scene.tf.attributes("rancherapps_app.removed").is_some());
}

#[test]
fn wait_for_objects_covers_jobs_and_custom_resources() {
    let scene = Scene::with_pods(Version::V2_9);
    scene.install_crd("example.com/v1", "Cog", true);
    let config = |condition: &str| {
        let status = format!("status = {{conditions = [{{{condition}}}]}}");
        let cog = format!(r#"{{apiVersion = "example.com/v1", kind = "Cog", metadata = {{name = "a"}}, {status}}}"#);
        workload("web", &format!(r#"job = {{hold = "job"}}, extraObjects = [{cog}]"#), "wait_for_objects = true")
    };
    let make_ready = || {
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        scene.kube().patch("/apis/example.com/v1/namespaces/shop/cogs/a", ready);
    };

    let apply = scene.begin(config(r#"type = "Ready", status = "False", reason = "Turning""#));
    scene.until_it_says(&apply, "Job shop/web-job: it has not completed");
    scene.release_hold("job");
    scene.until_it_says(&apply, "Cog shop/a: Ready is False (Turning)");
    make_ready();
    apply.wait().ok();
    scene.tf.plan().unchanged();

    // Helm succeeds, but the wait stays in the plan until it has passed too.
    let stalled = config(r#"type = "Stalled", status = "True", message = "no oil""#);
    scene.apply(&stalled).fails_with(&["Objects are not ready", "Cog shop/a: Stalled is True: no oil"]);
    scene.apply(&stalled).fails_with(&["no oil"]);
    make_ready();
    scene.converge(&stalled);
    assert_eq!(scene.runs(), ["install web", "upgrade web"]);

    let failing = workload("batch", r#"job = {image = "sandbox/crash", log = "disk full"}"#, "wait_for_objects = true");
    scene.apply(stalled + &failing).fails_with(&["Job shop/batch-job: it failed", "| disk full", "tainted"]);
    assert!(scene.tf.is_tainted("rancherapps_app.batch"));
}

#[test]
fn a_time_out_does_not_blame_a_hook_that_has_ended() {
    let scene = Scene::with_pods(Version::V2_15);
    let values = r#"image = "sandbox/missing", hooks = {pre-install = {seconds = 12}}"#;
    scene
        .apply(workload("web", values, "timeouts {; create = \"35s\"; }"))
        .fails_with(&["Timed out", "sandbox/missing"])
        .never_says(&["waiting for the hook"]);
}
