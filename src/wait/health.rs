//! Whether a cluster answers: the server, cluster and agent gates, and how long an outage is waited for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::breaker::CircuitBreaker;
use super::{Clock, Failure, NotReady, Pending, Probe};
use crate::rancher::management::ClusterInfo;
use crate::rancher::{ApiError, Client, ErrorKind, Optional};
use crate::shared::lock;

/// While only the agent is missing, the cluster object is read again this often.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);
/// The longest that a change tries a cluster for which another resource has already waited in vain.
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const DISCONNECTED_ADVICE: &str = "Check that the cluster runs, and that its cattle-cluster-agent can reach Rancher.";

/// What the clusters of one run learn from each other.
#[derive(Default)]
pub struct ServerHealth {
    /// Set while Rancher itself does not answer.
    down_since: Mutex<Option<Instant>>,
    /// Some cluster has used up the whole of `refresh_timeout`.
    refresh_timed_out: AtomicBool,
}

/// The parts of `refresh_timeout`.
#[derive(Clone, Copy)]
pub struct RefreshTimes(pub Duration);

impl RefreshTimes {
    /// How long a request may be silent before the cluster is probed.
    fn silence(self) -> Duration {
        self.0 / 20
    }

    /// For a cluster that Rancher calls disconnected. A hosted cluster can answer without its agent.
    fn disconnected(self) -> Duration {
        self.0 / 10
    }

    /// For a second try, and for each further cluster that does not answer.
    pub fn short(self) -> Duration {
        self.0 / 4
    }
}

pub struct ClusterHealth {
    id: String,
    server: Arc<ServerHealth>,
    info: Mutex<Option<(ClusterInfo, Instant)>>,
    /// For changes, which need the agent's own API as well as Kubernetes.
    pub agent: CircuitBreaker,
    /// For refreshes, which need only Kubernetes.
    pub kubernetes: CircuitBreaker,
}

impl ClusterHealth {
    pub fn new(id: &str, server: Arc<ServerHealth>) -> Self {
        Self {
            id: id.to_owned(),
            server,
            info: Mutex::default(),
            agent: CircuitBreaker::default(),
            kubernetes: CircuitBreaker::default(),
        }
    }

    /// Ready once the agent really serves.
    pub async fn pass_agent(&self, client: &Client) -> Probe<()> {
        let api = client.cluster(&self.id);
        // The agent's API and Kubernetes are reached through separate tunnels, which fail independently.
        let ask = async {
            match api.ask_agent().await {
                Ok(()) => api.ask_kubernetes().await,
                // Kubernetes tells a missing right from an agent that is behind.
                Err(error) if error.kind == ErrorKind::NoSchema => match api.ask_kubernetes().await {
                    Err(denied) if denied.kind == ErrorKind::Forbidden => Err(denied),
                    _ => Err(error),
                },
                Err(error) => Err(error),
            }
        };
        self.agent.pass(self.probe(client, &self.agent, ask.boxed()).boxed()).await
    }

    async fn pass_kubernetes(&self, client: &Client) -> Probe<()> {
        // A refusal is an answer too.
        let ask = async { client.cluster(&self.id).ask_kubernetes().await.none_on(&[ErrorKind::Forbidden]).map(drop) };
        self.kubernetes.pass(self.probe(client, &self.kubernetes, ask.boxed()).boxed()).await
    }

    /// Runs one `read` of a refresh. If it is silent, a probe tells a slow request from a cluster that is down.
    pub async fn refresh<T>(
        &self,
        client: &Client,
        times: RefreshTimes,
        read: impl Future<Output = Probe<T>>,
    ) -> Probe<T> {
        if self.kubernetes.outage().is_some()
            && let Ok(probed) = timeout(times.silence(), self.pass_kubernetes(client)).await
        {
            probed?;
        }
        let started = Instant::now();
        let probe_if_silent = async {
            sleep(times.silence()).await;
            if self.kubernetes.answered_at().is_none_or(|answered| answered < started) {
                self.kubernetes.trip(started, &self.silent());
            }
            self.pass_kubernetes(client).await
        };
        tokio::select! {
            biased;
            result = read => result.inspect(|_| self.kubernetes.reset()),
            Err(hold) = probe_if_silent => Err(hold),
        }
    }

