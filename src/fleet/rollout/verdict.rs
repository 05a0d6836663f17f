//! Whether every targeted cluster runs the Fleet object's present spec. Nothing here does I/O or reads a clock.

use super::fault::FleetFault;
use super::problems::{Place, Problem, problems};
use super::quotation::printable;
use super::spec::field;
use super::targets::Targets;
use super::{Counts, FleetSnapshot, lagging, listing};
use crate::rancher::fleet::{Bundle, ClusterReport, ClusterState, FleetKind, FleetObject};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RolloutVerdict {
    Ready,
    Pending(String),
    Failed(FleetFault, String),
}

/// No error says which spec it is about, so the caller decides with `is_believed` which of them are about this one.
pub fn verdict(snapshot: &FleetSnapshot, min_clusters: i64, is_believed: impl Fn(&Problem) -> bool) -> RolloutVerdict {
    let problems = problems(snapshot);
    let lag = snapshot.lag();
    // Until the Bundles are current, what the clusters report is about an earlier spec.
    let relevant: Vec<_> =
        problems.iter().filter(|problem| lag.is_none() || !matches!(problem.place, Place::Cluster(_))).collect();
    let first_final =
        relevant.iter().find_map(|problem| Some((problem, problem.prospect.fault().filter(|_| is_believed(problem))?)));
    if let Some((problem, fault)) = first_final {
        return RolloutVerdict::Failed(fault, describe(problem, &relevant));
    }
    let Some(why) = obstacle(snapshot, min_clusters) else { return RolloutVerdict::Ready };
    match problems.iter().find(|problem| !matches!(problem.place, Place::Cluster(_))) {
        Some(problem) => {
            RolloutVerdict::Pending(format!("{}. It reports: {}", why.trim_end_matches('.'), printable(&problem.text)))
        }
        None => RolloutVerdict::Pending(why),
    }
}

/// What the rollout still lacks.
fn obstacle(snapshot: &FleetSnapshot, min_clusters: i64) -> Option<String> {
    let FleetObject { kind, metadata, spec, status, .. } = &snapshot.fleet_object;
    if let Some(why) = snapshot.lag() {
        let has_status = ["Ready", "Accepted"].iter().any(|name| status.conditions.get(name).is_some());
        let silence = "it has no status, so Fleet's controller for this kind may not be running";
        return Some(if has_status { why } else { silence }.to_owned());
    }
    if !snapshot.absent_clusters.is_empty() {
        return Some(format!(
            "these clusters have not joined Fleet, which they do when Rancher has built them: {}",
            listing(&snapshot.absent_clusters)
        ));
    }
    let Counts { desired, .. } = snapshot.counts();
    if desired < min_clusters {
        return Some(format!(
            "the targets select {desired} clusters in the workspace {}, and `min_clusters` is {min_clusters}",
            metadata.namespace
        ));
    }
    // A repository's `fleet.yaml` can leave out any cluster.
    if *kind == FleetKind::HelmOp && desired < Targets::of(spec).certain() as i64 {
        return Some("the Bundle does not count all clusters of the targets yet".to_owned());
    }
    (!snapshot.bundles.iter().all(is_rolled_out)).then(|| progress(snapshot, snapshot.reports()))
}

/// Before Fleet 0.16, the first status of a new spec counts every cluster as ready. Only `unavailable` shows otherwise.
pub fn is_rolled_out(bundle: &Bundle) -> bool {
    let status = &bundle.status;
    status.summary.healthy() == status.summary.desired_ready
        && status.unavailable == 0
        && status.unavailable_partitions == 0
}

pub fn progress<'a>(snapshot: &FleetSnapshot, reports: impl IntoIterator<Item = &'a ClusterReport>) -> String {
    let Counts { ready, desired } = snapshot.counts();
    let paused = if field(&snapshot.fleet_object.spec, "paused") == true { "the spec says `paused`, and " } else { "" };
    format!("{paused}{}", lagging::summary(ready, desired, reports))
}

/// The clusters on which a ready rollout differs from its release, one cause to a line.
pub fn modified_clusters(snapshot: &FleetSnapshot) -> Option<String> {
    let lines = lagging::by_cause(snapshot.reports().filter(|report| report.state == ClusterState::Modified));
    Some(lines).filter(|lines| !lines.is_empty() && snapshot.lag().is_none())
}

fn describe(problem: &Problem, all: &[&Problem]) -> String {
    let text = printable(&problem.text);
    match problem.place {
        Place::Controller | Place::Poll => format!("Fleet reports: {text}"),
        Place::Job => format!("Fleet's Job, which reads the repository, failed: {text}"),
        Place::Cluster(_) => {
            let clusters = all.iter().filter_map(|other| match &other.place {
                Place::Cluster(name) if other.text == problem.text => Some(name),
                _ => None,
            });
            format!("It failed on {}: {text}", listing(std::collections::BTreeSet::from_iter(clusters)))
        }
    }
}
