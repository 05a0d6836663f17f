//! What a refresh finds to be wrong on the clusters while the Fleet object is as configured. It keeps an update in the
//! plan.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::rollout::guard::Existing;
use super::rollout::releases::Release;
use super::rollout::request::Repairs;
use super::rollout::{FleetSnapshot, describe_objects, listing, spec, values};
use crate::plugin::{Message, headline, list};
use crate::rancher::fleet::{ClusterState, FleetKind};
use crate::wait::{Failure, Waiter};

/// What was last seen of a rollout that was in order.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    bundles: BTreeSet<String>,
    /// Those that had values. Fleet may poll a commit that removes them before any apply runs.
    with_values: BTreeSet<String>,
    /// A new commit may have other Bundles.
    commit: String,
    /// The generation up to which no release can have old values.
    generation: i64,
}

impl Baseline {
    /// After a write.
    pub fn of(snapshot: &FleetSnapshot) -> Self {
        let bundles = if snapshot.lag().is_none() { bundle_names(snapshot) } else { BTreeSet::new() };
        let fleet_object = &snapshot.fleet_object;
        let with_values = values::bundles_with(snapshot);
        Self {
            bundles,
            with_values,
            commit: fleet_object.status.commit.clone(),
            generation: fleet_object.metadata.generation,
        }
    }

    /// Updates `repairs` and itself, and returns a warning if the next apply has something to repair.
    pub async fn compare(
        &mut self,
        waiter: &Waiter,
        snapshot: &FleetSnapshot,
        repairs: &mut Repairs,
    ) -> Result<Option<Message>, Failure> {
        let (mut lines, had_values) = (self.losses(snapshot), &repairs.old_values | &self.with_values);
        let by_hand = upgrades_by_hand(waiter, snapshot).await?;
        lines
            .extend(by_hand.iter().map(|it| format!("Someone has upgraded the release {} without Fleet.", it.release)));
        repairs.needs_helm = !lines.is_empty();
        if !repairs.needs_helm && snapshot.lag().is_none() {
            *self = Self { generation: self.generation, ..Self::of(snapshot) };
        }
        repairs.old_values = match snapshot.fleet_object.kind {
            FleetKind::GitRepo => values::bundles_without(snapshot, &had_values),
            FleetKind::HelmOp => self.old_values(waiter, snapshot).await?,
        };
        let given_values = by_hand.into_iter().filter(|it| it.has_values).map(|it| it.release.bundle).collect();
        repairs.old_values.extend(values::bundles_without(snapshot, &given_values));
        lines.extend(
            repairs
                .old_values
                .iter()
                .map(|name| format!("The Bundle {name} still runs with values that were removed.")),
        );
        let detail = format!(
            "The plan has an update of the {}, for these reasons:\n{}",
            snapshot.fleet_object.id(),
            list(&lines)
        );
        Ok(repairs.are_needed().then(|| Message::new(headline!("Clusters do not run the configuration"), detail)))
    }

    fn losses(&self, snapshot: &FleetSnapshot) -> Vec<String> {
        let (fleet_object, present) = (&snapshot.fleet_object, bundle_names(snapshot));
        if spec::field(&fleet_object.spec, "paused") == true {
            return Vec::new();
        }
        let mut expected = self.bundles.clone();
        match fleet_object.kind {
            // Fleet accepts a HelmOp when it has made the Bundle.
            FleetKind::HelmOp if fleet_object.status.conditions.is("Accepted", "True") => {
                expected.insert(fleet_object.metadata.name.clone());
            }
            FleetKind::GitRepo if self.commit != fleet_object.status.commit && !present.is_empty() => expected.clear(),
            FleetKind::HelmOp | FleetKind::GitRepo => {}
        }
        let gone = Some(listing(expected.difference(&present))).filter(|names| !names.is_empty());
        let damaged = snapshot.reports().filter(|report| report.lost_objects().next().is_some());
        gone.map(|names| format!("These Bundles are gone, so Fleet has uninstalled them: {names}."))
            .into_iter()
            .chain(
                damaged.map(|report| format!("On {}: {}.", report.cluster(), describe_objects(report.lost_objects()))),
            )
            .collect()
    }

    /// Asks the clusters only if something else may have removed the values of the HelmOp.
    async fn old_values(&mut self, waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<BTreeSet<String>, Failure> {
        let generation = snapshot.fleet_object.metadata.generation;
        if generation == self.generation || generation == 1 || values::are_anywhere_in(&snapshot.fleet_object.spec) {
            return Ok(BTreeSet::new());
        }
        let releases = Release::all(waiter, snapshot).await?.unwrap_or_default();
        let existing = Existing::among(waiter, releases).await?;
        let found: BTreeSet<_> = existing.into_iter().filter(|it| it.has_values).map(|it| it.release.bundle).collect();
        if found.is_empty() {
            self.generation = generation;
        }
        Ok(found)
    }
}

/// Fleet calls such a cluster `Modified`, as it does one on which a controller has filled in a field.
async fn upgrades_by_hand(waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<Vec<Existing>, Failure> {
    let modified = snapshot.reports().filter(|report| report.state == ClusterState::Modified);
    let modified: BTreeSet<_> = modified.map(|report| report.cluster().to_owned()).collect();
    if modified.is_empty() || spec::field(&snapshot.fleet_object.spec, "paused") == true {
        return Ok(Vec::new());
    }
    let mut releases = Release::all(waiter, snapshot).await?.unwrap_or_default();
    releases.retain(|release| modified.contains(&release.fleet_cluster));
    Ok(Existing::among(waiter, releases).await?.into_iter().filter(Existing::is_foreign).collect())
}

fn bundle_names(snapshot: &FleetSnapshot) -> BTreeSet<String> {
    let staying = snapshot.bundles.iter().filter(|bundle| bundle.metadata.deletion_timestamp.is_none());
    staying.map(|bundle| bundle.metadata.name.clone()).collect()
}
