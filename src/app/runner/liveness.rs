//! Whether an Operation's Helm may still be running. Its status alone cannot say.

use crate::helm::log::{self, Ending};
use crate::rancher::action::{Operation, OperationPod, OperationStatus};
use crate::rancher::kube::{Metadata, timestamp};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};

/// Rancher writes the status right after it creates the Operation; one still without it by now will never get one.
const STATUS_DUE: time::Duration = time::Duration::seconds(30);

pub const RUNNING: &str = "Helm is running";
pub const STARTING: &str = "its pod is starting";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodProgress {
    /// Its pod exists, and no container of it has run.
    Starting,
    /// As `Starting`, and Kubernetes says that the pod cannot be scheduled or started.
    Stuck,
    /// Helm is running, or may be.
    Running,
}

/// What an operation that has not ended is doing.
#[derive(Clone, Debug)]
pub struct Activity {
    pub progress: PodProgress,
    pub description: String,
    /// Its pod, if the token may see it.
    pub pod: Option<Metadata>,
}

impl Activity {
    pub fn unseen(description: impl Into<String>) -> Self {
        Self { progress: PodProgress::Running, description: description.into(), pod: None }
    }
}

pub fn has_ended(status: &OperationStatus) -> bool {
    status.conditions.is("Stalled", "True") || (status.pod_created && status.conditions.is("Reconciling", "False"))
}

/// `None` if `operation` has ended.
pub async fn activity(api: ClusterApi<'_>, operation: &Operation) -> Result<Option<Activity>, ApiError> {
    let Operation { metadata, status, .. } = operation;
    if status.pod_name.is_empty() {
        let young = timestamp(&metadata.creation_timestamp).is_some_and(|born| api.client.now() - born < STATUS_DUE);
        return Ok(young.then(|| Activity::unseen("it is being set up")));
    }
    if has_ended(status) {
        return Ok(None);
    }
    if let Some(pod) = api.operation_pod(status).await.none_on(&[ErrorKind::Forbidden])? {
        return Ok(pod.and_then(of_pod));
    }
    let no_log_yet = [ErrorKind::Rejected, ErrorKind::ServerError, ErrorKind::Forbidden];
    Ok(match api.operation_log(&metadata.namespace, &metadata.name).await.none_on(&no_log_yet)? {
        Some(None) => None,
        Some(Some(text)) if log::ending(&text) != Ending::Open => None,
        _ if status.pod_created => Some(Activity::unseen(RUNNING)),
        _ => Some(Activity::unseen(format!(
            "its pod has not started, and this token may not see why. An administrator can look at the pod {}/{}, and \
             delete it to cancel the operation",
            status.pod_namespace, status.pod_name
        ))),
    })
}

fn of_pod(OperationPod { metadata, status, .. }: OperationPod) -> Option<Activity> {
    let helm = status.container_statuses.iter().find(|container| container.name == "helm").map(|helm| &helm.state);
    if matches!(status.phase.as_str(), "Succeeded" | "Failed") || helm.is_some_and(|helm| helm.terminated.is_some()) {
        return None;
    }
    let unscheduled = status.conditions.get("PodScheduled").filter(|condition| condition.status == "False");
    // The init container has the same image as Helm's, so that is where a failed pull shows.
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let mut waiting = containers.filter_map(|container| container.state.waiting.as_ref());
    let blocked = waiting.find(|waiting| !matches!(waiting.reason.as_str(), "ContainerCreating" | "PodInitializing"));
    let has_started = status.phase == "Running" || helm.is_some_and(|helm| helm.running.is_some());
    let (progress, description) = match (unscheduled, blocked) {
        _ if has_started => (PodProgress::Running, RUNNING.to_owned()),
        (Some(condition), _) => (
            PodProgress::Stuck,
            format!("its pod cannot be scheduled: {} (`operation_tolerations` may help)", condition.message),
        ),
        (_, Some(waiting)) => {
            (PodProgress::Stuck, format!("its pod cannot start: {}: {}", waiting.reason, waiting.message))
        }
        (None, None) => (PodProgress::Starting, STARTING.to_owned()),
    };
    if metadata.deletion_timestamp.is_some() {
        return Some(Activity::unseen("its pod is being deleted"));
    }
    Some(Activity { progress, description, pod: Some(metadata) })
}
