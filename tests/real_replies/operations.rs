//! The recorded actions, Operations, pods, Apps and logs. They need the catalogs of [`crate::catalogs`].

use std::time::Duration;

use sandbox::PodFault;
use serde_json::{Value, json};

use crate::recording::{self, Reply};
use crate::replay::{Replay, chart};

/// In place of the recorded time-outs that ran out.
const SHORT: &str = "8s";

pub fn replay(replay: &mut Replay) {
    let more = replay.sandbox.repo("more");
    more.publish(chart(&json!({"name": "more", "version": "1.0.0"})));
    replay.sandbox.create_catalog("c-more", &more.url());
    installs(replay);
    upgrades(replay);
    watches(replay);
    deleted_pod(replay);
}

fn installs(replay: &mut Replay) {
    let missing_crds =
        "Required CRDs are missing. Please install the corresponding CRD chart before installing this chart.";
    let noisy_hook = json!({"name": "hook-2", "outcome": "fail", "log": "migration failed: context canceled"});
    let logs = [
        ("log-install-succeeded", json!({"greeting": "hi"})),
        ("log-hook-failed", json!({"job": {"outcome": "fail"}})),
        ("log-hook-failed-with-output", json!({"job": noisy_hook})),
        ("log-template-error", json!({"fail": "the template says no"})),
        ("log-oci-older-tag-no-crds", json!({"fail": missing_crds})),
        ("log-hook-timeout", json!({"job": {"hold": "for ever"}})),
        ("log-wait-timeout", json!({"stuck": true})),
        ("log-slow-hook-then-wait-timeout", json!({"stuck": true, "job": {"outcome": "pass"}})),
    ];
    let operations = logs.each_ref().map(|(name, values)| start_as_logged(replay, name, values.clone()));
    replay.sandbox.wait_idle();
    for ((name, _), operation) in logs.iter().zip(&operations) {
        check(replay, name, operation);
    }
    let [succeeded, failed, ..] = &operations;
    for (outcome, operation) in [("succeeded", succeeded), ("failed", failed)] {
        for name in [format!("operation-{outcome}"), format!("operation-{outcome}-steve"), format!("pod-{outcome}")] {
            check(replay, &name, operation);
        }
    }
    replay.check("app");
    replay.check("app-failed");
}

fn upgrades(replay: &mut Replay) {
    replay.check("action-install");
    replay.sandbox.wait_idle();
    run_as_logged(replay, "log-name-in-use", json!({"greeting": "b"}));
    run_as_logged(replay, "log-force-with-server-side", json!({"greeting": "b"}));
    let operation = operation_name(&replay.check("action-upgrade"));
    replay.sandbox.wait_idle();
    check(replay, "log-upgrade-client-side-succeeded", &operation);

    let foreign = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "foreign"}});
    replay.sandbox.kube().create("/api/v1/namespaces/c-raw/configmaps", foreign.clone());
    run_as_logged(replay, "log-foreign-object", json!({"extra": foreign}));
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    run_as_logged(replay, "log-unknown-kind", json!({"extra": widget}));
    run_as_logged(replay, "log-upgrade-take-ownership-succeeded", json!({"greeting": "f", "extra": foreign}));

    let chart = json!({"chartName": "web", "version": "1.0.0", "releaseName": "c-ssa"});
    replay.post(
        "/v1/catalog.cattle.io.clusterrepos/c-http?action=install",
        json!({"namespace": "c-ssa", "charts": [chart]}),
    );
    replay.sandbox.wait_idle();
    let scale = "/apis/apps/v1/namespaces/c-ssa/deployments/c-ssa/scale?fieldManager=kubectl";
    replay.sandbox.kube().patch(scale, json!({"spec": {"replicas": 3}}));
    run_as_logged(replay, "log-apply-conflict", json!({"greeting": "b"}));
}

fn watches(replay: &mut Replay) {
    let [operations, apps, pods] = ["watch-operation", "watch-app", "pod-starting"]
        .map(|name| replay.open(replay.request(&recording::load(name).request)));
    // The pod lingers at each stage, as a real one does.
    replay.sandbox.next_pods(PodFault::ImagePull, 1);
    replay.sandbox.set_operation_time(Duration::from_secs(2));
    let starting = recording::load("operation-starting").reply.body;
    let operation = start(replay, &words(&starting[0]["object"]["status"]["command"]), json!({}), json!({}), None);
    replay.sandbox.wait_idle();
    replay.sandbox.start_stuck_pods();

    let mut reply = replay.events(operations, |event| event["object"]["status"]["conditions"][0]["status"] == "False");
    replay.compare("watch-operation", &reply, &[]);
    reply.body = json!([reply.body[2]]);
    replay.compare("operation-starting", &reply, &[]);

    let mut reply = replay.events(pods, |event| {
        let init = &event["object"]["status"]["initContainerStatuses"][0];
        event["object"]["metadata"]["name"] == operation && init["state"]["waiting"]["reason"] == "PodInitializing"
    });
    reply.body = json!([reply.body.as_array().unwrap().last()]);
    // Kubernetes gives pods a generation from 1.33.
    replay.compare("pod-starting", &reply, &["/0/object/metadata/generation"]);

    replay.sandbox.wait_idle();
    replay.sandbox.set_operation_time(Duration::ZERO);
    let operation = operation_name(&replay.check("action-uninstall"));
    replay.sandbox.wait_idle();
    check(replay, "log-uninstall-succeeded", &operation);
    let reply = replay.events(apps, |event| event["type"] == "DELETED");
    replay.compare("watch-app", &reply, &[]);
}

