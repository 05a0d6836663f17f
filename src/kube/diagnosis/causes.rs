//! From objects, pods and Events to root causes. Nothing here does I/O.

use std::collections::BTreeMap;

use super::{Cause, Diagnosis, Finding, LOG_LINES};
use crate::kube::health::{health, is_always_ready};
use crate::kube::pod_spec::secrets_used_by;
use crate::object::CLAIM;
use crate::object::ObjectRef;
use crate::rancher::objects::AnyObject;
use crate::rancher::pods::{ContainerRun, ContainerStatus, Event, Pod, PodMetadata, Related, StateDetail};

/// An object that is not ready.
#[derive(Clone, Debug)]
pub struct Suspect {
    /// With its real namespace.
    pub object: ObjectRef,
    /// Tells its Events from those of an earlier object of that name.
    pub uid: Option<String>,
    pub state: String,
    /// Why its controller cannot create pods, where the object says so itself.
    pub refusal: Option<String>,
}

impl Suspect {
    /// `None` if `object` is ready.
    pub fn of(object: &AnyObject) -> Option<Self> {
        let conditions = object.conditions();
        let refusal = conditions.get("ReplicaFailure").filter(|failure| failure.status == "True");
        Some(Self {
            state: health(object).reason()?.to_owned(),
            object: object.reference(),
            uid: Some(object.metadata.uid.clone()),
            refusal: refusal.map(|failure| failure.message.clone()),
        })
    }

    /// Those of `objects` that can be unready, without reading them.
    pub fn unread(objects: &[ObjectRef], default_namespace: &str) -> Vec<Self> {
        let suspect = |object: &ObjectRef| Self {
            object: object.or_in(default_namespace),
            uid: None,
            state: "it is not ready".to_owned(),
            refusal: None,
        };
        objects.iter().filter(|object| !is_always_ready(object)).map(suspect).collect()
    }

    /// Whether `related` is this object, or a ReplicaSet of this Deployment.
    pub fn covers(&self, related: &Related) -> bool {
        if self.object.kind == "Deployment" && related.kind == "ReplicaSet" {
            return related.name.rsplit_once('-').is_some_and(|(deployment, _hash)| deployment == self.object.name);
        }
        let is_same = self.uid.as_ref().is_none_or(|uid| *uid == related.uid);
        is_same && related.kind == self.object.kind && related.name == self.object.name
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        let PodMetadata { name, namespace, owner_references, .. } = &pod.metadata;
        let is_itself = self.object.is("", "Pod") && *name == self.object.name;
        *namespace == self.object.namespace && (is_itself || owner_references.iter().any(|owner| self.covers(owner)))
    }
}

/// A container whose log explains a cause.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogKey {
    pub pod_uid: String,
    pub container: String,
}

pub struct LogRequest {
    pub key: LogKey,
    pub pod: Pod,
    pub run: ContainerRun,
    pub last_message: String,
}

/// What a container wrote before it ended, with the pod's Secrets masked.
#[derive(Clone, Default)]
pub struct Output {
    pub log: String,
    pub last_message: String,
}

/// What was seen below the objects.
#[derive(Default)]
pub struct PodSnapshot {
    pub pods: Vec<Pod>,
    pub events: Vec<Event>,
    pub logs: BTreeMap<LogKey, Output>,
}

/// A pod that is being deleted does not count, although its containers may end with an error.
pub fn is_unready(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none()
        && pod.status.phase != "Succeeded"
        && !pod.status.conditions.is("Ready", "True")
}

/// A volume that waits for its provisioner says so only in an ordinary Event.
pub fn is_telling(event: &Event) -> bool {
    event.is_warning() || event.involved_object.kind == CLAIM
}

impl PodSnapshot {
    pub fn explain(&self, suspects: &[Suspect]) -> Diagnosis {
        let finding = |suspect: &Suspect| Finding {
            object: suspect.object.clone(),
            state: suspect.state.clone(),
            causes: self.causes(suspect),
        };
        Diagnosis { findings: suspects.iter().map(finding).collect() }
    }

    pub fn shows_a_problem(&self) -> bool {
        !self.events.is_empty() || self.pods.iter().any(|pod| !self.pod_causes(pod).is_empty())
    }

    /// The logs that `explain` would show and that have not been read: one for each object's crashing container.
    pub fn missing_logs(&self, suspects: &[Suspect]) -> Vec<LogRequest> {
        let mut requests = Vec::new();
        for suspect in suspects {
            let mut by_container: BTreeMap<&str, Vec<LogRequest>> = BTreeMap::new();
            for pod in self.pods_of(suspect) {
                for container in containers(pod) {
                    if let Some(crash) = crash(container) {
                        let request = LogRequest {
                            key: log_key(pod, container),
                            pod: pod.clone(),
                            run: crash.run,
                            last_message: crash.ending.message.clone(),
                        };
                        by_container.entry(&container.name).or_default().push(request);
                    }
                }
            }
            by_container.retain(|_, crashed| !crashed.iter().any(|request| self.logs.contains_key(&request.key)));
            requests.extend(by_container.into_values().filter_map(|crashed| crashed.into_iter().next()));
        }
        requests
    }

