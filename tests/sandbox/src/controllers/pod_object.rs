//! The Pod object of an operation, and its status at each stage.

use serde_json::{Value, json};

use crate::Version;
use crate::kube::now;

const INIT_CONTAINER: &str = "init-kubeconfig-volume";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Unschedulable,
    Initializing,
    ImagePullBackOff,
    InitFailed,
    Running,
    Exited(i32),
}

pub(super) fn has_init_container(version: Version) -> bool {
    version >= Version::V2_9
}

fn image(version: Version) -> &'static str {
    match version {
        Version::V2_6 => "rancher/shell:v0.1.19",
        Version::V2_9 => "rancher/shell:v0.2.1",
        Version::V2_15 => "rancher/shell:v0.8.1",
    }
}

pub(super) fn object(version: Version, token: &str, tolerations: &[Value]) -> Value {
    let container = |name: &str| json!({"name": name, "image": image(version)});
    json!({
        "metadata": {"generateName": "helm-operation-", "labels": {"pod-impersonation.cattle.io/token": token}},
        "spec": {
            "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "tolerations": tolerations,
            // The sandbox plays this pod itself, so a real scheduler must leave it alone.
            "schedulerName": "sandbox",
            "initContainers": has_init_container(version).then(|| [container(INIT_CONTAINER)]),
            "containers": [container("helm"), container("proxy")],
        },
    })
}

pub(super) fn status(version: Version, stage: Stage) -> Value {
    let running = json!({"running": {"startedAt": now()}});
    let exited = |code: i32| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now()}})
    };
    // Before the pod runs, only the containers that start first show what holds it up.
    let starting = |first: Value| {
        let rest = if has_init_container(version) { waiting("PodInitializing", "") } else { first.clone() };
        [first, rest.clone(), rest]
    };
    let (phase, [init, helm, proxy]) = match stage {
        Stage::Unschedulable => return unschedulable(),
        Stage::Initializing if has_init_container(version) => ("Pending", starting(waiting("PodInitializing", ""))),
        Stage::Initializing => ("Pending", starting(waiting("ContainerCreating", ""))),
        Stage::ImagePullBackOff => {
            let message = format!("Back-off pulling image \"{}\"", image(version));
            ("Pending", starting(waiting("ImagePullBackOff", &message)))
        }
        Stage::InitFailed => ("Failed", starting(exited(1))),
        Stage::Running => ("Running", [exited(0), running.clone(), running]),
        Stage::Exited(0) => ("Succeeded", [exited(0), exited(0), exited(0)]),
        // Rancher stops the proxy only after a success.
        Stage::Exited(code) => ("Running", [exited(0), exited(code), running]),
    };
    let container = |name: &str, state: &Value| {
        let ready = state.get("running").is_some() || name == INIT_CONTAINER && state["terminated"]["exitCode"] == 0;
        json!({"name": name, "image": image(version), "ready": ready, "restartCount": 0, "state": state})
    };
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }});
    json!({
        "phase": phase,
        "conditions": [
            condition("PodScheduled", true),
            condition("Initialized", !has_init_container(version) || init["terminated"]["exitCode"] == 0),
            condition("ContainersReady", stage == Stage::Running),
            condition("Ready", stage == Stage::Running),
        ],
        "initContainerStatuses": has_init_container(version).then(|| [container(INIT_CONTAINER, &init)]),
        "containerStatuses": [container("helm", &helm), container("proxy", &proxy)],
    })
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

fn unschedulable() -> Value {
    let message = "0/1 nodes are available: 1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }.";
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    json!({"phase": "Pending", "conditions": [condition]})
}
