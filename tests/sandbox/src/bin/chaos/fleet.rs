//! A Fleet app or repository. Each has a claim, and targets one of two clusters or both.

use fastrand::Rng;
use sandbox::{CLUSTER, Sandbox, Version};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Policy;
use crate::environment::{Environment, PRIVATE_REPOSITORY, REPOSITORIES, SECOND_CLUSTER, USERNAME, items};
use crate::object::{Observed, SECRET, login};
use crate::precious::Thing;

pub const WORKSPACE: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default";
const CLUSTERS: [&str; 2] = [CLUSTER, SECOND_CLUSTER];
/// The first, and one for each edit of a seed and for its sequel.
const REVISIONS: u32 = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct FleetRelease {
    from_git: bool,
    /// Gives a label of one object: through a value of the chart, or through a branch.
    revision: u32,
    has_values: bool,
    version: &'static str,
    /// A place in [`REPOSITORIES`].
    repository: usize,
    credentials_version: u32,
    has_wrong_password: bool,
    clusters: Vec<&'static str>,
    pub keeps_resources: bool,
}

/// Fills the git repositories, with a branch for each revision.
pub fn prepare(sandbox: &Sandbox) {
    for repository in REPOSITORIES.map(|name| sandbox.git_repo(name)) {
        for branch in (1..=REVISIONS).map(label) {
            repository.commit_files(&[("store/claim.yaml", &claim(&branch).to_string())], &format!("tag-{branch}"));
            repository.branch(&branch);
        }
    }
    sandbox.git_repo(REPOSITORIES[PRIVATE_REPOSITORY]).require_auth(USERNAME, SECRET);
}

fn label(revision: u32) -> String {
    format!("revision{revision}")
}

