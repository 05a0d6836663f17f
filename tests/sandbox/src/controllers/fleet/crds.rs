//! Fleet's CRDs. That of its Cluster is in every sandbox already, and stays as it is.

use std::io::Read;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{API_VERSION, FleetVersion};
use crate::kube::{seed, text};
use crate::world::World;

const KINDS: [&str; 5] = ["GitRepo", "Bundle", "BundleDeployment", "ClusterGroup", "HelmOp"];
const GIT_REPO_FIELDS: &str = "repo branch revision paths targets targetNamespace clientSecretName helmSecretName \
    caBundle correctDrift disablePolling forceSyncGeneration insecureSkipTLSVerify keepResources paused \
    pollingInterval serviceAccount";
const HELM_OP_FIELDS: &str = "helm targets defaultNamespace namespace labels helmSecretName correctDrift dependsOn diff \
    downstreamResources forceSyncGeneration insecureSkipTLSVerify keepResources paused pollingInterval \
    rolloutStrategy serviceAccount targetCustomizationMode";

pub async fn install(world: &World, version: FleetVersion) -> Result<()> {
    let mut crds = match std::env::var_os("FLEET_CRDS").filter(|path| !path.is_empty()) {
        Some(path) => read(path.as_ref()).with_context(|| format!("FLEET_CRDS names {path:?}"))?,
        None => KINDS.map(plain).into(),
    };
    crds.retain(|crd| match text(crd, "/spec/names/kind") {
        "HelmOp" => version >= FleetVersion::V0_13,
        kind => KINDS.contains(&kind),
    });
    crds.push(seed::crd(API_VERSION, "GitRepoRestriction", true));
    futures::future::try_join_all(crds.iter().map(|crd| seed::install_crd(&world.kube, crd))).await.map(drop)
}

fn read(path: &std::path::Path) -> Result<Vec<Value>> {
    let mut yaml = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path)?).read_to_string(&mut yaml)?;
    serde_norway::Deserializer::from_str(&yaml).map(|document| Ok(Value::deserialize(document)?)).collect()
}

/// Knows the names of a parent's fields, so that a misspelt one is noticed, but not their types.
fn plain(kind: &str) -> Value {
    let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
    let only = |names: &str| {
        let fields: Map<_, _> = names.split_whitespace().map(|name| (name.to_owned(), anything.clone())).collect();
        json!({"type": "object", "properties": fields})
    };
    let spec = match kind {
        "GitRepo" => only(GIT_REPO_FIELDS),
        "HelmOp" => only(HELM_OP_FIELDS),
        _ => anything.clone(),
    };
    let mut crd = seed::crd(API_VERSION, kind, true);
    let version = &mut crd["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": spec, "status": anything}});
    version["subresources"] = json!({"status": {}});
    crd
}
