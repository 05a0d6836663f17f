//! Telling a new pod that is stuck from one that is only slow.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use time::OffsetDateTime;
use tokio::time::Instant;

use super::causes::{Suspect, is_unready};
use crate::object::ObjectRef;
use crate::rancher::kube::timestamp;
use crate::rancher::pods::{Event, Pod};
use crate::rancher::{ApiError, ClusterApi};

/// One crash can be bad luck, as when a database was not up yet.
const RESTARTS_OF_A_LOOP: u32 = 2;
const ROLLOUT: &str = "deployment.kubernetes.io/revision";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Condition {
    Stuck,
    /// It has failed, and is being tried again. Its time runs on, but cannot end now.
    Retrying,
    Starting,
}

fn condition(pod: &Pod, events: &[Event]) -> Condition {
    let containers =
        || pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses).filter(|it| !it.ready);
    let is_refused = containers()
        .filter_map(|container| container.state.waiting.as_ref())
        .any(|waiting| waiting.reason.contains("Image") || waiting.reason.ends_with("Error"));
    let has_crashed =
        |state: &crate::rancher::pods::ContainerState| state.terminated.as_ref().is_some_and(|it| it.exit_code != 0);
    let mut crashed = containers()
        .filter(|it| has_crashed(&it.state) || (has_crashed(&it.last_state) && it.state.terminated.is_none()))
        .peekable();
    let latest = events
        .iter()
        .filter(|event| event.involved_object.uid == pod.metadata.uid)
        .max_by_key(|it| (it.time(), it.is_warning()));
    let lacks_volume = containers().all(|container| container.state.waiting.is_some())
        && latest.is_some_and(|event| event.reason == "FailedMount" && event.message.contains("not found"));
    if is_refused && latest.is_some_and(|event| event.reason == "Pulling") {
        // The kubelet shows the last error for as long as the next pull takes.
        Condition::Retrying
    } else if is_refused || lacks_volume || pod.status.conditions.is("PodScheduled", "False") {
        Condition::Stuck
    } else if crashed.peek().is_none() {
        Condition::Starting
    } else if crashed.any(|it| it.restart_count >= RESTARTS_OF_A_LOOP && it.state.running.is_none()) {
        Condition::Stuck
    } else {
        Condition::Retrying
    }
}

/// Whose pods count.
pub struct Rollout {
    pub workloads: Vec<ObjectRef>,
    /// Those that the rollout does not change, so that their older pods count too.
    pub unchanged: Vec<ObjectRef>,
    pub began: OffsetDateTime,
}

/// Since when each pod has been in trouble, by its uid.
#[derive(Default)]
pub struct StuckPods(HashMap<String, Instant>);