fn deleted_pod(replay: &mut Replay) {
    replay.sandbox.set_operation_time(Duration::from_secs(3600));
    let command = words(&recording::load("operation-running").reply.body["status"]["command"]);
    let operation = start(replay, &command, json!({"greeting": "hi"}), json!({}), None);
    let path = format!("/apis/catalog.cattle.io/v1/namespaces/c-del/operations/{operation}");
    replay.sandbox.wait_until("the pod", || replay.sandbox.kube().get(&path).unwrap()["status"]["podCreated"] == true);
    for name in ["operation-running", "operation-running-steve", "pod-running", "log-still-empty"] {
        check(replay, name, &operation);
    }
    replay.sandbox.kube().delete(&format!("/api/v1/namespaces/cattle-system/pods/{operation}"));
    replay.sandbox.wait_until("the operation to end", || replay.sandbox.operation_ends().contains_key(&operation));
    for name in ["operation-pod-deleted-steve", "error-log-pod-deleted"] {
        check(replay, name, &operation);
    }
}

/// Sends the recorded request for this operation in place of the recorded one.
fn check(replay: &mut Replay, name: &str, operation: &str) {
    let mut request = recording::load(name).request;
    let start = request.path.find("helm-operation-").unwrap();
    request.path.replace_range(start..start + operation.len(), operation);
    let reply = replay.send(replay.request(&request));
    // Kubernetes gives pods a generation from 1.33.
    replay.compare(name, &reply, if name.starts_with("pod-") { &["/metadata/generation"] } else { &[] });
}

fn run_as_logged(replay: &mut Replay, name: &str, values: Value) {
    let operation = start_as_logged(replay, name, values);
    replay.sandbox.wait_idle();
    check(replay, name, &operation);
}

/// Starts the command in the first line of a recorded log, with the chart annotations of the recorded App if there is one.
fn start_as_logged(replay: &Replay, name: &str, values: Value) -> String {
    let log = recording::load(name).reply.body_text;
    let command: Vec<_> = log.lines().next().unwrap().split(' ').map(String::from).collect();
    let app = match name {
        "log-install-succeeded" => recording::load("app").reply.body,
        "log-hook-failed" => recording::load("app-failed").reply.body,
        _ => Value::Null,
    };
    let annotations = app["spec"]["chart"]["metadata"]["annotations"].clone();
    start(replay, &command, values, annotations, name.ends_with("timeout").then_some(SHORT))
}

/// Sends the action from which Rancher made this command, and returns the operation's name.
fn start(replay: &Replay, command: &[String], values: Value, annotations: Value, timeout: Option<&str>) -> String {
    let flag = |name: &str| command.iter().find_map(|word| word.strip_prefix(&format!("--{name}=")));
    let switch = |name: &str| flag(name).map(|value| value == "true");
    let [_, verb, .., release, archive] = command else { panic!("{command:?} is no command") };
    let version = flag("version").unwrap();
    let chart_name = archive.rsplit('/').next().unwrap().strip_suffix(&format!("-{version}.tgz")).unwrap();
    let body = json!({
        "namespace": flag("namespace"), "timeout": timeout.or(flag("timeout")), "wait": switch("wait"),
        "force": switch("force-replace"), "takeOwnership": switch("take-ownership"),
        "serverSide": switch("server-side").filter(|is_on| !is_on),
        "charts": [{
            "chartName": chart_name, "version": version, "releaseName": release, "description": flag("description"),
            "resetValues": switch("reset-values"), "values": values, "annotations": annotations,
        }],
    });
    let repo = flag("labels").unwrap().rsplit('=').next().unwrap();
    operation_name(&replay.post(&format!("/v1/catalog.cattle.io.clusterrepos/{repo}?action={verb}"), body))
}

fn operation_name(reply: &Reply) -> String {
    reply.content()["operationName"].as_str().unwrap_or_else(|| panic!("no operation: {}", reply.body_text)).into()
}

fn words(command: &Value) -> Vec<String> {
    serde_json::from_value(command.clone()).unwrap()
}
