//! Waiting for the rollout of one write.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::fault::FleetFault;
use super::installed::with_advice;
use super::releases::Release;
use super::spec::{FORCE, field};
use super::verdict::{modified_clusters, progress};
use super::{Counts, FleetSnapshot, RolloutHistory, RolloutVerdict, edits, jobs};
use crate::kube::diagnosis::diagnose;
use crate::rancher::fleet::{ClusterReport, ClusterState, FleetId, FleetObject, ObjectReport};
use crate::wait::{Failure, Obstacle, Pending, Probe, Waiter};

/// A rollout that takes longer is looked at less often. Nothing is watched: a status changes with each cluster's.
const QUICK_ROLLOUT: Duration = Duration::from_secs(20);
/// After this time without progress, the clusters themselves are asked. The time until the next look doubles.
const STALLED: Duration = Duration::from_secs(5);
/// After this time without progress, an edit that the provider cannot get past is taken for the cause.
const BLOCKED: Duration = Duration::from_secs(15);
/// An agent can report an object as modified for a moment after Helm has written it.
const PASSING_DIFFERENCE: Duration = Duration::from_secs(3);

/// Returns the snapshot that was ready, or `None` if someone has deleted the Fleet object.
pub async fn until_rolled_out(
    waiter: &Waiter,
    id: &FleetId,
    history: RolloutHistory,
) -> Result<Option<FleetSnapshot>, Failure> {
    let started = Instant::now();
    let mut rollout =
        Rollout { waiter, id, history, started, latest: None, stall: None, modified_since: None, first_outage: None };
    let mut wait = waiter.wait_for(format!("the rollout of the {id}"));
    loop {
        match wait.step(async { with_advice(rollout.observe().await) }).await {
            Ok(None) => {}
            Ok(Some(())) => break,
            Err(Failure::TimedOut(mut report)) if report.obstacle == Obstacle::Other => {
                if let Some(whole) = rollout.report_on_every_cluster().await {
                    report.seen = whole;
                }
                report.seen += &rollout.diagnosis().await;
                return Err(Failure::TimedOut(report));
            }
            Err(failure) => return Err(failure),
        }
    }
    if let Some(snapshot) = &rollout.latest {
        jobs::until_completed(waiter, snapshot).await?;
    }
    Ok(rollout.latest)
}

struct Rollout<'a> {
    waiter: &'a Waiter,
    id: &'a FleetId,
    history: RolloutHistory,
    started: Instant,
    latest: Option<FleetSnapshot>,
    stall: Option<Stall>,
    modified_since: Option<Instant>,
    /// When the Job that clones first failed to reach the git server.
    first_outage: Option<Instant>,
}

/// A time in which no further cluster has applied the change.
struct Stall {
    waiting: i64,
    since: Instant,
    next_look: Duration,
}

