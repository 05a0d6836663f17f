//! ClusterRepos and their chart links.

use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::Call;
use super::kube::{Conditions, Edits, Metadata, Object};
use super::objects::{Collection, ObjectPath};
use super::{ApiError, ClusterApi, Optional, Watch};
use crate::helm::chart::Chart;
use crate::helm::index::Index;
use crate::helm::or_default;
use crate::helm::values::Values;

pub const CATALOG_API: &str = "catalog.cattle.io/v1";
/// Rancher creates these itself, some time after a new cluster's agent has connected, and again if they are deleted.
pub const BUILT_IN_CATALOGS: [&str; 3] = ["rancher-charts", "rancher-partner-charts", "rancher-rke2-charts"];
pub(super) const STEVE_TYPE: &str = "catalog.cattle.io.clusterrepos";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretRef {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retries {
    pub min_wait: i64,
    pub max_wait: i64,
    pub max_retries: i64,
}

/// The fields that a catalog resource manages. An empty or zero field is unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub url: String,
    pub git_repo: String,
    pub git_branch: String,
    /// One DER certificate in base64.
    #[serde(deserialize_with = "or_default")]
    pub ca_bundle: String,
    #[serde(deserialize_with = "true_unless_false")]
    pub enabled: bool,
    #[serde(rename = "insecureSkipTLSVerify")]
    pub insecure: bool,
    pub insecure_plain_http: bool,
    #[serde(rename = "exponentialBackOffValues", deserialize_with = "or_default")]
    pub retries: Retries,
    pub refresh_interval: i64,
    #[serde(deserialize_with = "or_default")]
    pub client_secret: SecretRef,
    pub service_account: String,
    pub service_account_namespace: String,
}

fn true_unless_false<'de, D: serde::Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(true))
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            git_repo: String::new(),
            git_branch: String::new(),
            ca_bundle: String::new(),
            enabled: true,
            insecure: false,
            insecure_plain_http: false,
            retries: Retries::default(),
            refresh_interval: 0,
            client_secret: SecretRef::default(),
            service_account: String::new(),
            service_account_namespace: String::new(),
        }
    }
}

impl Settings {
    pub fn is_oci(&self) -> bool {
        self.url.starts_with("oci://")
    }

    /// Whether Helm runs as a service account that is not in `namespace`.
    pub fn has_account_outside(&self, namespace: &str) -> bool {
        !self.service_account.is_empty() && self.service_account_namespace != namespace
    }

    /// The address, whatever the kind.
    pub fn source(&self) -> &str {
        if self.git_repo.is_empty() { &self.url } else { &self.git_repo }
    }

    pub fn source_mut(&mut self) -> &mut String {
        if self.git_repo.is_empty() { &mut self.url } else { &mut self.git_repo }
    }

    pub fn has_credentials(&self) -> bool {
        !self.client_secret.name.is_empty() || url::Url::parse(self.source()).is_ok_and(|url| url.password().is_some())
    }

    /// As a merge patch, with `null` for each unset field.
    pub fn to_patch(&self) -> Value {
        fn unset_empty(value: &mut Value) {
            if let Value::Object(members) = value {
                members.values_mut().for_each(unset_empty);
            }
            let hollow = value.as_object().is_some_and(|members| members.values().all(Value::is_null));
            if hollow || *value == "" || *value == 0 || *value == false {
                *value = Value::Null;
            }
        }
        let mut patch = json!(self);
        unset_empty(&mut patch);
        patch["enabled"] = self.enabled.into();
        patch
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(flatten)]
    pub settings: Settings,
    pub force_update: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub index_config_map_name: String,
    pub index_config_map_resource_version: String,
    pub download_time: Option<String>,
    pub url: String,
    pub branch: String,
    pub commit: String,
    /// Set while Rancher backs off after a failure.
    pub next_retry_at: Option<String>,
    pub conditions: Conditions,
}

pub type ClusterRepo = Object<Spec, Status>;

pub fn location(name: &str) -> ObjectPath {
    Collection::new(CATALOG_API, "ClusterRepo", "clusterrepos", "").member(name)
}

impl ClusterRepo {
    /// Whether this is a git catalog that was an OCI catalog earlier. The OCI condition stays when the kind changes.
    pub fn may_serve_oci_index_for_git(&self) -> bool {
        let settings = &self.spec.settings;
        settings.enabled && !settings.git_repo.is_empty() && self.status.conditions.get("OCIDownloaded").is_some()
    }
}

#[derive(Clone, Copy)]
pub enum IndexView {
    /// The versions that fit the cluster and the server.
    ForCluster,
    All,
}