    /// When a refresh that began at `started` gives up on the present outage, if there is one.
    pub fn refresh_deadline(&self, started: Instant, times: RefreshTimes) -> Option<Instant> {
        let outage = self.kubernetes.outage()?;
        let may_be_cut_short =
            self.kubernetes.answered_at().is_none() && !matches!(outage.cause.clock, Clock::Confirming(_));
        let allowance = if may_be_cut_short && outage.disconnected {
            times.disconnected()
        } else if may_be_cut_short && self.server.refresh_timed_out.load(Ordering::Relaxed) {
            // One cluster's resources can fill all of Terraform's slots, so whole waits would add up.
            times.short()
        } else {
            times.0
        };
        Some(outage.deadline(started, allowance, times.short()))
    }

    pub fn note_refresh_timeout(&self, times: RefreshTimes) {
        if self.kubernetes.outage().is_some_and(|outage| outage.since.elapsed() >= times.0 - times.silence()) {
            self.server.refresh_timed_out.store(true, Ordering::Relaxed);
        }
        self.kubernetes.note_timeout();
    }

    /// Once a change has timed out in an outage, the whole outage counts against the `length` of the others.
    pub fn change_deadline(&self, started: Instant, length: Duration) -> Option<Instant> {
        let outage = self.agent.outage().filter(|outage| outage.timed_out)?;
        Some(outage.deadline(started, length, LONGEST_RETRY.min(length / 4)))
    }

    /// Notes that a change ran out of time in an attempt that began at `started`.
    pub fn note_change_timeout(&self, started: Instant) {
        if !self.agent.is_healthy() {
            self.agent.trip(started, &self.silent());
            self.agent.note_timeout();
        }
    }

    fn silent(&self) -> Pending {
        Pending::expected("no reply").held_up_by(format!("cluster {}", self.id))
    }

    async fn probe(
        &self,
        client: &Client,
        breaker: &CircuitBreaker,
        ask: BoxFuture<'_, Result<(), ApiError>>,
    ) -> Probe<()> {
        let info = self.look_up(client).await.inspect_err(|hold| {
            if let (Some(since), NotReady::Pending(cause)) = (*lock(&self.server.down_since), hold) {
                breaker.trip(since, cause);
            }
        })?;
        // Rancher holds a request to such a cluster for many seconds before it says why.
        if let Some(reason) = info.disconnection() {
            breaker.note_disconnected(&disconnected(&info, reason, "no reply"));
        }
        ask.await.map_err(|error| {
            let from_agent =
                [ErrorKind::AgentDown, ErrorKind::TunnelBroke, ErrorKind::NoSchema, ErrorKind::NotProvisioned];
            if !from_agent.contains(&error.kind) {
                *lock(&self.info) = None;
            }
            classify_agent(&info, error)
        })
    }

    /// The cluster object, at most a few seconds old.
    pub async fn look_up(&self, client: &Client) -> Probe<ClusterInfo> {
        if let Some((info, _)) = lock(&self.info).as_ref().filter(|(_, read)| read.elapsed() < LOOKUP_INTERVAL) {
            return Ok(info.clone());
        }
        let started = Instant::now();
        let found = client.cluster_info(&self.id).await;
        if found.as_ref().is_err_and(|error| error.kind == ErrorKind::ServerDown) {
            lock(&self.server.down_since).get_or_insert(started);
        } else {
            *lock(&self.server.down_since) = None;
        }
        let denied = match found {
            Ok(Some(info)) => {
                *lock(&self.info) = Some((info.clone(), Instant::now()));
                return Ok(info);
            }
            Ok(None) => None,
            Err(error) if error.kind == ErrorKind::Forbidden => Some(error),
            Err(error) => {
                return Err(NotReady::from(error).held_up_by(format!("the Rancher server at {}", client.url())));
            }
        };
        let named = client.cluster_ids_named(&self.id).await.if_permitted()?.unwrap_or_default();
        Err(classify_absence(&self.id, denied, named).held_up_by(format!("cluster {}", self.id)))
    }
}

