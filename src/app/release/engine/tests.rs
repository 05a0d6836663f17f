//! The decision over every combination of its inputs, held to the rules of ownership and recovery.

use super::*;
use crate::app::release::history::Visibility;
use crate::app::runner::Capabilities;
use crate::app::runner::liveness::PodProgress;
use crate::helm::record::Status;
use crate::ownership::{Adoption, Claim, Holders, Match, OtherOwner, Relation};

const STATUSES: [Status; 9] = [
    Status::Deployed,
    Status::Superseded,
    Status::Failed,
    Status::PendingInstall,
    Status::PendingUpgrade,
    Status::PendingRollback,
    Status::Uninstalling,
    Status::Uninstalled,
    Status::Unknown,
];
const ROLES: [Role; 5] = [Role::Create, Role::Update, Role::CrdChart, Role::Destroy, Role::Abandon];
const PHASES: [Phase; 4] =
    [Phase::Pursuing, Phase::Undoing, Phase::Stopping { timed_out: false }, Phase::Stopping { timed_out: true }];
const BOTH: [bool; 2] = [false, true];

/// Who is recorded on the release, in words that do not depend on the code under test.
#[derive(Clone, Copy, Debug, PartialEq)]
enum HeldBy {
    Tool,
    Nobody,
    KilledCreate,
    Me,
    MeUnconfirmed,
    Other,
    MeThenOther,
    OtherThenMe,
    OtherWhileIAdopt,
}

impl HeldBy {
    const ALL: [Self; 9] = [
        Self::Tool,
        Self::Nobody,
        Self::KilledCreate,
        Self::Me,
        Self::MeUnconfirmed,
        Self::Other,
        Self::MeThenOther,
        Self::OtherThenMe,
        Self::OtherWhileIAdopt,
    ];

    fn holders(self) -> Holders {
        let (me, other) = (resource("me", Adoption::Never), resource("other", Adoption::Never));
        match self {
            Self::Tool => Holders::default(),
            Self::Nobody => Holders::nobody(),
            Self::KilledCreate => Holders::nobody().during_create(&other),
            Self::Me => Holders::only("me"),
            Self::MeUnconfirmed => Holders::nobody().during_create(&me),
            Self::Other => Holders::only("other"),
            Self::MeThenOther => Holders::only("me").after_create(&other),
            Self::OtherThenMe => Holders::only("other").after_create(&me),
            Self::OtherWhileIAdopt => Holders::only("other").during_create(&me),
        }
    }

    fn other_came_first(self) -> bool {
        matches!(self, Self::Other | Self::OtherThenMe | Self::OtherWhileIAdopt)
    }

    fn includes_other(self) -> bool {
        self.other_came_first() || self == Self::MeThenOther
    }
}

fn resource(id: &str, adoption: Adoption) -> Claim {
    Claim::in_state(Some(id), adoption)
}

#[derive(Clone, Debug)]
struct Case {
    held: HeldBy,
    observed: Observed,
    goal: Goal,
    journal: Journal,
}

