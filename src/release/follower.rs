//! Following one operation by its watch, and polling only when that has been silent.

use std::time::Duration;

use tokio::time::Instant;

use super::liveness;
use crate::rancher::action::Operation;
use crate::rancher::{ClusterApi, Event, Watch};
use crate::readiness::{Failure, Pending, Probe, Waiter};

/// A watch shows the end of an operation at once. These polls are for a proxy that silently stalls the watch, and for
/// a pod that cannot start, which the Operation does not show.
const FIRST_POLL: Duration = Duration::from_secs(2);
const SLOWEST_POLL: Duration = Duration::from_secs(15);

/// Waits for the operation `name` to end, and returns it unless it is gone.
pub async fn follow(waiter: &Waiter, namespace: &str, name: &str, gate: String) -> Result<Option<Operation>, Failure> {
    let api = waiter.api();
    let watch = api.watch_operation(namespace, name);
    let mut follower = Follower { api, namespace, name, watch, began: Instant::now(), is_running: false };
    let mut wait = waiter.wait_for(gate);
    loop {
        if let Some(ended) = wait.step(follower.look()).await? {
            return Ok(ended);
        }
    }
}

struct Follower<'a> {
    api: ClusterApi<'a>,
    namespace: &'a str,
    name: &'a str,
    watch: Watch<'a>,
    began: Instant,
    is_running: bool,
}

impl Follower<'_> {
    async fn look(&mut self) -> Probe<Option<Operation>> {
        let api = self.api;
        let patience =
            if self.is_running { SLOWEST_POLL } else { self.began.elapsed().clamp(FIRST_POLL, SLOWEST_POLL) };
        let event = self.watch.next_within::<Operation>(patience).await;
        let was_polled = event.is_none();
        let operation = match event {
            Some(Event::Applied(operation)) => Some(operation),
            Some(Event::Deleted) => None,
            None => api.operation(self.namespace, self.name).await?,
        };
        let Some(operation) = operation else { return Ok(None) };
        let status = &operation.status;
        self.is_running = status.pod_created;
        let activity = if liveness::has_ended(status) {
            None
        } else if status.pod_created {
            Some(liveness::RUNNING.to_owned())
        } else if was_polled || status.conditions.is("Reconciling", "False") {
            liveness::activity(api, &operation).await?.map(|activity| activity.description)
        } else {
            Some(liveness::STARTING.to_owned())
        };
        match activity {
            None => Ok(Some(operation)),
            // The next look begins by waiting on the watch.
            Some(activity) if self.watch.is_open() => Pending::coming(activity).after(Duration::ZERO).hold(),
            Some(activity) => Pending::coming(activity).hold(),
        }
    }
}
