use serde_json::{Value, json};

use super::causes::{Output, PodSnapshot, Suspect};
use super::evidence::{Evidence, Observation};
use crate::object::ObjectRef;
use crate::rancher::WatchEvent;
use crate::rancher::pods::{ContainerRun, Event, Pod};

fn suspect(api_version: &str, kind: &str, name: &str, status: Value) -> Suspect {
    let metadata = json!({"name": name, "namespace": "shop", "uid": name});
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "status": status});
    Suspect::of(&object.try_into().unwrap()).unwrap()
}

fn deployment(name: &str) -> Suspect {
    suspect("apps/v1", "Deployment", name, json!({"observedGeneration": 1}))
}

/// A pod of the ReplicaSet whose name it starts with.
fn pod(name: &str, status: Value) -> Pod {
    let owner = json!({"kind": "ReplicaSet", "name": name.rsplit_once('-').unwrap().0});
    let metadata = json!({"name": name, "namespace": "shop", "uid": name, "ownerReferences": [owner]});
    let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn container(state: Value, last_state: Value) -> Value {
    json!({"containerStatuses": [{"name": "app", "image": "shop/web:9", "state": state, "lastState": last_state}]})
}

fn waiting(reason: &str, message: &str) -> Value {
    container(json!({"waiting": {"reason": reason, "message": message}}), json!({}))
}

fn crashing() -> Value {
    let ending = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    container(json!({"waiting": {"reason": "CrashLoopBackOff"}}), ending)
}

fn warning(kind: &str, name: &str, reason: &str, message: &str) -> Event {
    let about = json!({"kind": kind, "name": name, "namespace": "shop", "uid": name});
    let event =
        json!({"involvedObject": about, "type": "Warning", "reason": reason, "message": message, "eventTime": null});
    serde_json::from_value(event).unwrap()
}

/// The lines below the Deployment `web`, whose one pod has `status`.
fn causes(status: Value, events: Vec<Event>) -> String {
    let snapshot = PodSnapshot { pods: vec![pod("web-5d-a", status)], events, ..PodSnapshot::default() };
    let text = snapshot.explain(&[deployment("web")]).to_string();
    text.lines().skip(2).map(str::trim).collect::<Vec<_>>().join("\n")
}

#[test]
fn ten_replicas_with_one_cause_are_one_entry() {
    let reason = |n| if n % 2 == 0 { "ImagePullBackOff" } else { "ErrImagePull" };
    let mut pods: Vec<_> = (0..10).map(|n| pod(&format!("web-5d-{n}"), waiting(reason(n), "Back-off"))).collect();
    pods.push(pod("web-cache-7f-a", crashing()));
    let events = vec![warning("Pod", "web-5d-0", "Failed", "Failed to pull image \"shop/web:9\": not found")];
    assert_eq!(
        PodSnapshot { pods, events, ..PodSnapshot::default() }.explain(&[deployment("web")]).to_string(),
        "These objects are not ready:\n  Deployment shop/web: 0 of 1 replicas are available\n    Pod web-5d-0 and 9 \
         more, container app: ImagePullBackOff: the image shop/web:9 cannot be pulled: not found"
    );
}

#[test]
fn an_unscheduled_pod_gives_the_schedulers_reason_and_its_volumes() {
    let unscheduled = |why: &str| {
        let message = format!("0/1 nodes are available: {why}. preemption: 0/1 nodes are available");
        json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]})
    };
    let claim = || vec![warning("PersistentVolumeClaim", "data", "ProvisioningFailed", "no class \"fast\"")];
    assert_eq!(
        causes(unscheduled("1 Insufficient cpu"), claim()),
        "Pod web-5d-a: it cannot be scheduled: 0/1 nodes are available: 1 Insufficient cpu."
    );
    assert!(
        causes(unscheduled("pod has unbound immediate PersistentVolumeClaims"), claim())
            .ends_with("PersistentVolumeClaims. PersistentVolumeClaim data: no class \"fast\"")
    );
}

