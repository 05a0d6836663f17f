//! Helm's release records, the provider's marks beside them, and the App objects that mirror them for callers who may
//! not read Secrets.

mod revision;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) use self::revision::Inventory;
pub use self::revision::Revision;
use super::client::Call;
use super::kube::{Metadata, Object};
use super::repo::CATALOG_API;
use super::{ApiError, ClusterApi, ErrorKind, Optional, protobuf};
use crate::helm::chart::Chart;
use crate::helm::or_default;
use crate::helm::record::{self, ApplyMethod, Info, Packaged, Record, RecordError, Status};
use crate::helm::values::Values;
use crate::object::ObjectRef;

/// Records are up to 1 MiB each.
pub(super) const PAGE_SIZE: u32 = 12;
const RECORD_TYPE: &str = "helm.sh/release.v1";
/// The `owner` label of the Secret with the provider's marks. It has the `name` label of Helm's records too, so that
/// one request lists both.
const MARKS_OWNER: &str = "rancherapps";

/// Which revisions to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Revisions {
    All,
    /// All but the superseded, which are most of the bytes.
    Current,
    Number(u32),
}

/// The Secrets of one release.
#[derive(Default)]
pub struct ReleaseSecrets {
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub marks: Option<MarksSecret>,
}

pub struct MarksSecret {
    pub metadata: Metadata,
    pub json: Vec<u8>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Secret {
    pub metadata: Metadata,
    #[serde(default)]
    data: SecretData,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct SecretData {
    release: String,
    marks: String,
}

enum Listed {
    Revision(Box<Revision>),
    Marks(Box<MarksSecret>),
}

/// A record as stored, to be put back after it was deleted.
pub struct RecordCopy(Secret);

impl RecordCopy {
    pub fn is_of(&self, revision: &Revision) -> bool {
        self.0.metadata.uid == revision.metadata.uid
    }

    pub fn revision(&self) -> Result<Revision, ApiError> {
        revision(self.0.clone())
    }
}

fn unusable(secret: &Metadata, error: RecordError) -> ApiError {
    let message = format!("cannot use Helm's record in the Secret {}/{}: {error}", secret.namespace, secret.name);
    ApiError::new(ErrorKind::Rejected, message)
}

pub(super) fn revision(Secret { metadata, data }: Secret) -> Result<Revision, ApiError> {
    let Record { version, info, chart, config, manifest, hooks, apply_method } =
        record::decode(&data.release).map_err(|error| unusable(&metadata, error))?;
    let inventory = Inventory::Manifest(manifest);
    Ok(Revision {
        metadata,
        number: version,
        info,
        chart: chart.metadata,
        defaults: chart.values,
        values: Some(config),
        inventory,
        hooks: Some(hooks),
        apply_method,
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AppSpec {
    version: u32,
    info: Info,
    chart: Packaged,
    values: Option<Values>,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<ObjectRef>,
}

impl From<Object<AppSpec>> for Revision {
    fn from(Object { metadata, spec, .. }: Object<AppSpec>) -> Self {
        Self {
            metadata,
            number: spec.version,
            info: spec.info,
            chart: spec.chart.metadata,
            defaults: spec.chart.values,
            values: spec.values,
            inventory: Inventory::Listed(spec.resources),
            hooks: None,
            apply_method: ApplyMethod::default(),
        }
    }
}

impl<'a> ClusterApi<'a> {
    pub(super) fn secrets(self, namespace: Option<&str>, selector: &str) -> Call<'a> {
        let call = match namespace {
            Some(namespace) => self.kube("v1", &["namespaces", namespace, "secrets"]),
            None => self.kube("v1", &["secrets"]),
        };
        call.query("labelSelector", selector)
    }

    fn secret(self, of: &Metadata) -> Call<'a> {
        self.kube("v1", &["namespaces", &of.namespace, "secrets", &of.name])
    }

    pub async fn release_secrets(
        self,
        namespace: &str,
        name: &str,
        which: Revisions,
    ) -> Result<ReleaseSecrets, ApiError> {
        let filter = match which {
            Revisions::All => String::new(),
            Revisions::Current => ",status!=superseded".to_owned(),
            Revisions::Number(number) => format!(",version={number}"),
        };
        let read = |secret: Secret| {
            if secret.metadata.labels.get("owner").is_some_and(|owner| owner == MARKS_OWNER) {
                let json = STANDARD.decode(&secret.data.marks).unwrap_or_default();
                return Ok(Listed::Marks(Box::new(MarksSecret { metadata: secret.metadata, json })));
            }
            let mut revision = Box::new(revision(secret)?);
            if revision.status() == Status::Superseded {
                revision.inventory = Inventory::Manifest(String::new());
            }
            Ok(Listed::Revision(revision))
        };
        let selector = format!("owner in (helm,{MARKS_OWNER}),name={name}{filter}");
        let mut found = ReleaseSecrets::default();
        for listed in self.secrets(Some(namespace), &selector).list_with(PAGE_SIZE, read).await? {
            match listed {
                Listed::Revision(revision) => found.revisions.push(*revision),
                Listed::Marks(marks) => found.marks = Some(*marks),
            }
        }
        found.revisions.sort_by_key(|revision| revision.number);
        // If someone has deleted the later records, Helm acts on this one's manifest.
        if let Some(newest) = found.revisions.last_mut()
            && newest.status() == Status::Superseded
            && which == Revisions::All
            && let Some(whole) = self.copy_record(newest).await.optional()?
        {
            *newest = whole.revision()?;
        }
        Ok(found)
    }

    /// From Helm's records, or from Rancher's App if the token may not read those.
    pub async fn newest_revision(self, namespace: &str, name: &str) -> Result<Option<Revision>, ApiError> {
        match self.release_secrets(namespace, name, Revisions::Current).await.none_on(&[ErrorKind::Forbidden])? {
            Some(mut found) => Ok(found.revisions.pop()),
            None => self.app(namespace, name).await,
        }
    }

    /// Fails with a conflict unless the marks are still as in `earlier`, or still absent.
    pub async fn write_marks(
        self,
        namespace: &str,
        release: &str,
        earlier: Option<&Metadata>,
        marks: &impl Serialize,
    ) -> Result<Metadata, ApiError> {
        let data = json!({"marks": STANDARD.encode(json!(marks).to_string())});
        let call = match earlier {
            Some(earlier) => {
                let patch = json!({"metadata": {"resourceVersion": earlier.resource_version}, "data": data});
                self.secret(earlier).write(Method::PATCH, &patch)
            }
            None => {
                let labels = json!({"owner": MARKS_OWNER, "name": release});
                let secret = json!({
                    "apiVersion": "v1", "kind": "Secret", "type": "rancherapps/marks.v1",
                    "metadata": {"name": format!("rancherapps.marks.v1.{release}"), "labels": labels}, "data": data,
                });
                self.kube("v1", &["namespaces", namespace, "secrets"]).write(Method::POST, &secret)
            }
        };
        Ok(call.json::<Object>().await?.metadata)
    }

    pub async fn delete_marks(self, seen: &Metadata) -> Result<(), ApiError> {
        self.secret(seen).delete(seen).await
    }

    /// The namespaces that hold a release called `name`.
    pub async fn namespaces_with_release(self, name: &str) -> Result<Vec<String>, ApiError> {
        let call = self.secrets(None, &format!("owner=helm,name={name},status!=uninstalled")).metadata_only();
        call.list_with(200, |secret: Object| Ok(secret.metadata.namespace)).await
    }

    /// The chart of every release in the cluster, with its `NAMESPACE/NAME`.
    pub async fn installed_charts(self) -> Result<Vec<(String, Chart)>, ApiError> {
        let summary = |secret| {
            let Revision { metadata, chart, .. } = revision(secret)?;
            Ok((format!("{}/{}", metadata.namespace, metadata.labels.get("name").unwrap_or(&metadata.name)), chart))
        };
        self.secrets(None, "owner=helm,status notin (superseded,uninstalled)").list_with(PAGE_SIZE, summary).await
    }

    /// The newest revision as Rancher mirrors it, which can lag.
    pub async fn app(self, namespace: &str, name: &str) -> Result<Option<Revision>, ApiError> {
        let call = self.kube(CATALOG_API, &["namespaces", namespace, "apps", name]);
        Ok(call.json::<Object<AppSpec>>().await.optional()?.map(Revision::from))
    }

    pub async fn copy_record(self, revision: &Revision) -> Result<RecordCopy, ApiError> {
        self.secret(&revision.metadata).json().await.map(RecordCopy)
    }

    pub async fn restore_record(self, RecordCopy(Secret { metadata, data }): &RecordCopy) -> Result<(), ApiError> {
        let release = record::amend(&data.release, |_| {}).map_err(|error| unusable(metadata, error))?;
        let fresh = Metadata { resource_version: String::new(), ..metadata.clone() };
        let body = protobuf::secret(&fresh, RECORD_TYPE, "release", release);
        self.kube("v1", &["namespaces", &metadata.namespace, "secrets"]).write_protobuf(Method::POST, body).done().await
    }

    pub async fn delete_record(self, revision: &Revision) -> Result<(), ApiError> {
        self.secret(&revision.metadata).delete(&revision.metadata).await
    }

    /// Writes to a record's Secret without changing the record.
    pub async fn touch_record(self, revision: &Revision) -> Result<(), ApiError> {
        let seen = &revision.metadata;
        let metadata = json!({"annotations": {"rancherapps/republished": seen.resource_version}});
        self.secret(seen).write(Method::PATCH, &json!({"metadata": metadata})).done().await
    }

    pub async fn mark_failed(self, revision: &Revision, description: &str) -> Result<(), ApiError> {
        let change = |record: &mut Map<String, Value>| {
            if let Some(Value::Object(info)) = record.get_mut("info") {
                info.insert("status".to_owned(), Status::Failed.as_str().into());
                info.insert("description".to_owned(), description.into());
            }
        };
        self.amend(revision, Status::Failed, change).await
    }

    pub async fn change_manifest(self, revision: &Revision, rewrite: impl Fn(&str) -> String) -> Result<(), ApiError> {
        let change = |record: &mut Map<String, Value>| {
            if let Some(Value::String(manifest)) = record.get_mut("manifest") {
                *manifest = rewrite(manifest);
            }
        };
        self.amend(revision, revision.status(), change).await
    }

    pub async fn replace_notes(self, revision: &Revision, notes: &str) -> Result<(), ApiError> {
        let change = |record: &mut Map<String, Value>| {
            if let Some(Value::Object(info)) = record.get_mut("info") {
                info.insert("notes".to_owned(), notes.into());
            }
        };
        self.amend(revision, revision.status(), change).await
    }

    /// Has Helm 4 make the next upgrade as Helm 3 would.
    pub async fn use_client_side_apply(self, revision: &Revision) -> Result<(), ApiError> {
        let change = |record: &mut Map<String, Value>| drop(record.insert("apply_method".to_owned(), "csa".into()));
        self.amend(revision, revision.status(), change).await
    }

    pub async fn remove_chart_annotation(self, revision: &Revision, key: &str) -> Result<(), ApiError> {
        let change = |record: &mut Map<String, Value>| {
            let annotations = record.get_mut("chart").and_then(|chart| chart.pointer_mut("/metadata/annotations"));
            if let Some(Value::Object(annotations)) = annotations {
                annotations.remove(key);
            }
        };
        self.amend(revision, revision.status(), change).await
    }

    /// Fails with a conflict if the record has changed since `revision` was read.
    async fn amend(
        self,
        revision: &Revision,
        status: Status,
        change: impl FnOnce(&mut Map<String, Value>),
    ) -> Result<(), ApiError> {
        let mut metadata = revision.metadata.clone();
        let stored: Secret = self.secret(&metadata).json().await?;
        let release = record::amend(&stored.data.release, change).map_err(|error| unusable(&metadata, error))?;
        metadata.labels.insert("status".to_owned(), status.as_str().to_owned());
        let body = protobuf::secret(&metadata, RECORD_TYPE, "release", release);
        self.secret(&metadata).write_protobuf(Method::PUT, body).done().await
    }
}
