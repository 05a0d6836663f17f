//! The rules for work on a release's objects, before and after Helm.

use super::model::{Found, Life};

/// In the order in which they are taken. The first two come before an upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectStep {
    /// Give the fields that were changed by hand back to Helm, so that its server-side apply does not conflict.
    ReclaimFields,
    ApplyCrds,
    Repair,
    AwaitHealth,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ObjectGoal {
    pub upgrade_crds: bool,
    pub repair_drift: bool,
    pub wait_for_objects: bool,
    /// The server's Helm applies objects server-side.
    pub is_server_side: bool,
    /// The plan has promised that Helm does not run.
    pub without_helm: bool,
}

/// What this run has done for the objects.
#[derive(Clone, Copy, Debug, Default)]
pub struct ObjectJournal {
    pub last_step: Option<ObjectStep>,
    /// The wait for their health has failed, and not because of an interrupt.
    pub are_unhealthy: bool,
}

impl ObjectJournal {
    /// What is to be done after Helm is to be done after each run of it.
    pub fn note_helm_run(&mut self) {
        self.last_step = self.last_step.min(Some(ObjectStep::ApplyCrds));
    }

    fn first_due(self, steps: [Option<ObjectStep>; 2]) -> Option<ObjectStep> {
        steps.into_iter().flatten().find(|step| Some(*step) > self.last_step)
    }
}

impl ObjectGoal {
    pub(super) fn before_upgrade(self, found: Found, journal: ObjectJournal) -> Option<ObjectStep> {
        let may_conflict = self.repair_drift && self.is_server_side && found.life != Life::Empty;
        journal.first_due([
            may_conflict.then_some(ObjectStep::ReclaimFields),
            self.upgrade_crds.then_some(ObjectStep::ApplyCrds),
        ])
    }

    /// An upgrade does not make a repair needless: Helm 3 leaves changes to custom resources as they are.
    pub(super) fn once_deployed(self, found: Found, journal: ObjectJournal) -> Option<ObjectStep> {
        let may_have_drifted = self.repair_drift && !found.installed_by_this_run;
        journal.first_due([
            may_have_drifted.then_some(ObjectStep::Repair),
            self.wait_for_objects.then_some(ObjectStep::AwaitHealth),
        ])
    }
}