#[test]
fn a_missing_secret_is_found_in_the_status_or_in_an_event() {
    assert_eq!(
        causes(waiting("CreateContainerConfigError", "secret \"db\" not found"), vec![]),
        "Pod web-5d-a, container app: CreateContainerConfigError: secret \"db\" not found"
    );
    let mount = || vec![warning("Pod", "web-5d-a", "FailedMount", "secret \"tls\" not found")];
    assert_eq!(
        causes(waiting("ContainerCreating", ""), mount()),
        "Pod web-5d-a: FailedMount: secret \"tls\" not found"
    );
    assert_eq!(causes(container(json!({"running": {}}), json!({})), mount()), "", "it was mounted since");
}

#[test]
fn a_failing_probe_is_named_only_for_its_own_pod() {
    let running = || container(json!({"running": {}}), json!({}));
    let probe = |pod| vec![warning("Pod", pod, "Unhealthy", "Readiness probe failed: 503\n")];
    assert_eq!(causes(running(), probe("web-5d-a")), "Pod web-5d-a, container app: Readiness probe failed: 503");
    assert_eq!(causes(running(), probe("web-5d-b")), "");
}

#[test]
fn a_crash_shows_the_end_of_one_log_with_secrets_masked_before_the_cut() {
    let suspects = [deployment("web")];
    let pods = vec![pod("web-5d-a", crashing()), pod("web-5d-b", crashing())];
    let mut snapshot = PodSnapshot { pods, ..PodSnapshot::default() };
    let [request] = &snapshot.missing_logs(&suspects)[..] else { panic!("one log explains both pods") };
    assert_eq!(request.run, ContainerRun::Previous);
    crate::redact::text("a-password-across-the-cut");
    let log = format!("1\n2\n3\n\n4\n5\n{}a-password-across-the-cut\n", "x".repeat(145));
    snapshot.logs.insert(request.key.clone(), Output { log, ..Output::default() });
    assert!(snapshot.missing_logs(&suspects).is_empty());
    let text = snapshot.explain(&suspects).to_string();
    let expected = "and 1 more, container app: CrashLoopBackOff: it exited with code 137 (OOMKilled)\n      | 2\n";
    assert!(text.contains(expected) && text.ends_with("x(sensitive)"), "{text}");
}

#[test]
fn nothing_that_a_pod_with_a_secret_wrote_is_shown_unmasked() {
    let explain = |status, events| {
        let mut pod = pod("web-5d-a", status);
        pod.spec = json!({"volumes": [{"secret": {"secretName": "login"}}]});
        PodSnapshot { pods: vec![pod], events, ..PodSnapshot::default() }.explain(&[deployment("web")]).to_string()
    };
    let ended = container(json!({"terminated": {"exitCode": 1, "message": "TOKEN"}}), json!({}));
    assert!(explain(ended, vec![]).ends_with("it exited with code 1"));
    let probe = vec![warning("Pod", "web-5d-a", "Unhealthy", "Readiness probe failed: TOKEN")];
    let text = explain(container(json!({"running": {}}), json!({})), probe);
    assert!(text.ends_with("Readiness probe failed. Its output is left out, because the pod uses a Secret."), "{text}");
}

#[test]
fn refused_pods_are_explained_without_any_pod() {
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: small"});
    let suspects = [
        suspect("apps/v1", "Deployment", "web", json!({"observedGeneration": 1, "conditions": [failure]})),
        suspect("batch/v1", "Job", "migrate", json!({})),
        deployment("mended"),
    ];
    let events = vec![
        warning("Job", "migrate", "FailedCreate", "Error creating: violates PodSecurity \"restricted:latest\""),
        warning("ReplicaSet", "mended-5d", "FailedCreate", "Error creating: exceeded quota: small"),
    ];
    assert_eq!(
        PodSnapshot { events, ..PodSnapshot::default() }.explain(&suspects).to_string(),
        "These objects are not ready:\n  Deployment shop/web: 0 of 1 replicas are available\n    Its pods cannot be \
         created: exceeded quota: small\n  Job shop/migrate: it has not completed\n    Its pods cannot be created: \
         violates PodSecurity \"restricted:latest\"\n  Deployment shop/mended: 0 of 1 replicas are available"
    );
}

