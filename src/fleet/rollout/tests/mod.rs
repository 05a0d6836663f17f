//! A test for each row of the verdict's decision table, in its order, and for the choice of the next write.

mod after_a_write;

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::FleetFault::{self, *};
use super::spec::{self, FORCE, WRITE_LABEL};
use super::{WantedSpec, *};
use crate::helm::values::Values;
use crate::rancher::fleet::ID_LABEL;

const TEMPLATE_ERROR: &str = "execution error at (web/templates/a.yaml:1:2): no";

const PATIENCE: Duration = Duration::from_secs(120);

fn yaml(text: &str) -> Values {
    serde_norway::from_str(&text.replace("WRITE", WRITE_LABEL).replace("ID:", &format!("{ID_LABEL}:"))).unwrap()
}

/// A rollout that is ready on two clusters, with the given YAML merged over its Fleet object and its Bundle.
fn snapshot(fleet_object: Values, over_parent: &str, over_bundle: &str) -> FleetSnapshot {
    let bundle = yaml(
        "{metadata: {generation: 2, labels: {WRITE: new, fleet.cattle.io/commit: abc}}, spec: {helm: {version: 1.0.0}}, \
         status: {observedGeneration: 2, summary: {desiredReady: 2, ready: 2}}}",
    );
    FleetSnapshot {
        fleet_object: FleetObject::deserialize(json!(fleet_object.merged(&yaml(over_parent)))).unwrap(),
        job: JobState::Ended,
        bundles: vec![Bundle::deserialize(json!(bundle.merged(&yaml(over_bundle)))).unwrap()],
        absent_clusters: Vec::new(),
    }
}

fn app(over_parent: &str, over_bundle: &str) -> FleetSnapshot {
    let fleet_object = "{kind: HelmOp, metadata: {namespace: ws}, spec: {labels: {WRITE: new}, helm: {version: 1.0.0}}, \
         status: {conditions: [{type: Ready, status: 'True'}]}}";
    snapshot(yaml(fleet_object), over_parent, over_bundle)
}

fn repo(over_parent: &str, over_bundle: &str) -> FleetSnapshot {
    let fleet_object = "{kind: GitRepo, metadata: {generation: 3, labels: {WRITE: new}}, status: {observedGeneration: 3, \
         commit: abc, gitJobStatus: Current, conditions: [{type: Ready, status: 'True'}]}}";
    snapshot(yaml(fleet_object), over_parent, over_bundle)
}

fn condition(name: &str, status: &str, message: &str) -> String {
    json!({"status": {"conditions": [{"type": name, "status": status, "message": message}]}}).to_string()
}

fn unready(reports: Value) -> String {
    json!({"status": {"summary": {"ready": 0, "nonReadyResources": reports}}}).to_string()
}

fn on_cluster(state: &str, message: &str) -> String {
    unready(json!([{"name": "ws/edge", "bundleState": state, "message": message}]))
}

fn first_verdict(snapshot: &FleetSnapshot) -> RolloutVerdict {
    RolloutHistory::new(StatusBeforeWrite::default(), 1, PATIENCE).classify(snapshot, Duration::ZERO)
}

fn fault(snapshot: &FleetSnapshot) -> Option<FleetFault> {
    match first_verdict(snapshot) {
        RolloutVerdict::Failed(fault, _) => Some(fault),
        RolloutVerdict::Pending(_) => None,
        RolloutVerdict::Ready => panic!("ready: {snapshot:?}"),
    }
}

#[track_caller]
fn pending(snapshot: &FleetSnapshot) -> String {
    match first_verdict(snapshot) {
        RolloutVerdict::Pending(why) => why,
        other => panic!("{other:?}"),
    }
}

/// The first second at which `after` is no longer pending, if it is shown from the write on.
fn seconds_to_verdict(before: StatusBeforeWrite, after: &FleetSnapshot) -> Option<u64> {
    let mut history = RolloutHistory::new(before, 1, PATIENCE);
    (0..1000)
        .find(|second| !matches!(history.classify(after, Duration::from_secs(*second)), RolloutVerdict::Pending(_)))
}

const OLD_BUNDLE: &str = "metadata: {labels: {WRITE: old}}";

