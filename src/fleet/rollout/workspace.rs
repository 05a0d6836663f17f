//! The clusters of a workspace, and which of them a change of a spec gains or loses.

use std::collections::BTreeSet;

use super::listing;
use super::targets::Targets;
use crate::rancher::fleet::{ClusterGroup, DISPLAY_NAME_LABEL, FleetCluster, ID_LABEL};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

pub struct Workspace {
    pub clusters: Vec<FleetCluster>,
    pub groups: Vec<ClusterGroup>,
}

/// The targets of a spec, and those of the one that takes its place.
pub struct TargetChange {
    /// `None` for a create.
    pub before: Option<Targets>,
    pub after: Targets,
}

impl TargetChange {
    pub fn both(&self) -> Vec<&Targets> {
        self.before.iter().chain([&self.after]).collect()
    }
}

impl Workspace {
    /// `None` if the token may not list the workspace's clusters.
    pub async fn if_permitted(waiter: &Waiter, name: &str, targets: &[&Targets]) -> Result<Option<Self>, Failure> {
        let read = || async { Ok(Self::read(waiter.api(), name, targets).await.none_on(&[ErrorKind::Forbidden])?) };
        waiter.until("the workspace's clusters", read).await
    }

    /// With as much as it takes to tell which clusters `targets` select.
    pub async fn read(api: ClusterApi<'_>, name: &str, targets: &[&Targets]) -> Result<Self, ApiError> {
        let with_groups = targets.iter().any(|targets| targets.uses_groups());
        let groups = if with_groups { api.cluster_groups(name).await? } else { Vec::new() };
        Ok(Self { clusters: api.fleet_clusters(name).await?, groups })
    }

    fn was_selected(&self, change: &TargetChange, cluster: &FleetCluster) -> bool {
        change.before.as_ref().is_some_and(|before| before.selects(cluster, &self.groups))
    }

    pub fn selected_before(&self, change: &TargetChange) -> Vec<&FleetCluster> {
        self.clusters.iter().filter(|it| self.was_selected(change, it)).collect()
    }

    pub fn added(&self, change: &TargetChange) -> Vec<&FleetCluster> {
        self.clusters
            .iter()
            .filter(|it| change.after.selects(it, &self.groups) && !self.was_selected(change, it))
            .collect()
    }

    pub fn removed(&self, change: &TargetChange) -> Vec<&FleetCluster> {
        self.clusters
            .iter()
            .filter(|it| !change.after.selects(it, &self.groups) && self.was_selected(change, it))
            .collect()
    }

    /// The clusters that `targets` select, by display name and id. One that Fleet does not know yet has only its id.
    fn selected(&self, targets: &Targets) -> BTreeSet<String> {
        let title = |cluster: &FleetCluster| {
            let name = cluster.labels.get(DISPLAY_NAME_LABEL).unwrap_or(&cluster.name);
            cluster.labels.get(ID_LABEL).filter(|id| *id != name).map_or(name.clone(), |id| format!("{name} ({id})"))
        };
        let joined: BTreeSet<_> = self.clusters.iter().filter_map(|cluster| cluster.labels.get(ID_LABEL)).collect();
        let absent = targets.ids().into_iter().filter(|id| !joined.contains(id));
        let present = self.clusters.iter().filter(|cluster| targets.selects(cluster, &self.groups));
        present.map(title).chain(absent.map(|id| format!("{id} (not in this workspace at present)"))).collect()
    }

    pub fn describe_change(&self, change: &TargetChange, effect: &str) -> String {
        let (before, after) =
            (change.before.as_ref().map(|it| self.selected(it)).unwrap_or_default(), self.selected(&change.after));
        let (added, removed) = (listing(after.difference(&before)), listing(before.difference(&after)));
        let mut lines = Vec::new();
        lines.extend((!added.is_empty()).then(|| format!("Added: {added}.")));
        lines.extend((!removed.is_empty()).then(|| format!("Removed: {removed}. Fleet {effect}.")));
        if lines.is_empty() { "They select the same clusters as before.".to_owned() } else { lines.join("\n") }
    }
}
