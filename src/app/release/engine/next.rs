//! The rules. In each function, the first that applies decides.

use super::model::*;
use crate::app::release::history::Visibility;
use crate::app::runner::liveness::PodProgress;
use crate::helm::record::Status;
use crate::ownership::{Adoption, Decision, Holders, Intent, Live, Match, OtherOwner, Relation, decide};

/// How often Helm may be started without reaching a verdict.
pub const MAX_RESTARTS: u32 = 8;

pub fn next(observed: &Observed, goal: &Goal, journal: &Journal) -> Step {
    let case = Case { observed, goal, journal };
    if let Phase::Stopping { timed_out } = journal.phase {
        return case.stop(timed_out);
    }
    if let Some(step) = case.after_helm().or_else(|| case.obstacle()) {
        return step;
    }
    match (journal.phase, goal.role) {
        (Phase::Undoing, _) => case.undo(),
        (_, Role::Destroy | Role::Abandon) => case.destroy(),
        _ if goal.objects.without_helm => case.objects_only(),
        _ => case.deploy(),
    }
}

#[derive(Clone, Copy)]
struct Case<'a> {
    observed: &'a Observed,
    goal: &'a Goal,
    journal: &'a Journal,
}

impl Case<'_> {
    fn installed(self) -> Option<InstalledRelease> {
        self.observed.release.filter(|found| found.status != Status::Uninstalled)
    }

    fn has_run(self, wanted: impl Fn(HelmRun) -> bool) -> bool {
        self.journal.last_run.is_some_and(wanted)
    }

    fn has_uninstalled(self) -> bool {
        self.installed().is_none() && self.has_run(|run| matches!(run.helm, Helm::Uninstall(_)))
    }

    /// Whether this create installed the release from nothing, and it has never worked. Only such a one may be removed.
    fn is_own_failed_install(self, found: InstalledRelease) -> bool {
        self.goal.role == Role::Create
            && found.installed_by_this_run
            && (found.life != ServiceHistory::Served || self.journal.objects.are_unhealthy)
            && !self.goal.take_ownership
            && !self.journal.found_workload
            && self.relation() == Relation::Only
    }

    fn live(self, holders: &Holders, content: Match) -> Live {
        Live { identity: self.observed.identity.clone(), holders: holders.clone(), content }
    }

    fn relation(self) -> Relation {
        self.live(&self.observed.holders, Match::Differs).relation(&self.goal.me)
    }

    fn decide(self, intent: Intent, content: Match) -> Decision {
        decide(intent, &self.goal.me, Some(&self.live(&self.observed.holders, content)))
    }

    /// What the ending of the latest Helm run calls for, if it was not a success.
    fn after_helm(self) -> Option<Step> {
        let HelmRun { helm, ending } = self.journal.last_run?;
        Some(match (ending, helm) {
            (Ending::Succeeded, _) => return None,
            // Helm purges the release even when a post-delete hook fails.
            _ if self.has_uninstalled() && self.observed.view == Visibility::Records => return None,
            (Ending::NoVerdict | Ending::AppMissing, _) if self.journal.restarts >= MAX_RESTARTS => {
                Step::Fail(Reason::NoVerdict)
            }
            (Ending::AppMissing, _) if self.observed.view == Visibility::Records => Step::RepublishApp,
            (Ending::NoVerdict | Ending::AppMissing, _) => Step::Pause(Pause::BeforeRestart),
            (Ending::MissingOwnCrd, _) => Step::Fail(Reason::MissingOwnCrd),
            (Ending::MissingPrerequisite, Helm::Install | Helm::Upgrade) => Step::AwaitPrerequisite,
            (_, Helm::Uninstall(Hooks::Tried)) => return None,
            _ if self.has_uninstalled() => return None,
            (Ending::Failed | Ending::MissingPrerequisite, _) => Step::Fail(Reason::HelmFailed),
        })
    }

    /// Nothing is decided about a release while Helm may be working on it, or while it is unclear whether it exists.
    fn obstacle(self) -> Option<Step> {
        if let Some(operation) = self.observed.operation {
            let is_outdated = operation.is_own_wait
                && self.goal.role != Role::Abandon
                && self.installed().is_some_and(|found| found.content == Match::Differs || self.goal.gives_up_early);
            let may_cancel = (operation.progress == PodProgress::Stuck || is_outdated)
                && operation.author != Author::Other
                && !self.journal.cannot_cancel
                && self.may_change();
            return Some(if may_cancel { Step::CancelOperation } else { Step::Wait(Obstacle::Operation) });
        }
        if self.installed().is_some_and(|found| found.maybe_running) {
            return Some(Step::Wait(Obstacle::OtherHelm));
        }
        let is_in_state = matches!(self.goal.role, Role::Update | Role::Destroy | Role::Abandon);
        let lacks_app = self.observed.view == Visibility::App && self.observed.release.is_none();
        if is_in_state && lacks_app && !self.has_run(|run| matches!(run.helm, Helm::Uninstall(_))) {
            if !self.journal.has_paused {
                return Some(Step::Pause(Pause::ForApp));
            }
            return self.observed.objects_remain.then_some(Step::Fail(Reason::AppMissing));
        }
        None
    }

    fn may_change(self) -> bool {
        self.installed().is_none_or(|found| matches!(self.decision(found), Decision::Change(_) | Decision::Delete))
    }

    /// The decision that all objects share, and what is particular to a release.
    fn decision(self, found: InstalledRelease) -> Decision {
        let (holders, me) = (&self.observed.holders, &self.goal.me);
        // A release of another tool is never shared: that tool would not know.
        let is_shareable = found.status == Status::Deployed && holders.has_confirmed_resource();
        let content = if is_shareable { found.content } else { Match::Differs };
        match self.goal.role {
            Role::Create => match self.decide(Intent::Create, content) {
                // What is left of an install that made nothing is no one's work.
                Decision::Refuse(OtherOwner::Tool) if found.life == ServiceHistory::Empty && found.same_chart => {
                    Decision::Change(holders.during_create(me))
                }
                // An upgrade to another chart deletes the workload.
                Decision::Change(_) if !found.same_chart && me.adoption == Adoption::Never => {
                    Decision::Refuse(OtherOwner::Resource)
                }
                decision => decision,
            },
            Role::Update => self.decide(Intent::Update, content),
            Role::CrdChart if found.same_chart => Decision::Change(holders.clone()),
            Role::CrdChart => Decision::Refuse(OtherOwner::Tool),
            Role::Destroy => self.decide(Intent::Destroy, content),
            Role::Abandon => self.decide(Intent::Abandon, content),
        }
    }

    fn refusal(self, other_owner: OtherOwner) -> Step {
        Step::Fail(if self.goal.role == Role::Update {
            Reason::NotHeld(other_owner)
        } else {
            Reason::Exists(other_owner)
        })
    }

    fn deploy(self) -> Step {
        let Some(found) = self.installed() else { return self.install() };
        let is_create = self.goal.role == Role::Create;
        let holders = match self.decision(found) {
            Decision::Change(holders) => holders,
            // A create changes nothing of a release that it only shares, not even its drift.
            Decision::Share(holders) => {
                let repair_drift = self.goal.objects.repair_drift && !is_create;
                let found = InstalledRelease { is_unchecked: false, ..found };
                return self.conclude(found, holders, ObjectGoal { repair_drift, ..self.goal.objects });
            }
            Decision::Refuse(other_owner) => return self.refusal(other_owner),
            _ => return self.refusal(OtherOwner::Resource),
        };
        let is_wanted = found.content == Match::Exact && !self.must_stamp();
        if found.status == Status::Deployed && (is_wanted || found.author == Author::ThisRun) {
            return self.conclude(found, holders, self.goal.objects);
        }
        let has_deployed = found.status == Status::Deployed && self.has_run(|run| run.ending == Ending::Succeeded);
        match self.decide(Intent::Confirm, Match::Differs) {
            Decision::Refuse(other_owner) if is_create && has_deployed => self.refusal(other_owner),
            _ => self.change(found, holders),
        }
    }

    /// The holders are confirmed last, so that the next apply can finish a create that fails on its objects.
    fn conclude(self, found: InstalledRelease, holders: Holders, objects: ObjectGoal) -> Step {
        match objects.once_deployed(found, self.journal.objects) {
            Some(step) => Step::Objects(step),
            None if self.goal.role == Role::Create => {
                self.record(holders.after_create(&self.goal.me), Outcome::Deployed)
            }
            None => self.record(holders, Outcome::Deployed),
        }
    }

    /// An update that leaves the release itself as it is.
    fn objects_only(self) -> Step {
        let Some(found) = self.installed().filter(|found| found.status == Status::Deployed) else {
            return Step::Fail(Reason::ChangedSincePlan);
        };
        if let Decision::Refuse(other_owner) = self.decision(found) {
            return self.refusal(other_owner);
        }
        self.goal
            .objects
            .once_deployed(found, self.journal.objects)
            .map_or(Step::Finish(Outcome::Deployed), Step::Objects)
    }

    /// Whether only a new revision can record this resource as the holder.
    fn must_stamp(self) -> bool {
        let Observed { holders, marks, .. } = self.observed;
        let needs_to_hold = match self.goal.role {
            Role::Create => true,
            Role::Update => !self.relation().may_change(),
            Role::CrdChart | Role::Destroy | Role::Abandon => false,
        };
        *marks == MarksState::Unreachable && needs_to_hold && !holders.contains(self.goal.me.id())
    }

    fn install(self) -> Step {
        let can_see_records = self.observed.view == Visibility::Records;
        let is_uninstalled = self.observed.release.is_some();
        if !self.journal.prepared {
            return Step::Prepare;
        }
        if is_uninstalled && can_see_records && !self.goal.runner.upgrades_uninstalled {
            return Step::PurgeRecords;
        }
        // Only the upgrade action can take over objects, and it installs too.
        let helm = if is_uninstalled || self.goal.take_ownership { Helm::Upgrade } else { Helm::Install };
        // The holders of a release that is gone hold nothing.
        let earlier = if self.journal.found_workload { self.observed.holders.clone() } else { Holders::nobody() };
        let holders = match self.goal.role {
            Role::Create => earlier.during_create(&self.goal.me),
            Role::Update if earlier.contains(self.goal.me.id()) => earlier,
            Role::Update => Holders::only(self.goal.me.id()),
            Role::CrdChart | Role::Destroy | Role::Abandon => earlier,
        };
        Step::Helm(helm, holders)
    }

    /// Brings a release that this run may change towards `deployed` with the wanted content.
    fn change(self, found: InstalledRelease, holders: Holders) -> Step {
        let starts_afresh = found.same_chart
            && match found.life {
                ServiceHistory::Empty => true,
                ServiceHistory::NeverServed => matches!(found.status, Status::Failed | Status::PendingInstall),
                ServiceHistory::Served => false,
            };
        let repair = match found.status {
            // Without the records, an upgrade is the nearest thing to a fresh install.
            Status::Failed if self.observed.view == Visibility::App => None,
            _ if starts_afresh => Some(Step::PurgeRecords),
            Status::Uninstalling if !self.goal.force_destroy && !found.is_half_uninstalled => {
                return Step::Fail(Reason::Uninstalling);
            }
            Status::Deployed | Status::Failed | Status::Superseded => None,
            _ => Some(Step::MarkFailed),
        };
        match repair {
            Some(_) if self.observed.view == Visibility::App => Step::Fail(Reason::CannotRepair),
            _ if !self.journal.prepared => Step::Prepare,
            Some(step) => step,
            None if found.has_removed_kinds => Step::MapRemovedKinds,
            None if !self.journal.is_data_protected => Step::ProtectFromUpgrade,
            None => match self.goal.objects.before_upgrade(self.journal.objects) {
                Some(step) => Step::Objects(step),
                None => Step::Helm(Helm::Upgrade, holders),
            },
        }
    }

    /// Ends with `outcome` once the marks name `holders`.
    fn record(self, holders: Holders, outcome: Outcome) -> Step {
        let is_same = holders == self.observed.holders;
        match self.observed.marks {
            MarksState::Unreachable => Step::Finish(outcome),
            MarksState::Current if is_same => Step::Finish(outcome),
            MarksState::Absent if is_same && self.goal.role == Role::CrdChart => Step::Finish(outcome),
            _ => Step::WriteMarks(holders),
        }
    }

    /// Ends with `outcome` once no marks are left.
    fn forget(self, outcome: Outcome) -> Step {
        match self.observed.marks {
            MarksState::Unreachable | MarksState::Absent => Step::Finish(outcome),
            MarksState::Outdated | MarksState::Current => Step::DeleteMarks,
        }
    }

    fn destroy(self) -> Step {
        let Some(found) = self.installed() else { return self.forget(Outcome::Gone) };
        match self.decision(found) {
            Decision::Delete => self.uninstall(found),
            // Any marks are those of an earlier release of this name.
            Decision::Leave(rest, relation) if !rest.is_recorded() => self.forget(Outcome::Left(relation)),
            Decision::Leave(rest, relation) if rest != self.observed.holders => {
                self.record(rest, Outcome::Left(relation))
            }
            _ => Step::Finish(Outcome::Left(self.relation())),
        }
    }

    fn uninstall(self, found: InstalledRelease) -> Step {
        if !self.journal.prepared {
            return Step::Prepare;
        }
        if !self.journal.is_data_protected {
            return Step::ProtectFromUninstall;
        }
        if found.names_absent_account && self.observed.view == Visibility::Records {
            return Step::DropServiceAccount;
        }
        if found.has_removed_kinds {
            return Step::MapRemovedKinds;
        }
        // Hooks that run on deletion often guard data.
        let may_skip = self.goal.force_destroy || found.life == ServiceHistory::Empty;
        let hooks = if self.has_run(|run| run.helm == Helm::Uninstall(Hooks::Tried)) {
            Hooks::Skipped
        } else if !may_skip {
            Hooks::Required
        } else if found.status == Status::Uninstalling {
            Hooks::Skipped
        } else {
            Hooks::Tried
        };
        Step::Helm(Helm::Uninstall(hooks), self.observed.holders.clone())
    }

    fn must_restore(self) -> bool {
        self.journal.owes_record && self.observed.release.is_none()
    }

    fn undo(self) -> Step {
        if self.has_uninstalled() {
            return Step::EndUndo(Undone::Removed);
        }
        if self.has_run(|run| run.helm == Helm::Rollback) {
            return Step::EndUndo(Undone::RolledBack);
        }
        if self.must_restore() {
            return Step::RestoreRecord;
        }
        let is_own_failure =
            |found: &InstalledRelease| found.author == Author::ThisRun && found.status != Status::Deployed;
        let Some(found) = self.installed().filter(is_own_failure) else { return Step::EndUndo(Undone::NothingToUndo) };
        if self.is_own_failed_install(found) {
            self.uninstall(found)
        } else if !self.may_change() {
            Step::Fail(Reason::NotHeld(OtherOwner::Resource))
        } else if !found.can_roll_back || self.observed.view == Visibility::App {
            Step::Fail(Reason::NoGoodRevision)
        } else if !self.journal.prepared {
            Step::Prepare
        } else if !self.journal.is_data_protected {
            Step::ProtectFromUpgrade
        } else if found.status == Status::Failed {
            Step::Helm(Helm::Rollback, self.observed.holders.clone())
        } else {
            Step::MarkFailed
        }
    }

    fn stop(self, timed_out: bool) -> Step {
        // After an interrupt Helm may well succeed, and the next apply should pick its release up, not replace it.
        let taints =
            |found: &InstalledRelease| self.is_own_failed_install(*found) && (timed_out || !found.status.is_pending());
        let leftover = self.installed().filter(taints).map_or(Leftover::Keep, |_| Leftover::Taint);
        let outcome = Outcome::Stopped(leftover);
        if let Some(operation) = self.observed.operation {
            let may_cancel = operation.author == Author::ThisRun
                && operation.progress != PodProgress::Running
                && !self.journal.cannot_cancel;
            // The marks keep the request, so that the next plan knows of it.
            return if may_cancel { Step::CancelOperation } else { Step::Finish(outcome) };
        }
        if self.must_restore() {
            return Step::RestoreRecord;
        }
        if self.installed().is_none() || !self.observed.holders.is_recorded() {
            return self.forget(outcome);
        }
        match self.decide(Intent::Withdraw, Match::Differs) {
            Decision::Share(rest) if self.goal.role == Role::Create => self.record(rest, outcome),
            _ => self.record(self.observed.holders.clone(), outcome),
        }
    }
}
