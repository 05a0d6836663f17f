//! Waiting for the Jobs of a rollout. Fleet counts a Job as ready as soon as it has started.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::fault::FleetFault;
use super::releases::{CLUSTERS_AT_ONCE, Release, disconnected};
use super::{FleetSnapshot, listing};
use crate::kube::jobs::{JobWatch, is_job};
use crate::kube::wait::{Unhealthy, until_healthy};
use crate::object::{ObjectRef, ObjectSet};
use crate::plugin::{Message, headline};
use crate::rancher::Optional;
use crate::wait::{Failure, Waiter};

/// How many clusters are asked for the objects of a Bundle. The first answer is enough.
const SAMPLE: usize = 3;

/// The Jobs to wait for on one cluster.
struct ClusterJobs<'a> {
    /// Any of the cluster's releases.
    release: &'a Release,
    jobs: BTreeSet<ObjectRef>,
}

/// Returns when every Job has completed, with a warning for those that cannot be seen.
pub async fn until_completed(waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<(), Failure> {
    let Some(releases) = Release::all(waiter, snapshot).await? else {
        if snapshot.fleet_object.status.jobs().next().is_some() {
            warn_of_unseen(waiter, snapshot, "all, since the token may not list the workspace's clusters");
        }
        return Ok(());
    };
    let mut clusters = BTreeMap::new();
    for of_bundle in releases.chunk_by(|one, next| one.bundle == next.bundle) {
        // The list in Fleet's status can be some seconds behind the rollout.
        let recorded = jobs_in_record(waiter, of_bundle).await?;
        let in_record = ObjectSet::of(&recorded);
        for release in of_bundle {
            let listed = snapshot.fleet_object.status.jobs().filter(|job| job.may_be_on(&release.fleet_cluster));
            let cluster = clusters.entry(&release.cluster).or_insert(ClusterJobs { release, jobs: BTreeSet::new() });
            cluster.jobs.extend(recorded.iter().map(|job| job.or_in(&release.namespace)));
            cluster.jobs.extend(listed.map(|job| job.reference()).filter(|job| !in_record.contains(job)));
        }
    }
    clusters.retain(|_, cluster| !cluster.jobs.is_empty());
    if clusters.is_empty() {
        return Ok(());
    }

    let offline = disconnected(waiter).await?;
    let (away, connected): (Vec<_>, _) = clusters.into_values().partition(|it| offline.contains(&it.release.cluster));
    let waits: Vec<_> = connected.iter().map(|cluster| wait_on(waiter, cluster)).collect();
    let results: Vec<_> = stream::iter(waits).buffer_unordered(CLUSTERS_AT_ONCE).try_collect().await?;
    let unseen = away.iter().map(|cluster| cluster.release.cluster.as_str()).chain(results.into_iter().flatten());
    let unseen = listing(unseen.collect::<BTreeSet<_>>());
    if !unseen.is_empty() {
        warn_of_unseen(waiter, snapshot, &unseen);
    }
    Ok(())
}

/// Whether the rollout has a Job, even if Fleet's status does not list it yet.
pub async fn exist(waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<bool, Failure> {
    if snapshot.fleet_object.status.jobs().next().is_some() {
        return Ok(true);
    }
    let releases = Release::all(waiter, snapshot).await?.unwrap_or_default();
    for of_bundle in releases.chunk_by(|one, next| one.bundle == next.bundle) {
        if !jobs_in_record(waiter, of_bundle).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn warn_of_unseen(waiter: &Waiter, snapshot: &FleetSnapshot, clusters: &str) {
    let detail = format!(
        "The {} has Jobs, and Fleet does not wait for a Job to end. The provider could not see their results on these \
         clusters: {clusters}.\n\nThe cluster is offline, the token may not read Jobs there, or the Job has removed \
         itself. To have Fleet's agents wait, set Fleet's options `helm.waitForJobs` and `helm.timeoutSeconds`.",
        snapshot.fleet_object.id()
    );
    waiter.warn(Message::new(headline!("Result of a Job is not known"), detail));
}

async fn jobs_in_record(waiter: &Waiter, of_bundle: &[Release]) -> Result<Vec<ObjectRef>, Failure> {
    let reads: Vec<_> = of_bundle.iter().take(SAMPLE).map(|release| release.newest(waiter)).collect();
    let mut answers = stream::iter(reads).buffer_unordered(SAMPLE);
    while let Some(reach) = answers.try_next().await? {
        if let Some(newest) = reach.answer().flatten() {
            return Ok(newest.objects().into_iter().flatten().filter(is_job).collect());
        }
    }
    Ok(Vec::new())
}

/// Returns the cluster's id if a Job cannot be seen.
async fn wait_on<'a>(
    waiter: &Waiter,
    ClusterJobs { release, jobs }: &ClusterJobs<'a>,
) -> Result<Option<&'a str>, Failure> {
    let (quick, mut visible) = (release.quick_waiter(waiter), Vec::new());
    for job in jobs {
        let exists = || async { Ok(quick.api().find(job, "").await.if_permitted()?.flatten().is_some()) };
        match quick.until(job.to_string(), exists).await {
            Ok(true) => visible.push(job.clone()),
            Err(interrupt @ Failure::Interrupted(_)) => return Err(interrupt),
            Ok(false) | Err(_) => {}
        }
    }
    let (patient, mut watch) = (waiter.on_cluster(&release.cluster), JobWatch::default());
    if !visible.is_empty() {
        watch.cover(&patient, &visible, &release.namespace).await?;
        until_healthy(&patient, &visible, &release.namespace, &watch)
            .await
            .map_err(|error| failure(release, *error))?;
    }
    Ok((visible.len() < jobs.len()).then_some(&release.cluster))
}

fn failure(release: &Release, unhealthy: Unhealthy) -> Failure {
    match unhealthy {
        Unhealthy::Wait { failure: Failure::TimedOut(mut report), diagnosis } => {
            report.waiting_for = format!("the Jobs on the cluster {}", release.cluster);
            report.seen += &diagnosis.paragraph();
            Failure::TimedOut(report)
        }
        Unhealthy::Wait { failure, .. } => failure,
        failed => FleetFault::JobFailed.with(format!("On the cluster {}, {failed}", release.cluster)),
    }
}
