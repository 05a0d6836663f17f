//! The state that the server, the controllers and the test share.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use crate::controllers::index::Index;
use crate::controllers::pod::Pod;
use crate::controllers::quotas::ProjectQuota;
use crate::faults::Faults;
use crate::kube::client::Client;
use crate::pki::Pki;
use crate::repos::Traffic;
use crate::{Certificate, HelmRun, PodFault, Request, Version, net, tools};

/// The state of a downstream cluster's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// Serving.
    Ready,
    /// No tunnel: Steve and the raw API answer 500 at once, and open watches are cut.
    Absent,
    /// No tunnel, as [`Agent::Absent`], but each request is first held for 14 seconds in case the agent returns.
    /// `/v3/clusters/ID` says `unavailable` at once.
    Disconnected,
    /// Steve answers 500 `dial tcp 127.0.0.1:6080`; the raw API works.
    NotListening,
    /// Steve knows no types and answers an empty 404; the raw API works.
    NoSchemas,
    /// Neither API answers requests that arrive in this state.
    Hung,
}

impl Agent {
    pub(crate) fn has_tunnel(self) -> bool {
        !matches!(self, Self::Absent | Self::Disconnected)
    }
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub id: String,
    pub uuid: String,
    pub display_name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub provisioned: bool,
    pub agent: Agent,
    /// Cancelled when the agent's tunnel drops.
    pub tunnel: CancellationToken,
}

impl Cluster {
    /// The namespace and name of its provisioning and Fleet clusters.
    pub fn provisioning(&self) -> (&'static str, String) {
        match self.id.as_str() {
            "local" => ("fleet-local", "local".into()),
            _ => ("fleet-default", format!("{}-prov", self.display_name)),
        }
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub clusters: BTreeMap<String, Cluster>,
    /// The clusters that have an API server of their own. Their controllers keep them alive.
    pub separate_clusters: HashMap<String, Weak<World>>,
    pub settings: BTreeMap<String, Setting>,
    pub certificate: Certificate,
    /// Cancelled when the running server stops.
    pub life: CancellationToken,
    pub listening: bool,
    pub stops: usize,
    pub restarts: usize,
    pub app_lag: Duration,
    pub operation_time: Duration,
    pub download_time: Duration,
    pub project_quota: Option<ProjectQuota>,
    pub are_operations_frozen: bool,
    pub pod_faults: VecDeque<PodFault>,
    pub pods: HashMap<String, Arc<Pod>>,
    pub indexes: HashMap<String, Arc<Index>>,
    pub registry: Traffic,
    pub tokens: BTreeMap<String, DerivedToken>,
    pub requests: Vec<Request>,
    pub helm_runs: Vec<HelmRun>,
    pub operation_ends: BTreeMap<String, Instant>,
}

#[derive(Clone)]
pub(crate) struct DerivedToken {
    pub owner: crate::Token,
    pub secret: String,
    pub expires: Instant,
    /// As the API shows it.
    pub shown: serde_json::Value,
}

#[derive(Clone, Default)]
pub(crate) struct Setting {
    pub value: String,
    pub default: String,
}

/// Rancher, with one API server behind it.
pub(crate) struct World {
    pub server: Arc<Server>,
    pub kube: Client,
    /// Set once a Job has needed a Node for its log.
    pub has_node: OnceCell<()>,
}

impl World {
    pub fn new(server: Arc<Server>, kube: Client) -> Self {
        Self { server, kube, has_node: OnceCell::new() }
    }
}

impl Deref for World {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// What all clusters have in common.
pub(crate) struct Server {
    pub version: Version,
    pub dir: PathBuf,
    pub port: u16,
    pub pki: Pki,
    /// Fetches from repositories.
    pub http: reqwest::Client,
    pub runtime: tokio::runtime::Handle,
    pub up: watch::Sender<bool>,
    pub released_holds: watch::Sender<BTreeSet<String>>,
    pub faults: Mutex<Faults>,
    /// Cloned by work that goes on while the server is down.
    pub cluster_work: Arc<()>,
    /// Cloned by work that waits while the server is down.
    pub controller_work: Arc<()>,
    state: Mutex<State>,
}

impl Server {
    pub fn new(version: Version, dir: PathBuf, port: u16, pki: Pki) -> anyhow::Result<Self> {
        let kubernetes = format!("v{}-rancher1-1", tools::KUBERNETES_VERSION);
        let settings = [
            ("server-version", version.tag(), "dev"),
            ("server-url", &format!("https://127.0.0.1:{port}"), ""),
            ("system-default-registry", "", ""),
            ("k8s-version", &kubernetes, ""),
            ("install-uuid", &new_uuid(), ""),
            ("cacerts", &pki.ca_pem(), ""),
        ]
        .map(|(name, value, default)| (name.to_owned(), Setting { value: value.into(), default: default.into() }));
        let http = net::repository_client().tls_certs_only([]).build()?;
        Ok(Self {
            version,
            dir,
            port,
            pki,
            http,
            runtime: tokio::runtime::Handle::current(),
            up: watch::Sender::new(true),
            released_holds: watch::Sender::default(),
            faults: Mutex::default(),
            cluster_work: Arc::default(),
            controller_work: Arc::default(),
            state: Mutex::new(State { settings: settings.into(), ..State::default() }),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn cluster(&self, id: &str) -> Option<Cluster> {
        self.state().clusters.get(id).cloned()
    }

    /// Returns once the server, and with it its controllers, is running.
    pub async fn running(&self) {
        let _ = self.up.subscribe().wait_for(|up| *up).await;
    }
}

/// A random UUID.
pub(crate) fn new_uuid() -> String {
    let digits = |count| std::iter::repeat_with(|| fastrand::digit(16)).take(count).collect::<String>();
    format!("{}-{}-4{}-8{}-{}", digits(8), digits(4), digits(3), digits(3), digits(12))
}

/// Locks, even if a failing test panicked under the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
