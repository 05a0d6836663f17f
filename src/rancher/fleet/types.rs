//! Fleet's objects, with only the fields that the provider reads.
//!
//! The patches in a status can hold a Secret's data, and are never parsed.

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::helm::or_default;
use crate::helm::values::Values;
use crate::object::ObjectRef;
use crate::rancher::kube::{Conditions, Metadata, Object, Strings};

/// The kinds from which Fleet makes Bundles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum FleetKind {
    HelmOp,
    GitRepo,
}

impl FleetKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::HelmOp => "HelmOp",
            Self::GitRepo => "GitRepo",
        }
    }

    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::HelmOp => "helmops",
            Self::GitRepo => "gitrepos",
        }
    }

    /// The label with which a Bundle names its Fleet object.
    pub(super) fn bundle_label(self) -> &'static str {
        match self {
            Self::HelmOp => "fleet.cattle.io/fleet-helm-name",
            Self::GitRepo => "fleet.cattle.io/repo-name",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetId {
    pub kind: FleetKind,
    pub workspace: String,
    pub name: String,
}

impl fmt::Display for FleetId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}/{}", self.kind.name(), self.workspace, self.name)
    }
}

/// A HelmOp or a GitRepo.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RawObject")]
pub struct FleetObject {
    pub kind: FleetKind,
    pub metadata: Metadata,
    /// An update must send back the finalizers, and whatever else others have put there.
    pub(super) whole_metadata: Map<String, Value>,
    pub spec: Values,
    pub status: ObjectStatus,
}

#[derive(Deserialize)]
struct RawObject {
    kind: FleetKind,
    metadata: Map<String, Value>,
    #[serde(default)]
    spec: Values,
    #[serde(default, deserialize_with = "or_default")]
    status: ObjectStatus,
}

impl TryFrom<RawObject> for FleetObject {
    type Error = serde_json::Error;

    fn try_from(stored: RawObject) -> Result<Self, Self::Error> {
        let RawObject { kind, metadata, spec, status } = stored;
        Ok(Self { kind, metadata: Metadata::deserialize(&metadata)?, whole_metadata: metadata, spec, status })
    }
}

impl FleetObject {
    pub fn id(&self) -> FleetId {
        FleetId { kind: self.kind, workspace: self.metadata.namespace.clone(), name: self.metadata.name.clone() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectStatus {
    pub conditions: Conditions,
    pub summary: Summary,
    #[serde(deserialize_with = "storage_and_jobs")]
    resources: Vec<Resource>,
    /// This and the fields below are a GitRepo's only.
    pub observed_generation: i64,
    pub commit: String,
    pub git_job_status: String,
    /// From Fleet 0.10.
    pub last_polling_triggered: Option<String>,
    /// What the latest poll found, on a Fleet that shows it before its Job starts.
    pub polling_commit: String,
}

impl ObjectStatus {
    /// The claims, and the StatefulSets and Namespaces, which can have claims that Fleet does not list.
    pub fn storage(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.is_storage())
    }

    pub fn has_storage(&self) -> bool {
        self.storage().next().is_some()
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.is_job())
    }
}

/// An object that Fleet has deployed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// From Fleet 0.12, the names of the clusters by state. Before that, a list of the unready ones.
    per_cluster_state: Value,
}

impl Resource {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    fn is_storage(&self) -> bool {
        matches!(self.kind.as_str(), "PersistentVolumeClaim" | "StatefulSet" | "Namespace")
    }

    fn is_job(&self) -> bool {
        self.reference().is("batch", "Job")
    }

    /// Whether it may be on the Fleet Cluster `name`.
    pub fn may_be_on(&self, name: &str) -> bool {
        let Some(states) = self.per_cluster_state.as_object().filter(|states| !states.is_empty()) else { return true };
        let mut clusters = states.values().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        clusters.any(|cluster| cluster.rsplit('/').next() == Some(name))
    }
}

fn storage_and_jobs<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Resource>, D::Error> {
    let mut resources: Vec<Resource> = or_default(from)?;
    resources.retain(|resource| resource.is_storage() || resource.is_job());
    Ok(resources)
}

pub type Bundle = Object<BundleSpec, BundleStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct BundleSpec {
    /// The files from git, which can be large.
    #[serde(default, rename = "resources")]
    _files: IgnoredAny,
    #[serde(flatten)]
    pub options: Values,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleStatus {
    pub conditions: Conditions,
    pub observed_generation: i64,
    pub summary: Summary,
    pub unavailable: i64,
    pub unavailable_partitions: i64,
}

/// For a moment a count of unready clusters can be left over from the previous status, so they must not be added up.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub desired_ready: i64,
    pub ready: i64,
    pub modified: i64,
    pub not_ready: i64,
    pub err_applied: i64,
    pub wait_applied: i64,
    /// The first ten only.
    #[serde(rename = "nonReadyResources", deserialize_with = "or_default")]
    pub unready: Vec<ClusterReport>,
}

