//! Gives each pod on the node its status and its Events.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::container::{Container, Notice, Program, State};
use super::node::NODE;
use super::references;
use crate::controllers::workloads;
use crate::kube::client::Event;
use crate::kube::{annotation, elements, name, namespace, now, text};
use crate::world::World;

/// How often a pod looks for a Secret or ConfigMap that it lacks.
const RETRY: Duration = Duration::from_millis(500);

/// The task that plays one pod. It ends when this is dropped.
struct Worker {
    spec: Value,
    _stop: DropGuard,
}

pub(super) async fn run_all(world: Arc<World>) {
    let mut workers: HashMap<String, Worker> = HashMap::new();
    let mut events = world.kube.watch(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{NODE}"));
    while let Some(event) = events.recv().await {
        let (Event::Applied(pod) | Event::Deleted(pod)) = &event;
        let uid = text(pod, "/metadata/uid").to_owned();
        if matches!(event, Event::Deleted(_)) {
            workers.remove(&uid);
        } else if pod["metadata"]["deletionGracePeriodSeconds"].as_u64().is_some_and(|seconds| seconds > 0) {
            workers.remove(&uid);
            // The pod may be gone by now.
            let _ = world.kube.delete(&format!("{}?gracePeriodSeconds=0", path(pod))).await;
        } else if workers.get(&uid).is_none_or(|worker| worker.spec != pod["spec"]) {
            let stop = CancellationToken::new();
            tokio::spawn(stop.clone().run_until_cancelled_owned(run(world.clone(), pod.clone())));
            workers.insert(uid, Worker { spec: pod["spec"].clone(), _stop: stop.drop_guard() });
        }
    }
}

fn path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", namespace(pod), name(pod))
}

async fn run(world: Arc<World>, pod: Value) -> Result<()> {
    let owner = &pod["metadata"]["ownerReferences"][0];
    let mut job = Value::Null;
    if owner["kind"] == "Job" {
        job = world
            .kube
            .get(&format!("/apis/batch/v1/namespaces/{}/jobs/{}", namespace(&pod), text(owner, "/name")))
            .await?;
    }
    let mut player =
        Player { world: &world, pod: &pod, job: &job, since: now(), may_exit: false, noticed: HashSet::new() };
    if workloads::takes_time(&job) {
        player.report(0).await?;
        workloads::take_time(&world, &job).await?;
    }
    player.may_exit = true;
    let mut restarts = 1;
    loop {
        match player.report(restarts).await? {
            Outlook::Settled => return Ok(()),
            Outlook::LacksObject => tokio::time::sleep(RETRY).await,
            Outlook::Restarts => {
                tokio::time::sleep(Duration::from_secs(1 << restarts.min(8))).await;
                restarts += 1;
            }
        }
    }
}

/// Whether the pod's status will change again.
enum Outlook {
    Settled,
    LacksObject,
    Restarts,
}

struct Player<'a> {
    world: &'a World,
    pod: &'a Value,
    /// The Job that owns the pod; null if none does.
    job: &'a Value,
    since: String,
    /// False while the Job's annotations keep its containers running.
    may_exit: bool,
    noticed: HashSet<Notice>,
}

impl<'a> Player<'a> {
    async fn report(&mut self, restarts: u32) -> Result<Outlook> {
        let mount_problem = match self.has_sandbox_image() {
            true => references::mount_problem(&self.world.kube, self.pod).await?,
            false => None,
        };
        let containers = self.containers(mount_problem.is_none()).await?;
        let failed_mount = (mount_problem.clone()).map(|message| Notice {
            kind: "Warning",
            reason: "FailedMount",
            message,
            field: String::new(),
        });
        for notice in failed_mount.into_iter().chain(containers.iter().flat_map(Container::notices).collect::<Vec<_>>())
        {
            self.write_event(notice).await;
        }
        let patch =
            json!({"metadata": {"uid": self.pod["metadata"]["uid"]}, "status": self.status(&containers, restarts)});
        self.world.kube.patch(&format!("{}/status", path(self.pod)), &patch).await?;

        let any = |test: fn(&State) -> bool| containers.iter().any(|container| test(&container.state));
        let lacks_variable = any(|state| matches!(state, State::Waiting { reason: "CreateContainerConfigError", .. }));
        Ok(if mount_problem.is_some() || lacks_variable {
            Outlook::LacksObject
        } else if any(|state| matches!(state, State::BackingOff(_))) {
            Outlook::Restarts
        } else {
            Outlook::Settled
        })
    }

    /// Other pods may wait for a Secret that a real container would have written.
    fn has_sandbox_image(&self) -> bool {
        let specs = ["initContainers", "containers"].into_iter().flat_map(|list| elements(&self.pod["spec"][list]));
        specs.map(|spec| text(spec, "/image")).any(|image| Program::of_image(image).is_some())
    }