/// Judges a cluster id that gave a 404, or the 403 in `denied`. `named` are the clusters with that as their name.
fn classify_absence(id: &str, denied: Option<ApiError>, named: Vec<String>) -> NotReady {
    if let Some(real) = named.into_iter().find(|real| real != id) {
        return Failure::ClusterName { name: id.to_owned(), id: real }.into();
    }
    let pending = match denied {
        Some(error) => Pending::uncertain(error.message)
            .advising("The token's user has no right to this cluster, or the cluster does not exist."),
        None if id == "local" => Pending::uncertain("Rancher has not created its local cluster yet"),
        None => Pending::confirming(Failure::UnknownCluster(id.to_owned()), "Rancher does not know it"),
    };
    pending.into()
}

fn agent_gate(info: &ClusterInfo) -> String {
    format!("the agent of cluster {}", info.id)
}

fn disconnected(info: &ClusterInfo, reason: &str, reply: &str) -> Pending {
    Pending::expected(format!("{reply}; Rancher shows the cluster as {}: {reason}", info.state))
        .advising(DISCONNECTED_ADVICE)
        .held_up_by(agent_gate(info))
}

/// Conditions only word the wait. None of them proves that the agent serves, or that it does not.
fn classify_agent(info: &ClusterInfo, error: ApiError) -> NotReady {
    let unprovisioned = info.conditions.get("Provisioned").filter(|condition| condition.status != "True");
    let tunnel = matches!(error.kind, ErrorKind::AgentDown | ErrorKind::TunnelBroke);
    if error.kind == ErrorKind::NotProvisioned || (tunnel && unprovisioned.is_some()) {
        let detail = unprovisioned.map(|condition| condition.message.as_str()).filter(|text| !text.is_empty());
        let why = format!("it is still provisioning ({})", detail.unwrap_or(&info.state));
        return Pending::expected(why).held_up_by(format!("cluster {}", info.id)).into();
    }
    match info.disconnection() {
        Some(reason) if tunnel => disconnected(info, reason, &error.message).into(),
        _ if error.kind == ErrorKind::NoRoute => {
            Pending::expected("the catalog CRDs are not installed yet").held_up_by(agent_gate(info)).into()
        }
        _ => NotReady::from(error).held_up_by(agent_gate(info)),
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const TIMES: RefreshTimes = RefreshTimes(Duration::from_secs(20));

    fn tripped(server: &Arc<ServerHealth>) -> ClusterHealth {
        let health = ClusterHealth::new("c", server.clone());
        health.kubernetes.trip(Instant::now(), &health.silent());
        health
    }

    fn seconds_for_a_refresh(health: &ClusterHealth) -> u64 {
        (health.refresh_deadline(Instant::now(), TIMES).unwrap() - Instant::now()).as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_first_dead_cluster_costs_the_whole_refresh_timeout() {
        let server = Arc::default();
        let first = tripped(&server);
        assert_eq!(seconds_for_a_refresh(&first), 20);
        advance(TIMES.0).await;
        first.note_refresh_timeout(TIMES);
        assert_eq!(seconds_for_a_refresh(&first), 0);
        assert_eq!(seconds_for_a_refresh(&tripped(&server)), 5);

        let answered_before = tripped(&server);
        answered_before.kubernetes.reset();
        answered_before.kubernetes.trip(Instant::now(), &answered_before.silent());
        assert_eq!(seconds_for_a_refresh(&answered_before), 20);
    }

    #[tokio::test(start_paused = true)]
    async fn a_disconnected_cluster_costs_a_tenth_and_takes_nothing_from_others() {
        let server = Arc::default();
        let health = tripped(&server);
        health.kubernetes.note_disconnected(&health.silent());
        assert_eq!(seconds_for_a_refresh(&health), 2);
        advance(TIMES.disconnected()).await;
        health.note_refresh_timeout(TIMES);
        assert_eq!(seconds_for_a_refresh(&tripped(&server)), 20);
    }

    #[tokio::test(start_paused = true)]
    async fn changes_share_an_outage_only_after_one_has_timed_out() {
        let health = ClusterHealth::new("c", Arc::default());
        let (started, minute) = (Instant::now(), Duration::from_secs(60));
        health.agent.trip(started, &health.silent());
        advance(minute).await;
        assert_eq!(health.change_deadline(Instant::now(), minute), None);
        health.note_change_timeout(started);
        assert_eq!(health.change_deadline(Instant::now(), minute), Some(Instant::now()));
        assert_eq!(health.change_deadline(Instant::now(), 3 * minute), Some(started + 3 * minute));
    }
}
