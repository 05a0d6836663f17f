//! A circuit breaker. Once a request has found an API unwell, one probe at a time asks on behalf of all resources.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::Instant;

use super::pace::Pace;
use super::probe::CONFIRMATION;
use super::{Clock, Failure, NotReady, Pending, Probe};
use crate::shared::lock;

/// For this long after an outage was confirmed, a resource that has no time left for it does not ask again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(3);
/// How long the result of a probe that failed for good is reused.
const FAILURE_REUSE: Duration = Duration::from_secs(1);

/// A time in which an API has given no good answer.
#[derive(Clone)]
pub struct Outage {
    pub since: Instant,
    pub cause: Pending,
    /// Rancher itself says that the cluster's agent is not connected.
    pub disconnected: bool,
    /// A resource has already run out of time in it.
    pub timed_out: bool,
    /// When a probe last failed or went unanswered. A resource's own request proves nothing about the cluster.
    confirmed_at: Option<Instant>,
}

impl Outage {
    /// When a resource that began at `started` gives up, if the outage as a whole may last `allowance`.
    ///
    /// Unless the outage was confirmed a moment ago, the resource gets at least `retry` to find that it has ended.
    pub fn deadline(&self, started: Instant, allowance: Duration, retry: Duration) -> Instant {
        let end = self.since + allowance;
        let is_confirmed = self.confirmed_at.is_some_and(|confirmed| started < confirmed + RECHECK_INTERVAL);
        if is_confirmed { end } else { end.max(started + retry.min(allowance)) }
    }
}

struct FailedProbe {
    hold: NotReady,
    reused_until: Instant,
}

#[derive(Default)]
struct State {
    healthy: bool,
    answered_at: Option<Instant>,
    outage: Option<Outage>,
    failed_probe: Option<FailedProbe>,
    /// Since when the probes have given an answer that becomes final if it lasts.
    confirming_since: Option<Instant>,
    pace: Pace,
}

impl State {
    fn trip(&mut self, since: Instant, cause: &Pending) -> &mut Outage {
        self.healthy = false;
        let fresh =
            || Outage { since, cause: cause.clone(), disconnected: false, timed_out: false, confirmed_at: None };
        let outage = self.outage.get_or_insert_with(fresh);
        outage.since = outage.since.min(since);
        outage
    }

    fn record_failure(&mut self, started: Instant, mut hold: NotReady) -> NotReady {
        let mut pause = FAILURE_REUSE;
        if let NotReady::Pending(pending) = hold.clone() {
            pause = pending.pause.unwrap_or_else(|| self.pace.next(pending.cap));
            if let Clock::Confirming(failure) = &pending.clock {
                if self.confirming_since.get_or_insert(started).elapsed() >= CONFIRMATION {
                    hold = failure.clone().into();
                }
            } else {
                self.confirming_since = None;
            }
            let outage = self.trip(started, &pending);
            outage.cause = *pending;
            outage.confirmed_at = Some(Instant::now());
        }
        self.failed_probe = Some(FailedProbe { hold: hold.clone(), reused_until: Instant::now() + pause });
        with_pause(hold, pause)
    }
}

#[derive(Default)]
pub struct CircuitBreaker {
    state: Mutex<State>,
    probing: tokio::sync::Mutex<()>,
    changes: Notify,
}

impl CircuitBreaker {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.changes.notify_waiters();
        result
    }

    /// Completes at the first change after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    pub fn is_healthy(&self) -> bool {
        lock(&self.state).healthy
    }

    pub fn answered_at(&self) -> Option<Instant> {
        lock(&self.state).answered_at
    }

    pub fn outage(&self) -> Option<Outage> {
        lock(&self.state).outage.clone()
    }

    /// The failure that the probes have settled on, if they have.
    pub fn failure(&self) -> Option<Failure> {
        match &lock(&self.state).failed_probe.as_ref()?.hold {
            NotReady::Failed(failure) => Some(failure.clone()),
            NotReady::Pending(_) => None,
        }
    }

    /// Notes that a request begun at `since` got no good answer, so that the API is probed before the next.
    pub fn trip(&self, since: Instant, cause: &Pending) {
        self.update(|state| _ = state.trip(since, cause));
    }

    /// Notes Rancher's own word that the agent is not connected.
    pub fn note_disconnected(&self, cause: &Pending) {
        self.update(|state| {
            let outage = state.trip(Instant::now(), cause);
            outage.disconnected = true;
            if outage.confirmed_at.is_none() {
                outage.cause = cause.clone();
            }
        });
    }

    /// Notes that a resource has waited in the present outage until its time ran out.
    pub fn note_timeout(&self) {
        self.update(|state| {
            if let Some(outage) = &mut state.outage {
                outage.timed_out = true;
                outage.confirmed_at = Some(Instant::now());
            }
        });
    }

    /// Any good answer ends an outage.
    pub fn reset(&self) {
        self.update(|state| *state = State { healthy: true, answered_at: Some(Instant::now()), ..State::default() });
    }

    /// Ready if the API is healthy. Runs `probe` only if no other resource has just done so.
    pub async fn pass(&self, probe: impl Future<Output = Probe<()>>) -> Probe<()> {
        if let Some(known) = self.known_result() {
            return known;
        }
        let _only_prober = self.probing.lock().await;
        if let Some(known) = self.known_result() {
            return known;
        }
        let started = Instant::now();
        probe.await.map_err(|hold| self.update(|state| state.record_failure(started, hold)))?;
        self.reset();
        Ok(())
    }

    fn known_result(&self) -> Option<Probe<()>> {
        let state = lock(&self.state);
        if state.healthy {
            return Some(Ok(()));
        }
        let failed = state.failed_probe.as_ref()?;
        let pause = failed.reused_until.checked_duration_since(Instant::now())?;
        Some(Err(with_pause(failed.hold.clone(), pause)))
    }
}

fn with_pause(hold: NotReady, pause: Duration) -> NotReady {
    match hold {
        NotReady::Pending(pending) => pending.after(pause).into(),
        failed => failed,
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const ALLOWANCE: Duration = Duration::from_secs(10);
    const RETRY: Duration = Duration::from_secs(2);

    fn time_for_a_newcomer(breaker: &CircuitBreaker) -> Option<Duration> {
        let now = Instant::now();
        Some(breaker.outage()?.deadline(now, ALLOWANCE, RETRY).saturating_duration_since(now))
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_is_waited_for_once_and_checked_again_later() {
        let breaker = CircuitBreaker::default();
        breaker.trip(Instant::now(), &Pending::expected("no reply"));
        assert_eq!(time_for_a_newcomer(&breaker), Some(ALLOWANCE));
        advance(ALLOWANCE).await;
        assert_eq!(time_for_a_newcomer(&breaker), Some(RETRY), "nothing has confirmed it");
        breaker.note_timeout();
        assert_eq!(time_for_a_newcomer(&breaker), Some(Duration::ZERO));
        advance(RECHECK_INTERVAL).await;
        assert_eq!(time_for_a_newcomer(&breaker), Some(RETRY));
        breaker.pass(async { Ok(()) }).await.unwrap();
        assert_eq!(time_for_a_newcomer(&breaker), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_probe_answers_for_others_until_its_pause_ends() {
        let breaker = CircuitBreaker::default();
        breaker.pass(async { Pending::expected("down").not_ready() }).await.unwrap_err();
        breaker.pass(async { Ok(()) }).await.unwrap_err();
        advance(Duration::from_secs(1)).await;
        breaker.pass(async { Ok(()) }).await.unwrap();
    }
}
