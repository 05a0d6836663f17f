//! Pods, their logs, and the Events that say what went wrong.

use futures::Stream;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::client::Call;
use super::kube::{Conditions, Strings};
use super::{ApiError, ClusterApi, WatchEvent};
use crate::helm::or_default;

#[derive(Clone, Debug, Deserialize)]
pub struct Pod {
    pub metadata: PodMetadata,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMetadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: Strings,
    pub owner_references: Vec<Related>,
}

/// An owner of a pod, or the object of an Event.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Related {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub uid: String,
    /// `spec.containers{NAME}` in an Event about one container.
    pub field_path: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub conditions: Conditions,
    #[serde(deserialize_with = "or_default")]
    pub init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateDetail>,
    pub running: Option<IgnoredAny>,
    pub terminated: Option<StateDetail>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateDetail {
    pub reason: String,
    pub message: String,
    pub exit_code: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub involved_object: Related,
    #[serde(rename = "type")]
    pub severity: String,
    pub reason: String,
    pub message: String,
    #[serde(deserialize_with = "or_default")]
    last_timestamp: String,
    #[serde(deserialize_with = "or_default")]
    event_time: String,
}

impl Event {
    pub fn is_warning(&self) -> bool {
        self.severity == "Warning"
    }

    /// In RFC 3339 and UTC, so that later times sort later.
    pub fn time(&self) -> &str {
        self.last_timestamp.as_str().max(&self.event_time)
    }
}

/// Which run of a container to read the log of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerRun {
    Latest,
    Previous,
}

impl<'a> ClusterApi<'a> {
    fn in_namespace(self, namespace: &str, plural: &str) -> Call<'a> {
        self.kube("v1", &["namespaces", namespace, plural])
    }

    /// The pods of a namespace that `wanted` accepts.
    pub async fn pods(self, namespace: &str, wanted: impl Fn(&Pod) -> bool) -> Result<Vec<Pod>, ApiError> {
        let _slot = self.request_slot().await;
        let listed = self.in_namespace(namespace, "pods").list_with(200, |pod| Ok(Some(pod).filter(&wanted))).await?;
        Ok(listed.into_iter().flatten().collect())
    }

    /// The Events of a namespace that `wanted` accepts.
    pub async fn events(self, namespace: &str, wanted: impl Fn(&Event) -> bool) -> Result<Vec<Event>, ApiError> {
        let _slot = self.request_slot().await;
        let call = self.in_namespace(namespace, "events");
        let listed = call.list_with(500, |event| Ok(Some(event).filter(&wanted))).await?;
        Ok(listed.into_iter().flatten().collect())
    }

    pub async fn pod_changes(self, namespace: &str) -> Result<impl Stream<Item = WatchEvent<Pod>> + use<>, ApiError> {
        self.in_namespace(namespace, "pods").changes().await
    }

    pub async fn warning_changes(
        self,
        namespace: &str,
    ) -> Result<impl Stream<Item = WatchEvent<Event>> + use<>, ApiError> {
        self.in_namespace(namespace, "events").query("fieldSelector", "type=Warning").changes().await
    }

    /// The last `lines` lines that a container printed.
    pub async fn container_log(
        self,
        pod: &PodMetadata,
        container: &str,
        run: ContainerRun,
        lines: usize,
    ) -> Result<String, ApiError> {
        let _slot = self.request_slot().await;
        let call = self.kube("v1", &["namespaces", &pod.namespace, "pods", &pod.name, "log"]);
        let call = call.query("container", container).query("tailLines", &lines.to_string());
        match run {
            ContainerRun::Latest => call.text().await,
            ContainerRun::Previous => call.query("previous", "true").text().await,
        }
    }
}
