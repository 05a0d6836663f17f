//! Requests for Fleet's objects. Under Rancher they all live on the cluster `local`.

mod types;

pub use types::{
    Bundle, ClusterGroup, ClusterReport, ClusterState, FleetId, FleetKind, FleetObject, GitJob, ObjectReport, Resource,
    Selector, Summary,
};

use std::collections::BTreeSet;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::client::Call;
use super::kube::{Edits, Strings};
use super::objects::{Collection, ObjectPath};
use super::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::helm::or_default;
use crate::helm::values::Values;

pub const GROUP: &str = "fleet.cattle.io";
pub const API_VERSION: &str = "fleet.cattle.io/v1alpha1";
/// Rancher puts a cluster's id and its display name into these labels of its Fleet Cluster.
pub const ID_LABEL: &str = "management.cattle.io/cluster-name";
pub const DISPLAY_NAME_LABEL: &str = "management.cattle.io/cluster-display-name";

/// Fleet's agent puts the Bundle's name into this annotation of every chart that it installs, its own included.
pub const BUNDLE_ANNOTATION: &str = "fleet.cattle.io/bundle-id";
/// More ids than this would make a URL too long for some proxies.
const IDS_IN_A_SELECTOR: usize = 100;
const CLUSTERS_IN_A_PAGE: u32 = 1000;

impl FleetId {
    pub fn location(&self) -> ObjectPath {
        Collection::new(API_VERSION, self.kind.name(), self.kind.plural(), &self.workspace).member(&self.name)
    }
}

/// A cluster as Fleet knows it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FleetCluster {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub labels: Strings,
}

/// All that one write of a Fleet object sets.
pub struct FleetChange {
    pub spec: Values,
    pub labels: Edits,
    pub annotations: Edits,
}

