//! A status that may still speak of the spec before the last write.

use super::*;

#[test]
fn an_error_from_before_the_write_must_outlast_its_grace() {
    let refused = app(&condition("Accepted", "False", "no chart name found"), OLD_BUNDLE);
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&refused), &refused), Some(60));

    let failed = app("{}", &on_cluster("ErrApplied", TEMPLATE_ERROR));
    let repaired = app("spec: {helm: {values: {a: 1}}}", &on_cluster("ErrApplied", TEMPLATE_ERROR));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&failed), &failed), Some(60));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&failed), &repaired), Some(300));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&refused), &repaired), Some(0));
    let unnamed = app("{}", "status: {summary: {ready: 0, errApplied: 11}}");
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&unnamed), &repaired), Some(300));
}

#[test]
fn a_poll_of_the_old_source_can_fail_after_the_write() {
    let failed = |mut snapshot: FleetSnapshot, name: &str, message: &str| {
        snapshot.fleet_object.status = repo(&condition(name, "False", message), "{}").fleet_object.status;
        snapshot
    };
    let working = StatusBeforeWrite::of(&repo("spec: {branch: old, clientSecretName: old}", "{}"));
    let cases = [
        ("{branch: old, clientSecretName: new}", "authentication required: ", 60),
        ("{branch: old, clientSecretName: old, repo: new}", "repository not found: ", 60),
        ("{branch: new, clientSecretName: old}", "commit not found for branch: old", 60),
        ("{branch: new, clientSecretName: old}", "commit not found for branch: new", 0),
        ("{branch: old, clientSecretName: old, paths: [a]}", "authentication required: ", 0),
    ];
    for (spec, message, expected) in cases {
        let after = failed(repo(&format!("spec: {spec}"), OLD_BUNDLE), "GitPolling", message);
        assert_eq!(seconds_to_verdict(working.clone(), &after), Some(expected), "{spec}, {message}");
    }

    let rotated = failed(app("spec: {helmSecretName: new}", OLD_BUNDLE), "Polled", "error code: 401");
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&app("{}", "{}")), &rotated), Some(60));
    let mistyped = failed(app("{}", "{}"), "Polled", "error code: 404");
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&mistyped), &rotated), Some(0));
}

#[test]
fn a_helm_run_of_the_old_spec_can_fail_after_the_write() {
    let failed = |fleet_object| app(fleet_object, &on_cluster("ErrApplied", "post-upgrade hooks failed"));
    let (repeated, changed) = (failed("{}"), failed("spec: {helm: {values: {a: 1}}}"));
    let running = app("{}", &on_cluster("WaitApplied", ""));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&running), &changed), Some(300));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&running), &repeated), Some(0));
    let elsewhere = app("{}", &unready(json!([{"name": "ws/prod", "bundleState": "WaitApplied"}])));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&elsewhere), &changed), Some(0));
    let unnamed = app("{}", "status: {summary: {ready: 0, waitApplied: 11}}");
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&unnamed), &changed), Some(300));

    assert_eq!(seconds_to_verdict(StatusBeforeWrite::after(&running), &changed), Some(0));
    let behind = app("spec: {labels: {WRITE: newer}}", &on_cluster("WaitApplied", ""));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::after(&behind), &changed), Some(300));
}

#[test]
fn a_new_tag_waits_for_its_commit_and_a_pinned_commit_is_known() {
    let before = StatusBeforeWrite::of(&repo("spec: {revision: v1}", "{}"));
    assert_eq!(seconds_to_verdict(before.clone(), &repo("spec: {revision: v2}", "{}")), Some(35));
    let polled =
        repo("{spec: {revision: v2}, status: {commit: def}}", "metadata: {labels: {fleet.cattle.io/commit: def}}");
    assert_eq!(seconds_to_verdict(before.clone(), &polled), Some(0));
    let hash = "f".repeat(40);
    let pinned = repo(&format!("spec: {{revision: {hash}}}"), "{}");
    assert_eq!((seconds_to_verdict(before, &pinned), pinned.resolved()), (Some(0), Some(hash.as_str())));
}

#[test]
fn an_edit_on_a_branch_waits_for_a_poll_that_follows_it() {
    let at = |generation: u8, poll: &str| {
        let status = format!("{{observedGeneration: {generation}, lastPollingTriggered: {poll}}}");
        repo(&format!("{{metadata: {{generation: {generation}}}, status: {status}}}"), "{}")
    };
    let mut history = RolloutHistory::new(StatusBeforeWrite::of(&at(2, "first")), 1, PATIENCE);
    assert_ne!(history.classify(&at(3, "second"), Duration::ZERO), RolloutVerdict::Ready);
    assert_eq!(history.classify(&at(3, "third"), Duration::ZERO), RolloutVerdict::Ready);
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&at(3, "first")), &at(3, "first")), Some(0));
}