impl Case {
    /// A healthy release that differs from what its only holder now wants.
    fn new(role: Role) -> Self {
        let found = InstalledRelease {
            status: Status::Deployed,
            author: Author::Provider,
            life: ServiceHistory::Served,
            installed_by_this_run: false,
            maybe_running: false,
            is_unchecked: false,
            same_chart: true,
            content: Match::Differs,
            can_roll_back: true,
            names_absent_account: false,
            has_removed_kinds: false,
            is_untested: false,
        };
        let observed = Observed {
            operation: None,
            release: Some(found),
            holders: HeldBy::Me.holders(),
            identity: "2026-01-01T00:00:00Z".to_owned(),
            marks: MarksState::Current,
            view: Visibility::Records,
            objects_remain: false,
        };
        let me = resource("me", Adoption::Never);
        let goal = Goal {
            role,
            me,
            atomic: false,
            force_destroy: false,
            take_ownership: false,
            runner: Capabilities { upgrades_uninstalled: true, uninstalls_through_app: true },
            objects: ObjectGoal::default(),
        };
        Self {
            held: HeldBy::Me,
            observed,
            goal,
            journal: Journal { prepared: true, has_paused: true, is_data_protected: true, ..Journal::default() },
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self.observed.holders = self.held.holders();
        self
    }

    fn found(mut self, change: impl FnOnce(&mut InstalledRelease)) -> Self {
        self.observed.release.iter_mut().next().map(change);
        self
    }

    fn after(self, helm: Helm, ending: Ending) -> Self {
        self.with(|case| case.journal.last_run = Some(HelmRun { helm, ending }))
    }

    fn step(&self) -> Step {
        next(&self.observed, &self.goal, &self.journal)
    }

    fn installed(&self) -> Option<InstalledRelease> {
        self.observed.release.filter(|found| found.status != Status::Uninstalled)
    }
}

fn releases() -> Vec<Option<InstalledRelease>> {
    let mut all = vec![None];
    let template = Case::new(Role::Create).observed.release.unwrap();
    for status in STATUSES {
        let lives = if status.has_served() {
            &[ServiceHistory::Served][..]
        } else {
            &[ServiceHistory::Empty, ServiceHistory::NeverServed, ServiceHistory::Served]
        };
        let authors =
            [(Author::ThisRun, true), (Author::ThisRun, false), (Author::Provider, false), (Author::Other, false)];
        for (&life, (author, installed_by_this_run)) in lives.iter().flat_map(|life| authors.map(|each| (life, each))) {
            for (same_chart, content) in [(true, Match::Exact), (true, Match::Differs), (false, Match::Differs)] {
                let can_roll_back = life == ServiceHistory::Served;
                let found = InstalledRelease {
                    status,
                    author,
                    life,
                    installed_by_this_run,
                    same_chart,
                    content,
                    can_roll_back,
                    ..template
                };
                all.push(Some(found));
                all.extend(status.is_pending().then_some(Some(InstalledRelease { maybe_running: true, ..found })));
            }
        }
    }
    all
}

fn goals() -> Vec<Goal> {
    let mut all = Vec::new();
    for role in ROLES {
        let adoptions = match role {
            Role::Create => &[Adoption::Never, Adoption::Now][..],
            Role::Update => &[Adoption::Never, Adoption::IfNeeded, Adoption::Now],
            Role::CrdChart | Role::Destroy | Role::Abandon => &[Adoption::Never],
        };
        for (&adoption, force_destroy) in adoptions.iter().flat_map(|adoption| BOTH.map(|force| (adoption, force))) {
            all.push(Goal { me: resource("me", adoption), force_destroy, ..Case::new(role).goal });
        }
    }
    all
}

/// Calls `check` with every status, holder, view of the token, role and phase.
fn for_every_case(mut check: impl FnMut(&Case, &Step)) {
    let views = [
        (Visibility::Records, MarksState::Current),
        (Visibility::Records, MarksState::Absent),
        (Visibility::Records, MarksState::Unreachable),
        (Visibility::App, MarksState::Unreachable),
    ];
    let stuck = |author| Some(Operation { progress: PodProgress::Stuck, author, is_own_wait: false });
    let running = Some(Operation { progress: PodProgress::Running, author: Author::ThisRun, is_own_wait: false });
    let (releases, mut case) = (releases(), Case::new(Role::Create));
    for (goal, held) in goals().into_iter().flat_map(|goal| HeldBy::ALL.map(|held| (goal.clone(), held))) {
        case = case.with(|case| (case.goal, case.held) = (goal, held));
        let can_undo = matches!(case.goal.role, Role::Create | Role::Update);
        for (phase, view) in PHASES.into_iter().flat_map(|phase| views.map(|view| (phase, view))) {
            if phase == Phase::Undoing && !can_undo {
                continue;
            }
            case.journal.phase = phase;
            (case.observed.view, case.observed.marks) = view;
            for operation in [None, running, stuck(Author::Provider), stuck(Author::Other)] {
                case.observed.operation = operation;
                for release in &releases {
                    case.observed.release = *release;
                    check(&case, &case.step());
                }
            }
        }
    }
}

fn changes_the_release(step: &Step) -> bool {
    matches!(
        step,
        Step::Helm(..) | Step::MarkFailed | Step::PurgeRecords | Step::DropServiceAccount | Step::CancelOperation
    )
}

/// One pass, since there are about three million cases. Each rule must also have applied to some.
#[test]
fn no_case_breaks_a_rule() {
    let mut applied = std::collections::BTreeSet::new();
    for_every_case(|case, step| {
        let mut rule = |name: &'static str, applies: bool, holds: bool| {
            if applies {
                assert!(holds, "{name}: {step:?} in {case:#?}");
                applied.insert(name);
            }
        };
        let Case { held, observed, goal, journal } = case;
        let (found, adopts) = (case.installed(), goal.me.adoption != Adoption::Never);
        let is = |test: fn(InstalledRelease) -> bool| found.is_some_and(test);
        let changes = changes_the_release(step);
        let uninstalls = matches!(step, Step::Helm(Helm::Uninstall(_), _));
        let is_stopping = matches!(journal.phase, Phase::Stopping { .. });
        let is_create = goal.role == Role::Create;
        let is_own_failed_install =
            is_create && is(|found| found.installed_by_this_run && found.life != ServiceHistory::Served);

        rule(
            "a create leaves another resource's release alone",
            is_create && !adopts && found.is_some() && held.includes_other(),
            !changes,
        );
        rule(
            "an update or a destroy leaves a release that another tool has made again",
            !is_create && goal.role != Role::CrdChart && !adopts && found.is_some() && *held == HeldBy::Tool,
            !changes,
        );
        rule(
            "a create leaves another tool's release alone, unless it is empty",
            is_create
                && !adopts
                && *held == HeldBy::Tool
                && is(|found| found.life != ServiceHistory::Empty || !found.same_chart)
                && journal.phase == Phase::Pursuing,
            !changes,
        );
        rule(
            "an update needs the oldest hold",
            goal.role == Role::Update && !adopts && found.is_some() && held.other_came_first(),
            !changes,
        );
        rule("only the only holder uninstalls", uninstalls, !held.includes_other() && *held != HeldBy::KilledCreate);
        rule(
            "only a destroy, or the undo of a first install, uninstalls",
            uninstalls,
            goal.role == Role::Destroy || (journal.phase == Phase::Undoing && is_own_failed_install),
        );
        rule(
            "hooks that guard objects are skipped only by force",
            matches!(step, Step::Helm(Helm::Uninstall(Hooks::Skipped | Hooks::Tried), _)),
            goal.force_destroy || is(|found| found.life == ServiceHistory::Empty),
        );
        rule(
            "what has served is never tainted",
            *step == Step::Finish(Outcome::Stopped(Leftover::Taint)),
            is_own_failed_install && !held.includes_other(),
        );
        rule(
            "records go only if they never served, and are of the same chart",
            *step == Step::PurgeRecords && found.is_some(),
            is(|found| found.life != ServiceHistory::Served && found.same_chart),
        );
        rule(
            "records are not repaired through an App",
            observed.view == Visibility::App,
            !matches!(step, Step::MarkFailed | Step::PurgeRecords | Step::WriteMarks(_)),
        );
        rule(
            "nothing is written beside a live operation",
            observed.operation.is_some(),
            matches!(step, Step::Wait(_) | Step::CancelOperation | Step::Finish(Outcome::Stopped(_))),
        );
        rule(
            "nothing changes under another Helm",
            is(|found| found.maybe_running),
            !changes || *step == Step::CancelOperation,
        );
        rule(
            "only our own operation is cancelled, and never once it runs",
            *step == Step::CancelOperation,
            observed.operation.is_some_and(|it| it.author != Author::Other && it.progress != PodProgress::Running),
        );
        rule(
            "no Helm starts after a stop",
            is_stopping,
            !matches!(step, Step::Helm(..) | Step::Wait(_) | Step::Pause(_) | Step::Prepare),
        );
        rule(
            "success means deployed as wanted",
            *step == Step::Finish(Outcome::Deployed),
            is(|found| {
                found.status == Status::Deployed && (found.content == Match::Exact || found.author == Author::ThisRun)
            }),
        );
        rule(
            "a destroy reports a release as gone only if it is",
            *step == Step::Finish(Outcome::Gone),
            found.is_none(),
        );
        rule(
            "what is as wanted needs no Helm",
            observed.marks != MarksState::Unreachable
                && is(|found| found.status == Status::Deployed && found.content == Match::Exact),
            !matches!(step, Step::Helm(Helm::Install | Helm::Upgrade | Helm::Rollback, _)),
        );
        if let Step::WriteMarks(holders) | Step::Helm(_, holders) = step {
            rule(
                "no holder is dropped without adopt_existing",
                !adopts && found.is_some() && held.includes_other(),
                holders.contains("other"),
            );
        }
    });
    assert_eq!(applied.len(), 18, "{applied:#?}");
}