#[test]
fn a_parent_that_is_not_accepted_fails_only_for_the_named_texts() {
    let cases = [
        ("helm options invalid: OCI repository with a non-empty chart field", Some(SpecRefused)),
        ("disallowed repoURL https://a.example", Some(SpecRefused)),
        ("a non-helmops bundle already exists with name web", Some(SpecRefused)),
        ("could not get a chart version: no chart name found", Some(SourceNotFound)),
        ("could not get a chart version: no chart version found for web-9", Some(SourceNotFound)),
        ("could not find tag matching constraint \"9\" in registry", Some(SourceNotFound)),
        ("empty targetNamespace denied, because allowedTargetNamespaces restriction is present", Some(SpecRefused)),
        (
            "tls: failed to verify certificate: x509: certificate signed by unknown authority",
            Some(CertificateUntrusted),
        ),
        ("ssh: handshake failed: knownhosts: key is unknown", Some(HostKeyUnknown)),
        ("strict host key checks are enforced, but no known_hosts data was found", Some(HostKeyUnknown)),
        ("could not find tag matching constraint \"9\": dial tcp: connection refused", None),
        ("failed to read helm repo, error code: 401", Some(CredentialsRefused)),
        ("failed to read helm repo, error code: 403", Some(CredentialsRefused)),
        ("failed to read helm repo, error code: 404", Some(SourceNotFound)),
        ("failed to read helm repo, error code: 503", None),
        ("error creating git job: Secret \"a-cabundle\" not found", None),
        ("CA bundle secret has not been synced in time", None),
    ];
    for (message, expected) in cases {
        assert_eq!(fault(&app(&condition("Accepted", "False", message), OLD_BUNDLE)), expected, "{message}");
    }
}

#[test]
fn a_failed_poll_fails_only_for_the_named_texts() {
    let cases = [
        ("authentication required: <html>", Some(CredentialsRefused)),
        ("repository not found: ", Some(SourceNotFound)),
        ("commit not found for branch: nope", Some(SourceNotFound)),
        ("commit not found for revision: v9", Some(SourceNotFound)),
        ("dial tcp: i/o timeout", None),
    ];
    for (message, expected) in cases {
        assert_eq!(fault(&repo(&condition("GitPolling", "False", message), OLD_BUNDLE)), expected, "{message}");
        assert_eq!(fault(&app(&condition("Polled", "False", message), OLD_BUNDLE)), expected, "{message}");
    }
}

#[test]
fn an_error_on_no_list_is_final_when_it_has_lasted_and_only_a_passing_one_never_is() {
    let seconds = |snapshot: FleetSnapshot| seconds_to_verdict(StatusBeforeWrite::default(), &snapshot);
    assert_eq!(seconds(app(&condition("Accepted", "False", "a text of a later Fleet"), OLD_BUNDLE)), Some(120));
    assert_eq!(seconds(app("{}", &on_cluster("ErrApplied", "a text of a later Helm"))), Some(120));
    assert_eq!(seconds(app("{}", &on_cluster("ErrApplied", "dependent bundle(s) are not ready: [a]"))), None);

    let mut history = RolloutHistory::new(StatusBeforeWrite::default(), 1, PATIENCE);
    let reset =
        |port: u32| app("{}", &on_cluster("ErrApplied", &format!("read tcp 10.0.0.1:{port}: connection reset")));
    history.classify(&reset(40001), Duration::ZERO);
    assert!(
        matches!(history.classify(&reset(5002), PATIENCE), RolloutVerdict::Failed(Unchanging, why) if why.contains("5002"))
    );
}

#[test]
fn a_failed_clone_is_put_down_to_its_cause() {
    let failed = |message: &str| {
        let conditions = json!([{"type": "Stalled", "status": "True", "message": message}]);
        fault(&repo(&json!({"status": {"gitJobStatus": "Failed", "conditions": conditions}}).to_string(), "{}"))
    };
    assert_eq!(failed("failed to clone repo: unexpected client error: status code: 503"), Some(RepositoryAway));
    assert_eq!(failed("unlinkat //workspace: device or resource busy"), Some(RevisionNotFetched));
    assert_eq!(failed("failed to clone repo: authentication required"), Some(CredentialsRefused));
}

