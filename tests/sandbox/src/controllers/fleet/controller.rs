//! The one loop that plays all of Fleet's controllers and agents in turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::agents::{Release, Site};
use super::deployment::Deployment;
use super::git_repos::GitState;
use super::helm_ops::HelmOpState;
use super::monitor::Kinds;
use super::store::Store;
use super::{FleetStep, FleetVersion, Shared};
use crate::world::{World, lock};

const TICK: Duration = Duration::from_millis(100);
/// Long enough for a client that looks just after its write to meet the state before each step.
const STEP: Duration = Duration::from_millis(250);

pub struct Controller {
    pub world: Arc<World>,
    pub version: FleetVersion,
    pub shared: Arc<Mutex<Shared>>,
    pub steps: Steps,
    pub helm_ops: Store,
    pub git_repos: Store,
    pub bundles: Store,
    pub clusters: Store,
    pub groups: Store,
    pub restrictions: Store,
    /// These three are by the uid of the HelmOp, the GitRepo and the Bundle.
    pub helm_op_states: HashMap<String, HelmOpState>,
    pub git_states: HashMap<String, GitState>,
    pub rollouts: HashMap<String, Rollout>,
    pub releases: HashMap<Site, Release>,
    pub kinds: Kinds,
}

/// What became of one Bundle.
#[derive(Default)]
pub struct Rollout {
    /// By the name of the Fleet Cluster.
    pub deployments: BTreeMap<String, Deployment>,
    /// The values of the generation that was last sent out.
    pub values: Option<Value>,
    pub has_new_report: bool,
}

/// When each step was first asked for.
pub struct Steps {
    shared: Arc<Mutex<Shared>>,
    begun: HashMap<(FleetStep, String), Instant>,
}

impl Steps {
    /// Whether `step` has had its time for the piece of work that `work` names.
    pub fn has_ended(&mut self, step: FleetStep, work: String) -> bool {
        let begun = self.begun.entry((step, work)).or_insert_with(Instant::now);
        begun.elapsed() >= STEP && !lock(&self.shared).held.contains(&step)
    }
}

impl Controller {
    pub fn is_before_0_16(&self) -> bool {
        self.version < FleetVersion::V0_16
    }
}

pub async fn run(world: Arc<World>, version: FleetVersion, shared: Arc<Mutex<Shared>>) {
    let watch = |plural| Store::watch(&world.kube, plural);
    let mut fleet = Controller {
        steps: Steps { shared: shared.clone(), begun: HashMap::new() },
        helm_ops: watch("helmops"),
        git_repos: watch("gitrepos"),
        bundles: watch("bundles"),
        clusters: watch("clusters"),
        groups: watch("clustergroups"),
        helm_op_states: HashMap::new(),
        git_states: HashMap::new(),
        rollouts: HashMap::new(),
        restrictions: watch("gitreporestrictions"),
        releases: HashMap::new(),
        kinds: Kinds::default(),
        version,
        world,
        shared,
    };
    loop {
        tokio::time::sleep(TICK).await;
        let Controller { helm_ops, git_repos, bundles, clusters, groups, restrictions, .. } = &mut fleet;
        [helm_ops, git_repos, bundles, clusters, groups, restrictions].into_iter().for_each(Store::catch_up);
        for helm_op in fleet.helm_ops.all() {
            tolerate_races(fleet.reconcile_helm_op(&helm_op).await);
        }
        for git_repo in fleet.git_repos.all() {
            tolerate_races(fleet.reconcile_git_repo(&git_repo).await);
        }
        for bundle in fleet.bundles.all() {
            tolerate_races(fleet.run_agents(&bundle).await);
            tolerate_races(fleet.reconcile_bundle(&bundle).await);
        }
        fleet.uninstall_orphans().await;
    }
}

/// The next pass repeats what lost a race. Any other refusal is a fault of the stand-in, which a test should show.
fn tolerate_races(result: anyhow::Result<()>) {
    let Err(error) = result else { return };
    let code = error.downcast_ref::<crate::kube::client::ApiError>().map(|error| error.code);
    if !matches!(code, Some(404 | 409 | 500)) {
        eprintln!("the Fleet stand-in: {error:#}");
    }
}
