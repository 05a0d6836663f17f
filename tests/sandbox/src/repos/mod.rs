//! Chart repositories on loopback, for catalogs to point at.

mod git;
mod http;
mod oci;
mod server;
mod site;

pub use git::GitRepo;
pub(crate) use git::git_command;
pub use http::Repo;
pub(crate) use oci::Traffic;
pub use oci::{OciRepo, RateLimit};
use serde_json::{Value, json};
pub use server::ChartServer;
use site::Host;

use crate::Sandbox;
use crate::kube::seed::{REPOS, SOURCE_PULL_SECRET_LABEL};
use crate::kube::text;
use crate::world::lock;

impl Sandbox {
    /// The Helm HTTP repository of this name, started with the standard charts on first use.
    pub fn repo(&self, name: &str) -> Repo {
        let start = || {
            Host::of(&self.world)
                .and_then(|host| Repo::start(host, name))
                .unwrap_or_else(|error| panic!("repository {name}: {error:#}"))
        };
        lock(&self.resources.repos).entry(name.into()).or_insert_with(start).clone()
    }

    /// The git repository of this name, started with the standard charts on branch `master` on first use.
    pub fn git_repo(&self, name: &str) -> GitRepo {
        let start = || {
            Host::of(&self.world)
                .and_then(|host| GitRepo::start(host, name))
                .unwrap_or_else(|error| panic!("repository {name}: {error:#}"))
        };
        lock(&self.resources.git_repos).entry(name.into()).or_insert_with(start).clone()
    }

    /// The OCI registry, started on first use with `web` 1.0.0, 1.1.0 and 2.0.0+up0.3.0.
    pub fn oci_repo(&self) -> OciRepo {
        let start = || OciRepo::start(self).unwrap_or_else(|error| panic!("OCI registry: {error:#}"));
        self.resources.registry.get_or_init(start).0.clone()
    }

    /// Creates a ClusterRepo past Rancher's API, and waits until it is indexed. A URL ending in `.git` is cloned.
    pub fn create_catalog(&self, name: &str, url: &str) {
        let spec =
            if url.ends_with(".git") { json!({"gitRepo": url, "gitBranch": "master"}) } else { json!({"url": url}) };
        self.create_catalog_with(name, spec);
    }

    /// As [`Sandbox::create_catalog`], with any spec.
    pub fn create_catalog_with(&self, name: &str, spec: Value) {
        let repo = json!({
            "apiVersion": "catalog.cattle.io/v1", "kind": "ClusterRepo", "metadata": {"name": name},
            "spec": spec,
        });
        self.kube().create(REPOS, repo);
        self.wait_until(&format!("catalog {name} to be indexed"), || {
            self.catalog(name).is_some_and(|repo| !text(&repo, "/status/indexConfigMapName").is_empty())
        });
    }

    /// Gives the existing catalog `rancher-charts` a pull secret for `registry`, as Rancher 2.15 does for its default one.
    ///
    /// An install from that catalog with `global.cattle.systemDefaultRegistry` at `registry` then gets a copy named
    /// `RELEASE-NAME`, in each `imagePullSecrets` list that the chart's `values.yaml` has and the values leave empty.
    pub fn add_default_pull_secret(&self, name: &str, registry: &str) {
        let logins = json!({"auths": {registry: {"username": "robot", "password": "pull-password"}}});
        let secret = json!({
            "metadata": {"name": name, "labels": {SOURCE_PULL_SECRET_LABEL: "true"}},
            "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": logins.to_string()},
        });
        self.kube().create("/api/v1/namespaces/cattle-system/secrets", secret);
        let spec = json!({"defaultImagePullSecrets": [{"name": name, "namespace": "cattle-system"}]});
        self.kube().patch(&format!("{REPOS}/rancher-charts"), json!({"spec": spec}));
    }

    /// A ClusterRepo object.
    pub fn catalog(&self, name: &str) -> Option<Value> {
        self.kube().get(&format!("{REPOS}/{name}"))
    }
}
