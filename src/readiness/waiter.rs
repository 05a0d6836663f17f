//! The one waiter. It owns pauses, deadlines, cancellation and progress logging; nothing else sleeps.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::cluster::{Cluster, Trouble};
use super::failure::WaitReport;
use super::pace::Pace;
use super::probe::Clock;
use super::{Failure, Hold, Pending, Probe, Server};
use crate::rancher::{ClusterApi, Watch};
use crate::shared::lock;

/// How long a proof must hold before it counts.
pub(super) const BRIEF: Duration = Duration::from_secs(2);
pub(super) const REFRESH: Duration = Duration::from_secs(10);
const GLANCE: Duration = Duration::from_secs(2);
const PROVIDER_TIMEOUT: &str = "the provider's `timeout`";

/// The time that one create, update, delete or lookup may take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub length: Duration,
    /// The setting that it comes from, for messages.
    pub setting: &'static str,
    /// Whether the user set it.
    pub explicit: bool,
}

impl Budget {
    /// For imports and data sources, which have no `timeouts`.
    pub fn of_provider(server: &Server) -> Self {
        Self { length: server.timeout, setting: PROVIDER_TIMEOUT, explicit: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Every probe first passes the server, cluster and agent gates.
    Gated,
    /// For Rancher's own objects, which need no agent.
    Direct,
    /// Asks straight away, and shares a short allowance with the cluster's other resources.
    Refresh,
    /// One quick try, for a plan's warnings.
    Glance,
}

/// Waits on behalf of one resource.
pub struct Waiter {
    pub server: Arc<Server>,
    pub budget: Budget,
    pub(super) cluster: Arc<Cluster>,
    subject: String,
    started: Instant,
    mode: Mode,
    /// Cancelled by Ctrl-C, unless this waiter is for a clean-up.
    stop: CancellationToken,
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
            stop: server.stop.clone(),
        }
    }

    pub fn new(server: &Arc<Server>, cluster: &str, subject: String, budget: Budget) -> Self {
        Self::with(Mode::Gated, server, cluster, subject, budget)
    }

    pub fn on_server(server: &Arc<Server>, subject: String, budget: Budget) -> Self {
        Self::with(Mode::Direct, server, "local", subject, budget)
    }

    pub fn for_refresh(server: &Arc<Server>, cluster: &str, subject: String) -> Self {
        Self::with(Mode::Refresh, server, cluster, subject, Budget { length: REFRESH, setting: "", explicit: false })
    }

    /// A refresh of one of Rancher's own objects.
    pub fn for_server_refresh(server: &Arc<Server>, subject: String) -> Self {
        Self { mode: Mode::Direct, ..Self::for_refresh(server, "local", subject) }
    }

    pub fn for_plan(server: &Arc<Server>, cluster: &str, subject: String) -> Self {
        Self::with(Mode::Glance, server, cluster, subject, Budget { length: GLANCE, setting: "", explicit: false })
    }

    /// For undoing a step: it has `length` from now, and goes on after an interrupt.
    #[allow(dead_code)]
    pub fn for_cleanup(&self, length: Duration) -> Self {
        let budget = Budget { length, setting: "", explicit: false };
        let waiter = Self::with(self.mode, &self.server, &self.cluster.id, self.subject.clone(), budget);
        Self { stop: CancellationToken::new(), ..waiter }
    }

    /// Whether the CLI has asked the provider to stop.
    #[allow(dead_code)]
    pub fn is_interrupted(&self) -> bool {
        self.server.stop.is_cancelled()
    }