#[test]
fn a_first_install_is_prepared_claimed_and_confirmed() {
    let absent = Case::new(Role::Create).with(|case| (case.observed.release, case.held) = (None, HeldBy::Other));
    assert_eq!(absent.clone().with(|case| case.journal.prepared = false).step(), Step::Prepare);
    assert_eq!(absent.step(), Step::Helm(Helm::Install, HeldBy::MeUnconfirmed.holders()));

    let installed =
        Case::new(Role::Create).found(|found| found.author = Author::ThisRun).after(Helm::Install, Ending::Succeeded);
    assert_eq!(
        installed.clone().with(|case| case.held = HeldBy::MeUnconfirmed).step(),
        Step::WriteMarks(HeldBy::Me.holders())
    );
    assert_eq!(installed.step(), Step::Finish(Outcome::Deployed));
}

#[test]
fn a_create_shares_what_is_exactly_right_and_refuses_the_rest() {
    let theirs = Case::new(Role::Create).with(|case| case.held = HeldBy::Other);
    let equal = theirs.clone().found(|found| found.content = Match::Exact);
    assert_eq!(equal.step(), Step::WriteMarks(HeldBy::OtherThenMe.holders()));
    assert_eq!(
        equal.clone().with(|case| case.held = HeldBy::Tool).step(),
        Step::Fail(Reason::Exists(OtherOwner::Tool))
    );
    assert_eq!(
        equal.found(|found| found.status = Status::Failed).step(),
        Step::Fail(Reason::Exists(OtherOwner::Resource))
    );
    let adopting = theirs.with(|case| case.goal.me.adoption = Adoption::Now);
    assert_eq!(adopting.step(), Step::Helm(Helm::Upgrade, HeldBy::OtherWhileIAdopt.holders()));
}

