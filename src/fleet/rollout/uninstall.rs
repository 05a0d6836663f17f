//! Waiting until the clusters have uninstalled. An agent begins when its Bundle has gone, and reports that nowhere.

use std::future::ready;

use super::releases::{Reach, Release, clusters_of, read_each};
use crate::helm::record::Status;
use crate::plugin::{Message, headline};
use crate::rancher::fleet::FleetId;
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Obstacle, Pending, Probe, Waiter};

const FAILED_HOOK: &str = "The agents keep trying. The log of `fleet-agent` on such a \
    cluster says why. The usual cause is a pre-delete hook that fails.";

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Deletion,
    /// The spec no longer has their cluster or their path.
    Update,
}

struct Uninstall<'a> {
    waiter: &'a Waiter,
    id: &'a FleetId,
    reason: Reason,
    remaining: Vec<Release>,
    out_of_reach: Vec<Release>,
    /// Helm is at work on one of the remaining releases.
    is_busy: bool,
}

/// Warns of the clusters that cannot be seen, and of those whose agent does not begin.
pub async fn until_uninstalled(
    waiter: &Waiter,
    id: &FleetId,
    mut releases: Vec<Release>,
    reason: Reason,
) -> Result<(), Failure> {
    releases.retain(|release| !release.keeps_resources);
    let mut uninstall = Uninstall { waiter, id, reason, remaining: releases, out_of_reach: Vec::new(), is_busy: false };
    let mut wait = waiter.wait_for(format!("the clusters to uninstall the {id}"));
    loop {
        match wait.step(uninstall.observe()).await {
            Ok(None) => {}
            Ok(Some(())) => break,
            Err(Failure::TimedOut(report)) if report.obstacle == Obstacle::Other && !uninstall.is_busy => break,
            Err(failure) => return Err(failure),
        }
    }
    let lines = [
        (clusters_of(&uninstall.out_of_reach), "These clusters are offline, or the token may not read their releases"),
        (clusters_of(&uninstall.remaining), "On these clusters, Fleet's agent has not begun, so it may be down"),
    ];
    let lines = lines.iter().filter(|(clusters, _)| !clusters.is_empty());
    let lines: String = lines.map(|(clusters, why)| format!("{why}: {clusters}. ")).collect();
    if !lines.is_empty() {
        warn(waiter, id, &lines);
    }
    Ok(())
}

pub fn warn_of_unlisted_clusters(waiter: &Waiter, id: &FleetId) {
    warn(waiter, id, "The token may not list the workspace's clusters, so the provider could not look at them. ");
}

fn warn(waiter: &Waiter, id: &FleetId, why: &str) {
    let detail = format!(
        "Fleet has withdrawn releases of the {id}. {why}Each agent uninstalls when it is in contact with Fleet."
    );
    waiter.warn(Message::new(headline!("Clusters may not have uninstalled yet"), detail));
}

impl Uninstall<'_> {
    async fn observe(&mut self) -> Probe<()> {
        // Another run may have made the Fleet object again, and then the releases are wanted.
        let may_be_back = self.reason == Reason::Deletion && !self.remaining.is_empty();
        if may_be_back && !self.waiter.api().bundles_of(self.id).await?.is_empty() {
            self.remaining.clear();
            return Ok(());
        }
        let status = |release: Release, newest: Option<Revision>| {
            ready(Ok(newest.filter(|newest| release.has_made(newest)).map(|newest| newest.status())))
        };
        let seen = read_each(self.waiter, self.remaining.clone(), status).await?;
        (self.remaining, self.is_busy) = (Vec::new(), false);
        for (release, reach) in seen {
            match reach {
                Reach::Answered(None) => {}
                Reach::Answered(Some(status)) => {
                    self.is_busy |= status == Status::Uninstalling || status.is_pending();
                    self.remaining.push(release);
                }
                Reach::Forbidden | Reach::Offline => self.out_of_reach.push(release),
            }
        }
        let why = format!("the release is still on {}", clusters_of(&self.remaining));
        match self.remaining.is_empty() {
            true => Ok(()),
            false if self.is_busy => Pending::expected(why).advising(FAILED_HOOK).not_ready(),
            false => Pending::uncertain(why).not_ready(),
        }
    }
}
