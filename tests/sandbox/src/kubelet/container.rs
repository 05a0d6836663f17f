//! What a container does, going by its image, and how that shows in its status.

use serde_json::{Value, json};

use crate::kube::{name, namespace, text};

const IMAGE_PREFIX: &str = "sandbox/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    Runs,
    FailsProbe,
    CannotBePulled,
    Exits(i32),
}

/// The exit code of a process that the kernel killed for its memory.
const OUT_OF_MEMORY: i32 = 137;

impl Program {
    /// `None` for an image that is not one of the sandbox's. A registry before the name, and the tag, do not count.
    pub fn of_image(image: &str) -> Option<Self> {
        let (_, name) = image.rsplit_once(IMAGE_PREFIX)?;
        match name.split([':', '@']).next()? {
            "run" => Some(Self::Runs),
            "unready" => Some(Self::FailsProbe),
            "missing" => Some(Self::CannotBePulled),
            "exit" => Some(Self::Exits(0)),
            "crash" => Some(Self::Exits(1)),
            "oom" => Some(Self::Exits(OUT_OF_MEMORY)),
            _ => None,
        }
    }
}

pub(super) enum State {
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running {
        is_ready: bool,
    },
    Exited(i32),
    /// It has exited with this code, and is waiting to be restarted.
    BackingOff(i32),
}

pub(super) struct Container<'a> {
    pub pod: &'a Value,
    pub spec: &'a Value,
    pub is_init: bool,
    pub state: State,
}

impl Container<'_> {
    pub fn name(&self) -> &str {
        text(self.spec, "/name")
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Running { is_ready: true })
            || self.is_init && matches!(self.state, State::Exited(0))
    }

    /// `since` is when the pod started; `restarts` counts only for a container that is backing off.
    pub fn status(&self, since: &str, restarts: u32) -> Value {
        let terminated = |code: i32| {
            let reason = match code {
                0 => "Completed",
                OUT_OF_MEMORY => "OOMKilled",
                _ => "Error",
            };
            json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": since, "finishedAt": since}})
        };
        let mut status = json!({
            "name": self.name(), "image": self.spec["image"], "imageID": "", "ready": self.is_ready(),
            "started": matches!(self.state, State::Running { .. }), "restartCount": 0,
        });
        status["state"] = match &self.state {
            State::Waiting { reason, message } => json!({"waiting": {"reason": reason, "message": message}}),
            State::Running { .. } => json!({"running": {"startedAt": since}}),
            State::Exited(code) => terminated(*code),
            State::BackingOff(code) => {
                status["restartCount"] = json!(restarts);
                status["lastState"] = terminated(*code);
                let message =
                    format!("back-off 10s restarting failed container={} pod={}", self.name(), self.pod_reference());
                json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
            }
        };
        status
    }

    /// The Events that the kubelet writes about this state.
    pub fn notices(&self) -> Vec<Notice> {
        let (container, image) = (self.name(), text(self.spec, "/image"));
        let list = if self.is_init { "initContainers" } else { "containers" };
        let notice =
            |kind, reason, message| Notice { kind, reason, message, field: format!("spec.{list}{{{container}}}") };
        let started = notice("Normal", "Started", format!("Started container {container}"));
        match &self.state {
            State::Waiting { reason: "ImagePullBackOff", message } => {
                let cause = format!(
                    "Failed to pull image \"{image}\": rpc error: code = NotFound desc = failed to pull and unpack \
                     image \"{image}\": failed to resolve reference \"{image}\": {image}: not found"
                );
                vec![
                    notice("Warning", "Failed", cause),
                    notice("Warning", "Failed", "Error: ErrImagePull".into()),
                    notice("Normal", "BackOff", message.clone()),
                    notice("Warning", "Failed", "Error: ImagePullBackOff".into()),
                ]
            }
            State::Waiting { reason: "CreateContainerConfigError", message } => {
                vec![notice("Warning", "Failed", format!("Error: {message}"))]
            }
            State::Waiting { .. } => Vec::new(),
            State::Running { is_ready: false } => {
                let message = "Readiness probe failed: HTTP probe failed with statuscode: 503";
                vec![started, notice("Warning", "Unhealthy", message.into())]
            }
            State::BackingOff(_) => {
                let message =
                    format!("Back-off restarting failed container {container} in pod {}", self.pod_reference());
                vec![started, notice("Warning", "BackOff", message)]
            }
            State::Running { is_ready: true } | State::Exited(_) => vec![started],
        }
    }

    fn pod_reference(&self) -> String {
        format!("{}_{}({})", name(self.pod), namespace(self.pod), text(self.pod, "/metadata/uid"))
    }
}

/// The content of an Event about a pod.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Notice {
    pub kind: &'static str,
    pub reason: &'static str,
    pub message: String,
    /// The container that it is about; empty for the whole pod.
    pub field: String,
}