    pub fn api(&self) -> ClusterApi<'_> {
        self.server.client.cluster(&self.cluster.id)
    }

    pub fn remaining(&self) -> Duration {
        self.budget.length.saturating_sub(self.started.elapsed())
    }

    /// Starts a wait whose probes keep state; see [`Wait::step`].
    pub fn wait_for(&self, gate: impl Into<String>) -> Wait<'_> {
        let (seen, doubt, proof, pace, watch) = Default::default();
        Wait {
            waiter: self,
            gate: gate.into(),
            started: Instant::now(),
            seen,
            doubt,
            proof,
            pace,
            watch,
            poll_interval: None,
        }
    }

    /// Repeats `probe` until it is ready.
    pub async fn until<T, F: Future<Output = Probe<T>>>(
        &self,
        gate: impl Into<String>,
        probe: impl FnMut() -> F,
    ) -> Result<T, Failure> {
        self.wait_for(gate).until(probe).await
    }

    /// Waits for something inside this process, such as a lock.
    pub async fn queue<T>(&self, gate: &str, why: &str, turn: impl Future<Output = T>) -> Result<T, Failure> {
        let mut turn = std::pin::pin!(turn);
        if let std::task::Poll::Ready(value) = futures::poll!(&mut turn) {
            return Ok(value);
        }
        let mut wait = self.wait_for(gate);
        wait.note(Pending::coming(why));
        wait.bounded(turn).await
    }

    /// Lets time pass for a reason that no probe can watch.
    pub async fn pause(&self, gate: &str, why: &str, length: Duration) -> Result<(), Failure> {
        self.queue(gate, why, tokio::time::sleep(length)).await
    }

    /// One of the cluster's `max_operations_per_cluster` places.
    pub async fn operation_slot(&self) -> Result<Option<SemaphorePermit<'_>>, Failure> {
        let why = "`max_operations_per_cluster` are running";
        self.queue("its turn to run Helm", why, async { self.cluster.operations.acquire().await.ok() }).await
    }

    /// Outages already under way that count against this waiter's time.
    fn inherited_trouble(&self) -> Option<Trouble> {
        let troubles = [self.cluster.trouble(), lock(&self.server.trouble).clone()];
        troubles
            .into_iter()
            .flatten()
            .filter(|trouble| self.mode == Mode::Refresh && trouble.stands())
            .min_by_key(|trouble| trouble.since)
    }

    fn deadline(&self) -> Instant {
        self.inherited_trouble().map_or(self.started, |trouble| trouble.since.min(self.started)) + self.budget.length
    }
}

/// A wait at one gate.
pub struct Wait<'a> {
    waiter: &'a Waiter,
    gate: String,
    started: Instant,
    seen: Option<Pending>,
    /// When the provider's clock started, moved on by each outage since.
    doubt: Option<Instant>,
    proof: Option<Instant>,
    pace: Pace,
    watch: Option<Watch<'a>>,
    poll_interval: Option<Duration>,
}

impl<'a> Wait<'a> {
    /// Ends pauses early when `watch` sees a change.
    pub fn woken_by(self, watch: Watch<'a>) -> Self {
        Self { watch: Some(watch), ..self }
    }

    /// Probes only this often while the watch is open, which covers a proxy that silently stalls it.
    #[allow(dead_code)]
    pub fn polling_every(self, interval: Duration) -> Self {
        Self { poll_interval: Some(interval), ..self }
    }

    pub async fn until<T, F: Future<Output = Probe<T>>>(mut self, mut probe: impl FnMut() -> F) -> Result<T, Failure> {
        loop {
            if let Some(value) = self.step(probe()).await? {
                return Ok(value);
            }
        }
    }

