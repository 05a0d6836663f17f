//! A StatefulSet does not replace a pod that has never become ready, even after its template has been corrected.

use serde_json::Value;

use crate::object::{ObjectRef, items};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ClusterApi};

/// Deletes the stuck pods that a rolling update of `set` is to replace. Their claims stay.
pub async fn delete_stuck_and_outdated(api: ClusterApi<'_>, set: &ObjectRef) -> Result<(), ApiError> {
    let Some(set) = api.find(set, "").await? else { return Ok(()) };
    let Some(all) = api.collection("v1", "Pod", &set.metadata.namespace).await? else { return Ok(()) };
    let keep = |pod: AnyObject| Some((standing(&set.json, &pod.json)?, pod.metadata));
    let mut pods: Vec<_> =
        api.objects(&all, "statefulset.kubernetes.io/pod-name", keep).await?.into_iter().flatten().collect();
    pods.sort_by_key(|(_, pod)| (pod.name.len(), pod.name.clone()));
    let standings: Vec<_> = pods.iter().map(|(standing, _)| *standing).collect();
    let numbers = set.json["spec"]["ordinals"]["start"].as_u64().unwrap_or_default()..;
    let names = numbers.map(|number| format!("{}-{number}", set.metadata.name));
    let before_gap = pods.iter().zip(names).take_while(|((_, pod), name)| pod.name == *name).count();
    for (_, pod) in to_delete(&standings, before_gap).into_iter().filter_map(|position| pods.get(position)) {
        let at = ObjectPath { collection: all.clone(), name: pod.name.clone() };
        api.delete_object(&at, pod).await?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    /// It is outdated, and nothing runs in it.
    Dead,
    /// It is outdated, and one container is stuck while another runs. That one may have data in its memory.
    PartlyRunning,
    /// It is being deleted, or it is new and does not run yet.
    BeingReplaced,
    Other,
}

/// The positions among `pods`, which are in the order of their numbers. Those that partly run go one at a time, and
/// only from the first `before_gap`: a pod that is missing has yet to be replaced.
fn to_delete(pods: &[Standing], before_gap: usize) -> Vec<usize> {
    let dead: Vec<_> = (0..pods.len()).filter(|position| pods[*position] == Standing::Dead).collect();
    if !dead.is_empty() || pods.contains(&Standing::BeingReplaced) {
        return dead;
    }
    pods.iter().take(before_gap).position(|pod| *pod == Standing::PartlyRunning).into_iter().collect()
}

/// `None` unless `set` owns the pod, and is to replace all its pods by itself.
fn standing(set: &Value, pod: &Value) -> Option<Standing> {
    let (strategy, metadata, status) = (&set["spec"]["updateStrategy"], &pod["metadata"], &pod["status"]);
    let replaces_all =
        strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"]["partition"].as_u64() <= Some(0);
    let is_current = set["status"]["observedGeneration"] == set["metadata"]["generation"];
    if !replaces_all || !is_current || metadata["ownerReferences"][0]["uid"] != set["metadata"]["uid"] {
        return None;
    }
    let is_outdated = metadata["labels"]["controller-revision-hash"] != set["status"]["updateRevision"];
    // Readiness may need a quorum, and so the pods that are still to be replaced.
    let has_started =
        status["phase"] == "Running" && items(&status["containerStatuses"]).all(|it| !it["state"]["running"].is_null());
    let states =
        || items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"])).map(|it| &it["state"]);
    let is_starting = |reason: &str| matches!(reason, "ContainerCreating" | "PodInitializing");
    Some(if !metadata["deletionTimestamp"].is_null() || (!is_outdated && !has_started) {
        Standing::BeingReplaced
    } else if !is_outdated {
        Standing::Other
    } else if states().all(|state| state["running"].is_null()) {
        Standing::Dead
    } else if states().filter_map(|state| state["waiting"]["reason"].as_str()).any(|reason| !is_starting(reason)) {
        Standing::PartlyRunning
    } else {
        Standing::Other
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_outdated_pod_that_cannot_start_is_in_the_way() {
        let set = |strategy: &str| {
            json!({
                "metadata": {"uid": "set", "generation": 3}, "spec": {"updateStrategy": {"type": strategy}},
                "status": {"observedGeneration": 3, "updateRevision": "good"},
            })
        };
        let pod = |owner: &str, revision: &str, state: &Value| {
            json!({
                "metadata": {"ownerReferences": [{"uid": owner}], "labels": {"controller-revision-hash": revision}},
                "status": {"phase": "Running", "containerStatuses": [{"state": state}]},
            })
        };
        let (stuck, running) = (json!({"waiting": {"reason": "ImagePullBackOff"}}), json!({"running": {}}));
        let rolling = |pod: Value| standing(&set("RollingUpdate"), &pod);
        assert_eq!(rolling(pod("set", "bad", &stuck)), Some(Standing::Dead));
        assert_eq!(standing(&set("OnDelete"), &pod("set", "bad", &stuck)), None);
        assert_eq!(rolling(pod("other", "bad", &stuck)), None);
        assert_eq!(rolling(pod("set", "good", &stuck)), Some(Standing::BeingReplaced));
        assert_eq!(rolling(pod("set", "good", &running)), Some(Standing::Other));
        assert_eq!(rolling(pod("set", "bad", &running)), Some(Standing::Other));
        let mut with_sidecar = pod("set", "bad", &stuck);
        with_sidecar["status"]["initContainerStatuses"] = json!([{"state": running}]);
        assert_eq!(rolling(with_sidecar), Some(Standing::PartlyRunning));
    }

    #[test]
    fn pods_in_which_something_runs_are_replaced_one_at_a_time() {
        use Standing::{BeingReplaced, Dead, Other, PartlyRunning};
        assert_eq!(to_delete(&[Other, PartlyRunning, PartlyRunning], 3), [1]);
        assert_eq!(to_delete(&[Other, PartlyRunning], 1), [0; 0]);
        assert_eq!(to_delete(&[BeingReplaced, PartlyRunning], 2), [0; 0]);
        assert_eq!(to_delete(&[Dead, PartlyRunning, BeingReplaced, Dead], 2), [0, 3]);
    }
}