    fn pods_of(&self, suspect: &Suspect) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| suspect.owns(pod) && is_unready(pod))
    }

    fn causes(&self, suspect: &Suspect) -> Vec<Cause> {
        let mut causes: Vec<Cause> = Vec::new();
        for mut found in self.pods_of(suspect).flat_map(|pod| self.pod_causes(pod)) {
            let is_same = |known: &&mut Cause| known.category == found.category && known.container == found.container;
            match causes.iter_mut().find(is_same) {
                // The pod that is named is the one whose log is shown.
                Some(known) if known.log.is_empty() && !found.log.is_empty() => {
                    found.pods.append(&mut known.pods);
                    *known = found;
                }
                Some(known) => known.pods.append(&mut found.pods),
                None => causes.push(found),
            }
        }
        let own = match &suspect.refusal {
            Some(refusal) => Some(refused(refusal)),
            None if causes.is_empty() => self.own_event(suspect),
            None => None,
        };
        causes.extend(own);
        causes
    }

    fn latest(&self, about: impl Fn(&Event) -> bool) -> Option<&Event> {
        let relevant = self.events.iter().filter(|event| is_telling(event) && about(event));
        relevant.max_by_key(|event| (event.is_warning(), event.time()))
    }

    fn own_event(&self, suspect: &Suspect) -> Option<Cause> {
        let is_its = |about: &Related| about.namespace == suspect.object.namespace && suspect.covers(about);
        let event = self.latest(|event| is_its(&event.involved_object) && !suspect.state.contains(&event.reason))?;
        Some(match event.reason.as_str() {
            // A Deployment that was read would have said so itself, so the Event is about an earlier rollout.
            "FailedCreate" if suspect.object.kind == "Deployment" && suspect.uid.is_some() => return None,
            "FailedCreate" => refused(&event.message),
            reason => Cause {
                category: reason.to_owned(),
                message: format!("{reason}: {}", event.message),
                ..Cause::default()
            },
        })
    }

    fn pod_event(&self, pod: &Pod, about: impl Fn(&Event) -> bool) -> Option<&Event> {
        self.latest(|event| event.involved_object.uid == pod.metadata.uid && about(event))
    }

    fn container_event(
        &self,
        pod: &Pod,
        container: &ContainerStatus,
        about: impl Fn(&Event) -> bool,
    ) -> Option<&Event> {
        let field = format!("{{{}}}", container.name);
        self.pod_event(pod, |event| {
            let path = &event.involved_object.field_path;
            (path.is_empty() || path.ends_with(&field)) && about(event)
        })
    }

    fn pod_causes(&self, pod: &Pod) -> Vec<Cause> {
        let mut causes: Vec<_> = containers(pod).filter_map(|container| self.container_cause(pod, container)).collect();
        if causes.is_empty() {
            causes.extend(self.whole_pod_cause(pod));
        }
        causes
    }

    fn whole_pod_cause(&self, pod: &Pod) -> Option<Cause> {
        let status = &pod.status;
        if let Some(unscheduled) = status.conditions.get("PodScheduled").filter(|found| found.status == "False") {
            // The scheduler goes on to say that evicting other pods would not help.
            let why = unscheduled.message.split(" preemption:").next().unwrap_or_default();
            let claim = self.unbound_claim(pod).filter(|_| why.contains(CLAIM)).unwrap_or_default();
            let category = if claim.is_empty() { "Unschedulable" } else { "UnboundClaim" };
            return Some(cause(pod, category, format!("it cannot be scheduled: {why}{claim}")));
        }
        if !status.reason.is_empty() {
            return Some(cause(pod, &status.reason, format!("{}: {}", status.reason, status.message)));
        }
        let has_started = containers(pod).any(|container| container.state.waiting.is_none());
        let event = self.pod_event(pod, |event| {
            !has_started && event.involved_object.field_path.is_empty() && event.reason != "FailedScheduling"
        })?;
        Some(cause(pod, &event.reason, format!("{}: {}", event.reason, event.message)))
    }

    fn unbound_claim(&self, pod: &Pod) -> Option<String> {
        let volumes = pod.spec["volumes"].as_array()?.iter();
        let claims = volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        let mut events = claims.filter_map(|claim| {
            self.latest(|Event { involved_object: about, .. }| {
                about.kind == CLAIM && about.name == claim && about.namespace == pod.metadata.namespace
            })
        });
        let event = events.find(|event| event.reason != "ProvisioningSucceeded")?;
        Some(format!(" {CLAIM} {}: {}", event.involved_object.name, event.message))
    }

    fn container_cause(&self, pod: &Pod, container: &ContainerStatus) -> Option<Cause> {
        let probe = self.container_event(pod, container, |event| event.reason == "Unhealthy");
        let probe = probe.map(|event| probe_failure(pod, &event.message));
        let found = match (&container.state.waiting, crash(container)) {
            (Some(waiting), _) if waiting.reason.contains("Image") => self.pull_failure(pod, container, waiting),
            (Some(waiting), _) if waiting.reason.ends_with("Error") => {
                cause(pod, &waiting.reason, format!("{}: {}", waiting.reason, waiting.message))
            }
            (_, Some(crash)) => {
                let output = self.logs.get(&log_key(pod, container)).cloned().unwrap_or_default();
                let mut message = crash.describe(container, &output.last_message);
                if let Some(probe) = probe.filter(|probe| !probe.starts_with("Readiness")) {
                    message += &format!(". {probe}");
                }
                Cause { log: last_lines(&output.log), ..cause(pod, "Crash", message) }
            }
            (None, None) if container.state.terminated.is_none() => cause(pod, "Unhealthy", probe?),
            _ => return None,
        };
        Some(Cause { container: Some(container.name.clone()), ..found })
    }

    /// While the kubelet backs off, the registry's own answer may be only in an Event.
    fn pull_failure(&self, pod: &Pod, container: &ContainerStatus, waiting: &StateDetail) -> Cause {
        let event = self.container_event(pod, container, |event| event.message.starts_with("Failed to pull image"));
        let answer = event.map_or(&waiting.message, |event| &event.message);
        let answer = answer.split_once(&format!("\"{}\": ", container.image)).map_or(answer.as_str(), |(_, rest)| rest);
        let message = format!("{}: the image {} cannot be pulled: {answer}", waiting.reason, container.image);
        cause(pod, &format!("Pull {}", container.image), message)
    }
}

