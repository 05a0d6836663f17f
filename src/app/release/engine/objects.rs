//! The rules for work on a release's objects, before and after Helm.

use super::{InstalledRelease, ObjectGoal, ObjectJournal, ObjectStep};

impl ObjectJournal {
    /// What is to be done after Helm is to be done after each run of it.
    pub fn note_helm_run(&mut self) {
        self.last_step = self.last_step.min(Some(ObjectStep::ApplyCrds));
    }

    fn first_due(self, steps: impl IntoIterator<Item = Option<ObjectStep>>) -> Option<ObjectStep> {
        steps.into_iter().flatten().find(|step| Some(*step) > self.last_step)
    }
}

impl ObjectGoal {
    pub(super) fn before_upgrade(self, journal: ObjectJournal) -> Option<ObjectStep> {
        journal.first_due([self.upgrade_crds.then_some(ObjectStep::ApplyCrds)])
    }

    /// An upgrade does not make a repair needless: Helm leaves changes to custom resources as they are.
    pub(super) fn once_deployed(self, found: InstalledRelease, journal: ObjectJournal) -> Option<ObjectStep> {
        let may_have_drifted = self.repair_drift && !found.installed_by_this_run;
        let catches_up = self.upgrade_crds && self.without_helm;
        journal.first_due([
            catches_up.then_some(ObjectStep::ApplyCrds),
            (catches_up || (found.is_unchecked && !self.without_helm)).then_some(ObjectStep::CheckFields),
            may_have_drifted.then_some(ObjectStep::Repair),
            self.wait_for_objects.then_some(ObjectStep::AwaitHealth),
            (self.run_tests && found.is_untested && found.is_unchecked && !self.without_helm)
                .then_some(ObjectStep::Test),
        ])
    }
}