impl StuckPods {
    /// Returns those of `pods` that have been stuck for `limit`.
    fn note<'a>(&mut self, pods: &'a [Pod], events: &[Event], limit: Duration, now: Instant) -> Vec<&'a Pod> {
        let (earlier, mut overdue) = (std::mem::take(&mut self.0), Vec::new());
        for pod in pods {
            let (condition, since) = (condition(pod, events), earlier.get(&pod.metadata.uid).copied().unwrap_or(now));
            self.0.extend((condition != Condition::Starting).then(|| (pod.metadata.uid.clone(), since)));
            overdue.extend((condition == Condition::Stuck && now - since >= limit).then_some(pod));
        }
        overdue
    }

    /// One look at the pods of `rollout`. Tells whether one has been stuck for `limit`.
    pub async fn look(&mut self, api: ClusterApi<'_>, rollout: &Rollout, limit: Duration) -> Result<bool, ApiError> {
        let (owners, unchanged) = (Suspect::unread(&rollout.workloads, ""), Suspect::unread(&rollout.unchanged, ""));
        let is_new = |pod: &Pod| {
            // A pod's time has whole seconds.
            timestamp(&pod.metadata.creation_timestamp)
                .is_some_and(|born| born + time::Duration::SECOND > rollout.began)
                || unchanged.iter().any(|owner| owner.owns(pod))
        };
        let (mut pods, mut events) = (Vec::new(), Vec::new());
        for namespace in BTreeSet::from_iter(owners.iter().map(|owner| &owner.object.namespace)) {
            let found = api
                .pods(namespace, |pod| is_unready(pod) && is_new(pod) && owners.iter().any(|it| it.owns(pod)))
                .await?;
            if found.iter().any(|pod| pod.status.phase == "Pending") {
                events.extend(
                    api.events(namespace, |event| event.involved_object.kind == "Pod").await.unwrap_or_default(),
                );
            }
            pods.extend(found);
        }
        for pod in self.note(&pods, &events, limit, Instant::now()) {
            if is_current(api, pod).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// During a rollout, a controller also replaces pods of the old template.
async fn is_current(api: ClusterApi<'_>, pod: &Pod) -> Result<bool, ApiError> {
    let Some(owner) = pod.metadata.owner_references.first() else { return Ok(true) };
    let read = async |kind: &str, name: &str| {
        let found = api.find(&ObjectRef::new("apps/v1", kind, &pod.metadata.namespace, name), "").await?;
        Ok::<_, ApiError>(found.map(|found| found.json).unwrap_or_default())
    };
    let label = |key: &str| pod.metadata.labels.get(key).map(String::as_str);
    Ok(match owner.kind.as_str() {
        "ReplicaSet" => {
            let set = read("ReplicaSet", &owner.name).await?;
            let Some(deployment) = set["metadata"]["ownerReferences"][0]["name"].as_str() else {
                return Ok(!set.is_null());
            };
            read("Deployment", deployment).await?["metadata"]["annotations"][ROLLOUT]
                == set["metadata"]["annotations"][ROLLOUT]
        }
        "StatefulSet" => {
            read("StatefulSet", &owner.name).await?["status"]["updateRevision"].as_str()
                == label("controller-revision-hash")
        }
        "DaemonSet" => {
            let set = read("DaemonSet", &owner.name).await?;
            set["metadata"]["annotations"]["deprecated.daemonset.template.generation"].as_str()
                == label("pod-template-generation")
        }
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNSCHEDULED: &str = "conditions: [{type: PodScheduled, status: 'False'}]";
    const PULLING: &str = "containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]";
    const NO_IMAGE: &str = "containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]";

    fn crashed(count: u32, state: &str) -> String {
        format!(
            "containerStatuses: [{{restartCount: {count}, state: {{{state}: {{}}}}, lastState: {{terminated: {{exitCode: 1}}}}}}]"
        )
    }

    /// One look every 10 s, with a limit of 20 s.
    fn first_overdue(statuses: &[&str]) -> Option<usize> {
        let (mut stuck, start) = (StuckPods::default(), Instant::now());
        statuses.iter().zip(0..).position(|(status, look)| {
            let pod = serde_norway::from_str(&format!("metadata: {{}}\nstatus: {{{status}}}")).unwrap();
            !stuck.note(&[pod], &[], Duration::from_secs(20), start + Duration::from_secs(10 * look)).is_empty()
        })
    }

    #[test]
    fn a_slow_pull_one_restart_and_a_late_node_are_not_stuck() {
        let (backoff, running) = (&*crashed(1, "waiting"), &*crashed(1, "running"));
        assert_eq!(first_overdue(&[PULLING; 9]), None);
        assert_eq!(first_overdue(&[backoff, backoff, backoff, running, running]), None);
        assert_eq!(first_overdue(&[UNSCHEDULED, UNSCHEDULED, PULLING, NO_IMAGE, NO_IMAGE, PULLING]), None);
    }

    #[test]
    fn a_pull_that_follows_a_failed_one_is_not_stuck() {
        let pod = serde_norway::from_str(&format!("metadata: {{}}\nstatus: {{{NO_IMAGE}}}")).unwrap();
        let event = |text| serde_norway::from_str::<Event>(text).unwrap();
        let failed = || event("{reason: Failed, type: Warning, lastTimestamp: '1'}");
        assert_eq!(condition(&pod, &[event("{reason: Pulling, lastTimestamp: '2'}"), failed()]), Condition::Retrying);
        assert_eq!(condition(&pod, &[failed(), event("{reason: Pulling, lastTimestamp: '1'}")]), Condition::Stuck);
    }

    #[test]
    fn a_missing_image_no_node_and_a_crash_loop_are() {
        assert_eq!(first_overdue(&[PULLING, NO_IMAGE, NO_IMAGE, NO_IMAGE]), Some(3));
        assert_eq!(first_overdue(&[UNSCHEDULED; 3]), Some(2));
        let looks = [crashed(1, "waiting"), crashed(2, "running"), crashed(2, "running"), crashed(2, "waiting")];
        assert_eq!(first_overdue(&looks.each_ref().map(String::as_str)), Some(3));
    }
}
