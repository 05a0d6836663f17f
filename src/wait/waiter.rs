//! One resource's time, and the gates that each of its probes passes first. The waiting itself is in `retry`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::breaker::{CircuitBreaker, Outage};
use super::cluster::Cluster;
use super::health::RefreshTimes;
use super::policy::{Gate, Policy};
use super::progress::QUIET_TIME;
use super::{Pending, Probe, Purpose, Scope, Server};
use crate::plugin::{Message, Reportable};
use crate::rancher::ClusterApi;
use crate::shared::lock;

/// Long enough for a refusal that comes from a restart of Rancher's caches.
const PASSING_REFUSAL: Duration = Duration::from_secs(10);
/// Waits on behalf of one resource.
pub struct Waiter {
    pub server: Arc<Server>,
    pub policy: Policy,
    pub(super) cluster: Arc<Cluster>,
    subject: String,
    started: Instant,
    warnings: Mutex<Vec<Message>>,
    /// Why the objects that are waited for are not ready, if that is known.
    root_cause: Mutex<Option<String>>,
}

impl Waiter {
    /// `subject` names the resource in the log.
    pub fn new(server: &Arc<Server>, scope: Scope<'_>, subject: impl ToString, purpose: Purpose) -> Self {
        let cluster = match scope {
            Scope::Cluster(id) => id,
            Scope::Rancher => "local",
        };
        Self {
            server: server.clone(),
            policy: Policy::new(server, scope, purpose),
            cluster: server.cluster(cluster),
            subject: subject.to_string(),
            started: Instant::now(),
            warnings: Mutex::default(),
            root_cause: Mutex::default(),
        }
    }

    /// For the same resource's work on another cluster, with the time that is left.
    pub fn on_cluster(&self, id: &str) -> Self {
        Self {
            started: self.started,
            ..Self::new(&self.server, Scope::Cluster(id), &self.subject, self.policy.purpose)
        }
    }

    pub fn for_cleanup(&self) -> Self {
        let scope = if self.policy.gate == Gate::Open { Scope::Rancher } else { Scope::Cluster(&self.cluster.id) };
        Self::new(&self.server, scope, &self.subject, Purpose::Cleanup)
    }

    /// The provider's `timeout`, as far as it applies to `pending`. In a destroy, a right was granted long ago or is
    /// gone.
    pub fn provider_timeout(&self, pending: &Pending) -> Duration {
        let is_lost_right =
            pending.forbidden && pending.waiting_for.is_none() && matches!(self.policy.purpose, Purpose::Destroy(_));
        let timeout = self.server.limits.timeout;
        if is_lost_right { timeout.min(PASSING_REFUSAL) } else { timeout }
    }

    /// Whether the CLI has asked the provider to stop.
    pub fn is_interrupted(&self) -> bool {
        self.server.stop.is_cancelled()
    }

    /// Whether this is a refresh or a plan's check.
    pub fn only_reads(&self) -> bool {
        matches!(self.policy.purpose, Purpose::Refresh | Purpose::Plan)
    }

    /// The resource, as the log names it.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    pub fn api(&self) -> ClusterApi<'_> {
        self.server.client.cluster(&self.cluster.id)
    }

    pub fn remaining(&self) -> Duration {
        self.policy.budget.length.saturating_sub(self.started.elapsed())
    }

    /// Notes something that the work let pass, but the user should know.
    pub fn warn(&self, warning: impl Reportable) {
        let (mut warnings, warning) = (lock(&self.warnings), Message::new(warning.headline(), warning));
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// For the line on the terminal.
    pub fn note_root_cause(&self, cause: Option<String>) {
        *lock(&self.root_cause) = cause;
    }

    /// Says on the terminal that `pending` holds up the wait for `waiting_for`, if the resource has waited long.
    pub(super) fn show_progress(&self, waiting_for: &str, pending: &Pending) {
        if self.started.elapsed() < QUIET_TIME || self.policy.is_cleanup() {
            return;
        }
        self.server.progress.print_once(&match (&pending.waiting_for, &*lock(&self.root_cause)) {
            (Some(cluster), _) => format!("waiting for {cluster}: {}", pending.why),
            (None, cause) => {
                format!("{} is waiting for {waiting_for}: {}", self.subject, cause.as_ref().unwrap_or(&pending.why))
            }
        });
    }

    pub fn take_warnings(&self) -> Vec<Message> {
        std::mem::take(&mut lock(&self.warnings))
    }

    fn refresh_times(&self) -> RefreshTimes {
        RefreshTimes(self.policy.budget.length)
    }

    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        match self.policy.gate {
            Gate::Agent => Some(&self.cluster.health.agent),
            Gate::Kubernetes => Some(&self.cluster.health.kubernetes),
            Gate::Open => None,
        }
    }

    pub fn outage(&self) -> Option<Outage> {
        self.breaker()?.outage()
    }

    /// An outage that other resources have already waited in can bring it forward.
    pub fn deadline(&self) -> Instant {
        let health = &self.cluster.health;
        let shared = match self.policy.gate {
            Gate::Kubernetes => health.refresh_deadline(self.started, self.refresh_times()),
            Gate::Agent => health.change_deadline(self.started, self.policy.budget.length),
            Gate::Open => None,
        };
        let own = self.started + self.policy.budget.length;
        shared.filter(|_| !self.policy.is_cleanup()).map_or(own, |shared| shared.min(own))
    }

    pub async fn deadline_passed(&self) {
        let Some(breaker) = self.breaker() else { return sleep_until(self.deadline()).await };
        loop {
            let changed = breaker.changed();
            let deadline = self.deadline();
            if deadline <= Instant::now() {
                return;
            }
            _ = tokio::time::timeout_at(deadline, changed).await;
        }
    }

    /// Runs `probe` once the gates before it are open.
    pub async fn behind_gates<T>(&self, probe: BoxFuture<'_, Probe<T>>) -> Probe<T> {
        let (health, client) = (&self.cluster.health, &self.server.client);
        match self.policy.gate {
            Gate::Kubernetes => return health.refresh(client, self.refresh_times(), probe).await,
            Gate::Agent => health.pass_agent(client).await?,
            Gate::Open => {}
        }
        probe.await
    }

    /// Returns when it is time to act on `on_silence`.
    pub async fn time_to_repeat(&self) {
        sleep(self.policy.budget.length / 4).await;
        while self.outage().is_some() {
            sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn note_timeout(&self, attempt_started: Instant) {
        match self.policy.gate {
            Gate::Kubernetes => self.cluster.health.note_refresh_timeout(self.refresh_times()),
            Gate::Agent if !self.policy.is_cleanup() => self.cluster.health.note_change_timeout(attempt_started),
            _ => {}
        }
    }
}
