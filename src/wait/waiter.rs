//! One resource's time, and the gates that each of its probes passes first. The waiting itself is in `wait`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::breaker::{CircuitBreaker, Outage};
use super::cluster::Cluster;
use super::health::RefreshTimes;
use super::{Pending, Probe, Server, Warning};
use crate::rancher::ClusterApi;
use crate::shared::lock;

/// Long enough for a refusal that comes from a restart of Rancher's caches.
const PASSING_REFUSAL: Duration = Duration::from_secs(10);
/// How long the steps that follow a failure or an interrupt may take.
pub const CLEANUP_TIME: Duration = Duration::from_secs(10);
pub const PROVIDER_TIMEOUT: &str = "the provider's `timeout`";

/// The time that one create, update, delete or lookup may take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub length: Duration,
    /// The setting that it comes from, for messages; empty if there is none.
    pub setting: &'static str,
    /// Whether the user set it.
    pub explicit: bool,
}

impl Budget {
    /// For imports and data sources, which have no `timeouts`.
    pub fn of_provider(server: &Server) -> Self {
        Self { length: server.timeout, setting: PROVIDER_TIMEOUT, explicit: false }
    }

    fn of_refresh(server: &Server) -> Self {
        Self { length: server.refresh_timeout, setting: "the provider's `refresh_timeout`", explicit: false }
    }

    fn fixed(length: Duration) -> Self {
        Self { length, setting: "", explicit: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Every probe first passes the server, cluster and agent gates.
    Gated,
    /// For Rancher's own objects, which need no agent.
    Direct,
    /// Asks straight away, and shares the time for an outage with the cluster's other resources.
    Refresh,
    /// A refresh of one of Rancher's own objects.
    ServerRefresh,
    /// One quick try, for a plan's warnings.
    Plan,
}

/// What to do about a probe that has had no reply for a quarter of the budget, although the cluster answers others.
#[derive(Clone, Copy, PartialEq)]
pub enum OnSilence {
    KeepWaiting,
    /// Send it a second time, and take the first answer.
    AskAgain,
    /// Give it up and send it again: for writes, and for shared lookups, where a second would queue behind the first.
    StartOver,
}

/// Waits on behalf of one resource.
pub struct Waiter {
    pub server: Arc<Server>,
    pub budget: Budget,
    pub cluster: Arc<Cluster>,
    pub subject: String,
    started: Instant,
    pub mode: Mode,
    pub is_cleanup: bool,
    expects_new_rights: bool,
    pub on_silence: OnSilence,
    warnings: Mutex<Vec<Warning>>,
}

impl Waiter {
    fn with(mode: Mode, server: &Arc<Server>, cluster: &str, subject: String, budget: Budget) -> Self {
        Self {
            server: server.clone(),
            budget,
            cluster: server.cluster(cluster),
            subject,
            started: Instant::now(),
            mode,
            is_cleanup: false,
            expects_new_rights: true,
            on_silence: match mode {
                Mode::Refresh | Mode::ServerRefresh => OnSilence::AskAgain,
                Mode::Gated | Mode::Direct | Mode::Plan => OnSilence::KeepWaiting,
            },
            warnings: Mutex::default(),
        }
    }

    pub fn new(server: &Arc<Server>, cluster: &str, subject: String, budget: Budget) -> Self {
        Self::with(Mode::Gated, server, cluster, subject, budget)
    }

    pub fn on_server(server: &Arc<Server>, subject: String, budget: Budget) -> Self {
        Self::with(Mode::Direct, server, "local", subject, budget)
    }

    pub fn for_import(server: &Arc<Server>, cluster: &str, subject: String) -> Self {
        Self { on_silence: OnSilence::StartOver, ..Self::new(server, cluster, subject, Budget::of_provider(server)) }
    }

    pub fn for_refresh(server: &Arc<Server>, cluster: &str, subject: String) -> Self {
        Self::with(Mode::Refresh, server, cluster, subject, Budget::of_refresh(server))
    }

    pub fn for_server_refresh(server: &Arc<Server>, subject: String) -> Self {
        Self::with(Mode::ServerRefresh, server, "local", subject, Budget::of_refresh(server))
    }

    pub fn for_plan(server: &Arc<Server>, cluster: &str, subject: String) -> Self {
        Self::with(Mode::Plan, server, cluster, subject, Budget::fixed(server.refresh_timeout / 5))
    }

    /// For undoing a step: it has its own time, and goes on after an interrupt. Its writes must be safe to repeat.
    pub fn for_cleanup(&self) -> Self {
        let waiter =
            Self::with(self.mode, &self.server, &self.cluster.id, self.subject.clone(), Budget::fixed(CLEANUP_TIME));
        Self { is_cleanup: true, on_silence: OnSilence::StartOver, ..waiter }
    }

    /// For a destroy. A right that a create has to wait for was granted long ago, or is gone.
    pub fn expect_no_new_rights(&mut self) {
        self.expects_new_rights = false;
    }

    /// The provider's `timeout`, as far as it applies to `pending`.
    pub fn provider_timeout(&self, pending: &Pending) -> Duration {
        let is_lost_right = pending.forbidden && pending.gate.is_none() && !self.expects_new_rights;
        if is_lost_right { self.server.timeout.min(PASSING_REFUSAL) } else { self.server.timeout }
    }

    /// Whether the CLI has asked the provider to stop.
    pub fn is_interrupted(&self) -> bool {
        self.server.stop.is_cancelled()
    }

    /// Whether this is a refresh or a plan's check.
    pub fn only_reads(&self) -> bool {
        matches!(self.mode, Mode::Refresh | Mode::ServerRefresh | Mode::Plan)
    }

    /// The resource, as the log names it.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    pub fn api(&self) -> ClusterApi<'_> {
        self.server.client.cluster(&self.cluster.id)
    }

    pub fn remaining(&self) -> Duration {
        self.budget.length.saturating_sub(self.started.elapsed())
    }

    pub fn warn(&self, warning: Warning) {
        let mut warnings = lock(&self.warnings);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// What the gates let pass, but the user should know.
    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut lock(&self.warnings))
    }

