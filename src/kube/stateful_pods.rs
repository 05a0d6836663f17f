//! A StatefulSet does not replace a pod that has never become ready, even after its template has been corrected.

use serde_json::Value;

use crate::helm::manifest::ObjectRef;
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ClusterApi};

/// Deletes the pods that a rolling update of `set` is to replace, and in which nothing runs. Their claims stay.
pub async fn delete_stuck_and_outdated(api: ClusterApi<'_>, set: &ObjectRef) -> Result<(), ApiError> {
    let Some(set) = api.find(set, "").await? else { return Ok(()) };
    let Some(all) = api.collection("v1", "Pod", &set.metadata.namespace).await? else { return Ok(()) };
    let keep = |pod: AnyObject| is_in_the_way(&set.json, &pod.json).then_some(pod.metadata);
    for pod in api.objects(&all, "statefulset.kubernetes.io/pod-name", keep).await?.into_iter().flatten() {
        let at = ObjectPath { collection: all.clone(), name: pod.name.clone() };
        api.delete_object(&at, &pod).await?;
    }
    Ok(())
}

fn is_in_the_way(set: &Value, pod: &Value) -> bool {
    let (strategy, metadata, status) = (&set["spec"]["updateStrategy"], &pod["metadata"], &pod["status"]);
    let replaces_all =
        strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"]["partition"].as_u64() <= Some(0);
    let is_current = set["status"]["observedGeneration"] == set["metadata"]["generation"];
    let is_own = metadata["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
    let is_outdated = metadata["labels"]["controller-revision-hash"] != set["status"]["updateRevision"];
    let containers = ["initContainerStatuses", "containerStatuses"].map(|list| status[list].as_array());
    let containers = || containers.iter().copied().flatten().flatten();
    let is_starting = |reason: &str| matches!(reason, "ContainerCreating" | "PodInitializing");
    // Beside a stuck container, a sidecar may run.
    let is_stuck = containers().all(|container| container["state"]["running"].is_null())
        || containers().filter_map(|it| it["state"]["waiting"]["reason"].as_str()).any(|reason| !is_starting(reason));
    replaces_all && is_current && is_own && is_outdated && is_stuck && metadata["deletionTimestamp"].is_null()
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
                "status": {"containerStatuses": [{"state": state}]},
            })
        };
        let (stuck, running) = (json!({"waiting": {"reason": "ImagePullBackOff"}}), json!({"running": {}}));
        assert!(is_in_the_way(&set("RollingUpdate"), &pod("set", "bad", &stuck)));
        assert!(!is_in_the_way(&set("OnDelete"), &pod("set", "bad", &stuck)));
        for other in [pod("other", "bad", &stuck), pod("set", "good", &stuck), pod("set", "bad", &running)] {
            assert!(!is_in_the_way(&set("RollingUpdate"), &other), "{other}");
        }
    }
}
