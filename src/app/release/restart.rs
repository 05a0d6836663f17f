//! `restart_on`: restarting a release's workloads without Helm, as `kubectl rollout restart` does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::waiting::{unless_stuck, workloads};
use super::{Error, Notice, ReleaseHistory, ReleaseId};
use crate::kube::jobs::JobWatch;
use crate::kube::wait::until_healthy;
use crate::object::ObjectRef;
use crate::ownership::fresh_id;
use crate::rancher::Optional;
use crate::rancher::releases::Revisions;
use crate::wait::{Failure, Waiter};

/// No chart has it, so neither Helm nor a repair takes it off again.
const ANNOTATION: &str = "rancherapps/restart";

/// The `spec` of each workload that exists.
pub struct Templates(BTreeMap<ObjectRef, Value>);

impl Templates {
    pub async fn read(waiter: &Waiter, release: &ReleaseId) -> Result<Self, Failure> {
        let (history, mut templates) =
            (ReleaseHistory::wait(waiter, release, Revisions::Current).await?, BTreeMap::new());
        let all = history.installed().map(|newest| workloads(release, newest)).unwrap_or_default();
        for object in
            all.into_iter().filter(|it| matches!(it.kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet"))
        {
            let live = waiter.ask(object.to_string(), || waiter.api().find(&object, "")).await?;
            templates.extend(live.map(|mut live| (object, live.json["spec"].take())));
        }
        Ok(Self(templates))
    }

    /// Restarts the workloads whose template is still this one, and returns them. The others have new pods already.
    pub async fn restart_unchanged(self, waiter: &Waiter, release: &ReleaseId) -> Result<Vec<ObjectRef>, Failure> {
        let Self(mut now) = Self::read(waiter, release).await?;
        now.retain(|object, spec| self.0.get(object).is_some_and(|before| before["template"] == spec["template"]));
        for (object, _) in now.iter().filter(|(_, spec)| keeps_its_pods(spec)) {
            waiter.warn(Notice::PodsStay(object.clone()));
        }
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {ANNOTATION: fresh_id()}}}}});
        for object in now.keys() {
            let write = || async {
                let Some(path) = waiter.api().locate(object, "").await? else { return Ok(()) };
                Ok(waiter.api().patch_object(&path, &patch).await.optional().map(drop)?)
            };
            waiter.until(format!("the restart of {object}"), write).await?;
        }
        Ok(now.into_keys().collect())
    }
}

/// Whether Kubernetes leaves it to the user when a new template takes effect.
fn keeps_its_pods(spec: &Value) -> bool {
    let strategy = &spec["updateStrategy"];
    spec["paused"] == true
        || strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64() > Some(0)
}

pub async fn until_restarted(
    waiter: &Waiter,
    release: &ReleaseId,
    workloads: &[ObjectRef],
    fail_after: Option<Duration>,
) -> Result<(), Error> {
    let wait = async { Ok(until_healthy(waiter, workloads, &release.namespace, &JobWatch::default()).await?) };
    unless_stuck(waiter, release, fail_after, wait).await
}
