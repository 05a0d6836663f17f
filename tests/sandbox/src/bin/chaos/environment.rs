//! A sandbox with its workspaces. Starting one costs more than a seed, so a job uses it for one seed after another.

use std::path::{Path, PathBuf};

use sandbox::{Chart, Cli, Sandbox, Version, Workspace};

use crate::object::SECRET;

/// Each has the same charts.
pub const REPOSITORIES: [&str; 3] = ["primary", "mirror", "private"];
/// The place in [`REPOSITORIES`] of the one that demands [`USERNAME`] and [`SECRET`].
pub const PRIVATE_REPOSITORY: usize = 2;
pub const USERNAME: &str = "reader";
/// The Secrets in which the provider keeps credentials.
pub const CREDENTIALS: &str =
    "/api/v1/namespaces/cattle-system/secrets?labelSelector=rancherapps%2Fcredentials-of-kind";
pub const CRD_CHART: &str = "widgets-crd";

pub struct Environment {
    pub sandbox: Sandbox,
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
        Self { sandbox, namespace: String::new(), cli: Cli::Tofu, workspaces: Vec::new(), provider: provider.into() }
    }

    /// Removes what the last seed left.
    pub fn reset(&mut self, seed: u64, cli: Cli) {
        if !self.namespace.is_empty() {
            let (kube, namespace) = (self.sandbox.kube(), &self.namespace);
            kube.delete(&format!("/api/v1/namespaces/{namespace}/secrets"));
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
        workspace.env("TF_LOG_PROVIDER", "DEBUG").env("TF_VAR_secret", SECRET);
        workspace
    }

    /// The first or the second workspace of the current seed.
    pub fn workspace(&self, number: usize) -> &Workspace {
        let mut of_cli = self.workspaces.iter().filter(|(cli, _)| *cli == self.cli);
        &of_cli.nth(number).expect("a seed has two workspaces").1
    }

    pub fn repository_url(&self, number: usize) -> String {
        self.sandbox.repo(REPOSITORIES[number]).url()
    }
}
