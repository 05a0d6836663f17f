//! Following one operation by its watch, and polling only when that has been silent.

use std::time::Duration;

use tokio::time::Instant;

use super::liveness;
use crate::rancher::action::Operation;
use crate::rancher::{ApiError, ClusterApi, Watch, WatchEvent};
use crate::wait::{Failure, Pending, Probe, Waiter};

/// A watch shows the end of an operation at once. These polls are for a proxy that silently stalls the watch, and for
/// what only the pod shows: that it cannot start, or that it has ended while Rancher does not update the Operation.
const FIRST_POLL: Duration = Duration::from_secs(4);
const SLOWEST_POLL: Duration = Duration::from_secs(15);
/// How long Rancher is given to copy the exit code of a pod to its Operation.
const STATUS_LAG: Duration = Duration::from_secs(2);

/// Waits for the operation `name` to end, and returns it unless it is gone.
pub async fn follow(
    waiter: &Waiter,
    namespace: &str,
    name: &str,
    waiting_for: String,
) -> Result<Option<Operation>, Failure> {
    let api = waiter.api();
    let watch = api.watch_operation(namespace, name);
    let mut follower = Follower { api, namespace, name, watch, began: Instant::now(), is_running: false, known: None };
    let mut wait = waiter.wait_for(waiting_for);
    loop {
        if let Some(ended) = wait.step(follower.observe(waiter.remaining())).await? {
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
    /// The running Operation, unless its pod is hidden from the token. A poll then reads only the pod.
    known: Option<Operation>,
}

impl Follower<'_> {
    async fn observe(&mut self, remaining: Duration) -> Probe<Option<Operation>> {
        let api = self.api;
        let patience =
            if self.is_running { SLOWEST_POLL } else { self.began.elapsed().clamp(FIRST_POLL, SLOWEST_POLL) };
        // A time-out should be able to say what the pod was doing.
        let patience = patience.min((remaining / 2).max(Duration::from_secs(1)));
        let event = self.watch.next_within::<Operation>(patience).await;
        let was_polled = event.is_none();
        let operation = match (event, self.known.take()) {
            (Some(WatchEvent::Present(operation)), _) | (None, Some(operation)) => Some(operation),
            (Some(WatchEvent::Deleted(_)), _) => None,
            (None, None) => api.operation(self.namespace, self.name).await?,
        };
        let Some(operation) = operation else { return Ok(None) };
        let status = &operation.status;
        self.is_running = status.pod_created;
        if liveness::has_ended(status) {
            return Ok(Some(operation));
        }
        self.known = self.is_running.then(|| operation.clone());
        let description = if was_polled || status.conditions.is("Reconciling", "False") {
            let Some(activity) = liveness::activity(api, &operation).await? else {
                return Ok(if self.is_running { self.with_exit_code().await? } else { Some(operation) });
            };
            self.known.take_if(|_| activity.pod.is_none());
            activity.description
        } else {
            String::from(if self.is_running { liveness::RUNNING } else { liveness::STARTING })
        };
        let pending = Pending::expected(description);
        // The next look begins by waiting on the watch.
        if self.watch.is_open() { pending.after(Duration::ZERO).not_ready() } else { pending.not_ready() }
    }

    /// The Operation of a pod that has ended, with the pod's exit code if Rancher copies that promptly.
    async fn with_exit_code(&self) -> Result<Option<Operation>, ApiError> {
        let due = Instant::now() + STATUS_LAG;
        loop {
            let operation = self.api.operation(self.namespace, self.name).await?;
            if operation.as_ref().is_none_or(|found| liveness::has_ended(&found.status)) || Instant::now() >= due {
                return Ok(operation);
            }
            tokio::time::sleep(STATUS_LAG / 4).await;
        }
    }
}
