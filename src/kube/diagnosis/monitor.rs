//! Gathers evidence while something else, such as Helm, waits for objects.
//!
//! A short wait costs no request. A long one costs two watches, and more only once they show a problem.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use time::OffsetDateTime;
use tokio::time::{Instant, sleep, sleep_until};

use super::Diagnosis;
use super::causes::Suspect;
use super::collect::{observe, read_logs};
use super::evidence::{Evidence, Observation};
use crate::object::ObjectRef;
use crate::rancher::kube::timestamp;
use crate::rancher::pods::{Event, Pod};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, WatchEvent};
use crate::shared::lock;
use crate::wait::Waiter;

/// Pods are watched early, since a hook's pod can be deleted within seconds of its failure.
const PODS_AFTER: Duration = Duration::from_secs(5);
/// Events outlast their objects, so until the end they serve only the log.
const EVENTS_AFTER: Duration = Duration::from_secs(20);
/// The least time between two openings of a watch.
const REOPEN: Duration = Duration::from_secs(45);
/// The pause before the objects are asked for a second time. It doubles.
const ASK_AGAIN: Duration = Duration::from_secs(1);
/// How long before the other party's time-out every object is read.
const LAST_LOOK: Duration = Duration::from_secs(5);

pub struct Monitor {
    namespace: String,
    evidence: Mutex<Evidence>,
}

enum Sighting {
    Pod(Box<WatchEvent<Pod>>),
    Event(Box<Event>),
    TimeIsNearlyUp,
}

impl Monitor {
    /// Watches `namespace`, which is also that of the objects that name none.
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), evidence: Mutex::default() }
    }

    /// Runs `work`, and meanwhile logs each new reason why an object is not ready. `objects` is asked for the objects
    /// that are waited for when they are first needed, and again later if it gave none.
    pub async fn during<T, Objects: Future<Output = Vec<ObjectRef>>>(
        &self,
        waiter: &Waiter,
        work: impl Future<Output = T>,
        time_out: Option<Duration>,
        objects: impl Fn() -> Objects,
    ) -> T {
        *lock(&self.evidence) = Evidence::default();
        let follow = async {
            self.follow(waiter, time_out, objects).await;
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            never = Box::pin(follow) => never,
        };
        waiter.note_root_cause(None);
        result
    }

    /// Looks at every object once more, and adds what was seen of those that are gone. It never fails, and after an
    /// interrupt it asks the cluster nothing.
    pub async fn conclude(&self, waiter: &Waiter, objects: &[ObjectRef]) -> Diagnosis {
        let found = if waiter.is_interrupted() {
            Observation::default()
        } else {
            observe(waiter.api(), objects, &self.namespace).await
        };
        lock(&self.evidence).complete(found)
    }

    async fn follow<Objects: Future<Output = Vec<ObjectRef>>>(
        &self,
        waiter: &Waiter,
        time_out: Option<Duration>,
        read_objects: impl Fn() -> Objects,
    ) {
        let mut sightings = sightings(waiter.api(), &self.namespace, time_out).ready_chunks(256);
        let mut objects = Vec::new();
        let mut pause = Duration::ZERO;
        let mut logged = BTreeSet::new();
        while let Some(batch) = sightings.next().await {
            let is_nearly_up = batch.iter().any(|sighting| matches!(sighting, Sighting::TimeIsNearlyUp));
            let has_problem = self.record(batch);
            while objects.is_empty() && (has_problem || is_nearly_up) {
                sleep(pause).await;
                pause = (2 * pause).max(ASK_AGAIN);
                objects = read_objects().await;
                lock(&self.evidence).suspects = Suspect::unread(&objects, &self.namespace);
            }
            let diagnosis =
                if is_nearly_up { self.conclude(waiter, &objects).await } else { self.explain(waiter.api()).await };
            let reasons = diagnosis.reasons();
            if reasons.is_empty() {
                waiter.note_root_cause(None);
            }
            // The first is noted last, and so is the one that the terminal shows.
            for (key, reason) in reasons.into_iter().rev() {
                if logged.insert(key) {
                    waiter.note_root_cause(Some(reason.clone()));
                    log::info!("{}: waiting for {reason}", waiter.subject());
                }
            }
        }
    }

    /// Returns whether anything in the namespace has a problem.
    fn record(&self, batch: Vec<Sighting>) -> bool {
        let mut evidence = lock(&self.evidence);
        for sighting in batch {
            match sighting {
                Sighting::Pod(change) => evidence.record_pod(*change),
                Sighting::Event(event) => evidence.record_event(*event),
                Sighting::TimeIsNearlyUp => {}
            }
        }
        evidence.snapshot.shows_a_problem()
    }

    async fn explain(&self, api: ClusterApi<'_>) -> Diagnosis {
        let requests = {
            let evidence = lock(&self.evidence);
            evidence.snapshot.missing_logs(&evidence.suspects)
        };
        let logs = read_logs(api, requests).await;
        let mut evidence = lock(&self.evidence);
        evidence.snapshot.logs.extend(logs);
        evidence.explain()
    }
}

fn sightings<'a>(
    api: ClusterApi<'a>,
    namespace: &'a str,
    time_out: Option<Duration>,
) -> stream::BoxStream<'a, Sighting> {
    // Events have whole seconds.
    let since = api.client.now() - time::Duration::SECOND;
    let pods = reopened(PODS_AFTER, move || api.pod_changes(namespace));
    let events = reopened(EVENTS_AFTER, move || api.warning_changes(namespace));
    let last_look = stream::iter(time_out).then(|time_out| sleep(time_out.saturating_sub(LAST_LOOK).max(PODS_AFTER)));
    stream::select_all([
        pods.map(|change| Sighting::Pod(Box::new(change))).boxed(),
        events.filter_map(move |change| std::future::ready(recent(change, since))).boxed(),
        last_look.map(|()| Sighting::TimeIsNearlyUp).boxed(),
    ])
    .boxed()
}

fn recent(change: WatchEvent<Event>, since: OffsetDateTime) -> Option<Sighting> {
    let WatchEvent::Present(event) = change else { return None };
    let is_recent = timestamp(&Some(event.time().to_owned())).is_none_or(|time| time >= since);
    is_recent.then(|| Sighting::Event(Box::new(event)))
}

/// The items of a watch that is opened after `delay`, and again whenever it ends, unless the token may not watch.
fn reopened<Items: Stream, Opening: Future<Output = Result<Items, ApiError>>>(
    delay: Duration,
    open: impl Fn() -> Opening + Copy,
) -> impl Stream<Item = Items::Item> {
    let watches = stream::unfold(Instant::now() + delay, move |at| async move {
        sleep_until(at).await;
        let opened = match open().await {
            Err(error) if error.kind == ErrorKind::Forbidden => return None,
            other => other.ok(),
        };
        Some((stream::iter(opened).flatten(), Instant::now() + REOPEN))
    });
    watches.flatten()
}
