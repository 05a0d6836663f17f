//! What the next write must add to a spec, so that Fleet rolls it out.

use super::Before;
use super::spec::{FORCE, WRITE_LABEL, canonical, field, is_zero, label_path, write_id};
use crate::helm::values::{KeyPath, Values};
use crate::rancher::fleet::{Parent, ParentChange, ParentKind};
use crate::rancher::kube::Edits;

/// What a resource wants of its parent.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub kind: ParentKind,
    pub spec: Values,
    /// The value of [`WRITE_LABEL`] for this create or update; `None` where it would never reach the Bundles.
    pub write_id: Option<String>,
}

impl Wanted {
    pub fn is_spec_of(&self, parent: &Parent) -> bool {
        canonical(&self.spec) == canonical(&parent.spec)
    }

    pub fn has_written(&self, parent: &Parent) -> bool {
        self.write_id.is_some() && write_id(parent) == self.write_id.as_deref()
    }

    /// The write that starts the rollout, or `None` if Fleet is already doing all that is wanted.
    pub fn change(&self, over: Option<&Parent>, before: &Before) -> Option<ParentChange> {
        let asked = field(&self.spec, FORCE).as_i64().unwrap_or(0);
        let Some(parent) = over else { return Some(self.labelled(asked)) };
        if self.has_written(parent) && self.is_spec_of(parent) {
            return None;
        }
        let present = field(&parent.spec, FORCE).as_i64().unwrap_or(0);
        let is_same = self.is_spec_of(parent) && asked <= present;
        if is_same && !before.is_stuck() {
            return None;
        }
        // An agent runs no Helm for the spec that it last applied, even if a later one failed and left its objects.
        let may_be_going_back = !before.was_ready();
        // A GitRepo passes a new label on only in a Job.
        let needs_job = is_same && self.kind == ParentKind::GitRepo;
        // An edit of a copied Secret changes nothing by which the Bundle could tell the old rollout from the new.
        let copies_secrets = !is_zero(field(&self.spec, "downstreamResources"));
        let forced = present.saturating_add(i64::from(may_be_going_back || needs_job || copies_secrets));
        Some(self.labelled(forced.max(asked)))
    }

    fn labelled(&self, force: i64) -> ParentChange {
        let mut change = ParentChange { spec: self.spec.clone(), labels: Edits::new(), annotations: Edits::new() };
        if force > 0 {
            change.spec.set(&KeyPath::dotted(FORCE), force.into());
        }
        match self.kind {
            ParentKind::HelmOp => change.spec.set(&label_path(), self.write_id.clone().into()),
            ParentKind::GitRepo => change.labels.extend([(WRITE_LABEL.to_owned(), self.write_id.clone())]),
        }
        change
    }
}
