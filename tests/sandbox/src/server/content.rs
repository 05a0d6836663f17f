//! A repository's links: its index, and its charts.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::call::Call;
use super::reply::{self, Failure};
use crate::chart::Archive;
use crate::constraint::{Constraint, SemVer};
use crate::controllers::index::Index;
use crate::kube::{name, text};
use crate::net::{self, Response};
use crate::{Version, tools};

pub(super) async fn link(call: &Call, repo: &Value, link: &str) -> Result<Response, Failure> {
    if link == "index" {
        let index = index(call, repo)?;
        let url = format!("{}/catalog.cattle.io.clusterrepos/{}", call.steve_root(), name(repo));
        let filter = Filter::requested(call);
        let rendered = tokio::task::spawn_blocking(move || render(&index, &url, filter.as_ref())).await;
        return Ok(net::response(200, "application/json", rendered.map_err(Failure::server)?));
    }
    let chart = call.query("chartName").filter(|it| !it.is_empty()).ok_or_else(|| Failure::new(404, "NotFound", ""))?;
    let bytes = fetch(call, repo, &chart, &call.query("version").unwrap_or_default()).await?;
    if link == "chart" {
        return Ok(net::response(200, "application/gzip", bytes));
    }
    Ok(reply::json(200, &info(Archive::unpack(&bytes).map_err(Failure::server)?)))
}

/// A chart's archive, found through the unfiltered index.
pub(super) async fn fetch(call: &Call, repo: &Value, chart: &str, version: &str) -> Result<Vec<u8>, Failure> {
    let index = index(call, repo)?;
    let entry = index.find(call.world.version, chart, version).map_err(Failure::server)?;
    index.archive(&call.world, repo, entry).await.map_err(Failure::server)
}

fn index(call: &Call, repo: &Value) -> Result<Arc<Index>, Failure> {
    let config_map = text(repo, "/status/indexConfigMapName");
    let index = call.world.state().indexes.get(config_map).cloned();
    index.ok_or_else(|| Failure::server(format!("configmaps \"{config_map}\" not found")))
}

struct Filter {
    rancher: SemVer,
    kubernetes: SemVer,
}

impl Filter {
    /// `None` if the caller skips the filter, or the server is a development build.
    fn requested(call: &Call) -> Option<Self> {
        let option = |key| call.query(key).filter(|_| call.world.version > Version::V2_6);
        if option("skipFilter").is_some_and(|skip| skip == "true") {
            return None;
        }
        let rancher = SemVer::parse(&call.world.state().settings["server-version"].value)?;
        let kubernetes = SemVer::parse(option("k8sVersion").as_deref().unwrap_or(tools::KUBERNETES_VERSION))?;
        Some(Self { rancher, kubernetes })
    }

    fn keeps(&self, entry: &Value) -> bool {
        [
            (&entry["annotations"]["catalog.cattle.io/rancher-version"], &self.rancher),
            (&entry["annotations"]["catalog.cattle.io/kube-version"], &self.kubernetes),
            (&entry["kubeVersion"], &self.kubernetes),
        ]
        .iter()
        .all(|(constraint, version)| {
            constraint.as_str().and_then(Constraint::parse).is_none_or(|it| it.allows(version))
        })
    }
}

fn render(index: &Index, repo_url: &str, filter: Option<&Filter>) -> String {
    let mut entries = Map::new();
    for (chart, versions) in &index.entries {
        let relink = |entry: &Value| {
            let link = |link: &str| {
                let query = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs([("chartName", chart.as_str()), ("link", link), ("version", text(entry, "/version"))])
                    .finish();
                format!("{repo_url}?{query}")
            };
            let mut entry = entry.clone();
            entry["urls"] = json!([link("chart")]);
            if let Some(icon) = entry.get_mut("icon") {
                *icon = json!(link("icon"));
            }
            entry
        };
        let kept: Vec<_> =
            versions.iter().filter(|it| filter.is_none_or(|filter| filter.keeps(it))).map(relink).collect();
        if !kept.is_empty() {
            entries.insert(chart.clone(), Value::Array(kept));
        }
    }
    format!(r#"{{"apiVersion":"v1","generated":"{}","entries":{}}}"#, index.generated, Value::Object(entries))
}

fn info(archive: Archive) -> Value {
    let mut info = json!({"chart": archive.metadata});
    for (key, file) in [("values", "values.yaml"), ("questions", "questions.yaml")] {
        let parsed = archive.files.get(file).and_then(|bytes| serde_norway::from_slice::<Map<_, _>>(bytes).ok());
        if let Some(map) = parsed.filter(|map| !map.is_empty()) {
            info[key] = Value::Object(map);
        }
    }
    for (key, file) in [("readme", "README.md"), ("appReadme", "app-readme.md")] {
        if let Some(bytes) = archive.files.get(file) {
            info[key] = json!(String::from_utf8_lossy(bytes));
        }
    }
    info
}
