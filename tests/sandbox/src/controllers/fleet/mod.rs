//! A stand-in for Fleet's controllers and agents, with the moments in which Fleet's statuses mislead.
//!
//! Fleet's objects are real objects in the API server. The agents run real Helm with Fleet's options against each
//! cluster's API server, and judge the live objects. Clusters that share an API server share one release, which goes when
//! the last of them has dropped it; [`Sandbox::add_separate_fleet_cluster`] adds one that does not.
//!
//! Left out are OCI charts, the polling of chart versions, Kustomize, `correctDrift`, and the labels and annotations that
//! Fleet's post-renderer adds, by which it keeps CRDs.

mod agents;
mod bundles;
mod charts;
mod controller;
mod crds;
mod deployment;
mod git_jobs;
mod git_repos;
mod helm;
mod helm_ops;
mod monitor;
mod parents;
mod resources;
mod rollout;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::kube::seed::{self, MEMBER, RBAC};
use crate::world::lock;
use crate::{Sandbox, Version};

const API: &str = "/apis/fleet.cattle.io/v1alpha1";
const API_VERSION: &str = "fleet.cattle.io/v1alpha1";

/// A release of Fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FleetVersion {
    /// That of Rancher 2.6. It passes no labels on to its Bundles.
    V0_3,
    /// That of Rancher 2.9.
    V0_10,
    /// That of Rancher 2.12, the first with HelmOps. Like the older ones it has Helm 3.
    V0_13,
    /// That of Rancher 2.15, with Helm 4 and server-side apply.
    V0_16,
}

/// A step of Fleet's work. Each takes a moment, and a test can make that last with [`Fleet::hold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FleetStep {
    /// A HelmOp gets its Bundle, or a GitRepo its Job. Until then it says `Ready`, at 0 of 0 or on the previous spec.
    Source,
    /// A GitRepo's Job writes each Bundle. Meanwhile the GitRepo says `Current`.
    Job,
    /// A GitRepo's poll finds a new commit. The Job for a new spec does not wait for it.
    Poll,
    /// A changed Bundle is sent to its clusters. Until then it keeps its status.
    Rollout,
    /// An agent runs Helm. Meanwhile it keeps its old report.
    Helm,
    /// A deleted Bundle goes.
    Deletion,
    /// An agent uninstalls the release of a Bundle that has gone.
    Uninstall,
}

/// The newest revision that a cluster's agent has made of one Bundle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    /// The release's namespace.
    pub namespace: String,
    /// The release's name.
    pub name: String,
    /// The chart's version.
    pub version: String,
    /// The values that Helm has recorded.
    pub values: Value,
    /// The objects, without hooks.
    pub objects: Vec<Value>,
    annotations: BTreeMap<String, String>,
}

impl Installed {
    fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    fn keeps_resources(&self) -> bool {
        self.annotation(charts::KEEP_RESOURCES) == "true"
    }
}

/// A cluster's id and a Bundle's name.
type Place = (String, String);

/// What the test and the controller share.
#[derive(Default)]
struct Shared {
    held: BTreeSet<FleetStep>,
    offline: BTreeSet<String>,
    installed: BTreeMap<Place, Arc<Installed>>,
    helm_runs: BTreeMap<Place, usize>,
    uninstalls: BTreeMap<Place, usize>,
    /// How often the agents have found nothing to uninstall.
    idle_passes: usize,
}

/// A handle on a sandbox's Fleet.
#[derive(Clone)]
pub struct Fleet(Arc<Mutex<Shared>>);

impl Fleet {
    /// Keeps every such step from ending, until [`Fleet::release`].
    pub fn hold(&self, step: FleetStep) {
        lock(&self.0).held.insert(step);
    }

    /// Undoes [`Fleet::hold`].
    pub fn release(&self, step: FleetStep) {
        lock(&self.0).held.remove(&step);
    }

    /// Stops or starts a cluster's Fleet agent. Fleet does not notice, and keeps the agent's last report.
    pub fn set_online(&self, cluster: &str, online: bool) {
        let offline = &mut lock(&self.0).offline;
        if online {
            offline.remove(cluster)
        } else {
            offline.insert(cluster.to_owned())
        };
    }

