//! The decision over every combination of its inputs, held to the rules of ownership and recovery.

mod stories;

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
            is_half_uninstalled: false,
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
            gives_up_early: false,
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