#[test]
fn a_create_puts_no_other_chart_over_a_release_that_no_one_holds() {
    for held in [HeldBy::Nobody, HeldBy::KilledCreate] {
        let other_chart = Case::new(Role::Create).found(|found| found.same_chart = false).with(|case| case.held = held);
        assert_eq!(other_chart.step(), Step::Fail(Reason::Exists(OtherOwner::Resource)));
    }
}

#[test]
fn helm_never_runs_over_a_release_before_its_data_is_protected() {
    let mut protected = 0;
    for_every_case(|case, step| {
        if matches!(step, Step::Helm(..)) && case.installed().is_some() {
            let instead = next(&case.observed, &case.goal, &Journal { is_data_protected: false, ..case.journal });
            assert!(matches!(instead, Step::ProtectFromUpgrade | Step::ProtectFromUninstall), "{case:#?}");
            protected += 1;
        }
    });
    assert!(protected > 0);
}

#[test]
fn each_status_has_its_repair() {
    let upgrade = Step::Helm(Helm::Upgrade, HeldBy::Me.holders());
    let rows = [
        (Status::Failed, ServiceHistory::Served, upgrade.clone()),
        (Status::Failed, ServiceHistory::NeverServed, Step::PurgeRecords),
        (Status::PendingInstall, ServiceHistory::NeverServed, Step::PurgeRecords),
        (Status::PendingUpgrade, ServiceHistory::Served, Step::MarkFailed),
        (Status::Uninstalling, ServiceHistory::Empty, Step::PurgeRecords),
        (Status::Uninstalling, ServiceHistory::NeverServed, Step::Fail(Reason::Uninstalling)),
        (Status::Uninstalled, ServiceHistory::Served, upgrade),
    ];
    for (status, life, step) in rows {
        assert_eq!(Case::new(Role::Update).found(|found| (found.status, found.life) = (status, life)).step(), step);
    }
}

