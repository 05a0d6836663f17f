//! Waiting for the rollout of one write.

use std::time::Duration;

use tokio::time::Instant;

use super::installed::with_advice;
use super::verdict::progress;
use super::{Counts, FleetSnapshot, RolloutHistory, RolloutVerdict};
use crate::rancher::fleet::{ClusterReport, FleetId};
use crate::wait::{Failure, Obstacle, Pending, Probe, Waiter};

/// A rollout that takes longer is looked at less often. Nothing is watched: a status changes with each cluster's.
const QUICK_ROLLOUT: Duration = Duration::from_secs(20);

/// Returns the snapshot that was ready, or `None` if someone has deleted the Fleet object.
pub async fn until_rolled_out(
    waiter: &Waiter,
    id: &FleetId,
    history: RolloutHistory,
) -> Result<Option<FleetSnapshot>, Failure> {
    let mut rollout = Rollout { waiter, id, history, started: Instant::now(), latest: None };
    let mut wait = waiter.wait_for(format!("the rollout of the {id}"));
    loop {
        match wait.step(async { with_advice(rollout.observe().await) }).await {
            Ok(None) => {}
            Ok(Some(())) => return Ok(rollout.latest),
            Err(Failure::TimedOut(mut report)) if report.obstacle == Obstacle::Other => {
                if let Some(whole) = rollout.report_on_every_cluster().await {
                    report.seen = whole;
                }
                return Err(Failure::TimedOut(report));
            }
            Err(failure) => return Err(failure),
        }
    }
}

struct Rollout<'a> {
    waiter: &'a Waiter,
    id: &'a FleetId,
    history: RolloutHistory,
    started: Instant,
    latest: Option<FleetSnapshot>,
}

impl Rollout<'_> {
    async fn observe(&mut self) -> Probe<()> {
        let api = self.waiter.api();
        let Some(fleet_object) = api.fleet_object(self.id).await? else {
            self.latest = None;
            return Ok(());
        };
        let snapshot = self.latest.insert(FleetSnapshot::read(api, fleet_object).await?);
        let elapsed = self.started.elapsed();
        match self.history.classify(snapshot, elapsed) {
            RolloutVerdict::Ready => Ok(()),
            RolloutVerdict::Failed(fault, why) => {
                Err(fault.with(format!("The {} cannot be rolled out. {why}", self.id)).into())
            }
            RolloutVerdict::Pending(why) if elapsed < QUICK_ROLLOUT => Pending::expected(why).not_ready(),
            RolloutVerdict::Pending(why) => Pending::expected(why).slowly().not_ready(),
        }
    }

    /// A Bundle names only ten unready clusters. `None` if that is all of them, or the token may not read the others.
    async fn report_on_every_cluster(&self) -> Option<String> {
        let snapshot =
            self.latest.as_ref().filter(|latest| latest.lag().is_none() && latest.absent_clusters.is_empty())?;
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
}
