//! The first three gates: server, cluster and agent. One probe serves all resources of a cluster.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

use super::pace::Pace;
use super::probe::Clock;
use super::repository::RepoMemory;
use super::waiter::{BRIEF, REFRESH};
use super::{Facts, Failure, Hold, Pending, Probe, Server};
use crate::rancher::management::ClusterInfo;
use crate::rancher::{ApiError, Kind, Optional};
use crate::shared::{PerKey, lock};

/// While only the agent is missing, the cluster object is read again this often.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);

/// An outage that has not ended.
#[derive(Clone)]
pub(super) struct Trouble {
    pub since: Instant,
    pub pending: Pending,
    last_seen: Instant,
}

impl Trouble {
    /// Notes in `slot` that a request begun at `started` has failed.
    fn note(slot: &mut Option<Self>, started: Instant, pending: Pending) {
        let since = slot.take().filter(Self::stands).map_or(started, |earlier| earlier.since.min(started));
        *slot = Some(Self { since, pending, last_seen: Instant::now() });
    }

    /// Whether it is recent, or lasted through a refresh's allowance. A slip that nobody followed up is neither.
    pub fn stands(&self) -> bool {
        self.last_seen.elapsed() < REFRESH / 2 || self.last_seen - self.since >= REFRESH / 2
    }
}

#[derive(Default)]
struct Door {
    open: bool,
    trouble: Option<Trouble>,
    /// The last verdict, which stands until this time.
    verdict: Option<(Hold, Instant)>,
    proven_since: Option<Instant>,
    info: Option<(ClusterInfo, Instant)>,
    pace: Pace,
}

pub(super) struct Cluster {
    pub id: String,
    pub facts: OnceCell<Facts>,
    pub repos: PerKey<String, RepoMemory>,
    pub operations: Semaphore,
    pub too_slow_to_glance: AtomicBool,
    door: Mutex<Door>,
    probing: tokio::sync::Mutex<()>,
}

impl Cluster {
    pub fn new(id: &str, operations: usize) -> Self {
        let (facts, repos, too_slow_to_glance, door, probing) = Default::default();
        let operations = Semaphore::new(operations.min(Semaphore::MAX_PERMITS));
        Self { id: id.to_owned(), facts, repos, operations, too_slow_to_glance, door, probing }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        lock(&self.door).trouble.clone()
    }

    /// Notes that a request begun at `since` found the cluster unwell, so that it is probed before the next.
    pub fn close(&self, since: Instant, pending: &Pending) {
        let mut door = lock(&self.door);
        door.open = false;
        Trouble::note(&mut door.trouble, since, pending.clone());
    }

    /// Ready once the agent really serves.
    pub async fn pass(&self, server: &Server) -> Probe<()> {
        if let Some(standing) = self.standing() {
            return standing;
        }
        let _only_prober = self.probing.lock().await;
        if let Some(standing) = self.standing() {
            return standing;
        }
        let started = Instant::now();
        let probed = self.probe(server).await;
        self.record(started, probed)
    }

    fn standing(&self) -> Option<Probe<()>> {
        let door = lock(&self.door);
        if door.open {
            return Some(Ok(()));
        }
        let (hold, until) = door.verdict.as_ref()?;
        Some(Err(lasting(hold, until.checked_duration_since(Instant::now())?)))
    }

    fn record(&self, started: Instant, probed: Probe<()>) -> Probe<()> {
        let mut door = lock(&self.door);
        let Err(mut hold) = probed else {
            *door = Door { open: true, info: door.info.take(), ..Door::default() };
            return Ok(());
        };
        let mut pause = Duration::from_secs(1);
        if let Hold::Pending(pending) = hold.clone() {
            pause = pending.pause.unwrap_or_else(|| door.pace.next(pending.cap));
            match &pending.clock {
                Clock::Brief(failure) if door.proven_since.get_or_insert(started).elapsed() >= BRIEF => {
                    hold = failure.clone().into();
                }
                Clock::Brief(_) => {}
                _ => door.proven_since = None,
            }
            Trouble::note(&mut door.trouble, started, *pending);
        }
        door.verdict = Some((hold.clone(), Instant::now() + pause));
        Err(lasting(&hold, pause))
    }

    /// The failure that the probes have settled on, if they have.
    pub fn failure(&self) -> Option<Failure> {
        match &lock(&self.door).verdict {
            Some((Hold::Failed(failure), _)) => Some(failure.clone()),
            _ => None,
        }
    }