    /// What the cluster really has of a Bundle, whatever Fleet says.
    pub fn installed(&self, cluster: &str, bundle: &str) -> Option<Installed> {
        lock(&self.0).installed.get(&(cluster.to_owned(), bundle.to_owned())).map(|found| Installed::clone(found))
    }

    /// How often the cluster's agent has run Helm to install or upgrade a Bundle, apart from its retries.
    pub fn helm_runs(&self, cluster: &str, bundle: &str) -> usize {
        lock(&self.0).helm_runs.get(&(cluster.to_owned(), bundle.to_owned())).copied().unwrap_or(0)
    }

    /// Returns when no agent that is online has a release that no Bundle wants.
    pub fn wait_until_uninstalled(&self) {
        let (started, passes) = (Instant::now(), lock(&self.0).idle_passes);
        while lock(&self.0).idle_passes == passes {
            assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for Fleet's agents");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// How often the cluster's agent has uninstalled a Bundle.
    pub fn uninstalls(&self, cluster: &str, bundle: &str) -> usize {
        lock(&self.0).uninstalls.get(&(cluster.to_owned(), bundle.to_owned())).copied().unwrap_or(0)
    }
}

impl Sandbox {
    /// Installs the Fleet of this Rancher version. Call it once.
    ///
    /// If `FLEET_CRDS` names a gzipped file of Fleet's own CRDs, those are used.
    pub fn start_fleet(&self) -> Fleet {
        self.start_fleet_at(match self.version() {
            Version::V2_6 => FleetVersion::V0_3,
            Version::V2_9 => FleetVersion::V0_10,
            Version::V2_15 => FleetVersion::V0_16,
        })
    }

    /// As [`Sandbox::start_fleet`], where an administrator has pinned another Fleet.
    pub fn start_fleet_at(&self, version: FleetVersion) -> Fleet {
        self.block_on(crds::install(&self.world, version)).unwrap_or_else(|error| panic!("Fleet's CRDs: {error:#}"));
        let fleet = Fleet(Arc::default());
        self.world.runtime.spawn(controller::run(self.world.clone(), version, fleet.0.clone()));
        fleet
    }

    /// Gives the token of a project member all rights on Fleet's objects in `fleet-default`, and none on any cluster.
    pub fn allow_members_in_fleet(&self) {
        let rules = json!([{"apiGroups": ["fleet.cattle.io"], "resources": ["*"], "verbs": ["*"]}]);
        let roles = format!("{RBAC}/namespaces/fleet-default");
        self.kube().create(&format!("{roles}/roles"), json!({"metadata": {"name": "fleet"}, "rules": rules}));
        self.kube()
            .create(&format!("{roles}/rolebindings"), seed::binding("RoleBinding", "fleet", "Role", "fleet", MEMBER));
    }

    /// Adds a cluster that Rancher is still building, and that Fleet therefore does not know.
    pub fn add_unbuilt_cluster(&self, id: &str, display_name: &str) {
        self.add_cluster(id, display_name);
        self.set_provisioned(id, false);
        self.kube().delete(&format!("{API}/namespaces/fleet-default/clusters/{display_name}-prov"));
    }

    /// Ends what [`Sandbox::add_unbuilt_cluster`] began.
    pub fn finish_cluster(&self, id: &str) {
        self.set_provisioned(id, true);
        self.set_fleet_agent(id, true);
    }

    /// Adds a ready cluster whose Fleet Cluster has its display name and the label `env`.
    pub fn add_fleet_cluster(&self, id: &str, display_name: &str, env: &str) {
        self.add_cluster(id, display_name);
        self.label_fleet_cluster(display_name, env);
    }

    /// The same with an API server of its own; see [`Sandbox::add_separate_cluster`].
    pub fn add_separate_fleet_cluster(&self, id: &str, display_name: &str, env: &str) -> Self {
        let cluster = self.add_separate_cluster(id, display_name);
        self.label_fleet_cluster(display_name, env);
        cluster
    }

    fn label_fleet_cluster(&self, display_name: &str, env: &str) {
        let labels = json!({"env": env, "management.cattle.io/cluster-display-name": display_name});
        let path = format!("{API}/namespaces/fleet-default/clusters/{display_name}-prov");
        self.kube().patch(&path, json!({"metadata": {"labels": labels}}));
    }
}