fn claim(label: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "labels": {"label": label}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

impl FleetRelease {
    pub fn draw(rng: &mut Rng, version: Version, policy: Policy) -> Self {
        Self {
            from_git: version < Version::V2_15 || rng.u8(..5) == 0,
            revision: 1,
            has_values: rng.u8(..4) > 0,
            version: "1.0.0",
            repository: if rng.bool() { PRIVATE_REPOSITORY } else { 0 },
            credentials_version: 1,
            has_wrong_password: false,
            clusters: CLUSTERS[..1 + usize::from(rng.u8(..3) == 0)].to_vec(),
            keeps_resources: policy == Policy::KeepData && rng.u8(..5) == 0,
        }
    }

    pub fn change(&mut self, rng: &mut Rng) {
        match rng.u8(..5) {
            0 => self.repository = (self.repository + 1) % REPOSITORIES.len(),
            1 if !self.from_git => self.version = if self.version == "1.0.0" { "1.1.0" } else { "1.0.0" },
            2 | 3 if !self.from_git && self.has_values => self.has_values = false,
            _ => self.change_label(),
        }
    }

    pub fn change_label(&mut self) {
        (self.revision, self.has_values) = (self.revision + 1, true);
    }

    /// Like the next two, it gives `None` if that does not fit this release.
    pub fn rotate_credentials(&mut self) -> Option<()> {
        (self.repository == PRIVATE_REPOSITORY).then(|| self.credentials_version += 1)
    }

    pub fn mistype_password(&mut self) -> Option<()> {
        self.rotate_credentials().map(|()| self.has_wrong_password = true)
    }

    pub fn retarget(&mut self) -> Option<()> {
        let other = CLUSTERS.into_iter().find(|cluster| *cluster != self.clusters[0])?;
        self.clusters = vec![other];
        Some(())
    }

    pub fn kind(&self) -> &'static str {
        if self.from_git { "fleet_repo" } else { "fleet_app" }
    }

    fn bundle(&self, name: &str, environment: &Environment) -> String {
        environment.unique(name) + if self.from_git { "-store" } else { "" }
    }

    fn wanted_label(&self) -> String {
        if self.has_values || self.from_git { label(self.revision) } else { "plain".to_owned() }
    }

    fn url(&self, environment: &Environment) -> String {
        match self.from_git {
            true => environment.sandbox.git_repo(REPOSITORIES[self.repository]).url(),
            false => environment.repository_url(self.repository),
        }
    }

    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        let targets: Vec<_> = self.clusters.iter().map(|id| json!({"cluster_id": id})).collect();
        json!({
            "name": environment.unique(name), "label": label(self.revision), "targets": targets,
            "has_values": self.has_values, "version": self.version, "url": self.url(environment),
            "private": self.repository == PRIVATE_REPOSITORY, "credentials_version": self.credentials_version,
            "typo": if self.has_wrong_password { "x" } else { "" },
        })
    }

    pub fn arguments(&self, item: &str, environment: &Environment) -> String {
        if self.clusters.contains(&SECOND_CLUSTER) {
            environment.cluster(SECOND_CLUSTER);
        }
        let namespace = namespace(environment);
        let source = if self.from_git {
            format!(
                "git_repo = {item}.url\ngit_branch = {item}.label\npaths = [\"store\"]\ntarget_namespace = {namespace:?}"
            )
        } else {
            format!(
                "repo_url = {item}.url\nchart_name = \"store\"\nchart_version = {item}.version\nnamespace = {namespace:?}\n\
                 values = {item}.has_values ? yamlencode({{label = {item}.label}}) : null"
            )
        };
        format!(
            "targets = {item}.targets\nkeep_resources = {}\n{source}\nusername = {item}.private ? {USERNAME:?} : null\n\
             password_wo = {item}.private ? \"${{var.secret}}${{{item}.typo}}\" : null\n\
             credentials_wo_version = {item}.private ? {item}.credentials_version : null",
            self.keeps_resources
        )
    }

    pub fn expected(&self, environment: &Environment) -> Value {
        let login = (self.repository == PRIVATE_REPOSITORY).then(|| json!({"username": USERNAME, "password": SECRET}));
        let on_cluster = json!({"is_as_fresh_install": true, "live_label": self.wanted_label()});
        json!({"url": self.url(environment), "login": login, "clusters": vec![on_cluster; self.clusters.len()]})
    }

    /// What Helm makes of this configuration with no earlier release to take values from.
    fn fresh_install(&self, name: &str, cluster: &Sandbox, environment: &Environment) -> Vec<Value> {
        if self.from_git {
            return vec![claim(&self.wanted_label())];
        }
        let archive = environment.sandbox.repo(REPOSITORIES[0]).archive("store", self.version).display().to_string();
        let (release, namespace, values) =
            (environment.unique(name), namespace(environment), format!("label={}", label(self.revision)));
        // The server is asked only for the password that the chart has generated.
        let mut command = vec!["template", &release, &archive, "--namespace", &namespace, "--dry-run=server"];
        command.extend(if self.has_values { vec!["--set", &values] } else { Vec::new() });
        let manifest = cluster.helm(&command).ok().text;
        let documents =
            serde_norway::Deserializer::from_str(&manifest).filter_map(|document| Value::deserialize(document).ok());
        documents.filter(Value::is_object).collect()
    }

    /// The path of the object that has the label.
    fn labelled(&self, name: &str, environment: &Environment) -> String {
        match self.from_git {
            true => self.claim_path(name, environment),
            false => {
                format!("/apis/apps/v1/namespaces/{}/deployments/{}", namespace(environment), environment.unique(name))
            }
        }
    }

    fn claim_path(&self, name: &str, environment: &Environment) -> String {
        let claim = if self.from_git { "data".to_owned() } else { environment.unique(name) + "-data" };
        format!("/api/v1/namespaces/{}/persistentvolumeclaims/{claim}", namespace(environment))
    }

    pub fn observe(&self, name: &str, environment: &Environment) -> Option<Observed> {
        let plural = if self.from_git { "gitrepos" } else { "helmops" };
        let parent = environment.sandbox.kube().get(&format!("{WORKSPACE}/{plural}/{}", environment.unique(name)))?;
        let (spec, bundle) = (&parent["spec"], self.bundle(name, environment));
        let on_cluster = |target: &Value| {
            let id =
                target["clusterSelector"]["matchLabels"]["management.cattle.io/cluster-name"].as_str().expect("an id");
            let cluster = environment.cluster(id);
            let is_as_fresh_install = cluster.release(&namespace(environment), &bundle).is_some_and(|release| {
                release.status == "deployed"
                    && (self.from_git || release.version == self.version)
                    && release.objects.into_iter().map(without_protection).eq(self.fresh_install(
                        name,
                        cluster,
                        environment,
                    ))
            });
            let live = cluster.kube().get(&self.labelled(name, environment)).unwrap_or_default();
            json!({"is_as_fresh_install": is_as_fresh_install, "live_label": live["metadata"]["labels"]["label"]})
        };
        let clusters: Vec<_> = spec["targets"].as_array()?.iter().map(on_cluster).collect();
        let (url, secret) = match self.from_git {
            true => (&spec["repo"], &spec["clientSecretName"]),
            false => (&spec["helm"]["repo"], &spec["helmSecretName"]),
        };
        let login = login(&json!({"namespace": "fleet-default", "name": secret}), environment);
        Some(Observed {
            attributes: json!({"ready_clusters": clusters.len()}),
            settings: json!({"url": url, "login": login, "clusters": clusters}),
            uid: parent["metadata"]["uid"].clone(),
        })
    }

    pub fn data(&self, name: &str, environment: &Environment) -> Vec<Thing> {
        let claim = |cluster: &&'static str| Thing::FleetClaim { cluster, path: self.claim_path(name, environment) };
        self.clusters.iter().map(claim).collect()
    }

    /// As `kubectl label` would. Fleet may not have noticed by the time of the apply.
    pub fn edit_by_hand(&self, name: &str, environment: &Environment) {
        let path = format!("{}?fieldManager=kubectl-label", self.labelled(name, environment));
        environment.cluster(self.clusters[0]).kube().patch(&path, json!({"metadata": {"labels": {"label": "edited"}}}));
    }

    pub fn delete_bundle(&self, name: &str, environment: &Environment) {
        environment.sandbox.kube().delete(&format!("{WORKSPACE}/bundles/{}", self.bundle(name, environment)));
        await_deletions(environment);
    }
}