fn cause(pod: &Pod, category: &str, message: String) -> Cause {
    Cause { pods: vec![pod.metadata.name.clone()], category: category.to_owned(), message, ..Cause::default() }
}

/// A probe that runs a command reports what that printed.
fn probe_failure(pod: &Pod, message: &str) -> String {
    let (failure, output) = message.split_once(": ").unwrap_or((message, ""));
    let is_from_kubelet = ["HTTP probe failed", "Get \"", "dial tcp"].iter().any(|start| output.starts_with(start));
    if output.is_empty() || is_from_kubelet || secrets_used_by(&pod.spec).is_empty() {
        return message.to_owned();
    }
    format!("{failure}. Its output is left out, because the pod uses a Secret.")
}

fn refused(message: &str) -> Cause {
    let why = message.split_once("Error creating: ").map_or(message, |(_, why)| why);
    Cause {
        category: "FailedCreate".to_owned(),
        message: format!("Its pods cannot be created: {why}"),
        ..Cause::default()
    }
}

/// The containers that are not ready, in the order in which they start.
fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let all = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    all.filter(|container| !container.ready)
}

fn log_key(pod: &Pod, container: &ContainerStatus) -> LogKey {
    LogKey { pod_uid: pod.metadata.uid.clone(), container: container.name.clone() }
}

fn last_lines(log: &str) -> Vec<String> {
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    lines.iter().skip(lines.len().saturating_sub(LOG_LINES)).map(|line| (*line).to_owned()).collect()
}

struct Crash<'a> {
    ending: &'a StateDetail,
    run: ContainerRun,
}

fn crash(container: &ContainerStatus) -> Option<Crash<'_>> {
    match &container.state.terminated {
        Some(ending) => (ending.exit_code != 0).then_some(Crash { ending, run: ContainerRun::Latest }),
        None => Some(Crash { ending: container.last_state.terminated.as_ref()?, run: ContainerRun::Previous }),
    }
}

impl Crash<'_> {
    fn describe(&self, container: &ContainerStatus, last_message: &str) -> String {
        let backoff = container.state.waiting.as_ref().map(|waiting| format!("{}: ", waiting.reason));
        let mut text = format!("{}it exited with code {}", backoff.unwrap_or_default(), self.ending.exit_code);
        if !matches!(self.ending.reason.as_str(), "" | "Error" | "Completed") {
            text += &format!(" ({})", self.ending.reason);
        }
        if !last_message.is_empty() {
            text += &format!(": {last_message}");
        }
        text
    }
}