#[test]
fn removed_kinds_are_corrected_only_by_who_may_run_helm() {
    for role in [Role::Update, Role::Destroy] {
        let case = Case::new(role).found(|found| found.has_removed_kinds = true);
        assert_eq!(case.step(), Step::MapRemovedKinds);
        assert_ne!(case.with(|case| case.held = HeldBy::Other).step(), Step::MapRemovedKinds);
    }
}

#[test]
fn helm_runs_again_only_without_a_verdict() {
    let after = |ending| Case::new(Role::Update).after(Helm::Upgrade, ending);
    assert_eq!(after(Ending::Failed).step(), Step::Fail(Reason::HelmFailed));
    assert_eq!(after(Ending::MissingPrerequisite).step(), Step::AwaitPrerequisite);
    assert_eq!(after(Ending::NoVerdict).step(), Step::Pause(Pause::BeforeRestart));
    assert_eq!(
        after(Ending::NoVerdict).with(|case| case.journal.restarts = MAX_RESTARTS).step(),
        Step::Fail(Reason::NoVerdict)
    );
}

#[test]
fn a_destroy_mends_what_stands_in_its_way() {
    let destroy = Case::new(Role::Destroy);
    let uninstall = |hooks| Step::Helm(Helm::Uninstall(hooks), HeldBy::Me.holders());
    assert_eq!(destroy.step(), uninstall(Hooks::Required));
    assert_eq!(destroy.clone().found(|found| found.names_absent_account = true).step(), Step::DropServiceAccount);
    assert_eq!(destroy.clone().after(Helm::Uninstall(Hooks::Required), Ending::AppMissing).step(), Step::RepublishApp);
    assert_eq!(
        destroy.clone().after(Helm::Uninstall(Hooks::Required), Ending::Failed).step(),
        Step::Fail(Reason::HelmFailed)
    );
    assert_eq!(destroy.clone().after(Helm::Uninstall(Hooks::Tried), Ending::Failed).step(), uninstall(Hooks::Skipped));
    assert_eq!(destroy.clone().with(|case| case.observed.release = None).step(), Step::DeleteMarks);
    assert_eq!(
        destroy.clone().with(|case| case.held = HeldBy::MeThenOther).step(),
        Step::WriteMarks(HeldBy::Other.holders())
    );
    assert_eq!(
        destroy.with(|case| case.held = HeldBy::Other).step(),
        Step::Finish(Outcome::Left(Relation::NotHolding))
    );
    assert_eq!(Case::new(Role::Abandon).step(), Step::WriteMarks(Holders::nobody()));
}

#[test]
fn a_failure_is_undone_and_put_in_order() {
    let failed = |role, phase| {
        let case = Case::new(role).found(|found| (found.status, found.author) = (Status::Failed, Author::ThisRun));
        case.with(|case| case.journal.phase = phase)
    };
    let stopping = Phase::Stopping { timed_out: false };
    assert_eq!(failed(Role::Update, Phase::Undoing).step(), Step::Helm(Helm::Rollback, HeldBy::Me.holders()));
    let adoption = failed(Role::Create, stopping).with(|case| case.held = HeldBy::OtherWhileIAdopt);
    assert_eq!(adoption.step(), Step::WriteMarks(HeldBy::Other.holders()));
    for phase in [Phase::Undoing, stopping] {
        let purged =
            failed(Role::Update, phase).with(|case| (case.observed.release, case.journal.owes_record) = (None, true));
        assert_eq!(purged.step(), Step::RestoreRecord);
    }

    let confirmed_too_late = failed(Role::Create, stopping).with(|case| case.held = HeldBy::OtherThenMe);
    assert_eq!(confirmed_too_late.step(), Step::WriteMarks(HeldBy::Other.holders()));

    let first = failed(Role::Create, stopping)
        .with(|case| case.held = HeldBy::MeUnconfirmed)
        .found(|found| (found.life, found.installed_by_this_run) = (ServiceHistory::NeverServed, true));
    let (taint, keep) =
        (Step::Finish(Outcome::Stopped(Leftover::Taint)), Step::Finish(Outcome::Stopped(Leftover::Keep)));
    assert_eq!(first.step(), taint);
    assert_eq!(first.clone().with(|case| case.journal.found_workload = true).step(), keep);
    assert_eq!(first.clone().with(|case| case.goal.take_ownership = true).step(), keep);
    let pending = first.found(|found| found.status = Status::PendingInstall);
    assert_eq!(pending.step(), keep);
    assert_eq!(pending.with(|case| case.journal.phase = Phase::Stopping { timed_out: true }).step(), taint);
}

