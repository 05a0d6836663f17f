//! A stand-in for Fleet's controllers and agents, with the moments in which Fleet's statuses mislead.
//!
//! Fleet's objects are real objects in the API server. The agents are not: they render a Bundle with real Helm, follow
//! the `sandbox/*` annotations of the result, and remember it as [`Installed`] instead of applying it. So any number of
//! clusters can have the same release. OCI charts, `fleet.yaml` and the polling of chart versions are left out.

mod agents;
mod bundles;
mod controller;
mod crds;
mod deployment;
mod git_repos;
mod helm_ops;
mod parents;
mod render;
mod resources;
mod rollout;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::Sandbox;
use crate::world::lock;

const API: &str = "/apis/fleet.cattle.io/v1alpha1";
const API_VERSION: &str = "fleet.cattle.io/v1alpha1";

/// A step of Fleet's work. Each takes a moment, and a test can make that last with [`Fleet::hold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FleetStep {
    /// A HelmOp gets its Bundle, or a GitRepo its Job. Until then it says `Ready`, at 0 of 0 or on the previous spec.
    Source,
    /// A GitRepo's Job writes each Bundle. Meanwhile the GitRepo says `Current`.
    Job,
    /// A GitRepo's poll finds the commit of a new branch or revision, which the Job does not wait for.
    Poll,
    /// A changed Bundle is sent to its clusters. Until then it keeps its status.
    Rollout,
    /// An agent runs Helm. Meanwhile it keeps its old report.
    Helm,
    /// A deleted Bundle goes.
    Deletion,
}

/// What a cluster has of one Bundle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    /// The chart's version; empty for files from git.
    pub version: String,
    /// The values that Helm was given.
    pub values: Value,
    /// The objects, without hooks.
    pub objects: Vec<Value>,
    keep_resources: bool,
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
    /// Entries for `modifiedStatus`.
    edits: BTreeMap<Place, Value>,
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

    /// How often the cluster's agent has run Helm to install or upgrade a Bundle.
    pub fn helm_runs(&self, cluster: &str, bundle: &str) -> usize {
        lock(&self.0).helm_runs.get(&(cluster.to_owned(), bundle.to_owned())).copied().unwrap_or(0)
    }

    /// How often the cluster's agent has uninstalled a Bundle.
    pub fn uninstalls(&self, cluster: &str, bundle: &str) -> usize {
        lock(&self.0).uninstalls.get(&(cluster.to_owned(), bundle.to_owned())).copied().unwrap_or(0)
    }

    /// As if someone had edited the release's Secret. The status then shows `data`, and upgrades need `helm.force`.
    pub fn edit_secret(&self, cluster: &str, bundle: &str, name: &str, data: Value) {
        let patch = json!({"data": data}).to_string();
        let entry = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "default", "name": name, "patch": patch});
        lock(&self.0).edits.insert((cluster.to_owned(), bundle.to_owned()), entry);
    }
}

impl Sandbox {
    /// Installs the Fleet of this Rancher version. Call it once.
    ///
    /// If `FLEET_CRDS` names a gzipped file of Fleet's own CRDs, those are used.
    pub fn start_fleet(&self) -> Fleet {
        self.block_on(crds::install(&self.world)).unwrap_or_else(|error| panic!("Fleet's CRDs: {error:#}"));
        let fleet = Fleet(Arc::default());
        self.world.runtime.spawn(controller::run(self.world.clone(), fleet.0.clone()));
        fleet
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
        let labels = json!({"env": env, "management.cattle.io/cluster-display-name": display_name});
        let path = format!("{API}/namespaces/fleet-default/clusters/{display_name}-prov");
        self.kube().patch(&path, json!({"metadata": {"labels": labels}}));
    }
}
