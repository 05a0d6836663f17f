//! Reads what a diagnosis needs. Whatever cannot be read in time, or with this token, is left out.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;

use super::causes::{LogKey, LogRequest, Output, PodSnapshot, Suspect, is_telling, is_unready};
use super::evidence::Observation;
use super::{Diagnosis, LOG_LINES};
use crate::kube::health::is_always_ready;
use crate::kube::pod_spec::secrets_used_by;
use crate::object::ObjectRef;
use crate::rancher::objects::Collection;
use crate::rancher::{ApiError, ClusterApi};
use crate::redact;
use crate::wait::Waiter;

/// For each of the three rounds of requests: objects, then pods and Events, then logs and Secrets.
const ROUND: Duration = Duration::from_secs(4);
/// More would not fit in the text.
const MAX_LOGS: usize = 4;

/// Which of `objects` are not ready, and why. It looks once, also after the waiter's time has run out, and never
/// fails. Objects that do not exist are left out.
pub async fn diagnose(waiter: &Waiter, objects: &[ObjectRef], default_namespace: &str) -> Diagnosis {
    observe(waiter.api(), objects, default_namespace).await.diagnosis
}

pub(super) async fn observe(api: ClusterApi<'_>, objects: &[ObjectRef], default_namespace: &str) -> Observation {
    let mut objects: Vec<_> = objects.iter().filter(|object| !is_always_ready(object)).collect();
    // Where time runs out, the workloads are the ones to have read.
    objects.sort_by_key(|object| !matches!(object.group(), "apps" | "batch"));
    let reads: Vec<_> = objects.iter().map(|object| attempt(api.find(object, default_namespace))).collect();
    let mut observe = Observation::default();
    let mut suspects = Vec::new();
    for (object, found) in objects.into_iter().zip(join_all(reads).await) {
        match found {
            Some(Some(found)) => match Suspect::of(&found) {
                Some(suspect) => suspects.push(suspect),
                None => observe.ready.push(found.reference()),
            },
            Some(None) => observe.missing.push(object.or_in(default_namespace)),
            None => {}
        }
    }
    let mut snapshot = look_below(api, &suspects).await;
    let logs = read_logs(api, snapshot.missing_logs(&suspects)).await;
    snapshot.logs.extend(logs);
    Observation { diagnosis: snapshot.explain(&suspects), ..observe }
}

async fn attempt<T>(request: impl Future<Output = Result<T, ApiError>>) -> Option<T> {
    tokio::time::timeout(ROUND, request).await.ok()?.ok()
}

async fn look_below(api: ClusterApi<'_>, suspects: &[Suspect]) -> PodSnapshot {
    let mut namespaces: BTreeSet<_> = suspects.iter().map(|suspect| suspect.object.namespace.as_str()).collect();
    namespaces.remove("");
    let mut reads = Vec::new();
    for namespace in namespaces {
        let pods = api.pods(namespace, |pod| is_unready(pod) && suspects.iter().any(|suspect| suspect.owns(pod)));
        reads.push(futures::future::join(attempt(pods), attempt(api.events(namespace, is_telling))));
    }
    let mut snapshot = PodSnapshot::default();
    for (pods, events) in join_all(reads).await {
        snapshot.pods.extend(pods.unwrap_or_default());
        snapshot.events.extend(events.unwrap_or_default());
    }
    snapshot
}

/// A log that cannot be read is returned as empty, so that it is not asked for again.
pub(super) async fn read_logs(api: ClusterApi<'_>, requests: Vec<LogRequest>) -> Vec<(LogKey, Output)> {
    let mut reads = Vec::new();
    for request in requests.into_iter().take(MAX_LOGS) {
        reads.push(async move { (request.key.clone(), read_output(api, &request).await) });
    }
    join_all(reads).await
}

async fn read_output(api: ClusterApi<'_>, LogRequest { key, pod, run, last_message }: &LogRequest) -> Output {
    let secrets = Collection::core("Secret", "secrets", &pod.metadata.namespace);
    let used: Vec<_> = secrets_used_by(&pod.spec).iter().map(|name| secrets.member(name)).collect();
    let reads: Vec<_> = used.iter().map(|secret| attempt(api.object(secret))).collect();
    // Blank lines are not shown, so more are asked for.
    let log = attempt(api.container_log(&pod.metadata, &key.container, *run, 2 * LOG_LINES));
    let (log, found) = futures::future::join(log, join_all(reads)).await;
    let mut data = Vec::new();
    for (secret, found) in used.iter().zip(found) {
        // The pod may have read a Secret that has been deleted since.
        let Some(found) = found.flatten() else {
            let log = format!("(The log is left out, because the pod's Secret {} cannot be read.)", secret.name);
            return Output { log, ..Output::default() };
        };
        data.extend(redact::data_of(&found.json));
    }
    Output { log: redact::mask(&log.unwrap_or_default(), &data), last_message: redact::mask(last_message, &data) }
}