impl Summary {
    /// The clusters that run the Bundle and are healthy, even if an object on them has been changed.
    pub fn healthy(&self) -> i64 {
        let with_losses = self.unready.iter().filter(|report| report.lost_objects().next().is_some()).count();
        self.ready.saturating_add(self.modified).saturating_sub(with_losses as i64)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ClusterState {
    Ready,
    Modified,
    OutOfSync,
    NotReady,
    WaitApplied,
    ErrApplied,
    #[default]
    #[serde(other)]
    Pending,
}

/// How a Bundle does on one cluster.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterReport {
    /// `WORKSPACE/FLEET_CLUSTER`.
    name: String,
    #[serde(rename = "bundleState")]
    pub state: ClusterState,
    pub message: String,
    #[serde(rename = "nonReadyStatus", deserialize_with = "or_default")]
    pub unready_objects: Vec<ObjectReport>,
    #[serde(rename = "modifiedStatus", deserialize_with = "or_default")]
    pub modified_objects: Vec<ObjectReport>,
}

impl ClusterReport {
    /// The name of the Fleet Cluster.
    pub fn cluster(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The objects of the release that the cluster no longer has. A Job or a Pod may remove itself.
    pub fn lost_objects(&self) -> impl Iterator<Item = &ObjectReport> {
        let is_lost =
            |object: &&ObjectReport| object.missing && !object.exist && !matches!(&*object.kind, "Job" | "Pod");
        self.modified_objects.iter().filter(|_| self.state == ClusterState::Modified).filter(is_lost)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectReport {
    api_version: String,
    pub kind: String,
    namespace: String,
    name: String,
    pub missing: bool,
    /// It is `missing` only because it lacks Fleet's label.
    exist: bool,
    pub summary: ObjectSummary,
}

impl ObjectReport {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ObjectSummary {
    /// Its controller has given up.
    pub error: bool,
    #[serde(deserialize_with = "or_default")]
    pub message: Vec<String>,
}

pub(super) type BundleDeployment = Object<DeploymentSpec, DeploymentStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DeploymentSpec {
    #[serde(rename = "deploymentID")]
    promoted: String,
    #[serde(rename = "stagedDeploymentID")]
    staged: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DeploymentStatus {
    #[serde(rename = "appliedDeploymentID")]
    applied: String,
    ready: bool,
    non_modified: bool,
    conditions: Conditions,
    #[serde(deserialize_with = "or_default")]
    non_ready_status: Vec<ObjectReport>,
    #[serde(deserialize_with = "or_default")]
    modified_status: Vec<ObjectReport>,
}

impl From<BundleDeployment> for ClusterReport {
    fn from(Object { mut metadata, spec, status }: BundleDeployment) -> Self {
        let state = if status.applied != spec.promoted && status.conditions.is("Deployed", "False") {
            ClusterState::ErrApplied
        } else if status.applied != spec.promoted || status.applied.is_empty() {
            ClusterState::WaitApplied
        } else if !status.ready {
            ClusterState::NotReady
        } else if spec.promoted != spec.staged {
            ClusterState::OutOfSync
        } else if !status.non_modified {
            ClusterState::Modified
        } else {
            ClusterState::Ready
        };
        let conditions =
            ["Deployed", "Installed", "Monitored"].into_iter().filter_map(|name| status.conditions.get(name));
        let message = conditions.map(|condition| condition.message.clone()).find(|message| !message.is_empty());
        Self {
            name: metadata.labels.remove("fleet.cattle.io/cluster").unwrap_or(metadata.namespace),
            state,
            message: message.unwrap_or_default(),
            unready_objects: status.non_ready_status,
            modified_objects: status.modified_status,
        }
    }
}

/// The Job in which Fleet clones a repository and writes its Bundles.
#[derive(Clone, Debug, Deserialize)]
pub struct GitJob {
    metadata: Owned,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Clone, Debug, Deserialize)]
struct Owned {
    #[serde(default, rename = "ownerReferences")]
    owners: Vec<Metadata>,
    #[serde(default, deserialize_with = "or_default")]
    annotations: Strings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    succeeded: i64,
    conditions: Conditions,
}

impl GitJob {
    /// Whether it may still write Bundles of `fleet_object`, or has failed on its present spec and commit, which the
    /// GitRepo shows only later. Fleet leaves earlier Jobs that failed.
    pub fn holds_up(&self, FleetObject { metadata, status, .. }: &FleetObject) -> bool {
        let Owned { owners, annotations } = &self.metadata;
        let is_present = annotations.get("generation") == Some(&metadata.generation.to_string())
            && annotations.get("commit") == Some(&status.commit);
        owners.iter().any(|owner| owner.uid == metadata.uid)
            && self.status.succeeded == 0
            && (is_present || !self.status.conditions.is("Failed", "True"))
    }
}

pub type ClusterGroup = Object<GroupSpec>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GroupSpec {
    pub selector: Option<Selector>,
}

/// A Kubernetes label selector. An empty one selects everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(deserialize_with = "or_default")]
    pub match_labels: Strings,
    #[serde(deserialize_with = "or_default")]
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Expression {
    pub key: String,
    pub operator: String,
    #[serde(deserialize_with = "or_default")]
    pub values: Vec<String>,
}
