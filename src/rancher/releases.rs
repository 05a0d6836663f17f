//! Helm's release records, and the App objects that mirror them for callers who may not read Secrets.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::Call;
use super::kube::{Metadata, Object};
use super::repo::CATALOG_API;
use super::{ApiError, ClusterApi, Kind, Optional};
use crate::helm::chart::Chart;
use crate::helm::manifest::{self, ObjectRef};
use crate::helm::or_default;
use crate::helm::record::{self, Info, Packaged, Record, RecordError, Status};
use crate::helm::values::Values;

/// Records are up to 1 MiB each.
const PAGE_SIZE: u32 = 12;

/// One revision of a release.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    /// Of the Secret, or of the App.
    pub metadata: Metadata,
    pub number: u32,
    pub info: Info,
    pub chart: Chart,
    /// `None` where an App hides them.
    pub values: Option<Values>,
    pub(crate) inventory: Inventory,
}

#[derive(Clone, Debug)]
pub(crate) enum Inventory {
    Manifest(String),
    Listed(Vec<ObjectRef>),
}

impl Default for Inventory {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl Revision {
    pub fn status(&self) -> Status {
        self.info.status
    }

    /// The objects that it declares, or `None` if the manifest cannot be read.
    pub fn objects(&self) -> Option<Vec<ObjectRef>> {
        match &self.inventory {
            Inventory::Manifest(text) => manifest::objects(text),
            Inventory::Listed(objects) => Some(objects.clone()),
        }
    }

    /// The catalog that it came from, where that was recorded.
    pub fn repo(&self) -> Option<&str> {
        let label = || self.metadata.labels.get("catalog.cattle.io/cluster-repo-name").map(String::as_str);
        self.chart.catalog_annotation("ui-source-repo").or_else(label)
    }
}

/// Which revisions to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Revisions {
    All,
    /// All but the superseded, which are most of the bytes.
    Current,
    Number(u32),
}

#[derive(Deserialize)]
struct Secret {
    metadata: Metadata,
    data: SecretData,
}

#[derive(Deserialize)]
struct SecretData {
    release: String,
}

/// A record as stored, to be put back after it was deleted.
pub struct RecordCopy {
    metadata: Metadata,
    release: String,
}

fn unusable(secret: &Metadata, error: RecordError) -> ApiError {
    let message = format!("cannot use Helm's record in the Secret {}/{}: {error}", secret.namespace, secret.name);
    ApiError::new(Kind::Rejected, message)
}

fn revision(Secret { metadata, data }: Secret) -> Result<Revision, ApiError> {
    let Record { version, info, chart, config, mut manifest } =
        record::decode(&data.release).map_err(|error| unusable(&metadata, error))?;
    if info.status == Status::Superseded {
        manifest = String::new();
    }
    let inventory = Inventory::Manifest(manifest);
    Ok(Revision { metadata, number: version, info, chart: chart.metadata, values: Some(config), inventory })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AppSpec {
    version: u32,
    info: Info,
    chart: Packaged,
    values: Option<Values>,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<ObjectRef>,
}

impl<'a> ClusterApi<'a> {
    fn secrets(self, namespace: Option<&str>, selector: &str) -> Call<'a> {
        let call = match namespace {
            Some(namespace) => self.kube("v1", &["namespaces", namespace, "secrets"]),
            None => self.kube("v1", &["secrets"]),
        };
        call.query("labelSelector", &format!("owner=helm,{selector}"))
    }

    fn secret(self, of: &Metadata) -> Call<'a> {
        self.kube("v1", &["namespaces", &of.namespace, "secrets", &of.name])
    }

    /// Oldest first.
    pub async fn revisions(self, namespace: &str, name: &str, which: Revisions) -> Result<Vec<Revision>, ApiError> {
        let selector = match which {
            Revisions::All => format!("name={name}"),
            Revisions::Current => format!("name={name},status!=superseded"),
            Revisions::Number(number) => format!("name={name},version={number}"),
        };
        let mut found = self.secrets(Some(namespace), &selector).list_with(PAGE_SIZE, revision).await?;
        found.sort_by_key(|revision| revision.number);
        Ok(found)
    }

    /// The namespaces that hold a release called `name`.
    pub async fn namespaces_with_release(self, name: &str) -> Result<Vec<String>, ApiError> {
        let call = self.secrets(None, &format!("name={name},status!=uninstalled")).metadata_only();
        call.list_with(200, |secret: Object| Ok(secret.metadata.namespace)).await
    }

    /// The chart of every release in the cluster, with its `NAMESPACE/NAME`.
    pub async fn installed_charts(self) -> Result<Vec<(String, Chart)>, ApiError> {
        let summary = |secret| {
            let Revision { metadata, chart, .. } = revision(secret)?;
            Ok((format!("{}/{}", metadata.namespace, metadata.labels.get("name").unwrap_or(&metadata.name)), chart))
        };
        self.secrets(None, "status notin (superseded,uninstalled)").list_with(PAGE_SIZE, summary).await
    }

    /// The newest revision as Rancher mirrors it, which can lag.
    pub async fn app(self, namespace: &str, name: &str) -> Result<Option<Revision>, ApiError> {
        let call = self.kube(CATALOG_API, &["namespaces", namespace, "apps", name]);
        Ok(call.json().await.optional()?.map(|Object::<AppSpec> { metadata, spec, .. }| Revision {
            metadata,
            number: spec.version,
            info: spec.info,
            chart: spec.chart.metadata,
            values: spec.values,
            inventory: Inventory::Listed(spec.resources),
        }))
    }

    pub async fn copy_record(self, revision: &Revision) -> Result<RecordCopy, ApiError> {
        let Secret { metadata, data } = self.secret(&revision.metadata).json().await?;
        Ok(RecordCopy { metadata, release: data.release })
    }

    pub async fn restore_record(self, copy: &RecordCopy) -> Result<(), ApiError> {
        let Metadata { name, namespace, labels, .. } = &copy.metadata;
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {"name": name, "labels": labels}, "data": {"release": copy.release},
        });
        self.kube("v1", &["namespaces", namespace, "secrets"]).write(Method::POST, &secret).done().await
    }

    pub async fn delete_record(self, revision: &Revision) -> Result<(), ApiError> {
        self.secret(&revision.metadata).delete(&revision.metadata).await
    }

    pub async fn mark_failed(self, revision: &Revision, description: &str) -> Result<(), ApiError> {
        self.amend(revision, &["info"], &[("status", "failed"), ("description", description)], Status::Failed).await
    }

    /// Sets a chart annotation in a stored revision, where it outlasts Helm's own rewrites of the Secret.
    pub async fn annotate(self, revision: &Revision, key: &str, value: &str) -> Result<(), ApiError> {
        self.amend(revision, &["chart", "metadata", "annotations"], &[(key, value)], revision.status()).await
    }

    /// Fails with a conflict if the record has changed since `revision` was read.
    async fn amend(
        self,
        revision: &Revision,
        pointer: &[&str],
        members: &[(&str, &str)],
        status: Status,
    ) -> Result<(), ApiError> {
        let seen = &revision.metadata;
        let stored: Secret = self.secret(seen).json().await?;
        let release = record::amend(&stored.data.release, pointer, members).map_err(|error| unusable(seen, error))?;
        let metadata = json!({"resourceVersion": seen.resource_version, "labels": {"status": status.as_str()}});
        self.secret(seen)
            .write(Method::PATCH, &json!({"metadata": metadata, "data": {"release": release}}))
            .done()
            .await
    }
}