    /// Runs `probe` if the earlier gates are open. If anything is pending, pauses and returns `None`.
    pub async fn step<T>(&mut self, probe: impl Future<Output = Probe<T>>) -> Result<Option<T>, Failure> {
        let Waiter { cluster, server, mode, .. } = self.waiter;
        let began = Instant::now();
        if *mode == Mode::Glance {
            return self.glance(probe).await.map(Some);
        }
        let gated = *mode == Mode::Gated || (*mode == Mode::Refresh && cluster.trouble().is_some());
        let probed = self.bounded(Box::pin(async {
            if gated {
                cluster.pass(server).await?;
            }
            probe.await
        }));
        let pending = match probed.await {
            Ok(Ok(value)) => return Ok(Some(value)),
            Ok(Err(Hold::Failed(failure))) => return Err(failure),
            Ok(Err(Hold::Pending(pending))) => *pending,
            Err(failure) => {
                // A hang, or an outage that is still on. Trouble with one object alone is not the cluster's.
                if *mode == Mode::Refresh && (self.seen.is_none() || cluster.trouble().is_some()) {
                    cluster.close(began, &self.last_seen().unwrap_or_else(|| Pending::coming("no reply")));
                }
                return Err(failure);
            }
        };
        if pending.outage && pending.gate.is_none() && *mode != Mode::Direct {
            cluster.close(began, &pending);
        }
        self.note(pending.clone());
        let limit = self.check_clocks(&pending)?;
        let wake = Instant::now() + pending.pause.unwrap_or_else(|| self.pace.next(pending.cap));
        let wake = limit.filter(|_| pending.pause.is_none()).map_or(wake, |limit| limit.min(wake));
        let latest = self.poll_interval.map_or(wake, |interval| Instant::now() + interval);
        let latest = limit.map_or(latest, |limit| limit.min(latest));
        let mut watch = self.watch.take();
        let woken = async {
            match watch.as_mut().filter(|_| pending.pause.is_none() && !pending.outage) {
                Some(watch) => watch_until(watch, wake, latest).await,
                None => sleep_until(wake).await,
            }
        };
        self.bounded(Box::pin(woken)).await?;
        self.watch = watch;
        if pending.outage && limit.is_none() {
            self.doubt = self.doubt.map(|doubt| doubt + began.elapsed());
        }
        Ok(None)
    }

    /// One try. After one that gets no prompt answer, the cluster is not glanced at again in this run.
    async fn glance<T>(&self, probe: impl Future<Output = Probe<T>>) -> Result<T, Failure> {
        let slow = &self.waiter.cluster.too_slow_to_glance;
        if !slow.load(Ordering::Relaxed) {
            match self.bounded(Box::pin(probe)).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(Hold::Failed(failure))) => return Err(failure),
                Ok(Err(Hold::Pending(pending))) if !pending.outage => {}
                _ => slow.store(true, Ordering::Relaxed),
            }
        }
        Err(self.timed_out(""))
    }

    /// Fails if a shorter clock than the resource's has run out, and else says when one will.
    fn check_clocks(&mut self, pending: &Pending) -> Result<Option<Instant>, Failure> {
        let now = Instant::now();
        let proof = self.proof.take();
        let (limit, failure) = match &pending.clock {
            Clock::Resource => {
                self.doubt = self.doubt.filter(|_| pending.outage);
                return Ok(None);
            }
            Clock::Retry => return Ok(None),
            Clock::Server if self.waiter.server.client.has_answered() => return Ok(None),
            Clock::Server | Clock::Provider => {
                (*self.doubt.get_or_insert(now) + self.waiter.server.timeout, self.timed_out(PROVIDER_TIMEOUT))
            }
            Clock::Brief(failure) => (*self.proof.insert(proof.unwrap_or(now)) + BRIEF, failure.clone()),
        };
        if now >= limit { Err(failure) } else { Ok(Some(limit)) }
    }

    /// Runs `work` until the deadline or an interrupt.
    async fn bounded<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let Waiter { stop, budget, cluster, .. } = self.waiter;
        let deadline = self.waiter.deadline();
        if deadline > Instant::now() {
            tokio::select! {
                biased;
                () = stop.cancelled() => return Err(Failure::Interrupted(self.report(""))),
                () = sleep_until(deadline) => {}
                value = work => return Ok(value),
            }
        }
        // A short allowance must not turn a proof, such as a refused token, into a time-out.
        Err(match self.last_seen().map(|pending| pending.clock) {
            Some(Clock::Brief(failure)) if !matches!(failure, Failure::UnknownCluster(_)) => failure,
            _ => cluster.failure().unwrap_or_else(|| self.timed_out(budget.setting)),
        })
    }

    fn note(&mut self, pending: Pending) {
        if self.seen.as_ref().is_none_or(|seen| (&seen.gate, &seen.why) != (&pending.gate, &pending.why)) {
            let gate = pending.gate.as_ref().unwrap_or(&self.gate);
            log::info!("{}: waiting for {gate}: {}", self.waiter.subject, pending.why);
        }
        self.seen = Some(pending);
    }

    fn last_seen(&self) -> Option<Pending> {
        self.seen.clone().or_else(|| Some(self.waiter.inherited_trouble()?.pending))
    }

    fn timed_out(&self, setting: &'static str) -> Failure {
        Failure::TimedOut(self.report(setting))
    }

    fn report(&self, setting: &'static str) -> Box<WaitReport> {
        let seen = self.last_seen().unwrap_or_else(|| Pending::coming("no reply yet"));
        let since = self.waiter.inherited_trouble().map_or(self.started, |trouble| trouble.since.min(self.started));
        Box::new(WaitReport {
            gate: seen.gate.unwrap_or_else(|| self.gate.clone()),
            seen: seen.why,
            waited: since.elapsed(),
            advice: seen.advice,
            setting: Some(setting).filter(|setting| !setting.is_empty()),
        })
    }
}