#[test]
fn a_cluster_that_has_lost_an_object_is_not_ready_unless_that_may_remove_itself() {
    let missing = |kind: &str| {
        let report =
            json!({"name": "ws/a", "bundleState": "Modified", "modifiedStatus": [{"kind": kind, "missing": true}]});
        app(
            "{}",
            &json!({"status": {"summary": {"ready": 1, "modified": 1, "nonReadyResources": [report]}}}).to_string(),
        )
    };
    assert_eq!(missing("Deployment").counts(), Counts { ready: 1, desired: 2 });
    assert!(StatusBeforeWrite::of(&missing("Deployment")).is_stuck());
    assert_eq!(first_verdict(&missing("Job")), RolloutVerdict::Ready);
}

#[test]
fn a_failed_job_counts_only_for_the_present_generation() {
    let failed = |generation: i64| {
        let stalled = "[{type: Stalled, status: 'True', message: no resource found}]";
        repo(
            &format!("status: {{observedGeneration: {generation}, gitJobStatus: Failed, conditions: {stalled}}}"),
            "{}",
        )
    };
    assert!(
        matches!(first_verdict(&failed(3)), RolloutVerdict::Failed(RepositoryUnreadable, why) if why.ends_with("no resource found"))
    );
    assert_eq!(fault(&failed(2)), None);
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&failed(3)), &failed(3)), Some(0));
}

#[test]
fn a_bundles_own_error_fails_unless_healthy_writes_show_it() {
    let with = |fleet_object: &str, message: &str| {
        let mut snapshot = app(fleet_object, &condition("Ready", "False", message));
        snapshot.bundles[0].status.observed_generation = 1;
        fault(&snapshot)
    };
    assert_eq!(with("{}", "targeting error: failed to parse helm values template"), Some(SpecRefused));
    assert_eq!(with("{}", "targeting error: hash mismatch between secret and bundledeployment: a"), None);
    assert_eq!(with("{}", "targeting error: secret not found, this is likely temporary"), None);
    assert_eq!(with("{}", "failed to update partitions: invalid maxUnavailable"), Some(SpecRefused));
    assert_eq!(with("{}", "disallowed serviceAccount admin"), Some(SpecRefused));
    assert_eq!(with("{}", "chart version cannot be deployed; check HelmOp status"), Some(SpecRefused));
    assert_eq!(with("spec: {pollingInterval: 15s}", "chart version cannot be deployed; check HelmOp status"), None);
}

#[test]
fn bundles_of_an_earlier_spec_are_pending_whatever_they_say() {
    let cases = [
        app("{}", OLD_BUNDLE),
        app("{}", "spec: {helm: {version: 0.9.0}}"),
        app("spec: {helm: {version: 1.x}}", "spec: {helm: {version: 1.x}}"),
        app("{}", "metadata: {generation: 3}"),
        app("{}", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}"),
        FleetSnapshot { bundles: Vec::new(), ..app("{}", "{}") },
        app("spec: {labels: null, helm: {values: {a: 2}}}", "spec: {helm: {values: {a: 1}}}"),
        app("spec: {labels: {WRITE: newer}}", &on_cluster("ErrApplied", TEMPLATE_ERROR)),
        repo("{}", OLD_BUNDLE),
        repo("metadata: {generation: 4}", "{}"),
        repo("status: {commit: def}", "{}"),
        repo("status: {gitJobStatus: InProgress}", "{}"),
        FleetSnapshot { job: JobState::NotEnded, ..repo("{}", "{}") },
    ];
    for snapshot in cases {
        pending(&snapshot);
        assert_eq!(snapshot.counts().ready, 0, "{snapshot:?}");
    }
    assert!(pending(&app("status: null", OLD_BUNDLE)).contains("may not be running"));
}

#[test]
fn a_release_that_was_not_installed_fails_once_the_parent_agrees() {
    let bundle = on_cluster("NotReady", "not installed: YAML parse error");
    assert_eq!(fault(&app("status: {summary: {notReady: 1}}", &bundle)), Some(HelmFailed));
    assert_eq!(fault(&app("{}", &bundle)), None);
}

