//! What a plan says about a change of `targets` or `paths`, either of which can uninstall.

use std::collections::BTreeSet;

use tf_provider::Diagnostics;

use super::state::{Fleet, Source};
use crate::helm::values::Values;
use crate::objects::fleet::targets::Targets;
use crate::objects::fleet::{listing, spec};
use crate::plugin::unknowns::is_wholly_known;
use crate::plugin::{Report, headline};
use crate::provider::run::Run;
use crate::rancher::fleet::{ClusterGroup, DISPLAY_NAME_LABEL, FleetCluster, ID_LABEL, ParentId};
use crate::readiness::{Failure, Waiter};

pub async fn warn_of_changes<S: Source>(run: &Run, diags: &mut Diagnostics, prior: &Fleet<S>, planned: &Fleet<S>) {
    let (before, after, id) = (prior.checked_spec(), planned.checked_spec(), prior.parent_id());
    // An agent goes by what it has installed, so the planned value comes too late.
    let effect = if spec::field(&before, "keepResources") == true {
        "stops managing the objects there, and leaves them because of `keep_resources`"
    } else {
        "uninstalls there"
    };

    if planned.source.has_unknown_paths() {
        let detail = format!("The `paths` of the {id} are not known until apply. If one is removed, Fleet {effect}.");
        diags.warn(headline!("Paths may change").on("paths"), detail);
    } else if let Some(removed) = removed_paths(&before, &after) {
        let detail = format!(
            "The {id} no longer lists {removed}. On every cluster, Fleet {effect}, unless a new path covers the same \
             folders.\n\nCheck the spelling of the new paths: Fleet removes the old ones before it finds out that a new \
             one does not exist."
        );
        diags.warn(headline!("Paths are removed").on("paths"), detail);
    }

    if !is_wholly_known(&planned.targets) {
        let detail =
            format!("The `targets` of the {id} are not known until apply. If a cluster drops out, Fleet {effect}.");
        diags.warn(headline!("Targets may change").on("targets"), detail);
    } else if spec::field(&before, "targets") != spec::field(&after, "targets") {
        let (before, after) = (Targets::of(&before), Targets::of(&after));
        let outcome = match Workspace::read(run, &id, before.uses_groups() || after.uses_groups()).await {
            Ok(workspace) => workspace.describe_change(&before, &after, effect),
            Err(failure) => {
                format!(
                    "The plan could not check which clusters this affects. If one drops out, Fleet {effect}.\n\n{failure}"
                )
            }
        };
        diags
            .warn(headline!("Targets change").on("targets"), format!("The `targets` of the {id} change.\n\n{outcome}"));
    }
}

fn removed_paths(before: &Values, after: &Values) -> Option<String> {
    let paths = |spec: &Values| -> BTreeSet<String> {
        let listed = spec::field(spec, "paths").as_array().into_iter().flatten().filter_map(|path| path.as_str());
        let paths: BTreeSet<_> = listed.map(|path| format!("{path:?}")).collect();
        if paths.is_empty() { BTreeSet::from(["the repository's root".to_owned()]) } else { paths }
    };
    let removed = listing(paths(before).difference(&paths(after)));
    Some(removed).filter(|removed| !removed.is_empty())
}

pub struct Workspace {
    pub clusters: Vec<FleetCluster>,
    pub groups: Vec<ClusterGroup>,
}

impl Workspace {
    async fn read(run: &Run, id: &ParentId, with_groups: bool) -> Result<Self, Failure> {
        let waiter = Waiter::for_server_refresh(&run.server, format!("plan of {id}"));
        let api = waiter.api();
        let read = || async {
            let clusters = api.fleet_clusters(&id.workspace).await?;
            Ok(Self {
                clusters,
                groups: if with_groups { api.cluster_groups(&id.workspace).await? } else { Vec::new() },
            })
        };
        waiter.until("the workspace's clusters", read).await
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

    pub fn describe_change(&self, before: &Targets, after: &Targets, effect: &str) -> String {
        let (before, after) = (self.selected(before), self.selected(after));
        let (added, removed) = (listing(after.difference(&before)), listing(before.difference(&after)));
        let mut lines = Vec::new();
        lines.extend((!added.is_empty()).then(|| format!("Added: {added}.")));
        lines.extend((!removed.is_empty()).then(|| format!("Removed: {removed}. Fleet {effect}.")));
        if lines.is_empty() { "They select the same clusters as before.".to_owned() } else { lines.join("\n") }
    }
}
