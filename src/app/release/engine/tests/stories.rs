//! The steps of particular changes, in their order.

use super::*;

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
