//! What a pending revision waits for: a hook, which must never be cut short, or only its pods.

use std::time::Duration;

use futures::FutureExt;

use super::{Error, ReleaseHistory, ReleaseId};
use crate::helm::manifest::ObjectRef;
use crate::kube::diagnosis::{StuckPods, diagnose};
use crate::kube::health::{Health, has_ended, health, is_always_ready};
use crate::kube::jobs::is_job;
use crate::kube::wait::Unhealthy;
use crate::rancher::kube::timestamp;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::Waiter;

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// A hook that cannot be seen counts as running.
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
    // An App shows no hooks.
    Ok(revision.manifest().is_none())
}

pub fn workloads(release: &ReleaseId, revision: &Revision) -> Vec<ObjectRef> {
    let objects = revision.objects().into_iter().flatten().filter(|it| it.group() == "apps" || it.is("", "Pod"));
    objects.map(|object| object.or_in(&release.namespace)).collect()
}

/// Whether the Helm that makes `revision` runs no hook, and has an object to wait for.
pub async fn only_waits(api: ClusterApi<'_>, release: &ReleaseId, revision: &Revision) -> Result<bool, ApiError> {
    let objects = revision.objects().into_iter().flatten();
    for object in objects.filter(|object| !is_always_ready(object) && !is_job(object)) {
        let live = api.find(&object, &release.namespace).await.none_on(&[ErrorKind::Forbidden])?.flatten();
        if live.is_some_and(|live| !matches!(health(&live), Health::Ready)) {
            return Ok(!runs_a_hook(api, release, revision).await?);
        }
    }
    Ok(false)
}

/// Returns the workloads when a new pod of the revision that `own` finds has been stuck for `limit`, and no hook is running.
pub async fn until_stuck(
    api: ClusterApi<'_>,
    release: &ReleaseId,
    limit: Duration,
    own: impl Fn(&ReleaseHistory) -> Option<&Revision>,
) -> Vec<ObjectRef> {
    let (mut stuck, mut known) = (StuckPods::default(), None);
    let read = async || ReleaseHistory::read(api, release, Revisions::Current).await.unwrap_or_default();
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        if known.is_none() {
            known =
                own(&read().await).and_then(|own| Some((workloads(release, own), timestamp(&own.info.last_deployed)?)));
        }
        // Whatever cannot be read is tried again at the next look.
        if let Some((workloads, began)) = &known
            && stuck.look(api, workloads, *began, limit).await.unwrap_or(false)
            && let Some(own) = own(&read().await)
            && !runs_a_hook(api, release, own).await.unwrap_or(true)
        {
            return workloads.clone();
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
