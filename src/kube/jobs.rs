//! The results of Jobs that are gone. `ttlSecondsAfterFinished` can delete a Job before any poll has seen it end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::health::{Health, health};
use crate::object::ObjectRef;
use crate::rancher::objects::AnyObject;
use crate::rancher::{ClusterApi, Feed, WatchEvent};
use crate::wait::{Failure, Waiter};

/// How long a watch may take to open, or to report what a poll has already found.
const PATIENCE: Duration = Duration::from_secs(5);
const REOPEN: Duration = Duration::from_secs(1);

const UNSEEN: &str = "it is gone, and its result was not seen. Set the Job's `ttlSecondsAfterFinished` to a longer \
     time than the apply takes, or give the token's user the right to watch Jobs";

type Results = watch::Sender<BTreeMap<ObjectRef, Health>>;

/// Watches until it is dropped.
#[derive(Default)]
pub struct JobWatch {
    namespaces: BTreeSet<String>,
    results: Results,
    tasks: JoinSet<()>,
}

pub fn is_job(object: &ObjectRef) -> bool {
    object.is("batch", "Job")
}

impl JobWatch {
    /// Call this before the Jobs are written. A watch that cannot be opened is no error, since a poll may be enough.
    pub async fn add(&mut self, waiter: &Waiter, namespace: &str) -> Result<(), Failure> {
        if !self.namespaces.insert(namespace.to_owned()) {
            return Ok(());
        }
        let first = waiter.until("a watch on Jobs", || async { Ok(open(waiter.api(), namespace, "").await) }).await?;
        let (server, cluster) = (waiter.server.clone(), waiter.api().id.to_owned());
        let (namespace, results) = (namespace.to_owned(), self.results.clone());
        self.tasks.spawn(async move { follow(server.client.cluster(&cluster), &namespace, first, &results).await });
        Ok(())
    }

    /// Adds the namespaces of the Jobs among `objects`.
    pub async fn cover(&mut self, waiter: &Waiter, objects: &[ObjectRef], default: &str) -> Result<(), Failure> {
        for job in objects.iter().filter(|object| is_job(object)) {
            self.add(waiter, &job.or_in(default).namespace).await?;
        }
        Ok(())
    }

    /// The verdict on a Job that does not exist. It is never pending.
    pub async fn result_of(&self, job: &ObjectRef) -> Health {
        _ = timeout(PATIENCE, self.results.subscribe().wait_for(|results| results.contains_key(job))).await;
        self.results.borrow().get(job).cloned().unwrap_or_else(|| Health::Failed(UNSEEN.to_owned()))
    }
}

async fn open(api: ClusterApi<'_>, namespace: &str, after: &str) -> Option<Feed> {
    timeout(PATIENCE, api.job_feed(namespace, after)).await.ok()?.ok()
}

/// A watch that breaks is resumed after its last change. One that gave none starts afresh, as that may be too old.
async fn follow(api: ClusterApi<'_>, namespace: &str, mut feed: Option<Feed>, results: &Results) {
    let mut version = String::new();
    loop {
        if let Some(feed) = &mut feed {
            version.clear();
            while let Some(changes) = feed.next::<AnyObject>().await {
                for change in changes {
                    let (WatchEvent::Present(job) | WatchEvent::Deleted(job)) = &change;
                    version.clone_from(&job.metadata.resource_version);
                    results.send_modify(|results| record(results, change));
                }
            }
        }
        sleep(REOPEN).await;
        feed = open(api, namespace, &version).await;
    }
}

fn record(results: &mut BTreeMap<ObjectRef, Health>, change: WatchEvent<AnyObject>) {
    match change {
        WatchEvent::Present(job) => results.remove(&job.reference()),
        WatchEvent::Deleted(mut job) => {
            job.metadata.deletion_timestamp = None;
            let result = match health(&job) {
                Health::Pending(_) => Health::Failed("it was deleted before it ended".to_owned()),
                ended => ended,
            };
            results.insert(job.reference(), result)
        }
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(condition: &str) -> AnyObject {
        let metadata = json!({"name": "a", "deletionTimestamp": "2026-01-01T00:00:00Z"});
        let status = json!({"conditions": [{"type": condition, "status": "True", "reason": "Why"}]});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": status}).try_into().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_job_that_was_seen_to_complete_has_succeeded() {
        let jobs = JobWatch::default();
        let failed = |why: &str| Health::Failed(why.to_owned());
        for (change, expected) in [
            (WatchEvent::Deleted(job("Failed")), failed("it failed (Why)")),
            (WatchEvent::Deleted(job("Other")), failed("it was deleted before it ended")),
            (WatchEvent::Deleted(job("Complete")), Health::Ready),
            (WatchEvent::Present(job("Other")), failed(UNSEEN)),
        ] {
            jobs.results.send_modify(|results| record(results, change));
            assert_eq!(jobs.result_of(&job("").reference()).await, expected);
        }
    }
}