#[test]
fn a_failed_helm_run_fails_only_for_the_named_texts() {
    let cases = [
        (TEMPLATE_ERROR, Some(HelmFailed)),
        ("web/templates/a.yaml:3:4 executing \"web/templates/a.yaml\" at <.Values.a.b>: nil pointer", Some(HelmFailed)),
        ("values don't meet the specifications of the schema(s)", Some(HelmFailed)),
        ("exists and cannot be imported: invalid ownership metadata", Some(HelmFailed)),
        ("invalid cluster scoped object [name=a]", Some(HelmFailed)),
        ("Service \"a\" is invalid: spec.ports[0].port: Invalid value: 0", Some(HelmFailed)),
        ("Job.batch \"a\" is invalid: spec.template: field is immutable", Some(Immutable)),
        ("failed to create typed patch object (a/b; apps/v1, Kind=Deployment)", Some(HelmFailed)),
        ("error while running post render on files: no matches", Some(HelmFailed)),
        ("failed to download https://a.example/a.tgz: unexpected status 404", Some(SourceNotFound)),
        ("failed pre-install: Job Failed", Some(HelmFailed)),
        ("post-upgrade hooks failed: Job Failed", Some(HelmFailed)),
        ("resource Deployment/a/b not ready. status: InProgress\ncontext deadline exceeded", Some(HelmFailed)),
        ("Get \"https://a.example\": context deadline exceeded", None),
        ("dependent bundle(s) are not ready: [a]", None),
        ("secrets \"a\" not found", None),
        ("contents.fleet.cattle.io \"s-1\" not found", None),
    ];
    for (message, expected) in cases {
        assert_eq!(fault(&app("{}", &on_cluster("ErrApplied", message))), expected, "{message}");
    }
    let refused = app("{}", &on_cluster("ErrApplied", "failed to read helm repo, error code: 401"));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::default(), &refused), Some(60));
    let early = app("{}", &on_cluster("ErrApplied", "secrets \"rancherapps-auth-web-0d07b4dc\" not found"));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::default(), &early), None);
    let denied = app("{}", &on_cluster("ErrApplied", "secrets \"rancherapps-auth-web-0d07b4dc\" is forbidden"));
    assert!(seconds_to_verdict(StatusBeforeWrite::default(), &denied).is_some());
    let rotated =
        app("spec: {helmSecretName: new}", &on_cluster("ErrApplied", "failed to read helm repo, error code: 401"));
    assert_eq!(seconds_to_verdict(StatusBeforeWrite::of(&app("{}", "{}")), &rotated), Some(0));
}

#[test]
fn too_few_clusters_are_pending() {
    let none = app("{}", "status: {summary: {desiredReady: 0, ready: 0}}");
    assert!(pending(&none).contains("select 0 clusters in the workspace ws"));
    let with_minimum = |least, snapshot| {
        RolloutHistory::new(StatusBeforeWrite::default(), least, PATIENCE).classify(snapshot, Duration::ZERO)
    };
    assert_eq!(with_minimum(0, &none), RolloutVerdict::Ready);
    let two = app("{}", "{}");
    assert!(matches!(with_minimum(3, &two), RolloutVerdict::Pending(_)));

    let by_id = ["c-1", "c-2", "c-3"].map(|id| format!("{{clusterSelector: {{matchLabels: {{ID: {id}}}}}}}"));
    pending(&app(&format!("spec: {{targets: [{}]}}", by_id.join(",")), "{}"));
}

#[test]
fn a_cluster_that_joins_during_the_wait_is_given_time_to_be_counted() {
    let (mut history, joined) = (RolloutHistory::new(StatusBeforeWrite::default(), 1, PATIENCE), repo("{}", "{}"));
    let building = FleetSnapshot { absent_clusters: vec!["c-new".to_owned()], ..joined.clone() };
    assert!(
        matches!(history.classify(&building, Duration::ZERO), RolloutVerdict::Pending(why) if why.ends_with("c-new"))
    );
    assert_ne!(history.classify(&joined, Duration::from_secs(600)), RolloutVerdict::Ready);
    assert_eq!(history.classify(&joined, Duration::from_secs(605)), RolloutVerdict::Ready);
}

#[test]
fn a_cluster_that_is_on_its_way_is_pending() {
    for state in ["Pending", "WaitApplied", "OutOfSync", "NotReady", "AStateOfALaterFleet"] {
        assert!(pending(&app("{}", &on_cluster(state, ""))).contains("- edge: "), "{state}");
    }
    pending(&app("{}", "status: {unavailable: 2}"));
    pending(&app("{}", "status: {unavailablePartitions: 1}"));
}

