//! Plain Kubernetes objects and discovery, through Rancher's proxy.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::client::Call;
use super::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::helm::or_default;

pub type Strings = BTreeMap<String, String>;

/// Labels or annotations to set, and with `None` to remove.
pub type Edits = BTreeMap<String, Option<String>>;

pub const PROJECT_ANNOTATION: &str = "field.cattle.io/projectId";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub labels: Strings,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Strings,
}

/// Any Kubernetes object. `metadata` is required, so that an unrelated reply is never taken for one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
pub struct Object<Spec = IgnoredAny, Status = IgnoredAny> {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    #[serde(deserialize_with = "or_default")]
    pub reason: String,
    #[serde(rename = "observedGeneration")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Conditions(#[serde(deserialize_with = "or_default")] Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    pub fn is(&self, name: &str, status: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == status)
    }
}

/// The `CLUSTER:PROJECT` of a namespace, empty if it is in none.
pub fn project_of(namespace: &Metadata) -> String {
    namespace.annotations.get(PROJECT_ANNOTATION).cloned().unwrap_or_default()
}

pub fn timestamp(text: &Option<String>) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(text.as_deref()?, &Rfc3339).ok()
}

#[derive(Deserialize)]
struct Continuation {
    #[serde(rename = "continue", default)]
    token: String,
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Page<T> {
    #[serde(deserialize_with = "or_default")]
    items: Vec<T>,
    metadata: Continuation,
}

pub struct FirstPage<T> {
    pub items: Vec<T>,
    /// There is no other page.
    pub is_whole: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deleted {
    Gone,
    MayLinger,
}

impl Call<'_> {
    /// Every item of a list, each passed through `keep` as its page arrives.
    pub(super) async fn list_with<T: DeserializeOwned, Kept>(
        self,
        page_size: u32,
        keep: impl Fn(T) -> Result<Kept, ApiError>,
    ) -> Result<Vec<Kept>, ApiError> {
        let first = self.query("limit", &page_size.to_string());
        let (mut call, mut kept) = (first.clone(), Vec::new());
        loop {
            let page: Page<T> = call.json().await?;
            for item in page.items {
                kept.push(keep(item)?);
            }
            if page.metadata.token.is_empty() {
                return Ok(kept);
            }
            call = first.clone().query("continue", &page.metadata.token);
        }
    }

    pub(super) async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>, ApiError> {
        self.list_with(200, Ok).await
    }

    /// The first page of a list.
    pub(super) async fn first<T: DeserializeOwned>(self, limit: usize) -> Result<Vec<T>, ApiError> {
        Ok(self.first_page(limit).await?.items)
    }

    pub(super) async fn first_page<T: DeserializeOwned>(self, limit: usize) -> Result<FirstPage<T>, ApiError> {
        let Page { items, metadata } = self.query("limit", &limit.to_string()).json().await?;
        Ok(FirstPage { items, is_whole: metadata.token.is_empty() })
    }

    /// Deletes the object, and what it owns, only if it is still the one that `seen` describes. It may linger.
    pub(super) async fn delete(self, seen: &Metadata) -> Result<(), ApiError> {
        self.delete_and_tell(seen).await.map(drop)
    }