#[test]
fn many_objects_fit_on_a_screen_with_the_explained_ones_first() {
    let suspects: Vec<_> = (0..60).map(|n| deployment(&format!("web{n}"))).collect();
    let diagnosis =
        PodSnapshot { pods: vec![pod("web59-5d-a", crashing())], ..PodSnapshot::default() }.explain(&suspects);
    let text = diagnosis.to_string();
    assert_eq!(text.lines().count(), 25);
    assert!(text.lines().nth(1).unwrap().contains("web59") && text.ends_with("web40, and 18 more"), "{text}");
    assert!(diagnosis.reasons()[0].1.starts_with("Deployment shop/web59: Pod web59-5d-a, container app: Crash"));
}

fn job_pod(name: &str, phase: &str, exit_code: i64) -> Pod {
    let mut pod = pod(name, container(json!({"terminated": {"exitCode": exit_code}}), json!({})));
    pod.status.phase = phase.to_owned();
    pod.metadata.owner_references[0].kind = "Job".to_owned();
    pod
}

/// Evidence of the Job `migrate`, whose first pod has failed and printed `no database`.
fn failed_hook() -> (Evidence, ObjectRef) {
    let job = suspect("batch/v1", "Job", "migrate", json!({})).object;
    let mut evidence = Evidence::default();
    evidence.record_pod(WatchEvent::Present(job_pod("migrate-a", "Failed", 1)));
    assert!(evidence.snapshot.shows_a_problem());
    evidence.suspects = Suspect::unread(std::slice::from_ref(&job), "other");
    let request = evidence.snapshot.missing_logs(&evidence.suspects).remove(0);
    evidence.snapshot.logs.insert(request.key, Output { log: "no database".to_owned(), ..Output::default() });
    assert!(!evidence.explain().is_empty());
    (evidence, job)
}

#[test]
fn the_log_of_a_deleted_hook_is_kept() {
    let (mut evidence, job) = failed_hook();
    evidence.record_pod(WatchEvent::Deleted(job_pod("migrate-a", "Failed", 1)));
    evidence.record_event(warning("Job", "migrate", "BackoffLimitExceeded", "Job has reached the limit"));
    evidence.explain();
    let below = "\n    Pod migrate-a, container app: it exited with code 1\n      | no database";
    let without_pods = PodSnapshot::default().explain(&[suspect("batch/v1", "Job", "migrate", json!({}))]);
    let text = evidence.complete(Observation { diagnosis: without_pods, ..Observation::default() }).to_string();
    assert!(text.ends_with(&format!("it has not completed{below}")), "{text}");
    let text = evidence.complete(Observation { missing: vec![job], ..Observation::default() }).to_string();
    assert!(text.ends_with(&format!("has been deleted since{below}")), "{text}");
}

#[test]
fn what_has_recovered_is_not_blamed() {
    let (mut evidence, job) = failed_hook();
    evidence.record_pod(WatchEvent::Present(job_pod("migrate-b", "Succeeded", 0)));
    assert!(evidence.explain().is_empty());
    assert!(evidence.complete(Observation { missing: vec![job], ..Observation::default() }).is_empty());

    let (mut evidence, job) = failed_hook();
    assert!(evidence.complete(Observation { ready: vec![job], ..Observation::default() }).is_empty());
}

#[test]
fn pods_that_start_or_stop_normally_are_no_problem() {
    let mut evidence = Evidence::default();
    evidence.record_pod(WatchEvent::Present(pod("web-5d-a", waiting("ContainerCreating", ""))));
    let mut stopped = pod("web-4c-a", container(json!({"terminated": {"exitCode": 143}}), json!({})));
    stopped.metadata.deletion_timestamp = Some("2026-01-01T00:00:00Z".to_owned());
    evidence.record_pod(WatchEvent::Present(stopped));
    assert!(!evidence.snapshot.shows_a_problem());
}
