//! The rules. In each function, the first that applies decides.

use super::model::*;
use crate::helm::record::Status;
use crate::objects::ownership::held::Disposal;
use crate::objects::ownership::{Access, Adoption, Holders, Match, Rival};
use crate::release::history::View;

/// How often Helm may be started without reaching a verdict.
pub const MAX_RESTARTS: u32 = 6;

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
        (_, Role::Destroy(disposal)) => case.destroy(disposal),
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
    fn installed(self) -> Option<Found> {
        self.observed.release.filter(|found| found.status != Status::Uninstalled)
    }

    fn has_run(self, wanted: impl Fn(HelmRun) -> bool) -> bool {
        self.journal.last_run.is_some_and(wanted)
    }

    fn has_uninstalled(self) -> bool {
        self.installed().is_none() && self.has_run(|run| matches!(run.helm, Helm::Uninstall(_)))
    }

    /// Whether this create installed the release from nothing, and it has never worked. Only such a one may be removed.
    fn is_own_failed_install(self, found: Found) -> bool {
        self.goal.role == Role::Create
            && found.installed_by_this_run
            && (found.life != Life::Served || self.journal.objects.are_unhealthy)
            && !self.goal.take_ownership
            && !self.journal.found_workload
            && self.observed.holders.relation(&self.goal.me).may_delete()
    }

    /// What the ending of the latest Helm run calls for, if it was not a success.
    fn after_helm(self) -> Option<Step> {
        let HelmRun { helm, ending } = self.journal.last_run?;
        Some(match (ending, helm) {
            (Ending::Succeeded, _) => return None,
            // Helm purges the release even when a post-delete hook fails.
            _ if self.has_uninstalled() && self.observed.view == View::Records => return None,
            (Ending::NoVerdict | Ending::AppMissing, _) if self.journal.restarts >= MAX_RESTARTS => {
                Step::Fail(Reason::NoVerdict)
            }
            (Ending::AppMissing, _) if self.observed.view == View::Records => Step::RepublishApp,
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
            let may_cancel = operation.progress == Progress::Stuck
                && operation.author != Author::Other
                && !self.journal.cannot_cancel
                && self.may_change();
            return Some(if may_cancel { Step::CancelOperation } else { Step::Wait(Obstacle::Operation) });
        }
        if self.installed().is_some_and(|found| found.maybe_running) {
            return Some(Step::Wait(Obstacle::OtherHelm));
        }
        let is_in_state = matches!(self.goal.role, Role::Update | Role::Destroy(_));
        let lacks_app = self.observed.view == View::App && self.observed.release.is_none();
        if is_in_state && lacks_app && !self.has_run(|run| matches!(run.helm, Helm::Uninstall(_))) {
            if !self.journal.has_paused {
                return Some(Step::Pause(Pause::ForApp));
            }
            return self.observed.objects_remain.then_some(Step::Fail(Reason::AppMissing));
        }
        None
    }

    fn may_change(self) -> bool {
        self.installed().is_none_or(|found| self.access(found) == Access::Change)
    }

    fn access(self, found: Found) -> Access {
        let (holders, me) = (&self.observed.holders, &self.goal.me);
        // A release of another tool is never shared: that tool would not know.
        let is_shareable = found.status == Status::Deployed && holders.has_confirmed_resource();
        let content = if is_shareable { found.content } else { Match::Differs };
        let is_handed_over = !found.is_companion && holders.without(me) == Holders::nobody() && holders.is_recorded();
        match self.goal.role {
            Role::Create => match holders.access_for_create(me, content) {
                // What is left of an install that made nothing is no one's work.
                Access::Refused(Rival::Tool) if found.life == Life::Empty && found.same_chart => Access::Change,
                // An upgrade to another chart deletes the workload. Only a resource that handed it over has agreed.
                Access::Change if !found.same_chart && me.adoption == Adoption::Never && !is_handed_over => {
                    Access::Refused(Rival::Resource)
                }
                access => access,
            },
            Role::Update => holders.access_for_update(me, content),
            Role::Companion if found.same_chart => Access::Change,
            Role::Companion => Access::Refused(Rival::Tool),
            Role::Destroy(Disposal::Delete) if holders.relation(me).may_delete() => Access::Change,
            Role::Destroy(_) => Access::Refused(Rival::Resource),
        }
    }

    fn deploy(self) -> Step {
        let Some(found) = self.installed() else { return self.install() };
        let is_create = self.goal.role == Role::Create;
        let is_wanted = found.status == Status::Deployed && found.content == Match::Exact;
        let is_done = is_wanted || (found.status == Status::Deployed && found.author == Author::ThisRun);
        let may_pause = is_create && !self.journal.has_paused;
        match self.access(found) {
            Access::Refused(_) if may_pause => return Step::Pause(Pause::ForRival),
            Access::Refused(_) if self.goal.role == Role::Update => return Step::Fail(Reason::HeldByAnother),
            Access::Refused(rival) => return Step::Fail(Reason::Exists(rival)),
            // A create changes nothing of a release that it only shares, not even its drift.
            Access::Share if is_create => {
                return self.conclude(found, ObjectGoal { repair_drift: false, ..self.goal.objects });
            }
            Access::Share => return self.conclude(found, self.goal.objects),
            Access::Change => {}
        }
        if is_done && (found.author == Author::ThisRun || !self.must_stamp()) {
            return self.conclude(found, self.goal.objects);
        }
        if is_create && self.observed.holders.has_other_create(&self.goal.me) && found.status == Status::Deployed {
            if may_pause {
                return Step::Pause(Pause::ForRival);
            }
            // Two creates that both overwrite would never end.
            if self.has_run(|run| run.ending == Ending::Succeeded) {
                return Step::Fail(Reason::Exists(Rival::Resource));
            }
        }
        self.change(found)
    }

    /// The holders are confirmed last, so that the next apply can finish a create that fails on its objects.
    fn conclude(self, found: Found, objects: ObjectGoal) -> Step {
        match objects.once_deployed(found, self.journal.objects) {
            Some(step) => Step::Objects(step),
            None => self.record(self.final_holders(), Outcome::Deployed),
        }
    }

    /// An update that leaves the release itself as it is.
    fn objects_only(self) -> Step {
        let Some(found) = self.installed().filter(|found| found.status == Status::Deployed) else {
            return Step::Fail(Reason::ChangedSincePlan);
        };
        if matches!(self.access(found), Access::Refused(_)) {
            return Step::Fail(Reason::HeldByAnother);
        }
        self.goal
            .objects
            .once_deployed(found, self.journal.objects)
            .map_or(Step::Finish(Outcome::Deployed), Step::Objects)
    }

    /// Whether only a new revision can record this resource as the holder.
    fn must_stamp(self) -> bool {
        let Observed { holders, marks, .. } = self.observed;
        let holds = holders.is_recorded() && holders.contains(self.goal.me.id());
        let needs_to_hold = match self.goal.role {
            Role::Create => true,
            Role::Update => !holders.relation(&self.goal.me).may_change(),
            Role::Companion | Role::Destroy(_) => false,
        };
        *marks == MarksState::Unreachable && needs_to_hold && !holds
    }

    fn install(self) -> Step {
        let can_see_records = self.observed.view == View::Records;
        let is_uninstalled = self.observed.release.is_some();
        if !self.journal.prepared {
            return Step::Prepare;
        }
        if is_uninstalled && can_see_records && !self.goal.upgrades_uninstalled {
            return Step::PurgeRecords;
        }
        // Only the upgrade action can take over objects, and it installs too.
        let helm = if is_uninstalled || self.goal.take_ownership { Helm::Upgrade } else { Helm::Install };
        // The holders of a release that is gone hold nothing.
        let earlier = if self.journal.found_workload { &self.observed.holders } else { &Holders::nobody() };
        Step::Helm(helm, self.working_holders(earlier))
    }

    /// Brings a release that this run may change towards `deployed` with the wanted content.
    fn change(self, found: Found) -> Step {
        let starts_afresh = found.same_chart
            && match found.life {
                Life::Empty => true,
                Life::NeverServed => matches!(found.status, Status::Failed | Status::PendingInstall),
                Life::Served => false,
            };
        let repair = match found.status {
            // Without the records, an upgrade is the nearest thing to a fresh install.
            Status::Failed if self.observed.view == View::App => None,
            _ if starts_afresh => Some(Step::PurgeRecords),
            Status::Uninstalling if !self.goal.force_destroy => return Step::Fail(Reason::Uninstalling),
            Status::Deployed | Status::Failed | Status::Superseded => None,
            _ => Some(Step::MarkFailed),
        };
        match repair {
            Some(_) if self.observed.view == View::App => Step::Fail(Reason::CannotRepair),
            _ if !self.journal.prepared => Step::Prepare,
            Some(step) => step,
            None if found.has_removed_kinds => Step::MapRemovedKinds,
            None => match self.goal.objects.before_upgrade(self.journal.objects) {
                Some(step) => Step::Objects(step),
                None => Step::Helm(Helm::Upgrade, self.working_holders(&self.observed.holders)),
            },
        }
    }

    /// The holders while Helm runs.
    fn working_holders(self, earlier: &Holders) -> Holders {
        match self.goal.role {
            Role::Create => earlier.during_create(&self.goal.me),
            Role::Update => earlier.for_update(&self.goal.me),
            Role::Companion | Role::Destroy(_) => earlier.clone(),
        }
    }

    fn final_holders(self) -> Holders {
        match self.goal.role {
            Role::Create => self.observed.holders.after_create(&self.goal.me),
            _ => self.working_holders(&self.observed.holders),
        }
    }

    /// Ends with `outcome` once the marks name `holders`.
    fn record(self, holders: Holders, outcome: Outcome) -> Step {
        let is_same = holders == self.observed.holders;
        match self.observed.marks {
            MarksState::Unreachable => Step::Finish(outcome),
            MarksState::Current if is_same => Step::Finish(outcome),
            MarksState::Absent if is_same && self.goal.role == Role::Companion => Step::Finish(outcome),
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

    fn destroy(self, disposal: Disposal) -> Step {
        let Some(found) = self.installed() else { return self.forget(Outcome::Gone) };
        let (holders, me) = (&self.observed.holders, &self.goal.me);
        let relation = holders.relation(me);
        if disposal == Disposal::Delete && relation.may_delete() {
            return self.uninstall(found);
        }
        match holders.without(me) {
            rest if rest == *holders => Step::Finish(Outcome::Left(relation)),
            rest => self.record(rest, Outcome::Left(relation)),
        }
    }

    fn uninstall(self, found: Found) -> Step {
        if !self.journal.prepared {
            return Step::Prepare;
        }
        if found.names_absent_account && self.observed.view == View::Records {
            return Step::DropServiceAccount;
        }
        if found.has_removed_kinds {
            return Step::MapRemovedKinds;
        }
        // Hooks that run on deletion often guard data.
        let may_skip = self.goal.force_destroy || found.life == Life::Empty;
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
        let is_own_failure = |found: &Found| found.author == Author::ThisRun && found.status != Status::Deployed;
        let Some(found) = self.installed().filter(is_own_failure) else { return Step::EndUndo(Undone::NothingToUndo) };
        if self.is_own_failed_install(found) {
            self.uninstall(found)
        } else if self.access(found) != Access::Change {
            Step::Fail(Reason::HeldByAnother)
        } else if !found.can_roll_back || self.observed.view == View::App {
            Step::Fail(Reason::NoGoodRevision)
        } else if !self.journal.prepared {
            Step::Prepare
        } else if found.status == Status::Failed {
            Step::Helm(Helm::Rollback, self.observed.holders.clone())
        } else {
            Step::MarkFailed
        }
    }

    fn stop(self, timed_out: bool) -> Step {
        // After an interrupt Helm may well succeed, and the next apply should pick its release up, not replace it.
        let taints = |found: &Found| self.is_own_failed_install(*found) && (timed_out || !found.status.is_pending());
        let leftover = self.installed().filter(taints).map_or(Leftover::Keep, |_| Leftover::Taint);
        let outcome = Outcome::Stopped(leftover);
        if let Some(operation) = self.observed.operation {
            let may_cancel = operation.author == Author::ThisRun
                && operation.progress != Progress::Running
                && !self.journal.cannot_cancel;
            // The marks keep the request, so that the next plan knows of it.
            return if may_cancel { Step::CancelOperation } else { Step::Finish(outcome) };
        }
        if self.must_restore() {
            return Step::RestoreRecord;
        }
        let (holders, me) = (&self.observed.holders, &self.goal.me);
        if self.installed().is_none() || !holders.is_recorded() {
            return self.forget(outcome);
        }
        let is_create = self.goal.role == Role::Create;
        self.record(if is_create { holders.after_failed_create(me) } else { holders.clone() }, outcome)
    }
}
