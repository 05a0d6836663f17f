//! What the next write must add to a spec, so that Fleet rolls it out.

use super::StatusBeforeWrite;
use super::spec::{FORCE, WRITE_LABEL, canonical, field, is_zero, label_path, write_id};
use crate::helm::values::{KeyPath, Values};
use crate::rancher::fleet::{FleetChange, FleetKind, FleetObject};
use crate::rancher::kube::Edits;

/// What a resource wants of its Fleet object.
#[derive(Clone, Debug)]
pub struct WantedSpec {
    pub kind: FleetKind,
    pub spec: Values,
    /// The value of [`WRITE_LABEL`] for this create or update; `None` where it would never reach the Bundles.
    pub write_id: Option<String>,
    /// Every cluster must download the chart and run Helm, even if Fleet sees no reason to.
    pub needs_helm: bool,
}

impl WantedSpec {
    pub fn is_spec_of(&self, fleet_object: &FleetObject) -> bool {
        canonical(&self.spec) == canonical(&fleet_object.spec)
    }

    pub fn has_written(&self, fleet_object: &FleetObject) -> bool {
        self.write_id.is_some() && write_id(fleet_object) == self.write_id.as_deref()
    }

    /// The write that starts the rollout, or `None` if Fleet is already doing all that is wanted.
    pub fn change(&self, over: Option<&FleetObject>, before: &StatusBeforeWrite) -> Option<FleetChange> {
        let asked = field(&self.spec, FORCE).as_i64().unwrap_or(0);
        let Some(fleet_object) = over else { return Some(self.labelled(asked)) };
        if self.has_written(fleet_object) && self.is_spec_of(fleet_object) {
            return None;
        }
        let present = field(&fleet_object.spec, FORCE).as_i64().unwrap_or(0);
        let is_same = self.is_spec_of(fleet_object) && asked <= present;
        if is_same && !before.is_stuck() && !self.needs_helm {
            return None;
        }
        // An agent runs no Helm for the spec that it last applied, even if a later one failed and left its objects.
        let may_be_going_back = !before.was_ready();
        // A GitRepo passes a new label on only in a Job.
        let needs_job = is_same && self.kind == FleetKind::GitRepo;
        // An edit of a copied Secret changes nothing by which the Bundle could tell the old rollout from the new.
        let copies_secrets = !is_zero(field(&self.spec, "downstreamResources"));
        let forced =
            present.saturating_add(i64::from(self.needs_helm || may_be_going_back || needs_job || copies_secrets));
        Some(self.labelled(forced.max(asked)))
    }

    fn labelled(&self, force: i64) -> FleetChange {
        let mut change = FleetChange { spec: self.spec.clone(), labels: Edits::new(), annotations: Edits::new() };
        if force > 0 {
            change.spec.set(&KeyPath::dotted(FORCE), force.into());
        }
        match self.kind {
            FleetKind::HelmOp => change.spec.set(&label_path(), self.write_id.clone().into()),
            FleetKind::GitRepo => change.labels.extend([(WRITE_LABEL.to_owned(), self.write_id.clone())]),
        }
        change
    }
}
