//! Starts the real programs of a Kubernetes control plane.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::net::TcpStream;

use super::client::{Client, TOKEN};
use crate::daemon::Daemon;
use crate::net::Port;
use crate::pki::Pki;
use crate::tools;

const START_LIMIT: Duration = Duration::from_secs(120);

const UNUSED_APIS: [&str; 9] = [
    "autoscaling/v1",
    "autoscaling/v2",
    "certificates.k8s.io/v1",
    "discovery.k8s.io/v1",
    "events.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1beta3",
    "node.k8s.io/v1",
    "storage.k8s.io/v1",
];

const ETCD_FLAGS: &str = "--data-dir=etcd --unsafe-no-fsync --enable-grpc-gateway=false --logger=zap \
    --log-level=error --heartbeat-interval=200 --election-timeout=1000";

/// Aggregator routing by endpoints keeps the server from ever dialling a cluster IP.
const APISERVER_FLAGS: &str = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
    --endpoint-reconciler-type=none --enable-aggregator-routing=true --service-cluster-ip-range=10.43.0.0/24 \
    --tls-cert-file=apiserver.crt --tls-private-key-file=apiserver.key --token-auth-file=tokens.csv \
    --service-account-key-file=apiserver.pub --service-account-signing-key-file=apiserver.key \
    --service-account-issuer=https://127.0.0.1 --authorization-mode=RBAC --allow-privileged=true \
    --enable-priority-and-fairness=false --watch-cache=false --profiling=false --etcd-compaction-interval=0 \
    --etcd-count-metric-poll-period=0 --etcd-db-metric-poll-interval=0 \
    --feature-gates=APIServerIdentity=false,APIServerTracing=false";

const UNUSED_ADMISSION: &str = "ServiceAccount,TaintNodesByCondition,PodSecurity,Priority,DefaultStorageClass,\
    RuntimeClass,ResourceQuota,LimitRanger,PersistentVolumeClaimResize,StorageObjectInUseProtection,\
    DefaultIngressClass,ValidatingAdmissionPolicy";

const CONTROLLER_FLAGS: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --profiling=false \
    --kube-api-qps=200 --kube-api-burst=400";

/// The node sends no heartbeats, so the controller that would taint it is off.
const MANAGER_FLAGS: &str = "--controllers=*,-node-lifecycle-controller --root-ca-file=ca.crt \
    --service-account-private-key-file=apiserver.key --flex-volume-plugin-dir=plugins \
    --pvclaimbinder-sync-period=1s --horizontal-pod-autoscaler-sync-period=2s";

/// How much of Kubernetes a cluster has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Profile {
    /// An API server with only the groups that most tests use.
    Minimal,
    /// An API server with every usual group.
    AllApis,
    /// That, with the usual admission plugins, the controllers and the scheduler.
    Pods,
}

impl Profile {
    fn apiserver_flags(self) -> String {
        let unused_apis = UNUSED_APIS.map(|api| format!("{api}=false")).join(",");
        match self {
            Self::Minimal => format!("--disable-admission-plugins={UNUSED_ADMISSION} --runtime-config={unused_apis}"),
            Self::AllApis => format!("--disable-admission-plugins={UNUSED_ADMISSION}"),
            Self::Pods => "--disable-admission-plugins=TaintNodesByCondition".into(),
        }
    }
}

/// The processes, ended on drop.
pub(crate) struct ControlPlane {
    controllers: Vec<Daemon>,
    _daemons: [Daemon; 2],
    _ports: [Port; 3],
}

impl ControlPlane {
    pub async fn start(dir: &Path, pki: &Pki, profile: Profile) -> Result<(Self, Client)> {
        let (etcd_program, apiserver_program) = (tools::etcd(), tools::kubernetes("kube-apiserver"));
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [store, peer, api] = ports.each_ref().map(|port| port.number);
        let identity = pki.authority.issue()?;
        fs::write(dir.join("ca.crt"), pki.ca_pem())?;
        fs::write(dir.join("apiserver.crt"), identity.certificate.pem())?;
        fs::write(dir.join("apiserver.key"), identity.key.serialize_pem())?;
        fs::write(dir.join("apiserver.pub"), identity.key.public_key_pem())?;
        fs::write(dir.join("tokens.csv"), format!("{TOKEN},admin,admin,system:masters\n"))?;

        let (store_url, peer_url) = (format!("http://127.0.0.1:{store}"), format!("http://127.0.0.1:{peer}"));
        let flags = format!(
            "{ETCD_FLAGS} --listen-client-urls={store_url} --advertise-client-urls={store_url} \
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} \
             --initial-cluster=default={peer_url}"
        );
        let etcd = Daemon::start(&etcd_program, &words(&flags), dir, "etcd.log")?;
        wait_for(dir, "etcd.log", async || TcpStream::connect(("127.0.0.1", store)).await.is_ok()).await?;

        let flags =
            format!("{APISERVER_FLAGS} {} --secure-port={api} --etcd-servers={store_url}", profile.apiserver_flags());
        let apiserver = Daemon::start(&apiserver_program, &words(&flags), dir, "apiserver.log")?;
        let client = Client::new(api, &pki.ca_pem())?;
        wait_for(dir, "apiserver.log", async || client.get("/readyz").await.is_ok()).await?;
        Ok((Self { controllers: Vec::new(), _daemons: [apiserver, etcd], _ports: ports }, client))
    }

    /// Starts kube-controller-manager and kube-scheduler, and returns once an operation's pod would be admitted.
    pub async fn start_controllers(&mut self, dir: &Path, kube: &Client) -> Result<()> {
        fs::write(dir.join("kubeconfig"), kube.kubeconfig(&dir.join("ca.crt")))?;
        for (program, flags) in [("kube-controller-manager", MANAGER_FLAGS), ("kube-scheduler", "")] {
            let (flags, log) = (format!("{CONTROLLER_FLAGS} {flags}"), format!("{program}.log"));
            self.controllers.push(Daemon::start(&tools::kubernetes(program), &words(&flags), dir, &log)?);
        }
        let account = "/api/v1/namespaces/cattle-system/serviceaccounts/default";
        wait_for(dir, "kube-controller-manager.log", async || kube.get(account).await.is_ok()).await
    }
}

fn words(flags: &str) -> Vec<&str> {
    flags.split_whitespace().collect()
}

/// Waits for a server to start, and quotes its log if it does not.
pub(crate) async fn wait_for(dir: &Path, log: &str, ready: impl AsyncFn() -> bool) -> Result<()> {
    let started = Instant::now();
    while !ready().await {
        ensure!(started.elapsed() < START_LIMIT, "no start; {log} says:\n{}", fs::read_to_string(dir.join(log))?);
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
    Ok(())
}