/// Returns at a change, or else at `usual`, or as late as `latest` for as long as the watch is open.
async fn watch_until(watch: &mut Watch<'_>, usual: Instant, latest: Instant) {
    let mut next = usual.min(latest);
    while tokio::time::timeout_at(next, watch.changed()).await.is_err() && watch.is_open() && next < latest {
        next = latest.min(next + Duration::from_millis(200));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rancher::{ApiError, Client, Connection, Kind};

    const MINUTE: Duration = Duration::from_secs(60);

    /// Runs a wait on a paused clock, with 1 minute of `timeout` and 10 of `timeouts`.
    async fn wait_out(probe: impl Fn(Duration) -> Hold) -> (Failure, u64, u32) {
        let url = "https://127.0.0.1:1".parse().unwrap();
        let (token, user_agent, authorities) = Default::default();
        let connection = Connection { url, token, authorities, insecure: true, user_agent, timeout: MINUTE };
        let server = Arc::new(Server::new(Client::new(connection).unwrap(), MINUTE, 1, CancellationToken::new()));
        let budget = Budget { length: 10 * MINUTE, setting: "`timeouts.create`", explicit: false };
        let (waiter, started, mut probes) = (Waiter::on_server(&server, "test".into(), budget), Instant::now(), 0);
        let counted = || {
            probes += 1;
            std::future::ready(Err::<(), _>(probe(started.elapsed())))
        };
        (waiter.until("the thing", counted).await.unwrap_err(), started.elapsed().as_secs(), probes)
    }

    #[tokio::test(start_paused = true)]
    async fn each_clock_ends_its_own_wait() {
        let (failure, seconds, _) = wait_out(|_| Pending::coming("slow").into()).await;
        assert_eq!(
            failure.to_string(),
            "Waited 10m for the thing.\nLast seen: slow\n\nMore time is given by `timeouts.create`."
        );
        assert_eq!(seconds, 600);
        let (failure, seconds, _) = wait_out(|_| ApiError::new(Kind::ServerDown, "refused").into()).await;
        assert!(failure.to_string().ends_with("the provider's `timeout`."));
        assert_eq!(seconds, 60);
        let (failure, seconds, _) = wait_out(|_| ApiError::new(Kind::TokenRefused, "401").into()).await;
        assert!(matches!(failure, Failure::TokenRefused(_)));
        assert_eq!(seconds, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_stops_the_providers_clock() {
        let probe = |at: Duration| match at.as_secs() {
            10..110 => ApiError::new(Kind::AgentDown, "gone").into(),
            _ => Pending::doubtful("absent").into(),
        };
        assert!((158..=162).contains(&wait_out(probe).await.1));
    }

    #[tokio::test(start_paused = true)]
    async fn progress_resets_the_providers_clock_but_a_retry_does_not() {
        let now_and_then = |between: Clock| {
            move |at: Duration| match at.as_secs() % 100 {
                0..3 => Pending::doubtful("failing").into(),
                _ => Pending::new(between.clone(), "running").into(),
            }
        };
        assert_eq!(wait_out(now_and_then(Clock::Resource)).await.1, 600);
        assert!((100..=102).contains(&wait_out(now_and_then(Clock::Retry)).await.1));
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_wins_over_the_backoff() {
        let throttled =
            ApiError { retry_after: Some(Duration::from_secs(250)), ..ApiError::new(Kind::Throttled, "429") };
        assert_eq!(wait_out(|_| throttled.clone().into()).await.2, 3);
    }
}