    async fn probe(&self, server: &Server) -> Probe<()> {
        let info = self.look_up(server).await?;
        let api = server.client.cluster(&self.id);
        // The agent's API and Kubernetes are reached through separate tunnels, which fail independently.
        let asked = match api.ask_agent().await {
            Ok(()) => api.ask_kubernetes().await,
            // Kubernetes tells a missing right from an agent that is behind.
            Err(error) if error.kind == Kind::NoSchema => match api.ask_kubernetes().await {
                Err(denied) if denied.kind == Kind::Forbidden => Err(denied),
                _ => Err(error),
            },
            Err(error) => Err(error),
        };
        asked.map_err(|error| {
            let agent_trouble = [Kind::AgentDown, Kind::TunnelBroke, Kind::NoSchema, Kind::NotProvisioned];
            if !agent_trouble.contains(&error.kind) {
                lock(&self.door).info = None;
            }
            judge_agent(&info, error)
        })
    }

    /// The cluster object, at most a few seconds old.
    pub async fn look_up(&self, server: &Server) -> Probe<ClusterInfo> {
        if let Some((info, _)) = lock(&self.door).info.as_ref().filter(|(_, at)| at.elapsed() < LOOKUP_INTERVAL) {
            return Ok(info.clone());
        }
        let started = Instant::now();
        let error = match server.client.cluster_info(&self.id).await {
            Ok(Some(info)) => {
                *lock(&server.trouble) = None;
                lock(&self.door).info = Some((info.clone(), Instant::now()));
                return Ok(info);
            }
            Ok(None) => None,
            Err(error) if error.kind == Kind::Forbidden => Some(error),
            Err(error) => {
                let down = error.kind == Kind::ServerDown;
                let hold = at_gate(error.into(), format!("the Rancher server at {}", server.client.url()));
                if let (true, Hold::Pending(pending)) = (down, &hold) {
                    Trouble::note(&mut lock(&server.trouble), started, *pending.clone());
                }
                return Err(hold);
            }
        };
        *lock(&server.trouble) = None;
        let named = server.client.cluster_ids_named(&self.id).await.if_permitted()?.unwrap_or_default();
        Err(at_gate(judge_absence(&self.id, error, named), format!("cluster {}", self.id)))
    }
}

/// `hold`, to be probed again only after `pause`.
fn lasting(hold: &Hold, pause: Duration) -> Hold {
    match hold {
        Hold::Pending(pending) => pending.clone().after(pause).into(),
        failed => failed.clone(),
    }
}

fn at_gate(hold: Hold, gate: String) -> Hold {
    match hold {
        Hold::Pending(pending) => Pending { gate: Some(gate), outage: true, ..*pending }.into(),
        failed => failed,
    }
}

/// Judges a cluster id that gave a 404, or the 403 in `denied`. `named` are the clusters with that as their name.
fn judge_absence(id: &str, denied: Option<ApiError>, named: Vec<String>) -> Hold {
    if let Some(real) = named.into_iter().find(|real| real != id) {
        return Failure::ClusterName { name: id.to_owned(), id: real }.into();
    }
    match denied {
        Some(error) => Pending::doubtful(error.message)
            .advising("The token's user has no right to this cluster, or the cluster does not exist.")
            .into(),
        None if id == "local" => Pending::doubtful("Rancher has not created its local cluster yet").into(),
        None => Pending::new(Clock::Brief(Failure::UnknownCluster(id.to_owned())), "Rancher does not know it").into(),
    }
}

/// Conditions only word the wait. None of them proves that the agent serves, or that it does not.
fn judge_agent(info: &ClusterInfo, error: ApiError) -> Hold {
    let unprovisioned = info.conditions.get("Provisioned").filter(|condition| condition.status != "True");
    let tunnel = matches!(error.kind, Kind::AgentDown | Kind::TunnelBroke);
    if error.kind == Kind::NotProvisioned || (tunnel && unprovisioned.is_some()) {
        let detail = unprovisioned.map(|condition| condition.message.as_str()).filter(|text| !text.is_empty());
        let why = format!("it is still provisioning ({})", detail.unwrap_or(&info.state));
        return at_gate(Pending::coming(why).into(), format!("cluster {}", info.id));
    }
    let hold = match error.kind {
        Kind::NoRoute => Pending::coming("the catalog CRDs are not installed yet").into(),
        _ => error.into(),
    };
    at_gate(hold, format!("the agent of cluster {}", info.id))
}