impl Rollout<'_> {
    async fn observe(&mut self) -> Probe<()> {
        let api = self.waiter.api();
        let Some(fleet_object) = api.fleet_object(self.id).await? else {
            self.latest = None;
            return Ok(());
        };
        let snapshot = self.latest.insert(FleetSnapshot::read(api, fleet_object).await?).clone();
        let elapsed = self.started.elapsed();
        let why = match self.history.classify(&snapshot, elapsed) {
            RolloutVerdict::Ready if modified_clusters(&snapshot).is_none() => return Ok(()),
            RolloutVerdict::Ready
                if self.modified_since.get_or_insert_with(Instant::now).elapsed() >= PASSING_DIFFERENCE =>
            {
                return Ok(());
            }
            RolloutVerdict::Ready => "Fleet reports modified objects, perhaps only for a moment".to_owned(),
            RolloutVerdict::Failed(FleetFault::RepositoryAway, why) if self.may_clone_again() => {
                // Fleet does not run a failed Job again by itself.
                self.force(&snapshot.fleet_object).await?;
                let pause = self.first_outage.map_or(Duration::ZERO, |first| first.elapsed() / 2);
                return Pending::expected(why).after(pause.max(Duration::from_secs(1))).not_ready();
            }
            RolloutVerdict::Failed(fault, why) => {
                let message = format!("The {} cannot be rolled out. {why}{}", self.id, self.diagnosis().await);
                return Err(fault.with(message).into());
            }
            RolloutVerdict::Pending(why) => {
                self.end_stall(&snapshot).await?;
                why
            }
        };
        if elapsed < QUICK_ROLLOUT {
            Pending::expected(why).not_ready()
        } else {
            Pending::expected(why).slowly().not_ready()
        }
    }

    fn may_clone_again(&mut self) -> bool {
        self.first_outage.get_or_insert_with(Instant::now).elapsed() < self.waiter.server.limits.timeout
    }

    async fn force(&self, fleet_object: &FleetObject) -> Probe<()> {
        let next = field(&fleet_object.spec, FORCE).as_i64().unwrap_or(0).saturating_add(1);
        Ok(self.waiter.api().patch_fleet_spec(self.id, &json!({FORCE: next})).await?)
    }

    async fn end_stall(&mut self, snapshot: &FleetSnapshot) -> Probe<()> {
        let waiting = snapshot.bundles.iter().map(|bundle| bundle.status.summary.wait_applied).sum();
        if waiting == 0 || snapshot.lag().is_some() {
            self.stall = None;
            return Ok(());
        }
        self.stall.take_if(|stall| stall.waiting != waiting);
        let stall = self.stall.get_or_insert_with(|| Stall { waiting, since: Instant::now(), next_look: STALLED });
        let stalled_for = stall.since.elapsed();
        if stalled_for < stall.next_look {
            return Ok(());
        }
        stall.next_look = 2 * stalled_for + STALLED;
        let unblocking = edits::unblock(self.waiter, snapshot).await?;
        // An agent that has been failing since an earlier apply may not try again for many minutes.
        if unblocking.has_cured && !self.history.is_of_new_spec(snapshot) {
            self.force(&snapshot.fleet_object).await?;
        }
        unblocking.blocked.filter(|_| stalled_for >= BLOCKED).map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// A Bundle names only ten unready clusters. `None` if that is all of them, or the token may not read the others.
    async fn report_on_every_cluster(&self) -> Option<String> {
        let snapshot = self.current().filter(|latest| latest.absent_clusters.is_empty())?;
        let waiter = self.waiter.for_cleanup();
        let Counts { ready, desired } = snapshot.counts();
        let mut reports: Vec<ClusterReport> = Vec::new();
        for bundle in &snapshot.bundles {
            let summary = &bundle.status.summary;
            reports.extend(summary.unready.iter().cloned());
            if summary.desired_ready.saturating_sub(summary.ready) > summary.unready.len() as i64 {
                reports.extend(
                    waiter.ask("the state of each cluster", || waiter.api().cluster_reports(bundle)).await.ok()??,
                );
            }
        }
        (ready < desired).then(|| progress(snapshot, &reports))
    }

    fn current(&self) -> Option<&FleetSnapshot> {
        self.latest.as_ref().filter(|latest| latest.lag().is_none())
    }

    /// A paragraph with the stuck pods of the first cluster that has some, or nothing.
    async fn diagnosis(&self) -> String {
        const CLUSTERS_TO_ASK: usize = 3;
        let Some(snapshot) = self.current() else { return String::new() };
        let is_stuck =
            |report: &&ClusterReport| matches!(report.state, ClusterState::NotReady | ClusterState::ErrApplied);
        let stuck: Vec<_> = snapshot.reports().filter(is_stuck).take(CLUSTERS_TO_ASK).collect();
        let waiter = self.waiter.for_cleanup();
        let releases = if stuck.is_empty() { None } else { Release::all(&waiter, snapshot).await.ok().flatten() };
        for report in stuck {
            let Some(release) = releases.iter().flatten().find(|it| it.fleet_cluster == report.cluster()) else {
                continue;
            };
            let mut objects: Vec<_> = report.unready_objects.iter().map(ObjectReport::reference).collect();
            if report.state == ClusterState::ErrApplied || objects.is_empty() {
                let newest = release.newest(&waiter).await.ok().and_then(|reach| reach.answer().flatten());
                objects = newest.map(|newest| newest.deployed_objects()).unwrap_or_default();
            }
            let diagnosis = diagnose(&release.quick_waiter(&waiter), &objects, &release.namespace).await;
            if !diagnosis.is_empty() {
                return format!("\n\nThe provider has looked at the cluster {}. {diagnosis}", release.cluster);
            }
        }
        String::new()
    }
}
