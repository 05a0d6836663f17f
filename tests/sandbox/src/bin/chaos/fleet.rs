//! A Fleet app or repository. Each has a claim, and targets one of two clusters.

use fastrand::Rng;
use sandbox::{CLUSTER, Sandbox, Version};
use serde_json::{Value, json};

use crate::config::Policy;
use crate::environment::{Environment, items};
use crate::object::Observed;
use crate::precious::Thing;

pub const WORKSPACE: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default";
const CLUSTERS: [&str; 2] = [CLUSTER, "c-m-second"];
const GIT_REPOSITORY: &str = "bundles";
/// The first, and one for each edit of a seed and for its sequel.
const REVISIONS: u32 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct FleetRelease {
    from_git: bool,
    /// Gives a label of one object: through a value of the chart, or through a branch.
    pub revision: u32,
    /// A place in [`CLUSTERS`].
    pub target: usize,
    pub keeps_resources: bool,
}

/// Adds the second cluster, and the git repository with a branch for each revision.
pub fn prepare(sandbox: &Sandbox) {
    sandbox.add_fleet_cluster(CLUSTERS[1], "second", "prod");
    let repository = sandbox.git_repo(GIT_REPOSITORY);
    for branch in (1..=REVISIONS).map(label) {
        let metadata = json!({"name": "data", "labels": {"label": branch}});
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
        repository.commit_files(&[("store/claim.yaml", &claim.to_string())], &format!("tag-{branch}"));
        repository.branch(&branch);
    }
}

fn label(revision: u32) -> String {
    format!("revision{revision}")
}

impl FleetRelease {
    pub fn draw(rng: &mut Rng, version: Version, policy: Policy) -> Self {
        let from_git = version < Version::V2_15 || rng.u8(..4) == 0;
        Self { from_git, revision: 1, target: 0, keeps_resources: policy == Policy::KeepData && rng.u8(..5) == 0 }
    }

    pub fn kind(&self) -> &'static str {
        if self.from_git { "fleet_repo" } else { "fleet_app" }
    }

    fn bundle(&self, name: &str, environment: &Environment) -> String {
        environment.unique(name) + if self.from_git { "-store" } else { "" }
    }

    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        json!({"name": environment.unique(name), "label": label(self.revision), "cluster": CLUSTERS[self.target]})
    }

    pub fn arguments(&self, item: &str, environment: &Environment) -> String {
        let source = if self.from_git {
            let url = environment.sandbox.git_repo(GIT_REPOSITORY).url();
            format!("git_repo = {url:?}\ngit_branch = {item}.label\npaths = [\"store\"]")
        } else {
            format!(
                "repo_url = {:?}\nchart_name = \"store\"\nchart_version = \"1.0.0\"\n\
                 values = yamlencode({{label = {item}.label}})",
                environment.repository_url(0)
            )
        };
        format!("targets = [{{cluster_id = {item}.cluster}}]\nkeep_resources = {}\n{source}", self.keeps_resources)
    }

    pub fn expected(&self) -> Value {
        json!({"clusters": 1, "label": label(self.revision)})
    }

    pub fn observe(&self, name: &str, environment: &Environment) -> Option<Observed> {
        let plural = if self.from_git { "gitrepos" } else { "helmops" };
        let parent = environment.sandbox.kube().get(&format!("{WORKSPACE}/{plural}/{}", environment.unique(name)))?;
        let installed = environment.fleet.installed(CLUSTERS[self.target], &self.bundle(name, environment));
        let objects = installed.unwrap_or_default().objects;
        let label = objects.iter().find_map(|object| object.pointer("/metadata/labels/label"));
        Some(Observed {
            settings: json!({"clusters": parent["spec"]["targets"].as_array().map(Vec::len), "label": label}),
            uid: parent["metadata"]["uid"].clone(),
            attributes: json!({"ready_clusters": 1}),
        })
    }

    pub fn data(&self, name: &str, environment: &Environment) -> Thing {
        Thing::FleetRelease { cluster: CLUSTERS[self.target], bundle: self.bundle(name, environment) }
    }
}

/// A run that is cut short does not wait for Fleet's finalizer, and the next refresh takes the object for gone.
pub fn await_deletions(environment: &Environment) {
    let is_going = |parent: &Value| {
        let is_own = parent["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(&environment.unique("")));
        is_own && parent["metadata"]["deletionTimestamp"].is_string()
    };
    for plural in ["gitrepos", "helmops"] {
        let parents = || items(&environment.sandbox, &format!("{WORKSPACE}/{plural}"));
        environment.sandbox.wait_until("Fleet's finalizer", || !parents().iter().any(is_going));
    }
}
