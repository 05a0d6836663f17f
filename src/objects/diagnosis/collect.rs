//! Reads what a diagnosis needs. Whatever cannot be read in time, or with this token, is left out.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;

use super::causes::{Snapshot, Suspect, is_telling, is_unready};
use super::{Diagnosis, LOG_LINES};
use crate::helm::manifest::ObjectRef;
use crate::objects::health::is_always_ready;
use crate::rancher::{ApiError, ClusterApi};
use crate::readiness::Waiter;

/// For each of the three rounds of requests: objects, then pods and Events, then logs.
const ROUND: Duration = Duration::from_secs(4);
/// More would not fit in the text.
const MAX_LOGS: usize = 4;

/// Which of `objects` are not ready, and why. It looks once, also after the waiter's time has run out, and never
/// fails. Objects that do not exist are left out.
pub async fn diagnose(waiter: &Waiter, objects: &[ObjectRef], default_namespace: &str) -> Diagnosis {
    let api = waiter.api();
    let read = async |object: &ObjectRef| match api.locate(object, default_namespace).await? {
        Some(location) => Ok(api.object(&location).await?.as_ref().and_then(Suspect::of)),
        None => Ok(None),
    };
    let reads: Vec<_> = objects.iter().filter(|object| !is_always_ready(object)).map(|o| attempt(read(o))).collect();
    let suspects: Vec<Suspect> = join_all(reads).await.into_iter().flatten().flatten().collect();
    let mut snapshot = look_below(api, &suspects).await;
    read_logs(api, &suspects, &mut snapshot).await;
    snapshot.explain(&suspects)
}

pub(super) async fn attempt<T>(request: impl Future<Output = Result<T, ApiError>>) -> Option<T> {
    tokio::time::timeout(ROUND, request).await.ok()?.ok()
}

pub(super) async fn look_below(api: ClusterApi<'_>, suspects: &[Suspect]) -> Snapshot {
    let mut namespaces: BTreeSet<_> = suspects.iter().map(|suspect| suspect.object.namespace.as_str()).collect();
    namespaces.remove("");
    let mut reads = Vec::new();
    for namespace in namespaces {
        let pods = api.pods(namespace, |pod| is_unready(pod) && suspects.iter().any(|suspect| suspect.owns(pod)));
        reads.push(futures::future::join(attempt(pods), attempt(api.events(namespace, is_telling))));
    }
    let mut snapshot = Snapshot::default();
    for (pods, events) in join_all(reads).await {
        snapshot.pods.extend(pods.unwrap_or_default());
        snapshot.events.extend(events.unwrap_or_default());
    }
    snapshot
}

/// A log that cannot be read is recorded as empty, so that it is not asked for again.
pub(super) async fn read_logs(api: ClusterApi<'_>, suspects: &[Suspect], snapshot: &mut Snapshot) {
    let mut reads = Vec::new();
    for request in snapshot.missing_logs(suspects).into_iter().take(MAX_LOGS) {
        reads.push(async move {
            let log =
                attempt(api.container_log(&request.pod, &request.key.container, request.run, 2 * LOG_LINES)).await;
            (request.key, log.unwrap_or_default())
        });
    }
    snapshot.logs.extend(join_all(reads).await);
}
