//! Rancher's own objects: clusters, settings, projects, features and Fleet's view of a cluster.

mod clusters;
mod features;
pub mod tokens;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::kube::{Conditions, Object, Strings};
use super::server_version::ServerVersion;
use super::{ApiError, Client, ErrorKind, Optional, fleet};
use crate::helm::or_default;
pub use clusters::ClusterSummary;
pub use features::{Feature, FeatureStatus};

const PROVISIONING_TYPE: &str = "provisioning.cattle.io.clusters";
/// Errors that mean a lookup on the side is not open to this token or this server.
const UNAVAILABLE: [ErrorKind; 5] =
    [ErrorKind::Forbidden, ErrorKind::TokenRefused, ErrorKind::NotFound, ErrorKind::NoSchema, ErrorKind::NoRoute];

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInfo {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub uuid: String,
    /// The display name.
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub state: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Strings,
    #[serde(default)]
    pub conditions: Conditions,
    #[serde(default, deserialize_with = "or_default")]
    pub fleet_workspace_name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub windows_worker_count: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub imported_config: Imported,
    #[serde(default, deserialize_with = "or_default", rename = "rancherKubernetesEngineConfig")]
    pub rke: Rke,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Imported {
    #[serde(rename = "privateRegistryURL", deserialize_with = "or_default")]
    pub registry: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rke {
    #[serde(deserialize_with = "or_default")]
    pub prefix_path: String,
    #[serde(deserialize_with = "or_default")]
    pub win_prefix_path: String,
    #[serde(deserialize_with = "or_default")]
    pub private_registries: Vec<Registry>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Registry {
    pub url: String,
    pub is_default: bool,
}

impl ClusterInfo {
    /// Rancher's reason, if it holds that the agent of a provisioned cluster is not connected.
    pub fn disconnection(&self) -> Option<&str> {
        let ready = self.conditions.get("Ready").filter(|ready| ready.status == "False");
        let reason = ready.map(|ready| ready.message.as_str()).filter(|message| message.contains("not connected"));
        let is_disconnected = self.conditions.is("Connected", "False") && self.state == "unavailable";
        reason.or(is_disconnected.then_some("its agent is not connected"))
    }

    pub fn workspace(&self) -> &str {
        match self.fleet_workspace_name.as_str() {
            "" if self.id == "local" => "fleet-local",
            "" => "fleet-default",
            named => named,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub version: ServerVersion,
    pub url: String,
    /// `None` where the token may not read settings.
    pub registry: Option<String>,
}

/// The settings as far as they could be read.
pub struct SettingsRead {
    pub settings: Settings,
    /// Rancher refused one or more of them to the token.
    pub refused: bool,
}

/// What Rancher tells anyone about itself, from 2.7.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PublicVersion {
    version: String,
    #[serde(default)]
    rancher_prime: String,
}

/// Full ids, `CLUSTER:PROJECT`, of the projects that the token can see.
#[derive(Clone, Debug, Default)]
pub struct Projects {
    pub default: Option<String>,
    pub system: Option<String>,
    pub by_name: Strings,
    /// Names need not be unique.
    pub ids: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Collection<T> {
    data: Vec<T>,
}

/// Only fields that every Fleet version has; node counts left the status in Fleet 0.10.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FleetStatus {
    #[serde(deserialize_with = "or_default")]
    pub agent: FleetAgent,
    #[serde(deserialize_with = "or_default")]
    pub summary: FleetSummary,
    #[serde(deserialize_with = "or_default")]
    pub display: FleetDisplay,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetAgent {
    pub last_seen: Option<String>,
    pub namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetSummary {
    pub ready: i64,
    pub desired_ready: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FleetDisplay {
    pub state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProvisioningStatus {
    cluster_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProvisioningSpec {
    rke_config: Value,
}

type Provisioning = Object<ProvisioningSpec, ProvisioningStatus>;

/// The global setting wins, and a setting for some machines only, such as Windows nodes, does not count.
fn provisioned_registry(rke_config: &Value) -> Option<&str> {
    let entries = rke_config["machineSelectorConfig"].as_array().into_iter().flatten();
    let for_all_machines =
        entries.filter(|entry| entry["machineLabelSelector"].is_null()).map(|entry| &entry["config"]);
    let mut configs = std::iter::once(&rke_config["machineGlobalConfig"]).chain(for_all_machines);
    configs.find_map(|config| config["system-default-registry"].as_str()).filter(|registry| !registry.is_empty())
}

impl Client {
    pub async fn ping(&self) -> Result<(), ApiError> {
        self.get(&["ping"]).done().await
    }

    /// `None` proves that there is no such cluster.
    pub async fn cluster_info(&self, id: &str) -> Result<Option<ClusterInfo>, ApiError> {
        self.get(&["v3", "clusters", id]).json().await.optional()
    }

    async fn provisioning(&self, workspace: &str, name: &str) -> Result<Option<Provisioning>, ApiError> {
        self.cluster("local").steve(&[PROVISIONING_TYPE, workspace, name]).json().await.none_on(&UNAVAILABLE)
    }

    /// The ids of the visible clusters with this display name, or else this provisioning name.
    pub async fn cluster_ids_named(&self, name: &str) -> Result<Vec<String>, ApiError> {
        let listed = self.get(&["v3", "clusters"]).query("name", name).json::<Collection<ClusterInfo>>().await;
        let listed = listed.none_on(&[ErrorKind::Forbidden])?.map_or_else(Vec::new, |list| list.data);
        let mut ids: Vec<_> = listed.into_iter().filter(|found| found.name == name).map(|found| found.id).collect();
        if ids.is_empty() {
            let (workspace, name) = name.split_once('/').unwrap_or(("fleet-default", name));
            let found = self.provisioning(workspace, name).await?.map(|found| found.status.cluster_name);
            ids.extend(found.filter(|id| !id.is_empty()));
        }
        Ok(ids)
    }

    /// The registry that the cluster itself is set to use, as far as the token can see.
    pub async fn cluster_registry(&self, cluster: &ClusterInfo) -> Result<Option<String>, ApiError> {
        let rke = cluster.rke.private_registries.iter().find(|registry| registry.is_default).map(|found| &found.url);
        if let Some(own) = [Some(&cluster.imported_config.registry), rke].into_iter().flatten().find(|r| !r.is_empty())
        {
            return Ok(Some(own.clone()));
        }
        let Some(name) = Some(&cluster.name).filter(|name| !name.is_empty()) else { return Ok(None) };
        let found = self.provisioning(cluster.workspace(), name).await?;
        let Some(found) = found.filter(|found| found.status.cluster_name == cluster.id) else { return Ok(None) };
        Ok(provisioned_registry(&found.spec.rke_config).map(str::to_owned))
    }

    /// `None` if the token may not read it.
    pub async fn setting(&self, name: &str) -> Result<Option<String>, ApiError> {
        #[derive(Deserialize)]
        struct Setting {
            #[serde(default, deserialize_with = "or_default")]
            value: String,
            #[serde(default, deserialize_with = "or_default")]
            default: String,
        }
        let found = self.get(&["v3", "settings", name]).json::<Setting>().await.optional().if_permitted()?.flatten();
        Ok(found.map(|setting| if setting.value.is_empty() { setting.default } else { setting.value }))
    }

    async fn public_version(&self) -> Result<Option<PublicVersion>, ApiError> {
        // Before 2.7 this path is a 404, or the web interface's page.
        let body = self.get(&["rancherversion"]).text().await.none_on(&UNAVAILABLE)?;
        Ok(body.and_then(|body| serde_json::from_str(&body).ok()))
    }

    pub async fn settings(&self) -> Result<SettingsRead, ApiError> {
        let (version, url, registry) = tokio::try_join!(
            self.setting("server-version"),
            self.setting("server-url"),
            self.setting("system-default-registry"),
        )?;
        let refused = version.is_none() || url.is_none() || registry.is_none();
        let version = match version {
            Some(version) => Some(version),
            None => self.public_version().await?.map(|public| public.version),
        };
        let version = version.map_or_else(ServerVersion::hidden, |version| ServerVersion::parse(&version));
        let url = url.filter(|url| !url.is_empty()).unwrap_or_else(|| self.url().to_owned());
        Ok(SettingsRead { settings: Settings { version, url, registry }, refused })
    }

    pub async fn projects(&self, cluster: &str) -> Result<Projects, ApiError> {
        #[derive(Deserialize)]
        struct Project {
            id: String,
            #[serde(default)]
            name: String,
            #[serde(default, deserialize_with = "or_default")]
            labels: Strings,
        }
        // Under the cluster's own path, where a cluster-scoped token counts.
        let listed = self.get(&["v3", "clusters", cluster, "projects"]).json::<Collection<Project>>().await;
        let listed =
            listed.none_on(&[ErrorKind::Forbidden, ErrorKind::NotFound])?.map_or_else(Vec::new, |list| list.data);
        let special = |role: &str, name: &str| {
            let label = format!("authz.management.cattle.io/{role}-project");
            let labelled = listed.iter().find(|project| project.labels.get(&label).is_some_and(|is| is == "true"));
            labelled.or_else(|| listed.iter().find(|project| project.name == name)).map(|project| project.id.clone())
        };
        let by_name = listed.iter().map(|project| (project.name.clone(), project.id.clone())).collect();
        let ids = listed.iter().map(|project| project.id.clone()).collect();
        Ok(Projects { ids, default: special("default", "Default"), system: special("system", "System"), by_name })
    }

    /// `None` while Fleet does not know the cluster.
    pub async fn fleet_status(&self, cluster: &ClusterInfo) -> Result<Option<FleetStatus>, ApiError> {
        type Fleet = Object<IgnoredAny, FleetStatus>;
        let call = |rest: &[&str]| {
            let path = [&["namespaces", cluster.workspace(), "clusters"], rest].concat();
            self.cluster("local").kube(fleet::API_VERSION, &path)
        };
        let selector = format!("{}={}", fleet::ID_LABEL, cluster.id);
        let labelled =
            call(&[]).query("labelSelector", &selector).list::<Fleet>().await.none_on(&[ErrorKind::NoRoute])?;
        let found = match labelled.and_then(|mut list| list.pop()) {
            Some(found) => Some(found),
            // Rancher 2.5 names it after the id and sets no label.
            None => call(&[&cluster.id]).json().await.none_on(&[ErrorKind::NoRoute, ErrorKind::NotFound])?,
        };
        Ok(found.map(|found| found.status))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_registry_for_some_machines_is_not_the_clusters() {
        let config = |registry: &str| json!({"system-default-registry": registry});
        let windows = json!({"config": config("windows"), "machineLabelSelector": {"matchLabels": {"os": "windows"}}});
        let mut rke = json!({"machineSelectorConfig": [windows]});
        assert_eq!(provisioned_registry(&rke), None);
        rke["machineSelectorConfig"] = json!([windows, {"config": config("all")}]);
        assert_eq!(provisioned_registry(&rke), Some("all"));
        rke["machineGlobalConfig"] = config("global");
        assert_eq!(provisioned_registry(&rke), Some("global"));
    }
}