impl<'a> ClusterApi<'a> {
    fn in_workspace(self, workspace: &str, path: &[&str]) -> Call<'a> {
        self.kube(API_VERSION, &[&["namespaces", workspace], path].concat())
    }

    fn at_object(self, id: &FleetId) -> Call<'a> {
        self.in_workspace(&id.workspace, &[id.kind.plural(), &id.name])
    }

    pub async fn serves_fleet(self, kind: &str) -> Result<bool, ApiError> {
        Ok(self.collection(API_VERSION, kind, "").await?.is_some())
    }

    /// `None` proves that it does not exist, which it cannot while its kind is not served.
    pub async fn fleet_object(self, id: &FleetId) -> Result<Option<FleetObject>, ApiError> {
        match self.at_object(id).json().await.optional() {
            Err(error) if error.kind == ErrorKind::NoRoute => {
                let is_served = self.kinds(API_VERSION).await?.iter().any(|served| served.kind == id.kind.name());
                if is_served { Err(error) } else { Ok(None) }
            }
            other => other,
        }
    }

    /// Creates the Fleet object, or replaces the spec of `over` if that has not changed since it was read.
    ///
    /// A merge patch could not set a chart value to null.
    pub async fn write_fleet_object(
        self,
        id: &FleetId,
        over: Option<&FleetObject>,
        change: &FleetChange,
    ) -> Result<(), ApiError> {
        let mut metadata = over.map_or_else(Map::new, |fleet_object| fleet_object.whole_metadata.clone());
        let before = over.map(|fleet_object| fleet_object.metadata.clone()).unwrap_or_default();
        metadata.insert("name".to_owned(), json!(id.name));
        metadata.insert("labels".to_owned(), edited(before.labels, &change.labels));
        metadata.insert("annotations".to_owned(), edited(before.annotations, &change.annotations));
        let body =
            json!({"apiVersion": API_VERSION, "kind": id.kind.name(), "metadata": metadata, "spec": change.spec});
        let call = match over {
            Some(_) => self.at_object(id).write(Method::PUT, &body),
            None => self.in_workspace(&id.workspace, &[id.kind.plural()]).write(Method::POST, &body),
        };
        // Without this, Kubernetes drops a misspelt field and says nothing.
        call.query("fieldValidation", "Strict").done().await
    }

    /// `seen` as it is now if only its status has changed, and otherwise as it was.
    ///
    /// Fleet writes the status all the time, so a conditional write that took a while to prepare would never pass.
    pub async fn with_latest_status(self, seen: &FleetObject) -> Result<FleetObject, ApiError> {
        let is_same = |now: &FleetObject| {
            let (now, seen) = (&now.metadata, &seen.metadata);
            now.uid == seen.uid && now.generation == seen.generation && now.annotations == seen.annotations
        };
        Ok(self.fleet_object(&seen.id()).await?.filter(is_same).unwrap_or_else(|| seen.clone()))
    }

    /// Changes only the given fields of the spec.
    pub async fn patch_fleet_spec(self, id: &FleetId, fields: &Value) -> Result<(), ApiError> {
        self.at_object(id).write(Method::PATCH, &json!({"spec": fields})).done().await
    }

    pub async fn bundles_of(self, id: &FleetId) -> Result<Vec<Bundle>, ApiError> {
        let selector = format!("{}={}", id.kind.bundle_label(), id.name);
        // Each Bundle holds its files, up to a megabyte of them.
        self.in_workspace(&id.workspace, &["bundles"]).query("labelSelector", &selector).list_with(20, Ok).await
    }

    /// `None` if the token may not read Jobs, as with Rancher's roles for a workspace.
    pub async fn git_jobs(self, workspace: &str) -> Result<Option<Vec<GitJob>>, ApiError> {
        self.kube("batch/v1", &["namespaces", workspace, "jobs"]).list().await.none_on(&[ErrorKind::Forbidden])
    }

    /// The state of `bundle` on each of its clusters. Only administrators may read this.
    pub async fn cluster_reports(self, bundle: &Bundle) -> Result<Option<Vec<ClusterReport>>, ApiError> {
        let (workspace, name) = (&bundle.metadata.namespace, &bundle.metadata.name);
        let selector = format!("fleet.cattle.io/bundle-namespace={workspace},fleet.cattle.io/bundle-name={name}");
        let call = self.kube(API_VERSION, &["bundledeployments"]).query("labelSelector", &selector);
        let report = |deployment: types::BundleDeployment| Ok(deployment.into());
        call.list_with(200, report).await.none_on(&[ErrorKind::Forbidden])
    }

    pub async fn fleet_clusters(self, workspace: &str) -> Result<Vec<FleetCluster>, ApiError> {
        self.fleet_clusters_where(workspace, "").await
    }

    async fn fleet_clusters_where(self, workspace: &str, selector: &str) -> Result<Vec<FleetCluster>, ApiError> {
        #[derive(Deserialize)]
        struct Item {
            metadata: FleetCluster,
        }
        let call = self.in_workspace(workspace, &["clusters"]).query("labelSelector", selector).metadata_only();
        call.list_with(CLUSTERS_IN_A_PAGE, |item: Item| Ok(item.metadata)).await
    }

    /// Those of `ids` that have no Fleet Cluster in the workspace.
    pub async fn absent_from_fleet(self, workspace: &str, ids: &BTreeSet<String>) -> Result<Vec<String>, ApiError> {
        let selector = match ids.len() {
            0 => return Ok(Vec::new()),
            1..=IDS_IN_A_SELECTOR => format!("{ID_LABEL} in ({})", Vec::from_iter(ids.clone()).join(",")),
            _ => ID_LABEL.to_owned(),
        };
        let clusters = self.fleet_clusters_where(workspace, &selector).await?;
        let present: BTreeSet<_> = clusters.into_iter().filter_map(|mut found| found.labels.remove(ID_LABEL)).collect();
        Ok(ids.difference(&present).cloned().collect())
    }

    pub async fn cluster_groups(self, workspace: &str) -> Result<Vec<ClusterGroup>, ApiError> {
        self.in_workspace(workspace, &["clustergroups"]).list().await
    }
}

fn edited(mut entries: Strings, edits: &Edits) -> Value {
    for (key, value) in edits {
        match value {
            Some(value) => entries.insert(key.clone(), value.clone()),
            None => entries.remove(key),
        };
    }
    json!(entries)
}
