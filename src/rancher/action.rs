//! Helm actions, and the Operations and pods that carry them out.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::kube::{Conditions, Metadata, Object, Toleration};
use super::pods::PodStatus;
use super::repo::{CATALOG_API, STEVE_TYPE};
use super::server_version::{self, ServerVersion};
use super::{ApiError, ClusterApi, ErrorKind, Optional, Watch};
use crate::helm::archive::Packed;
use crate::helm::chart::Annotations;
use crate::helm::local_chart::LocalChart;
use crate::helm::or_default;
use crate::helm::post_render::PostRender;
use crate::helm::values::Values;

/// Helm's flags, as far as Rancher passes them on.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub wait: bool,
    pub no_hooks: bool,
    pub disable_open_api_validation: bool,
    pub skip_schema_validation: bool,
    pub force: bool,
    pub cleanup_on_fail: bool,
    pub take_ownership: bool,
    /// Zero leaves Rancher's default.
    pub max_history: i64,
    pub tolerations: Vec<Toleration>,
    /// The user's part of [`Action::description`].
    pub description: Option<String>,
}

/// What to put in a release.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    #[serde(skip)]
    pub repo: String,
    pub chart_name: String,
    pub version: String,
    pub values: Values,
    pub annotations: Annotations,
    #[serde(skip)]
    pub local: LocalContent,
}

/// What only a Helm on this machine can put in a release.
#[derive(Clone, Debug, Default)]
pub struct LocalContent {
    /// It takes the place of the catalog's chart.
    pub chart: Option<LocalChart>,
    pub post_render: PostRender,
    pub skip_crds: bool,
}

#[derive(Clone, Debug)]
pub enum Verb {
    Install {
        content: Content,
        project: Option<String>,
    },
    Upgrade {
        content: Content,
    },
    /// Rancher has no action for this or the next.
    Rollback {
        revision: u32,
    },
    Test,
    Uninstall,
}

#[derive(Clone, Debug)]
pub struct Action<'a> {
    pub verb: Verb,
    pub namespace: &'a str,
    pub release: &'a str,
    pub description: String,
    pub timeout: Duration,
    pub flags: &'a Flags,
    /// Helm may not delete a bound claim that it has not created itself. Only a local Helm can be held to that.
    pub keeps_claims: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperationStatus {
    #[serde(deserialize_with = "or_default")]
    pub command: Vec<String>,
    pub pod_name: String,
    pub pod_namespace: String,
    pub pod_created: bool,
    pub conditions: Conditions,
}

pub type Operation = Object<IgnoredAny, OperationStatus>;

impl OperationStatus {
    /// Whether one of its commands names `release`, which is the first word after the verb that is no flag.
    pub fn concerns(&self, release: &str) -> bool {
        let named = |command: &[String]| command.iter().skip(2).find(|word| !word.starts_with('-')).cloned();
        self.command.split(|word| word == ";").filter_map(named).any(|name| name == release)
    }

    pub fn uninstalls(&self, release: &str) -> bool {
        self.command.get(1).is_some_and(|verb| verb == "uninstall") && self.concerns(release)
    }

    pub fn description(&self) -> Option<&str> {
        self.command.iter().find_map(|word| word.strip_prefix("--description="))
    }
}

/// The pod that runs Helm.
pub type OperationPod = Object<IgnoredAny, PodStatus>;

