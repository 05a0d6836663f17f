//! What a pending revision waits for: a hook, which must never be cut short, or only its pods.

use std::time::Duration;

use futures::FutureExt;

use super::{Error, ReleaseHistory, ReleaseId};
use crate::kube::diagnosis::{Rollout, StuckPods, diagnose};
use crate::kube::health::{Health, has_ended, health, is_always_ready};
use crate::kube::jobs::is_job;
use crate::kube::wait::Unhealthy;
use crate::object::ObjectRef;
use crate::rancher::kube::timestamp;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::Waiter;

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// A hook whose object cannot be seen counts as running.
async fn runs_a_hook(api: ClusterApi<'_>, release: &ReleaseId, revision: &Revision) -> Result<bool, ApiError> {
    for hook in revision.started_hooks().filter(|hook| matches!(hook.kind.as_str(), "Job" | "Pod")) {
        let Some(object) = hook.object() else { return Ok(true) };
        let Some(found) = api.find(&object, &release.namespace).await.none_on(&[ErrorKind::Forbidden])? else {
            return Ok(true);
        };
        let is_over = |phase: Option<&str>| matches!(phase, Some("Succeeded" | "Failed"));
        if found.is_some_and(|live| !has_ended(&live) && !is_over(live.json["status"]["phase"].as_str())) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn workloads(release: &ReleaseId, revision: &Revision) -> Vec<ObjectRef> {
    let objects = revision.objects().into_iter().flatten().filter(|it| it.group() == "apps" || it.is("", "Pod"));
    objects.map(|object| object.or_in(&release.namespace)).collect()
}

async fn awaits_an_object(api: ClusterApi<'_>, release: &ReleaseId, revision: &Revision) -> Result<bool, ApiError> {
    let objects = revision.objects().into_iter().flatten();
    for object in objects.filter(|object| !is_always_ready(object) && !is_job(object)) {
        let live = api.find(&object, &release.namespace).await.none_on(&[ErrorKind::Forbidden])?.flatten();
        if live.is_some_and(|live| !matches!(health(&live), Health::Ready)) {
            return Ok(!runs_a_hook(api, release, revision).await?);
        }
    }
    Ok(false)
}

/// Whether the Helm that makes `revision` runs no hook, and has an object to wait for.
///
/// One look could fall between two hooks. Helm writes its record before each, so that must stay the same for a second look.
pub async fn only_waits(api: ClusterApi<'_>, release: &ReleaseId, revision: &Revision) -> Result<bool, ApiError> {
    if !awaits_an_object(api, release, revision).await? {
        return Ok(false);
    }
    tokio::time::sleep(BETWEEN_LOOKS).await;
    let is_waiting = awaits_an_object(api, release, revision).await?;
    let now = ReleaseHistory::read(api, release, Revisions::Current).await?;
    Ok(is_waiting && now.newest().is_some_and(|it| it.metadata.resource_version == revision.metadata.resource_version))
}

fn rollout(release: &ReleaseId, history: &ReleaseHistory, revision: &Revision) -> Option<Rollout> {
    let earlier = history.revisions.iter().rfind(|earlier| earlier.number < revision.number);
    let earlier = earlier.filter(|it| it.manifest().is_some()).map(Revision::readable_objects).unwrap_or_default();
    let same = revision.readable_objects().into_iter().filter(|object| earlier.contains(object));
    // The record's own time is the cluster's, and Helm's may be that of another machine. An App outlasts its revisions.
    let began =
        if history.is_app_only() { &revision.info.last_deployed } else { &revision.metadata.creation_timestamp };
    Some(Rollout {
        workloads: workloads(release, revision),
        unchanged: same.map(|object| object.reference.or_in(&release.namespace)).collect(),
        began: timestamp(began)?,
    })
}

/// Returns the workloads when a pod of the revision that `own` finds has been stuck for `limit`, and no hook is running.
pub async fn until_stuck(
    api: ClusterApi<'_>,
    release: &ReleaseId,
    limit: Duration,
    own: impl Fn(&ReleaseHistory) -> Option<&Revision>,
) -> Vec<ObjectRef> {
    let (mut stuck, mut known) = (StuckPods::default(), None);
    // Whatever cannot be read is tried again at the next look.
    let read = async |which| ReleaseHistory::read(api, release, which).await.unwrap_or_default();
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        if known.is_none() {
            let history = read(Revisions::All).await;
            known = own(&history).and_then(|own| rollout(release, &history, own));
        }
        let Some(rollout) = &known else { continue };
        if stuck.look(api, rollout, limit).await.unwrap_or(false)
            && let Some(own) = own(&read(Revisions::Current).await)
        {
            if !runs_a_hook(api, release, own).await.unwrap_or(true) {
                return rollout.workloads.clone();
            }
            // The hook may be making what the pod lacks.
            stuck = StuckPods::default();
        }
    }
}

/// Runs `wait`, which is for the objects of the deployed release, until `fail_after` ends it.
pub async fn unless_stuck(
    waiter: &Waiter,
    release: &ReleaseId,
    fail_after: Option<Duration>,
    wait: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let Some(limit) = fail_after else { return wait.await };
    let workloads = tokio::select! {
        result = wait => return result,
        workloads = until_stuck(waiter.api(), release, limit, ReleaseHistory::newest).boxed() => workloads,
    };
    let diagnosis = diagnose(waiter, &workloads, &release.namespace).await;
    Err(Box::new(Unhealthy::Stuck { limit, diagnosis }).into())
}
