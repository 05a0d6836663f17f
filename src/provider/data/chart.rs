use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::{AttributeType, Block};
use tf_provider::value::Value;

use crate::helm::chart::Chart;
use crate::helm::yaml;
use crate::plugin::Report;
use crate::provider::ids;
use crate::provider::input::{Check, Flag, Text, TextMap, is_on, known, text_map};
use crate::provider::lookup::Lookup;
use crate::provider::report::{self, Explain};
use crate::provider::run::Run;
use crate::provider::schema::{self, BOOL, STRING, cluster_id, computed, map_of, members, optional, required};
use crate::rancher::repo::{IndexView, Repo};
use crate::rancher::server_version;
use crate::readiness::chart::{self, Query};
use crate::readiness::{Failure, Waiter, archive, repository};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChartData {
    cluster_id: Text,
    repo_name: Text,
    chart_name: Text,
    chart_version: Text,
    refresh: Flag,
    id: Text,
    resolved_version: Text,
    app_version: Text,
    annotations: TextMap,
    default_values: Text,
    versions: Value<Vec<Listed>>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    version: String,
    app_version: String,
    compatible: bool,
    excluded_because: Option<String>,
}

impl ChartData {
    fn query(&self, diags: &mut Diagnostics) -> (String, Query) {
        let query = Query {
            repo: diags.name("repo_name", &self.repo_name, ids::OBJECT),
            chart: diags.word("chart_name", &self.chart_name),
            version: diags.parsed("chart_version", &self.chart_version, str::parse).unwrap_or_default(),
        };
        (diags.word("cluster_id", &self.cluster_id), query)
    }
}

async fn versions(waiter: &Waiter, repo: &Repo, resolved: &Chart) -> Result<Vec<Listed>, Failure> {
    let server = &waiter.settings().await?.version;
    let list = || async {
        let widest = if server.has(server_version::UNFILTERED_INDEX) { IndexView::All } else { IndexView::ForCluster };
        let fitting = repository::shared_index(waiter, repo, IndexView::ForCluster).await?;
        let all = repository::shared_index(waiter, repo, widest).await?;
        let platform = chart::platform(waiter, server).await?;
        let describe = |entry: &Chart| {
            let entry = if entry.version == resolved.version { resolved } else { entry };
            let compatible = fitting.versions(&resolved.name).iter().any(|fit| fit.version == entry.version);
            let reason = || entry.exclusion(&platform).unwrap_or_else(|| "hidden by Rancher".to_owned());
            let (version, app_version) = (entry.version.clone(), entry.app_version.clone());
            Listed { version, app_version, compatible, excluded_because: (!compatible).then(reason) }
        };
        Ok(all.versions(&resolved.name).iter().map(describe).collect())
    };
    waiter.until(format!("the versions of chart {}", resolved.name), list).await
}

#[async_trait]
impl Lookup for ChartData {
    fn block() -> Block {
        let listed = members([
            computed("version", STRING, "The chart version."),
            computed("app_version", STRING, "Its `appVersion`."),
            computed("compatible", BOOL, "Whether it fits this cluster and this Rancher."),
            computed("excluded_because", STRING, "If not, the constraint and the real version."),
        ]);
        let fields = [
            cluster_id(),
            required("repo_name", STRING, "The catalog."),
            required("chart_name", STRING, "The chart."),
            optional("chart_version", STRING, "Exact, short or a range, as on an app; unset for any stable version."),
            optional(
                "refresh",
                BOOL,
                "Have Rancher download the catalog's index again first, so that a version that was just published is \
                 seen. This writes to the catalog, even during a plan, once for each catalog in a run. Default `false`.",
            ),
            computed("id", STRING, "`CLUSTER.CATALOG/CHART`."),
            computed("resolved_version", STRING, "The newest version that fits `chart_version` and this cluster."),
            computed("app_version", STRING, "That version's `appVersion`."),
            computed("annotations", map_of(STRING), "That version's annotations."),
            computed("default_values", STRING, "That version's default values, as YAML."),
            computed(
                "versions",
                AttributeType::AttributeList(listed),
                "All versions, newest first. Before Rancher 2.8, only the compatible ones can be listed. For an OCI \
                 catalog, Rancher knows `app_version` and the constraints of only the newest tag; the others are listed \
                 as compatible, and are checked when one is resolved.",
            ),
        ];
        let text = "A chart in a catalog, checked against the real cluster. Give `resolved_version` to an app to have \
             it follow new versions.";
        schema::block(text, fields, vec![])
    }

    fn validate(&self, diags: &mut Diagnostics) {
        self.query(diags);
    }

    async fn read(self, run: &Run, diags: &mut Diagnostics) -> Option<Self> {
        let (cluster, query) = self.query(diags);
        let id = format!("{cluster}.{}/{}", query.repo, query.chart);
        let waiter = run.lookup(&cluster, format!("lookup of chart {id}"));
        if is_on(&self.refresh) && !repository::download_again(&waiter, &query.repo).await.explain(diags)? {
            let detail = format!(
                "The token may not change the catalog {:?}, so the index that Rancher downloaded earlier was used. Use \
                 the token of a cluster owner, or remove `refresh`.",
                query.repo
            );
            diags.warn("refresh", "Catalog not refreshed", detail);
        }
        let resolved = chart::resolve(&waiter, &query).await;
        report::warn(diags, waiter.take_warnings());
        let (entry, repo) = resolved.explain(diags)?;
        let fetch = || archive::contents(&waiter, &repo, &entry);
        let info = waiter.until(format!("the archive of chart {}", query.chart), fetch).await.explain(diags)?;
        Some(Self {
            id: known(&id),
            resolved_version: known(&entry.version),
            app_version: known(&info.chart.app_version),
            annotations: text_map(info.chart.annotations.clone()),
            default_values: Value::Value(yaml::to_text(&info.values)),
            versions: Value::Value(versions(&waiter, &repo, &entry).await.explain(diags)?),
            ..self
        })
    }
}
