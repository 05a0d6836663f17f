//! Whether an Operation's Helm may still be running. Its status alone cannot say.

use crate::helm::log::{self, Ending};
use crate::rancher::action::{Operation, PodStatus};
use crate::rancher::kube::timestamp;
use crate::rancher::{ApiError, ClusterApi, Kind, Optional};

/// Rancher writes the status right after it creates the Operation; one still without it by now will never get one.
const STATUS_DUE: time::Duration = time::Duration::seconds(30);

/// What `operation` is doing, or `None` if it has ended.
pub async fn activity(api: ClusterApi<'_>, operation: &Operation) -> Result<Option<String>, ApiError> {
    let Operation { metadata, status, .. } = operation;
    if status.pod_name.is_empty() {
        let young = timestamp(&metadata.creation_timestamp).is_some_and(|born| api.client.now() - born < STATUS_DUE);
        return Ok(young.then(|| "it is being set up".to_owned()));
    }
    if status.conditions.is("Stalled", "True") || (status.pod_created && status.conditions.is("Reconciling", "False")) {
        return Ok(None);
    }
    if let Some(pod) = api.operation_pod(status).await.unless(&[Kind::Forbidden])? {
        return Ok(pod.and_then(|pod| of_pod(&pod)));
    }
    let running = if status.pod_created { RUNNING } else { "its pod has not started, and this token may not see why" };
    let no_log_yet = [Kind::Rejected, Kind::ServerError, Kind::Forbidden];
    Ok(match api.operation_log(&metadata.namespace, &metadata.name).await.unless(&no_log_yet)? {
        Some(None) => None,
        Some(Some(text)) if log::ending(&text) != Ending::Open => None,
        _ => Some(running.to_owned()),
    })
}

const RUNNING: &str = "Helm is running";

fn of_pod(pod: &PodStatus) -> Option<String> {
    let helm = pod.container_statuses.iter().find(|container| container.name == "helm");
    if matches!(pod.phase.as_str(), "Succeeded" | "Failed") || helm.is_some_and(|helm| helm.state.terminated.is_some())
    {
        return None;
    }
    let unscheduled = pod.conditions.get("PodScheduled").filter(|condition| condition.status == "False");
    let waiting = pod.container_statuses.iter().find_map(|container| container.state.waiting.as_ref());
    let waiting = waiting.filter(|waiting| !matches!(waiting.reason.as_str(), "ContainerCreating" | "PodInitializing"));
    Some(match (unscheduled, waiting) {
        (Some(condition), _) => {
            format!("its pod cannot be scheduled: {} (`operation_tolerations` may help)", condition.message)
        }
        (_, Some(waiting)) => format!("its pod cannot start: {}: {}", waiting.reason, waiting.message),
        _ if pod.phase == "Running" => RUNNING.to_owned(),
        _ => "its pod is starting".to_owned(),
    })
}
