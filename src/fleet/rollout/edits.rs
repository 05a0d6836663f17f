//! Upgrades that an edit on a cluster blocks.
//!
//! From Fleet 0.16, an agent applies a release server-side. If someone has edited a field that the chart sets, every
//! upgrade fails, and no status says so. Helm applies a release in the way that its newest record names. So the provider
//! changes that record, and Helm then overwrites the edit, as it does for an app.

use std::collections::BTreeSet;

use super::FleetSnapshot;
use super::fault::FleetFault;
use super::lagging::describe_objects;
use super::releases::{Reach, Release, read_each};
use super::spec::{field, is_zero};
use crate::helm::record::{ApplyMethod, Status};
use crate::rancher::fleet::{ClusterReport, ClusterState};
use crate::rancher::releases::Revision;
use crate::rancher::server_version::HELM_4;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, OUTDATED, Waiter};

const CONFLICT: &str = "conflict occurred while applying";

#[derive(Clone, Copy, PartialEq)]
pub enum Cure {
    NotNeeded,
    Made,
    NotAllowed,
}

/// What a look at the clusters that have not applied a change has come to.
#[derive(Default)]
pub struct Unblocking {
    pub has_cured: bool,
    /// For a cluster that shows an edit, and on which the token can do nothing about it.
    pub blocked: Option<Failure>,
}

fn is_edited(report: &ClusterReport) -> bool {
    report.modified_objects.iter().any(|object| !object.missing)
}

/// Before a write that makes Helm run, for the clusters on which Fleet has noticed an edit.
pub async fn prepare(waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<(), Failure> {
    let edited = snapshot.reports().filter(|report| is_edited(report));
    cure(waiter, snapshot, edited, |newest| !newest.status().is_pending()).await.map(drop)
}

/// For a rollout that does not move. Fleet notices no edit that has left a field at the chart's value.
pub async fn unblock(waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<Unblocking, Failure> {
    let waiting = snapshot.reports().filter(|report| report.state == ClusterState::WaitApplied);
    let has_met_edit =
        |newest: &Revision| newest.status() == Status::Failed && newest.info.description.contains(CONFLICT);
    let cures = cure(waiter, snapshot, waiting, has_met_edit).await?;

    let may_conflict = waiter.settings().await?.version.has(HELM_4)
        && snapshot.bundles.iter().all(|bundle| {
            ["paused", "rolloutStrategy", "helm.force"].iter().all(|name| is_zero(field(&bundle.spec.options, name)))
        });
    let blocked =
        cures.iter().filter(|(_, cure)| *cure == Cure::NotAllowed && may_conflict).find_map(|(release, _)| {
            let report =
                snapshot.reports().find(|report| report.cluster() == release.fleet_cluster && is_edited(report))?;
            let objects = describe_objects(&report.modified_objects);
            let message = format!(
                "Fleet's agent does not upgrade the release {release}, where these objects were edited: {objects}."
            );
            Some(FleetFault::BlockedByEdit.with(message))
        });
    Ok(Unblocking { has_cured: cures.iter().any(|(_, cure)| *cure == Cure::Made), blocked })
}

async fn cure<'a>(
    waiter: &Waiter,
    snapshot: &FleetSnapshot,
    reports: impl Iterator<Item = &'a ClusterReport>,
    needs_it: fn(&Revision) -> bool,
) -> Result<Vec<(Release, Cure)>, Failure> {
    let clusters: BTreeSet<_> = reports.map(ClusterReport::cluster).collect();
    if clusters.is_empty() {
        return Ok(Vec::new());
    }
    let mut releases = Release::all(waiter, snapshot).await?.unwrap_or_default();
    releases.retain(|release| clusters.contains(release.fleet_cluster.as_str()));
    let amend = |release: Release, newest: Option<Revision>| async move {
        Ok(match newest.filter(|newest| release.has_made(newest)) {
            // The token sees only Rancher's App.
            Some(newest) if newest.manifest().is_none() => Cure::NotAllowed,
            Some(newest) if needs_it(&newest) => get_past(&release.quick_waiter(waiter), &newest).await,
            _ => Cure::NotNeeded,
        })
    };
    let cure_of = |(release, reach)| match reach {
        Reach::Answered(cure) => (release, cure),
        Reach::Forbidden => (release, Cure::NotAllowed),
        Reach::Offline => (release, Cure::NotNeeded),
    };
    Ok(read_each(waiter, releases, amend).await?.into_iter().map(cure_of).collect())
}

/// Has the next upgrade overwrite any edit. What fails here is tried again when the rollout does not move.
pub async fn get_past(waiter: &Waiter, newest: &Revision) -> Cure {
    if newest.apply_method == ApplyMethod::ClientSide {
        return Cure::NotNeeded;
    }
    let write = || async {
        Ok(match waiter.api().use_client_side_apply(newest).await.none_on(&OUTDATED) {
            Err(error) if error.kind == ErrorKind::Forbidden => Cure::NotAllowed,
            written => written?.map_or(Cure::NotNeeded, |()| Cure::Made),
        })
    };
    waiter.until("Helm's record", write).await.unwrap_or(Cure::NotNeeded)
}