    async fn containers(&self, has_volumes: bool) -> Result<Vec<Container<'a>>> {
        let init = elements(&self.pod["spec"]["initContainers"]);
        let reason = if init.is_empty() { "ContainerCreating" } else { "PodInitializing" };
        let mut may_start = has_volumes;
        let mut containers = Vec::new();
        for (position, spec) in init.iter().chain(elements(&self.pod["spec"]["containers"])).enumerate() {
            let is_init = position < init.len();
            let state = if may_start {
                self.state(spec, is_init).await?
            } else {
                State::Waiting { reason, message: String::new() }
            };
            let container = Container { pod: self.pod, spec, is_init, state };
            may_start &= !is_init || container.is_ready();
            containers.push(container);
        }
        Ok(containers)
    }

    async fn state(&self, spec: &Value, is_init: bool) -> Result<State> {
        let (image, policy) = (text(spec, "/image"), text(self.pod, "/spec/restartPolicy"));
        let always_restarts = if is_init { spec["restartPolicy"] == "Always" } else { policy == "Always" };
        let program = Program::of_image(image).unwrap_or(if !always_restarts {
            Program::Exits((annotation(self.job, "sandbox/outcome") == Some("fail")).into())
        } else if annotation(self.pod, "sandbox/ready") == Some("false") {
            Program::FailsProbe
        } else {
            Program::Runs
        });
        if program != Program::CannotBePulled
            && self.has_sandbox_image()
            && let Some(message) = references::environment_problem(&self.world.kube, self.pod, spec).await?
        {
            return Ok(State::Waiting { reason: "CreateContainerConfigError", message });
        }
        Ok(match program {
            Program::CannotBePulled => {
                State::Waiting { reason: "ImagePullBackOff", message: format!("Back-off pulling image \"{image}\"") }
            }
            Program::Runs => State::Running { is_ready: true },
            Program::FailsProbe => State::Running { is_ready: false },
            Program::Exits(_) if !is_init && !self.may_exit => State::Running { is_ready: true },
            Program::Exits(code) if always_restarts || code != 0 && policy != "Never" => State::BackingOff(code),
            Program::Exits(code) => State::Exited(code),
        })
    }

    /// The pod gets no IP address, so that the API server never dials one for a webhook or an aggregated API.
    fn status(&self, containers: &[Container], restarts: u32) -> Value {
        let (init, main): (Vec<_>, Vec<_>) = containers.iter().partition(|container| container.is_init);
        let has_failed = |container: &&Container| matches!(container.state, State::Exited(1..));
        let phase = if init.iter().any(has_failed) {
            "Failed"
        } else if main.iter().any(|container| matches!(container.state, State::Waiting { .. })) {
            "Pending"
        } else if !main.iter().all(|container| matches!(container.state, State::Exited(_))) {
            "Running"
        } else if main.iter().any(has_failed) {
            "Failed"
        } else {
            "Succeeded"
        };
        let condition = |kind: &str, containers: &[&Container], reason: &str, word: &str| {
            let behind: Vec<_> = containers.iter().filter(|it| !it.is_ready()).map(|it| it.name()).collect();
            let mut condition = json!({"type": kind, "status": "True", "lastTransitionTime": self.since});
            if !behind.is_empty() {
                condition["status"] = json!("False");
                condition["reason"] = json!(reason);
                condition["message"] = json!(format!("containers with {word} status: [{}]", behind.join(" ")));
            }
            condition
        };
        let unready_reason = match phase {
            "Succeeded" => "PodCompleted",
            "Failed" => "PodFailed",
            _ => "ContainersNotReady",
        };
        let statuses = |list: &[&Container]| list.iter().map(|it| it.status(&self.since, restarts)).collect::<Vec<_>>();
        json!({
            "phase": phase, "startTime": self.since,
            "conditions": [
                condition("Initialized", &init, "ContainersNotInitialized", "incomplete"),
                condition("Ready", &main, unready_reason, "unready"),
                condition("ContainersReady", &main, unready_reason, "unready"),
                {"type": "PodScheduled", "status": "True", "lastTransitionTime": self.since},
            ],
            "initContainerStatuses": statuses(&init), "containerStatuses": statuses(&main),
        })
    }

    async fn write_event(&mut self, notice: Notice) {
        if !self.noticed.insert(notice.clone()) {
            return;
        }
        let (pod, namespace) = (name(self.pod), namespace(self.pod));
        let event = json!({
            "metadata": {"name": format!("{pod}.{:x}", time::OffsetDateTime::now_utc().unix_timestamp_nanos())},
            "involvedObject": {
                "apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": pod,
                "uid": self.pod["metadata"]["uid"], "fieldPath": notice.field,
            },
            "type": notice.kind, "reason": notice.reason, "message": notice.message, "count": 1,
            "firstTimestamp": now(), "lastTimestamp": now(), "source": {"component": "kubelet", "host": NODE},
        });
        // A namespace that is being deleted takes no Events.
        let _ = self.world.kube.create(&format!("/api/v1/namespaces/{namespace}/events"), &event).await;
    }
}