    fn refresh_times(&self) -> RefreshTimes {
        RefreshTimes(self.budget.length)
    }

    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        match self.mode {
            Mode::Gated => Some(&self.cluster.health.agent),
            Mode::Refresh => Some(&self.cluster.health.kubernetes),
            Mode::Direct | Mode::ServerRefresh | Mode::Plan => None,
        }
    }

    pub fn outage(&self) -> Option<Outage> {
        self.breaker()?.outage()
    }

    /// An outage that other resources have already waited in can bring it forward.
    pub fn deadline(&self) -> Instant {
        let health = &self.cluster.health;
        let shared = match self.mode {
            Mode::Refresh => health.refresh_deadline(self.started, self.refresh_times()),
            Mode::Gated => health.change_deadline(self.started, self.budget.length),
            Mode::Direct | Mode::ServerRefresh | Mode::Plan => None,
        };
        let own = self.started + self.budget.length;
        shared.filter(|_| !self.is_cleanup).map_or(own, |shared| shared.min(own))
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
        match self.mode {
            Mode::Refresh => return health.refresh(client, self.refresh_times(), probe).await,
            Mode::Gated => health.pass_agent(client).await?,
            Mode::Direct | Mode::ServerRefresh | Mode::Plan => {}
        }
        probe.await
    }

    /// Returns when it is time to act on `on_silence`.
    pub async fn time_to_repeat(&self) {
        sleep(self.budget.length / 4).await;
        while self.outage().is_some() {
            sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn note_timeout(&self, attempt_started: Instant) {
        match self.mode {
            Mode::Refresh => self.cluster.health.note_refresh_timeout(self.refresh_times()),
            Mode::Gated if !self.is_cleanup => self.cluster.health.note_change_timeout(attempt_started),
            _ => {}
        }
    }
}
