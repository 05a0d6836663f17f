//! The clusters that hold a rollout up, grouped by cause.

use std::collections::{BTreeMap, BTreeSet};

use super::quotation::printable;
use crate::rancher::fleet::{ClusterReport, ClusterState, ObjectReport};

const NAMES_IN_A_LIST: usize = 30;
const CAUSES_IN_A_REPORT: usize = 15;

/// The first names, and how many more there are.
pub fn listing<Name: AsRef<str>>(names: impl IntoIterator<Item = Name>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let first: Vec<_> = names.iter().take(NAMES_IN_A_LIST).map(AsRef::as_ref).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

fn describe(object: &ObjectReport) -> String {
    let name = object.reference().to_string();
    match printable(&object.summary.message.join(", ")) {
        _ if object.missing => format!("{name} (missing)"),
        state if state.is_empty() => name,
        state => format!("{name} ({state})"),
    }
}

pub fn describe_objects<'a>(objects: impl IntoIterator<Item = &'a ObjectReport>) -> String {
    listing(objects.into_iter().map(describe))
}

fn cause(report: &ClusterReport) -> String {
    let message = printable(&report.message);
    match report.state {
        ClusterState::Ready => "It is ready".to_owned(),
        ClusterState::Pending => "Fleet has not sent it the Bundle".to_owned(),
        ClusterState::OutOfSync => "The rollout is paused, or its strategy holds this cluster back".to_owned(),
        ClusterState::ErrApplied => format!("The latest try failed, and Fleet tries again: {message}"),
        ClusterState::NotReady if !message.is_empty() => format!("It is not ready: {message}"),
        ClusterState::NotReady if report.unready_objects.is_empty() => "It is not ready".to_owned(),
        ClusterState::NotReady => format!("Objects are not ready: {}", describe_objects(&report.unready_objects)),
        ClusterState::Modified => {
            format!("Objects differ from the release: {}", describe_objects(&report.modified_objects))
        }
        ClusterState::WaitApplied if report.modified_objects.is_empty() => {
            "Its Fleet agent has not applied this change. Helm may be running, the cluster may be offline, or the \
             rollout may be holding it back"
                .to_owned()
        }
        // Only the agent's log shows the conflict that such an edit causes.
        ClusterState::WaitApplied => format!(
            "Its Fleet agent has not applied this change. These objects were edited on the cluster, which can block \
             an upgrade: {}",
            describe_objects(&report.modified_objects)
        ),
    }
}

/// One line for each cause, the most common first. Each starts with a line break.
pub fn by_cause<'a>(reports: impl IntoIterator<Item = &'a ClusterReport>) -> String {
    let mut groups: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for report in reports {
        groups.entry(cause(report)).or_default().insert(report.cluster());
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, clusters)| std::cmp::Reverse(clusters.len()));
    let rest = groups.split_off(groups.len().min(CAUSES_IN_A_REPORT));
    if !rest.is_empty() {
        groups.push(("Other causes".to_owned(), rest.into_iter().flat_map(|(_, clusters)| clusters).collect()));
    }
    groups.iter().map(|(cause, clusters)| format!("\n- {}: {cause}.", listing(clusters))).collect()
}

/// The counts, and the clusters among `reports` that are not ready.
pub fn summary<'a>(ready: i64, desired: i64, reports: impl IntoIterator<Item = &'a ClusterReport>) -> String {
    let is_healthy = |report: &ClusterReport| {
        matches!(report.state, ClusterState::Ready | ClusterState::Modified) && report.lost_objects().next().is_none()
    };
    let lagging: Vec<_> = reports.into_iter().filter(|report| !is_healthy(report)).collect();
    let named = lagging.iter().map(|report| report.cluster()).collect::<BTreeSet<_>>().len();
    let mut text = format!("{ready} of {desired} clusters are ready.{}", by_cause(lagging));
    let unnamed = desired.saturating_sub(ready).saturating_sub(named as i64);
    if unnamed > 0 {
        text += &format!("\n- {unnamed} more, which Fleet's status does not name.");
    }
    text
}
