//! The inputs and the output of the decision.

use crate::app::release::history::Visibility;
use crate::app::runner::Capabilities;
use crate::app::runner::liveness::PodProgress;
use crate::helm::record::Status;
use crate::ownership::{Claim, Holders, Match, OtherOwner, Relation};

/// Why the release is being worked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Create,
    Update,
    /// A CRD chart that an app needs. It is installed or upgraded, but not held.
    CrdChart,
    Destroy,
    /// A destroy that only gives up the hold.
    Abandon,
}

/// What is wanted.
#[derive(Clone, Debug)]
pub struct Goal {
    pub role: Role,
    pub me: Claim,
    pub atomic: bool,
    /// `fail_after` is set, which holds only for a Helm that this run has started.
    pub gives_up_early: bool,
    pub force_destroy: bool,
    /// Helm may take over objects that were there before the release.
    pub take_ownership: bool,
    pub runner: Capabilities,
    pub objects: ObjectGoal,
}

/// What was observed.
#[derive(Clone, Debug)]
pub struct Observed {
    /// One that has not ended.
    pub operation: Option<Operation>,
    /// `None` if there is no record at all.
    pub release: Option<InstalledRelease>,
    pub holders: Holders,
    /// When the release was first installed.
    pub identity: String,
    pub marks: MarksState,
    pub view: Visibility,
    /// Rancher shows no App, but the release's objects are still there.
    pub objects_remain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub progress: PodProgress,
    pub author: Author,
    /// An earlier apply of this resource has left it, and it only waits for objects.
    pub is_own_wait: bool,
}

/// Who asked for an operation or a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    ThisRun,
    /// Another run of this provider.
    Provider,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarksState {
    /// The token may not read or write them.
    Unreachable,
    Absent,
    Outdated,
    Current,
}

/// What a release has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceHistory {
    /// No revision has worked, and none of its objects exists.
    Empty,
    /// No revision has worked, but it may have objects.
    NeverServed,
    /// Some revision is `deployed` or `superseded`.
    Served,
}

#[derive(Clone, Copy, Debug)]
pub struct InstalledRelease {
    /// Of the newest revision.
    pub status: Status,
    /// Of the newest revision.
    pub author: Author,
    pub life: ServiceHistory,
    /// Every revision since the first is this run's.
    pub installed_by_this_run: bool,
    /// The newest revision is pending, and may belong to a Helm that no operation shows.
    pub maybe_running: bool,
    /// Rancher's pod has ended in the middle of an uninstall, and no hook has stopped it.
    pub is_half_uninstalled: bool,
    /// The provider has made the newest revision, and no run has seen it through to the end.
    pub is_unchecked: bool,
    pub same_chart: bool,
    pub content: Match,
    /// A good revision can be read, values included.
    pub can_roll_back: bool,
    /// Rancher would uninstall it as a service account that does not exist.
    pub names_absent_account: bool,
    /// Its manifest has a kind that the cluster no longer serves.
    pub has_removed_kinds: bool,
    /// It has a test that has not passed.
    pub is_untested: bool,
}

/// What this run has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Journal {
    pub phase: Phase,
    /// The chart is resolved, all that it needs is there, and the run has a place among the cluster's operations.
    pub prepared: bool,
    /// It has given a lagging App a moment.
    pub has_paused: bool,
    /// The next run of Helm can delete no data.
    pub is_data_protected: bool,
    /// The latest request to run Helm, until a step has dealt with its ending.
    pub last_run: Option<HelmRun>,
    /// How often Helm was started without reaching a verdict.
    pub restarts: u32,
    /// It has deleted the records of objects that it did not install.
    pub found_workload: bool,
    /// It has deleted a record that no new revision has replaced yet.
    pub owes_record: bool,
    /// The token may not delete an operation's pod.
    pub cannot_cancel: bool,
    pub objects: ObjectJournal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pursuing,
    /// The goal has failed, and `atomic` is taking the failure back.
    Undoing,
    /// The goal has failed, and only quick steps that leave things in order remain.
    Stopping { timed_out: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HelmRun {
    pub helm: Helm,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    Install,
    Upgrade,
    /// To the last good revision. Rancher has no such action, so its pod upgrades to that chart and those values.
    Rollback,
    Uninstall(Hooks),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hooks {
    Required,
    /// They are skipped in a second run if this one fails.
    Tried,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// It failed for want of a kind or an admission webhook, which may still come.
    MissingPrerequisite,
    /// An upgrade failed for want of a kind from the chart's own `crds/`, which Helm reads only for an install.
    MissingOwnCrd,
    /// Rancher cannot uninstall the release, because it has no App for it.
    AppMissing,
    /// Helm did not run to its end.
    NoVerdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Observe again until this is no longer the step.
    Wait(Obstacle),
    Pause(Pause),
    Prepare,
    AwaitPrerequisite,
    CancelOperation,
    /// Rewrite the newest revision as `failed`, so that Helm upgrades it.
    MarkFailed,
    /// Delete Helm's records and no object, so that install hooks run again.
    PurgeRecords,
    RestoreRecord,
    /// Correct the kinds in the records that the cluster no longer serves.
    MapRemovedKinds,
    /// Have Rancher publish the release's App again.
    RepublishApp,
    /// Make Rancher uninstall the release with the token's own rights.
    DropServiceAccount,
    ProtectFromUpgrade,
    ProtectFromUninstall,
    /// Record the request with these holders, and run Helm.
    Helm(Helm, Holders),
    Objects(ObjectStep),
    WriteMarks(Holders),
    DeleteMarks,
    Fail(Reason),
    EndUndo(Undone),
    Finish(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Operation,
    /// The newest revision is pending under a Helm that Rancher did not start.
    OtherHelm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    ForApp,
    BeforeRestart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Exists(OtherOwner),
    NotHeld(OtherOwner),
    Uninstalling,
    /// A repair needs Helm's records, which the token cannot see.
    CannotRepair,
    AppMissing,
    HelmFailed,
    MissingOwnCrd,
    /// The release needs Helm, which the plan did not allow for.
    ChangedSincePlan,
    NoVerdict,
    NoGoodRevision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undone {
    NothingToUndo,
    RolledBack,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Deployed,
    Gone,
    /// A destroy has left the release installed. This is how its resource stood to it.
    Left(Relation),
    /// The goal has failed.
    Stopped(Leftover),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftover {
    /// Nothing that the next apply may uninstall.
    Keep,
    /// A release that this create installed from nothing, and that has never worked.
    Taint,
}

/// In the order in which they are taken. The first comes before an upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectStep {
    ApplyCrds,
    /// Look for fields that the cluster has dropped.
    CheckFields,
    Repair,
    AwaitHealth,
    Test,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ObjectGoal {
    pub upgrade_crds: bool,
    pub repair_drift: bool,
    pub wait_for_objects: bool,
    pub run_tests: bool,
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
