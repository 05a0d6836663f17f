use super::*;

/// The verdict on an object at generation 2, as `ready`, `pending: WHY` or `failed: WHY`.
fn verdict(kind: &str, rest: &str) -> String {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let text = format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a, generation: 2}}, {rest}}}");
    match health(&serde_norway::from_str(&text).unwrap()) {
        Health::Ready => "ready".to_owned(),
        Health::Pending(why) => format!("pending: {why}"),
        Health::Failed(why) => format!("failed: {why}"),
    }
}

#[test]
fn a_deployment_is_ready_when_its_rollout_has_ended() {
    let deployment = |status: &str| {
        verdict("apps/v1 Deployment", &format!("spec: {{replicas: 2}}, status: {{observedGeneration: 2, {status}}}"))
    };
    assert_eq!(deployment("replicas: 2, updatedReplicas: 2, availableReplicas: 2"), "ready");
    assert_eq!(deployment("replicas: 2, updatedReplicas: 2"), "pending: 0 of 2 replicas are available");
    assert_eq!(
        deployment("replicas: 3, updatedReplicas: 1, availableReplicas: 2"),
        "pending: 1 of 2 replicas are updated"
    );
    assert_eq!(
        deployment("replicas: 3, updatedReplicas: 2, availableReplicas: 2"),
        "pending: its old replicas have not been replaced yet"
    );
    assert_eq!(
        deployment("conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"),
        "failed: 0 of 2 replicas are available, and its progress deadline has passed"
    );
}

#[test]
fn a_status_from_before_the_change_proves_nothing() {
    let expected = format!("pending: {NOT_OBSERVED}");
    let old = "status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}";
    assert_eq!(verdict("apps/v1 Deployment", old), expected);
    assert_eq!(verdict("apps/v1 DaemonSet", "status: {desiredNumberScheduled: 0}"), expected);
    let old = "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}";
    assert_eq!(verdict("cert-manager.io/v1 Certificate", old), expected);
}

#[test]
fn update_strategies_say_how_many_pods_must_be_new() {
    let set = |strategy: &str| {
        let status = "{observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 1}";
        verdict("apps/v1 StatefulSet", &format!("spec: {{replicas: 3, updateStrategy: {strategy}}}, status: {status}"))
    };
    assert_eq!(set("{type: RollingUpdate}"), "pending: 1 of 3 replicas are updated");
    assert_eq!(set("{type: RollingUpdate, rollingUpdate: {partition: 2}}"), "ready");
    assert_eq!(set("{type: OnDelete}"), "ready");
    let status = "status: {observedGeneration: 2, desiredNumberScheduled: 3, numberAvailable: 3}";
    assert_eq!(verdict("apps/v1 DaemonSet", status), "pending: 0 of 3 pods are updated");
    assert_eq!(
        verdict("apps/v1 DaemonSet", &format!("spec: {{updateStrategy: {{type: OnDelete}}}}, {status}")),
        "ready"
    );
}

#[test]
fn other_kinds_follow_their_own_rule_or_the_usual_conditions() {
    let condition = |fields: &str| format!("status: {{conditions: [{{{fields}}}]}}");
    let crd = "apiextensions.k8s.io/v1 CustomResourceDefinition";
    let cases = [
        ("batch/v1 Job", "status: {active: 1}".into(), "pending: it has not completed"),
        ("batch/v1 Job", condition("type: Complete, status: 'True'"), "ready"),
        (
            "batch/v1 Job",
            condition("type: Failed, status: 'True', reason: DeadlineExceeded"),
            "failed: it failed (DeadlineExceeded)",
        ),
        ("v1 Pod", "status: {phase: Succeeded}".into(), "ready"),
        ("v1 Pod", "status: {phase: Running}".into(), "pending: it is not ready"),
        ("v1 PersistentVolumeClaim", "status: {phase: Pending}".into(), "pending: it is not bound to a volume"),
        ("v1 Service", "spec: {type: ClusterIP}".into(), "ready"),
        ("v1 Service", "spec: {type: LoadBalancer}".into(), "pending: its load balancer has no address"),
        (
            "v1 Service",
            "spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}".into(),
            "ready",
        ),
        (crd, "status: {conditions: null}".into(), "pending: it has no Established condition yet"),
        (crd, condition("type: NamesAccepted, status: 'False'"), "failed: NamesAccepted is False"),
        ("a.io/v1 Widget", "spec: {}".into(), "ready"),
        ("a.io/v1 Widget", "status: {conditions: unusual}".into(), "ready"),
        (
            "a.io/v1 Widget",
            condition("type: Ready, status: 'False', reason: Busy, message: soon"),
            "pending: Ready is False (Busy): soon",
        ),
        ("a.io/v1 Widget", condition("type: Reconciling, status: 'True'"), "pending: Reconciling is True"),
        ("a.io/v1 Widget", condition("type: Stalled, status: 'True'"), "failed: Stalled is True"),
        ("a.io/v1 Widget", condition("type: Failed, status: 'True'"), "pending: Failed is True"),
        ("a.io/v1 Widget", condition("type: Programmed, status: 'False'"), "pending: Programmed is False"),
        ("a.io/v1 Widget", condition("type: Synced, status: 'True'"), "ready"),
        (
            "a.io/v1 Route",
            "status: {parents: [{conditions: [{type: Accepted, status: 'False'}]}]}".into(),
            "pending: Accepted is False",
        ),
        ("a.io/v1 Deployment", "spec: {replicas: 3}".into(), "ready"),
    ];
    for (kind, rest, expected) in cases {
        assert_eq!(verdict(kind, &rest), expected, "{kind} {rest}");
    }
}