fn namespace(environment: &Environment) -> String {
    environment.unique("fleet")
}

/// A run that is cut short does not wait for Fleet's finalizers or its agents, and the next refresh takes the object for
/// gone.
pub fn await_deletions(environment: &Environment) {
    let is_going = |object: &Value| {
        let is_own = object["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(&environment.unique("")));
        is_own && object["metadata"]["deletionTimestamp"].is_string()
    };
    for plural in ["gitrepos", "helmops", "bundles"] {
        let objects = || items(&environment.sandbox, &format!("{WORKSPACE}/{plural}"));
        environment.sandbox.wait_until("Fleet's finalizer", || !objects().iter().any(is_going));
    }
    environment.fleet.wait_until_uninstalled();
}

/// After new credentials were refused, Fleet is rolling out the earlier ones again.
pub fn await_rollouts(environment: &Environment) {
    let is_failing = |object: &Value| object["status"].to_string().contains("\"status\":\"False\"");
    for plural in ["gitrepos", "helmops"] {
        let objects = || items(&environment.sandbox, &format!("{WORKSPACE}/{plural}"));
        environment.sandbox.wait_until("the earlier credentials to work", || !objects().iter().any(is_failing));
    }
}

/// The provider's mark on data stays in Helm's record until Fleet next runs Helm.
fn without_protection(mut object: Value) -> Value {
    if object["metadata"]["annotations"] == json!({"helm.sh/resource-policy": "keep", "rancherapps/kept": "true"}) {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
    }
    object
}