const ALL_OBJECT_WORK: ObjectGoal = ObjectGoal {
    upgrade_crds: true,
    repair_drift: true,
    wait_for_objects: true,
    run_tests: false,
    without_helm: false,
};

/// The steps on objects from `case` on, and the first other step.
fn object_steps(mut case: Case) -> (Vec<ObjectStep>, Step) {
    let mut taken = Vec::new();
    loop {
        match case.step() {
            Step::Objects(step) => taken.push(step),
            other => return (taken, other),
        }
        case.journal.objects.last_step = taken.last().copied();
    }
}

#[test]
fn objects_are_prepared_before_an_upgrade_and_seen_to_after_it() {
    use ObjectStep::*;
    let update = Case::new(Role::Update).with(|case| case.goal.objects = ALL_OBJECT_WORK);
    let (upgrade, finish) = (Step::Helm(Helm::Upgrade, HeldBy::Me.holders()), Step::Finish(Outcome::Deployed));
    assert_eq!(object_steps(update.clone()), (vec![ApplyCrds], upgrade));
    assert_eq!(update.clone().after(Helm::Upgrade, Ending::MissingOwnCrd).step(), Step::Fail(Reason::MissingOwnCrd));

    let upgraded = update.clone().found(|found| found.author = Author::ThisRun);
    assert_eq!(object_steps(upgraded.clone()), (vec![Repair, AwaitHealth], finish.clone()));
    assert_eq!(
        object_steps(upgraded.clone().found(|found| found.is_unchecked = true)),
        (vec![CheckFields, Repair, AwaitHealth], finish.clone())
    );
    assert_eq!(
        object_steps(upgraded.found(|found| found.installed_by_this_run = true)),
        (vec![AwaitHealth], finish.clone())
    );

    let without_helm = update.with(|case| case.goal.objects.without_helm = true);
    assert_eq!(object_steps(without_helm.clone()), (vec![ApplyCrds, CheckFields, Repair, AwaitHealth], finish));
    assert_eq!(
        without_helm.clone().with(|case| case.held = HeldBy::Other).step(),
        Step::Fail(Reason::NotHeld(OtherOwner::Resource))
    );
    assert_eq!(without_helm.found(|found| found.status = Status::Failed).step(), Step::Fail(Reason::ChangedSincePlan));
}

#[test]
fn objects_are_never_touched_beside_helm_or_against_their_holder() {
    let mut touched = 0;
    for_every_case(|case, _| {
        let Case { held, observed, goal, journal } = case;
        if observed.marks != MarksState::Current || !matches!(goal.role, Role::Create | Role::Update) {
            return;
        }
        for without_helm in BOTH {
            let goal = Goal { objects: ObjectGoal { without_helm, ..ALL_OBJECT_WORK }, ..goal.clone() };
            let step = next(observed, &goal, journal);
            if matches!(step, Step::Objects(_)) {
                let found = case.installed().unwrap();
                let may_touch =
                    !held.other_came_first() || goal.me.adoption != Adoption::Never || found.content == Match::Exact;
                let is_quiet = observed.operation.is_none() && !found.status.is_pending();
                assert!(may_touch && is_quiet && journal.phase == Phase::Pursuing, "{step:?} in {case:#?}");
                touched += 1;
            }
            assert!(!(without_helm && journal.phase == Phase::Pursuing && matches!(step, Step::Helm(..))), "{case:#?}");
        }
    });
    assert!(touched > 0);
}

#[test]
fn unhealthy_objects_taint_only_a_first_install() {
    let stopped = Case::new(Role::Create).found(|found| found.author = Author::ThisRun).with(|case| {
        case.journal.phase = Phase::Stopping { timed_out: false };
        case.journal.objects.are_unhealthy = true;
        case.held = HeldBy::MeUnconfirmed;
    });
    assert_eq!(stopped.step(), Step::Finish(Outcome::Stopped(Leftover::Keep)));
    let first = stopped.found(|found| found.installed_by_this_run = true);
    assert_eq!(first.step(), Step::Finish(Outcome::Stopped(Leftover::Taint)));
}