/// What a catalog resource writes.
#[derive(Clone, Default)]
pub struct RepoChange {
    pub settings: Settings,
    pub labels: Edits,
    pub annotations: Edits,
    /// A new `forceUpdate`, for an update that must be followed by a download.
    pub force_update: Option<String>,
}

#[derive(Deserialize)]
pub struct ChartInfo {
    pub chart: Chart,
    #[serde(default)]
    pub values: Values,
}

fn without_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(without_nulls);
    }
}

impl<'a> ClusterApi<'a> {
    fn repo_call(self, name: &str) -> Call<'a> {
        self.kube(CATALOG_API, &["clusterrepos", name])
    }

    /// Succeeds only if the agent's own API serves the catalog types.
    pub async fn ask_agent(self) -> Result<(), ApiError> {
        self.steve(&[STEVE_TYPE]).query("limit", "1").done().await
    }

    /// Succeeds only if Kubernetes serves the catalog types to the caller.
    pub async fn ask_kubernetes(self) -> Result<(), ApiError> {
        self.kube(CATALOG_API, &["clusterrepos"]).metadata_only().first::<IgnoredAny>(1).await.map(drop)
    }

    pub async fn repo(self, name: &str) -> Result<Option<ClusterRepo>, ApiError> {
        self.repo_call(name).json().await.optional()
    }

    pub async fn repos(self) -> Result<Vec<ClusterRepo>, ApiError> {
        self.kube(CATALOG_API, &["clusterrepos"]).list().await
    }

    pub fn watch_repo(self, name: &str) -> Watch<'a> {
        Watch::on(self.kube(CATALOG_API, &["clusterrepos"]), name)
    }

    pub async fn create_repo(self, name: &str, change: &RepoChange) -> Result<(), ApiError> {
        let metadata = json!({"name": name, "labels": change.labels, "annotations": change.annotations});
        let spec = change.settings.to_patch();
        let mut body = json!({"apiVersion": CATALOG_API, "kind": "ClusterRepo", "metadata": metadata, "spec": spec});
        without_nulls(&mut body);
        self.kube(CATALOG_API, &["clusterrepos"]).write(Method::POST, &body).done().await
    }

    /// Leaves alone whatever `change` does not name. Fails with a conflict if the catalog has changed since `seen`.
    pub async fn update_repo(self, seen: &Metadata, change: &RepoChange) -> Result<(), ApiError> {
        let metadata = json!({"resourceVersion": seen.resource_version, "labels": change.labels, "annotations": change.annotations});
        let mut patch = json!({"metadata": metadata, "spec": change.settings.to_patch()});
        if let Some(time) = &change.force_update {
            patch["spec"]["forceUpdate"] = json!(time);
        }
        self.repo_call(&seen.name).write(Method::PATCH, &patch).done().await
    }

    pub async fn force_update(self, name: &str, time: &str) -> Result<(), ApiError> {
        self.repo_call(name).write(Method::PATCH, &json!({"spec": {"forceUpdate": time}})).done().await
    }

    /// Clears what earlier downloads left in the status, so that the next one builds the index whatever its commit.
    pub async fn forget_indexed_commit(self, seen: &ClusterRepo) -> Result<(), ApiError> {
        let metadata = json!({"resourceVersion": seen.metadata.resource_version});
        let patch =
            json!({"metadata": metadata, "status": {"commit": null, "conditions": null, "observedGeneration": 0}});
        self.kube(CATALOG_API, &["clusterrepos", &seen.metadata.name, "status"])
            .write(Method::PATCH, &patch)
            .done()
            .await
    }

    pub async fn index(self, repo: &str, view: IndexView) -> Result<Index, ApiError> {
        let call = self.steve(&[STEVE_TYPE, repo]).query("link", "index");
        match view {
            IndexView::ForCluster => call.streamed_json().await,
            IndexView::All => call.query("skipFilter", "true").streamed_json().await,
        }
    }

    /// The packed chart; see [`crate::helm::archive`].
    pub async fn chart_archive(self, repo: &str, chart: &str, version: &str) -> Result<Vec<u8>, ApiError> {
        let call = self.steve(&[STEVE_TYPE, repo]).query("link", "chart");
        call.query("chartName", chart).query("version", version).bytes().await
    }

    /// Looks in the unfiltered index, and fetches the archive.
    pub async fn chart_info(self, repo: &str, chart: &str, version: &str) -> Result<ChartInfo, ApiError> {
        let call = self.steve(&[STEVE_TYPE, repo]).query("link", "info");
        call.query("chartName", chart).query("version", version).json().await
    }
}