#[test]
fn ready_and_modified_clusters_are_ready() {
    assert_eq!(first_verdict(&repo("{}", "{}")), RolloutVerdict::Ready);
    let modified = app("{}", "status: {summary: {ready: 1, modified: 1, pending: 2}}");
    assert_eq!((first_verdict(&modified), modified.counts()), (RolloutVerdict::Ready, Counts { ready: 2, desired: 2 }));
}

#[test]
fn lagging_clusters_are_grouped_by_cause_and_no_secret_data_is_shown() {
    let secret = json!({"kind": "Secret", "namespace": "shop", "name": "pw", "patch": r#"{"data":{"a":"hush"}}"#});
    let web =
        json!({"kind": "Deployment", "namespace": "shop", "name": "web", "summary": {"message": ["Updated: 0/1"]}});
    let mut snapshot = app(
        "{}",
        &unready(json!([
            {"name": "ws/a", "bundleState": "WaitApplied", "modifiedStatus": [secret]},
            {"name": "ws/b", "bundleState": "NotReady", "nonReadyStatus": [web]},
            {"name": "ws/c", "bundleState": "NotReady", "nonReadyStatus": [web]},
            {"name": "ws/d", "bundleState": "ErrApplied", "message": r#"cannot patch: "{\"data\":{\"a\":\"hush\"}}""#},
        ])),
    );
    snapshot.bundles[0].status.summary.desired_ready = 6;
    let why = pending(&snapshot);
    assert!(
        why.starts_with(
            "0 of 6 clusters are ready.\n- b, c: Objects are not ready: Deployment shop/web (Updated: 0/1)."
        )
    );
    assert!(why.contains("Secret shop/pw") && why.contains("cannot patch") && why.contains("- 2 more"), "{why}");
    assert!(!why.contains("hush"), "{why}");
}

#[test]
fn what_fleet_rewrites_in_a_spec_changes_no_meaning() {
    let same = |a: &str, b: &str| spec::canonical(&yaml(a)) == spec::canonical(&yaml(b));
    assert!(same(
        "{paused: false, pollingInterval: 60s, correctDrift: {enabled: false}, helm: {timeoutSeconds: 0, values: {}}}",
        "{pollingInterval: 1m0s, correctDrift: {}, targetCustomizationMode: FirstMatch, forceSyncGeneration: 4, \
         labels: {WRITE: a}}",
    ));
    assert!(!same("helm: {values: {a: false}}", "{}"));
    assert!(!same("helm: {values: {a: null}}", "{}"));
    assert!(!same("targets: [{clusterSelector: {}}]", "targets: [{}]"));
    assert!(!same("rolloutStrategy: {maxUnavailable: 0}", "{}"));
}

#[test]
fn helm_is_forced_only_where_fleet_would_otherwise_not_run_it() {
    // `None` for no write at all.
    let force = |found: &FleetSnapshot, changes: &str| {
        let spec = spec::canonical(&found.fleet_object.spec).merged(&yaml(changes));
        let wanted =
            WantedSpec { kind: found.fleet_object.kind, spec, write_id: Some("next".to_owned()), needs_helm: false };
        let change = wanted.change(Some(&found.fleet_object), &StatusBeforeWrite::of(found))?;
        Some(spec::field(&change.spec, FORCE).as_i64().unwrap_or(0))
    };
    let (ready, new_value) = (app("spec: {forceSyncGeneration: 4}", "{}"), "helm: {values: {a: 1}}");
    assert_eq!(force(&ready, "{}"), None);
    assert_eq!(force(&ready, new_value), Some(4));
    assert_eq!(force(&ready, "forceSyncGeneration: 9"), Some(9));
    assert_eq!(force(&ready, "downstreamResources: [{kind: Secret, name: a}]"), Some(5));

    let (failed, running) =
        (app("{}", &on_cluster("ErrApplied", TEMPLATE_ERROR)), app("{}", &on_cluster("WaitApplied", "")));
    assert_eq!((force(&failed, new_value), force(&failed, "{}")), (Some(1), Some(1)));
    assert_eq!((force(&running, new_value), force(&running, "{}")), (Some(1), None));
    assert_eq!(force(&FleetSnapshot { bundles: Vec::new(), ..app("{}", "{}") }, "{}"), Some(1));

    let after_lost_reply = app("spec: {labels: {WRITE: next}}", &on_cluster("ErrApplied", TEMPLATE_ERROR));
    assert_eq!(force(&after_lost_reply, "{}"), None);
}
