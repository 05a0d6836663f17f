//! A sandbox with its workspaces. Starting one costs more than a seed, so a job uses it for one seed after another.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sandbox::{Chart, Cli, Fleet, LocalHelm, Sandbox, Version, Workspace};
use serde_json::Value;

use crate::fleet;
use crate::object::SECRET;

/// Each has the same charts.
pub const REPOSITORIES: [&str; 3] = ["primary", "mirror", "private"];
/// The place in [`REPOSITORIES`] of the one that demands [`USERNAME`] and [`SECRET`].
pub const PRIVATE_REPOSITORY: usize = 2;
/// It has an API server of its own.
pub const SECOND_CLUSTER: &str = "c-m-second";
pub const USERNAME: &str = "reader";
/// The Secrets in which the provider keeps credentials.
pub const CREDENTIALS: &str =
    "/api/v1/namespaces/cattle-system/secrets?labelSelector=rancherapps%2Fcredentials-of-kind";
pub const CRD_CHART: &str = "widgets-crd";
/// Where manifests go. It is always there, whereas the seed's own namespace is made by its first app.
pub const DEFAULT_NAMESPACE: &str = "default";
/// Marks what manifests and strangers make, for the next seed to remove.
pub const LABEL: &str = "chaos";

/// The path of an object whose plural is its kind and an `s`.
pub fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).expect("a whole object"));
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = text("/metadata/namespace").map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("/{root}/{version}{scope}/{}s/{name}", kind.to_lowercase())
}

pub fn items(sandbox: &Sandbox, collection: &str) -> Vec<Value> {
    let list = sandbox.kube().get(collection).unwrap_or_default();
    list["items"].as_array().cloned().unwrap_or_default()
}

pub struct Environment {
    pub sandbox: Sandbox,
    pub fleet: Fleet,
    pub local_helm: LocalHelm,
    second_cluster: OnceCell<Sandbox>,
    /// The names of the objects that have been made for patches.
    pub patched: RefCell<BTreeSet<String>>,
    /// For the `files` of manifests.
    pub folder: tempfile::TempDir,
    /// The current seed's own.
    pub namespace: String,
    cli: Cli,
    /// Two for each CLI.
    workspaces: Vec<(Cli, Workspace)>,
    provider: PathBuf,
}

impl Environment {
    pub fn start(version: Version, provider: &Path) -> Self {
        let sandbox = Sandbox::start(version);
        // A real CRD would outlive its seed, and the API server spends much CPU time on each.
        let stand_in = "{apiVersion: v1, kind: ConfigMap, metadata: {name: widgets-crd}}";
        for repository in REPOSITORIES {
            for version in ["1.0.0", "2.0.0"] {
                sandbox.repo(repository).publish(Chart::new(CRD_CHART, version).file("templates/crd.yaml", stand_in));
            }
        }
        sandbox.repo(REPOSITORIES[PRIVATE_REPOSITORY]).require_auth(USERNAME, SECRET);
        sandbox.bind_all_claims();
        let fleet = sandbox.start_fleet();
        fleet::prepare(&sandbox);
        Self {
            sandbox,
            fleet,
            // Another major version than the pod's.
            local_helm: LocalHelm::new(if version == Version::V2_15 { Version::V2_9 } else { Version::V2_15 }),
            second_cluster: OnceCell::new(),
            patched: RefCell::default(),
            folder: tempfile::tempdir().expect("a temporary folder"),
            namespace: String::new(),
            cli: Cli::Tofu,
            workspaces: Vec::new(),
            provider: provider.into(),
        }
    }

    /// Removes what the last seed left.
    pub fn reset(&mut self, seed: u64, cli: Cli) {
        if !self.namespace.is_empty() {
            let (kube, namespace) = (self.sandbox.kube(), &self.namespace);
            for namespace in [namespace, DEFAULT_NAMESPACE] {
                for plural in ["secrets", "configmaps", "persistentvolumeclaims"] {
                    kube.delete(&format!("/api/v1/namespaces/{namespace}/{plural}"));
                }
                kube.delete(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"));
            }
            kube.delete("/api/v1/persistentvolumes");
            kube.delete(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?labelSelector={LABEL}"));
            for plural in ["helmops", "gitrepos"] {
                kube.delete(&format!("{}/{plural}", fleet::WORKSPACE));
            }
            kube.delete(&format!("/apis/catalog.cattle.io/v1/namespaces/{namespace}/operations"));
            kube.delete("/api/v1/namespaces/cattle-system/pods");
            kube.delete("/apis/catalog.cattle.io/v1/clusterrepos");
            kube.delete(CREDENTIALS);
            self.sandbox.wait_idle();
        }
        (self.namespace, self.cli) = (format!("seed{seed}"), cli);
        if !self.workspaces.iter().any(|(its_cli, _)| *its_cli == cli) {
            self.workspaces.extend([(cli, self.new_workspace()), (cli, self.new_workspace())]);
        }
        for (_, workspace) in &self.workspaces {
            // There may be none.
            let _ = std::fs::remove_file(workspace.dir().join("terraform.tfstate"));
        }
    }

    fn new_workspace(&self) -> Workspace {
        let workspace = self.sandbox.workspace(self.cli, &self.provider).economical();
        self.local_helm.offer_to(&workspace);
        workspace.env("TF_LOG_PROVIDER", "DEBUG").env("TF_VAR_secret", SECRET);
        workspace
    }

    /// The first or the second workspace of the current seed.
    pub fn workspace(&self, number: usize) -> &Workspace {
        let mut of_cli = self.workspaces.iter().filter(|(cli, _)| *cli == self.cli);
        &of_cli.nth(number).expect("a seed has two workspaces").1
    }

    /// The second cluster is started when a seed first needs it.
    pub fn cluster(&self, id: &str) -> &Sandbox {
        let start = || {
            let cluster = self.sandbox.add_separate_fleet_cluster(SECOND_CLUSTER, "second", "prod");
            cluster.bind_all_claims();
            cluster
        };
        if id == SECOND_CLUSTER { self.second_cluster.get_or_init(start) } else { &self.sandbox }
    }

    /// A name that no other seed uses.
    pub fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    pub fn repository_url(&self, number: usize) -> String {
        self.sandbox.repo(REPOSITORIES[number]).url()
    }
}
