//! The one wait loop. It owns pauses, cancellation and progress logging.
//!
//! Probes and waits are boxed. They nest, and proving nested generic futures `Send` takes the compiler minutes.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::failure::{NO_REPLY, WaitReport};
use super::pace::Pace;
use super::policy::{OnSilence, PROVIDER_TIMEOUT};
use super::progress::SHORTEST_WAIT;
use super::timers::Timers;
use super::{Clock, Failure, NotReady, Obstacle, Pending, Probe, Purpose, Waiter};
use crate::rancher::{ApiError, Watch};

impl Waiter {
    /// Starts a wait whose probes keep state; see [`Wait::step`].
    pub fn wait_for(&self, waiting_for: impl Into<String>) -> Wait<'_> {
        Wait {
            waiter: self,
            waiting_for: waiting_for.into(),
            started: Instant::now(),
            seen: None,
            timers: Timers::default(),
            pace: Pace::default(),
            watch: None,
            has_started_over: false,
        }
    }

    /// Repeats `probe` until it is ready.
    pub fn until<'a, T: Send + 'a, F: Future<Output = Probe<T>> + Send + 'a>(
        &'a self,
        waiting_for: impl Into<String>,
        probe: impl FnMut() -> F + Send + 'a,
    ) -> BoxFuture<'a, Result<T, Failure>> {
        self.wait_for(waiting_for).until(probe)
    }

    /// Repeats a request until it gets an answer that is final.
    pub fn ask<'a, T: Send + 'a, F: Future<Output = Result<T, ApiError>> + Send + 'a>(
        &'a self,
        waiting_for: impl Into<String>,
        mut request: impl FnMut() -> F + Send + 'a,
    ) -> BoxFuture<'a, Result<T, Failure>> {
        self.until(waiting_for, move || request().map(|reply| Ok(reply?)))
    }

    /// Waits for something inside this process, such as a lock.
    pub async fn queue<T>(&self, waiting_for: &str, why: &str, turn: impl Future<Output = T>) -> Result<T, Failure> {
        let mut turn = std::pin::pin!(turn);
        if let std::task::Poll::Ready(value) = futures::poll!(&mut turn) {
            return Ok(value);
        }
        let mut wait = self.wait_for(waiting_for);
        wait.note(Pending::expected(why));
        wait.bounded(turn).await
    }

    /// Lets time pass for a reason that no probe can watch.
    pub async fn pause(&self, waiting_for: &str, why: &str, length: Duration) -> Result<(), Failure> {
        self.queue(waiting_for, why, sleep(length)).await
    }
}

/// A wait at one gate.
pub struct Wait<'a> {
    waiter: &'a Waiter,
    waiting_for: String,
    started: Instant,
    seen: Option<Pending>,
    timers: Timers,
    pace: Pace,
    watch: Option<Watch<'a>>,
    has_started_over: bool,
}

impl<'a> Wait<'a> {
    /// Ends pauses early when `watch` sees a change.
    pub fn woken_by(self, watch: Watch<'a>) -> Self {
        Self { watch: Some(watch), ..self }
    }