impl<'a> ClusterApi<'a> {
    /// Starts Helm and returns the Operation's name. There is no idempotency key: two calls run two pods.
    pub async fn start(self, action: &Action<'_>, server: &ServerVersion) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Started {
            operation_name: String,
        }
        let Action { verb, namespace, release, description, timeout, flags, keeps_claims: _ } = action;
        // Without `..`, so that a new flag cannot be forgotten here.
        let Flags {
            wait,
            no_hooks,
            disable_open_api_validation,
            skip_schema_validation,
            force,
            cleanup_on_fail,
            take_ownership,
            max_history,
            tolerations,
            description: _,
        } = flags;
        let mut body = json!({
            "timeout": format!("{}s", timeout.as_secs().max(1)),
            "noHooks": no_hooks,
            "operationTolerations": tolerations,
        });
        let call = match verb {
            Verb::Rollback { .. } | Verb::Test => {
                return Err(ApiError::new(ErrorKind::Rejected, "Rancher has no action for this command of Helm"));
            }
            Verb::Uninstall => {
                body["description"] = json!(description);
                self.steve(&["catalog.cattle.io.apps", namespace, release]).action("uninstall", &body)
            }
            Verb::Install { content, .. } | Verb::Upgrade { content } => {
                let mut chart = json!(content);
                chart["releaseName"] = json!(release);
                chart["description"] = json!(description);
                body["namespace"] = json!(namespace);
                body["wait"] = json!(wait);
                body["disableOpenAPIValidation"] = json!(disable_open_api_validation);
                body["skipSchemaValidation"] = json!(skip_schema_validation);
                if !take_ownership && server.has(server_version::HELM_4) {
                    // Under server-side apply, its default, Helm 4 fails on a field that someone else has changed or that
                    // the cluster does not know, and cannot replace objects. `takeOwnership` needs that mode.
                    body["serverSide"] = json!(false);
                }
                let name = if let Verb::Install { project, .. } = verb {
                    body["projectId"] = json!(project.as_deref().unwrap_or_default());
                    "install"
                } else {
                    // Without it, empty values would keep the old ones.
                    chart["resetValues"] = json!(true);
                    body["force"] = json!(force);
                    body["cleanupOnFail"] = json!(cleanup_on_fail);
                    body["historyMax"] = json!(max_history);
                    let adopt = if server.has(server_version::TAKE_OWNERSHIP) { "takeOwnership" } else { "forceAdopt" };
                    body[adopt] = json!(take_ownership);
                    "upgrade"
                };
                body["charts"] = json!([chart]);
                self.steve(&[STEVE_TYPE, &content.repo]).action(name, &body)
            }
        };
        Ok(call.json::<Started>().await?.operation_name)
    }

    pub async fn packed_chart(self, content: &Content) -> Result<Packed, ApiError> {
        match &content.local.chart {
            Some(local) => Ok(local.packed.clone()),
            None => Ok(self.chart_archive(&content.repo, &content.chart_name, &content.version).await?.into()),
        }
    }

    pub async fn operations(self, namespace: &str) -> Result<Vec<Operation>, ApiError> {
        self.kube(CATALOG_API, &["namespaces", namespace, "operations"]).list().await
    }

    pub async fn operation(self, namespace: &str, name: &str) -> Result<Option<Operation>, ApiError> {
        self.kube(CATALOG_API, &["namespaces", namespace, "operations", name]).json().await.optional()
    }

    pub fn watch_operation(self, namespace: &str, name: &str) -> Watch<'a> {
        Watch::on(self.kube(CATALOG_API, &["namespaces", namespace, "operations"]), name)
    }

    pub async fn operation_pod(self, operation: &OperationStatus) -> Result<Option<OperationPod>, ApiError> {
        self.kube("v1", &["namespaces", &operation.pod_namespace, "pods", &operation.pod_name]).json().await.optional()
    }

    /// Fails with a conflict if the pod has changed since it was `seen`.
    pub async fn delete_operation_pod(self, seen: &Metadata) -> Result<(), ApiError> {
        self.kube("v1", &["namespaces", &seen.namespace, "pods", &seen.name]).delete(seen).await
    }

    /// The end of Helm's output, or `None` if the pod or the Operation is gone.
    pub async fn operation_log(self, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
        let call = self.steve(&["catalog.cattle.io.operations", namespace, name]).query("link", "logs");
        match call.query("tailLines", "2000").text().await {
            Err(error) if error.message.contains(&format!("\"{name}\" not found")) => Ok(None),
            other => other.optional(),
        }
    }
}