    pub(super) async fn delete_and_tell(self, seen: &Metadata) -> Result<Deleted, ApiError> {
        let options = json!({
            "apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background",
            "preconditions": {"uid": seen.uid, "resourceVersion": seen.resource_version},
        });
        let reply = self.write(Method::DELETE, &options).bytes().await.optional()?.unwrap_or_default();
        // An object that lingers is sent back in place of a status.
        let reply: serde_json::Value = serde_json::from_slice(&reply).unwrap_or_default();
        Ok(if reply["kind"] == "Status" && reply["status"] == "Success" { Deleted::Gone } else { Deleted::MayLinger })
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct ServedKind {
    /// The plural, as in paths.
    pub name: String,
    pub kind: String,
    pub namespaced: bool,
    #[serde(default, deserialize_with = "or_default")]
    verbs: Vec<String>,
}

impl ServedKind {
    /// Whether it has objects, unlike a kind for reviews or metrics.
    pub fn is_stored(&self) -> bool {
        ["list", "delete"].iter().all(|verb| self.verbs.iter().any(|served| served == verb))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    pub key: Option<String>,
    pub operator: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
    pub toleration_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConditionsOnly {
    pub conditions: Conditions,
}

impl ClusterApi<'_> {
    pub async fn kubernetes_version(self) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Build {
            git_version: String,
        }
        Ok(self.raw(&["version"]).json::<Build>().await?.git_version)
    }

    /// Every served `GROUP/VERSION`, and `v1`.
    pub async fn api_versions(self) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        struct Group {
            versions: Vec<Served>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Served {
            group_version: String,
        }
        // Without the slash, Rancher 2.15 redirects out of the `local` cluster's path, where a scoped token is refused.
        let groups = self.raw(&["apis"]).with_trailing_slash().json::<Groups>().await?.groups;
        let served = groups.into_iter().flat_map(|group| group.versions).map(|served| served.group_version);
        let mut all: Vec<_> = served.chain(["v1".to_owned()]).collect();
        all.sort();
        Ok(all)
    }

    /// The kinds of one API version, by discovery, which needs no rights. Empty if it is not served.
    pub async fn kinds(self, api_version: &str) -> Result<Vec<ServedKind>, ApiError> {
        #[derive(Deserialize)]
        struct Discovery {
            #[serde(deserialize_with = "or_default")]
            resources: Vec<ServedKind>,
        }
        match self.kube(api_version, &[]).json::<Discovery>().await {
            Ok(found) => Ok(found.resources.into_iter().filter(|served| !served.name.contains('/')).collect()),
            // An ingress's 404 can look the same, so absence is confirmed from a reply that succeeds.
            Err(error) if matches!(error.kind, ErrorKind::NoRoute | ErrorKind::NotFound) => {
                let listed = self.api_versions().await?.iter().any(|served| served == api_version);
                if listed { Err(error) } else { Ok(Vec::new()) }
            }
            Err(error) => Err(error),
        }
    }

    /// Kubernetes' own word on whether the caller may list Secrets in `namespace`.
    pub async fn may_list_secrets(self, namespace: &str) -> Result<bool, ApiError> {
        #[derive(Default, Deserialize)]
        struct Verdict {
            allowed: bool,
        }
        let question = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"namespace": namespace, "verb": "list", "resource": "secrets"}},
        });
        let call = self.kube("authorization.k8s.io/v1", &["selfsubjectaccessreviews"]).write(Method::POST, &question);
        Ok(call.json::<Object<IgnoredAny, Verdict>>().await?.status.allowed)
    }

    pub async fn namespace(self, name: &str) -> Result<Option<Metadata>, ApiError> {
        Ok(self.kube("v1", &["namespaces", name]).json::<Object>().await.optional()?.map(|found| found.metadata))
    }

    /// `None` if `read` was refused because its namespace does not exist.
    ///
    /// A project member's rights go with the namespace, so every read there is refused, even that of the namespace. But
    /// a member may create namespaces, and a dry run of that tells whether the name is free.
    pub async fn unless_namespace_is_gone<T>(
        self,
        name: &str,
        read: Result<T, ApiError>,
    ) -> Result<Option<T>, ApiError> {
        match read {
            Err(refusal) if refusal.kind == ErrorKind::Forbidden && !name.is_empty() => {
                let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
                let trial =
                    self.kube("v1", &["namespaces"]).query("dryRun", "All").write(Method::POST, &body).done().await;
                let is_free =
                    trial.none_on(&[ErrorKind::Conflict, ErrorKind::Forbidden, ErrorKind::Rejected])?.is_some();
                if is_free { Ok(None) } else { Err(refusal) }
            }
            other => other.map(Some),
        }
    }

    /// Creates a namespace unless it exists.
    pub async fn create_namespace(self, name: &str, project: Option<&str>) -> Result<(), ApiError> {
        let annotations: BTreeMap<_, _> = project.map(|project| (PROJECT_ANNOTATION, project)).into_iter().collect();
        let body =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}});
        self.kube("v1", &["namespaces"])
            .write(Method::POST, &body)
            .done()
            .await
            .none_on(&[ErrorKind::Conflict])
            .map(drop)
    }

    /// Whether a Service has a ready address.
    pub async fn has_endpoints(self, namespace: &str, name: &str) -> Result<bool, ApiError> {
        #[derive(Deserialize)]
        struct Endpoints {
            #[serde(default, deserialize_with = "or_default")]
            subsets: Vec<Subset>,
        }
        #[derive(Deserialize)]
        struct Subset {
            #[serde(default, deserialize_with = "or_default")]
            addresses: Vec<IgnoredAny>,
        }
        let found =
            self.kube("v1", &["namespaces", namespace, "endpoints", name]).json::<Endpoints>().await.optional()?;
        Ok(found.is_some_and(|found| found.subsets.iter().any(|subset| !subset.addresses.is_empty())))
    }

    /// Counted from the cluster's own Node objects.
    pub async fn ready_nodes(self) -> Result<usize, ApiError> {
        let ready = |node: Object<IgnoredAny, ConditionsOnly>| Ok(node.status.conditions.is("Ready", "True"));
        Ok(self.kube("v1", &["nodes"]).list_with(200, ready).await?.into_iter().filter(|ready| *ready).count())
    }
}