    pub fn until<T: Send + 'a, F: Future<Output = Probe<T>> + Send + 'a>(
        self,
        mut probe: impl FnMut() -> F + Send + 'a,
    ) -> BoxFuture<'a, Result<T, Failure>> {
        self.repeat(Box::new(move || probe().boxed())).boxed()
    }

    async fn repeat<T: Send>(
        mut self,
        mut probe: Box<dyn FnMut() -> BoxFuture<'a, Probe<T>> + Send + 'a>,
    ) -> Result<T, Failure> {
        let waiter = self.waiter;
        loop {
            let mut first = probe();
            let attempt = async {
                tokio::select! {
                    biased;
                    result = &mut first => return result,
                    () = waiter.time_to_repeat(), if waiter.policy.on_silence == OnSilence::AskAgain => {}
                }
                tokio::select! {
                    biased;
                    result = first => result,
                    result = probe() => result,
                }
            };
            if let Some(value) = self.step(attempt).await? {
                return Ok(value);
            }
        }
    }

    /// Runs `probe` if the earlier gates are open. If anything is pending, pauses and returns `None`.
    pub fn step<'b, T: Send + 'b>(
        &'b mut self,
        probe: impl Future<Output = Probe<T>> + Send + 'b,
    ) -> BoxFuture<'b, Result<Option<T>, Failure>> {
        self.attempt_unless_silent(probe.boxed()).boxed()
    }

    /// Starts over only once, so that a cluster that is merely slow gets the rest of the time.
    async fn attempt_unless_silent<T: Send>(&mut self, probe: BoxFuture<'_, Probe<T>>) -> Result<Option<T>, Failure> {
        let waiter = self.waiter;
        let may_start_over = waiter.policy.on_silence == OnSilence::StartOver && !self.has_started_over;
        tokio::select! {
            biased;
            result = self.attempt(probe) => return result,
            () = waiter.time_to_repeat(), if may_start_over => {}
        }
        self.has_started_over = true;
        Ok(None)
    }

    async fn attempt<T: Send>(&mut self, probe: BoxFuture<'_, Probe<T>>) -> Result<Option<T>, Failure> {
        if matches!(self.waiter.policy.purpose, Purpose::Plan) {
            return self.try_once(probe).await.map(Some);
        }
        let started = Instant::now();
        let had_time = started < self.waiter.deadline();
        let result = self.probe_and_pause(probe, started).await;
        if had_time && matches!(result, Err(Failure::TimedOut(_))) {
            self.waiter.note_timeout(started);
        }
        result
    }

    async fn probe_and_pause<T: Send>(
        &mut self,
        probe: BoxFuture<'_, Probe<T>>,
        started: Instant,
    ) -> Result<Option<T>, Failure> {
        let server = &self.waiter.server;
        let pending = match self.bounded(self.waiter.behind_gates(probe).boxed()).await? {
            Ok(value) => return Ok(Some(value)),
            Err(NotReady::Failed(failure)) => return Err(failure),
            Err(NotReady::Pending(pending)) => *pending,
        };
        if let Some(breaker) = self.waiter.breaker().filter(|_| pending.outage && pending.waiting_for.is_none()) {
            breaker.trip(started, &pending);
        }
        self.note(pending.clone());
        let limit = self.timers.limit(&pending, self.waiter.provider_timeout(&pending), server.client.has_answered());
        if limit.is_some_and(|limit| limit <= Instant::now()) {
            return Err(match pending.clock {
                Clock::Confirming(failure) => failure,
                _ => pending.final_failure.unwrap_or_else(|| self.timed_out(PROVIDER_TIMEOUT)),
            });
        }
        self.pause_after(&pending, limit).await?;
        if pending.outage && limit.is_none() {
            self.timers.discount(started.elapsed());
        }
        Ok(None)
    }

    async fn pause_after(&mut self, pending: &Pending, limit: Option<Instant>) -> Result<(), Failure> {
        if let Some(exact) = pending.pause {
            return self.bounded(sleep(exact)).await;
        }
        let usual = Instant::now() + self.pace.next(pending.cap);
        let end = limit.map_or(usual, |limit| limit.min(usual));
        let Some(mut watch) = self.watch.take_if(|_| !pending.outage) else {
            return self.bounded(sleep_until(end)).await;
        };
        _ = self.bounded(tokio::time::timeout_at(end, watch.changed()).boxed()).await?;
        self.watch = Some(watch);
        Ok(())
    }

    /// After one try that gets no prompt answer, the cluster's other plans do without their checks.
    async fn try_once<T>(&mut self, probe: BoxFuture<'_, Probe<T>>) -> Result<T, Failure> {
        let cluster = &self.waiter.cluster;
        let is_down = cluster.health.kubernetes.outage().is_some_and(|outage| outage.timed_out);
        if is_down || cluster.too_slow_for_plans.load(Ordering::Relaxed) {
            return Err(self.timed_out(""));
        }
        let answered = match self.bounded(probe).await.ok() {
            Some(Ok(value)) => return Ok(value),
            Some(Err(NotReady::Failed(failure))) => return Err(failure),
            Some(Err(NotReady::Pending(pending))) => {
                let answered = !pending.outage || pending.forbidden;
                self.note(*pending);
                answered
            }
            None => false,
        };
        cluster.too_slow_for_plans.fetch_or(!answered, Ordering::Relaxed);
        Err(self.timed_out(""))
    }

    /// Runs `work` until the deadline or an interrupt.
    async fn bounded<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let waiter = self.waiter;
        tokio::select! {
            biased;
            () = waiter.server.stop.cancelled(), if !waiter.policy.is_cleanup() => Err(Failure::Interrupted(self.report(""))),
            () = waiter.deadline_passed() => Err(self.out_of_time()),
            value = work => Ok(value),
            never = self.show_progress(), if waiter.server.progress.is_open() => match never {},
        }
    }

    async fn show_progress(&self) -> Infallible {
        loop {
            if let Some(pending) = self.last_seen().filter(|_| self.started.elapsed() >= SHORTEST_WAIT) {
                self.waiter.show_progress(&self.waiting_for, &pending);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// A short allowance must not turn a clear answer, such as a refused token, into a time-out.
    fn out_of_time(&self) -> Failure {
        let clear_answer = self.last_seen().and_then(|pending| match pending.clock {
            // This one removes resources from the state, so it needs its whole confirmation.
            Clock::Confirming(Failure::UnknownCluster(_)) => None,
            Clock::Confirming(failure) => Some(failure),
            _ => pending.final_failure,
        });
        let settled = || self.waiter.breaker()?.failure();
        clear_answer.or_else(settled).unwrap_or_else(|| self.timed_out(self.waiter.policy.budget.setting))
    }

    fn note(&mut self, pending: Pending) {
        if self.seen.as_ref().is_none_or(|seen| (&seen.waiting_for, &seen.why) != (&pending.waiting_for, &pending.why))
        {
            let waiting_for = pending.waiting_for.as_ref().unwrap_or(&self.waiting_for);
            log::info!("{}: waiting for {waiting_for}: {}", self.waiter.subject(), pending.why);
        }
        self.seen = Some(pending);
    }

    fn last_seen(&self) -> Option<Pending> {
        match self.waiter.outage() {
            Some(outage) if outage.disconnected || self.seen.is_none() => Some(outage.cause),
            _ => self.seen.clone(),
        }
    }

    fn timed_out(&self, setting: &'static str) -> Failure {
        Failure::TimedOut(self.report(setting))
    }

    fn report(&self, setting: &'static str) -> Box<WaitReport> {
        let seen = self.last_seen().unwrap_or_else(|| Pending::expected(NO_REPLY));
        let shared = self.waiter.outage().filter(|outage| outage.timed_out);
        let obstacle = match seen.waiting_for {
            Some(_) => Obstacle::Cluster,
            None if seen.forbidden => Obstacle::Rights,
            None => Obstacle::Other,
        };
        Box::new(WaitReport {
            waiting_for: seen.waiting_for.unwrap_or_else(|| self.waiting_for.clone()),
            seen: seen.why,
            waited: shared.map_or(self.started, |outage| outage.since.min(self.started)).elapsed(),
            advice: seen.advice,
            setting: Some(setting).filter(|setting| !setting.is_empty() && obstacle != Obstacle::Rights),
            obstacle,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::rancher::{Client, Connection, ErrorKind};
    use crate::wait::server::{Limits, Server};
    use crate::wait::{Budget, Scope};

    const MINUTE: Duration = Duration::from_secs(60);

    /// Runs a wait on a paused clock, with 1 minute of `timeout` and 10 of `timeouts`.
    async fn wait_out(probe: impl Fn(Duration) -> NotReady + Sync) -> (Failure, u64, u32) {
        let url = "https://127.0.0.1:1".parse().unwrap();
        let connection = Connection {
            url,
            token: String::new(),
            authorities: Vec::new(),
            insecure: true,
            user_agent: String::new(),
            timeout: MINUTE,
        };
        let limits = Limits { timeout: MINUTE, refresh_timeout: MINUTE, operations_per_cluster: 1 };
        let server = Arc::new(Server::new(Client::new(connection).unwrap(), limits, CancellationToken::new()));
        let budget = Budget { length: 10 * MINUTE, setting: "`timeouts.create`", explicit: false };
        let (waiter, started, mut probes) =
            (Waiter::new(&server, Scope::Rancher, "test", Purpose::Change(budget)), Instant::now(), 0);
        let counted = || {
            probes += 1;
            std::future::ready(Err::<(), _>(probe(started.elapsed())))
        };
        (waiter.until("the thing", counted).await.unwrap_err(), started.elapsed().as_secs(), probes)
    }

    #[tokio::test(start_paused = true)]
    async fn each_clock_ends_its_own_wait() {
        let (failure, seconds, _) = wait_out(|_| Pending::expected("slow").into()).await;
        assert_eq!(
            failure.to_string(),
            "Waited 10m for the thing.\nLast seen: slow\n\nTo wait longer, increase `timeouts.create`."
        );
        assert_eq!(seconds, 600);
        let (failure, seconds, _) = wait_out(|_| ApiError::new(ErrorKind::ServerDown, "refused").into()).await;
        assert!(failure.to_string().ends_with("the provider's `timeout`."));
        assert_eq!(seconds, 60);
        let (failure, seconds, _) = wait_out(|_| ApiError::new(ErrorKind::TokenRefused, "401").into()).await;
        assert!(matches!(failure, Failure::TokenRefused(_)));
        assert_eq!(seconds, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_stops_the_providers_clock() {
        let probe = |at: Duration| match at.as_secs() {
            10..110 => ApiError::new(ErrorKind::AgentDown, "gone").into(),
            _ => Pending::uncertain("absent").into(),
        };
        assert!((158..=162).contains(&wait_out(probe).await.1));
    }

    #[tokio::test(start_paused = true)]
    async fn progress_resets_the_providers_clock_but_a_retry_does_not() {
        let now_and_then = |between: Clock| {
            move |at: Duration| match at.as_secs() % 100 {
                0..3 => Pending::uncertain("failing").into(),
                _ => Pending::new(between.clone(), "running").into(),
            }
        };
        assert_eq!(wait_out(now_and_then(Clock::Resource)).await.1, 600);
        assert!((100..=102).contains(&wait_out(now_and_then(Clock::Retry)).await.1));
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_wins_over_the_backoff() {
        let throttled =
            ApiError { retry_after: Some(Duration::from_secs(250)), ..ApiError::new(ErrorKind::Throttled, "429") };
        assert_eq!(wait_out(|_| throttled.clone().into()).await.2, 3);
    }
}
