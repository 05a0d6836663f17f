use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::index::chart::{self, Query};
use super::index::{archive, repository};
use crate::helm::chart::Chart;
use crate::helm::yaml;
use crate::plugin::{Report, headline};
use crate::rancher::repo::{ClusterRepo, IndexView};
use crate::rancher::server_version;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Text, TextMap, is_on, known, text_map};
use crate::terraform::report::{self, Explain};
use crate::terraform::schema::{self, attributes, computed, optional, required};
use crate::wait::{Failure, Purpose, Waiter};

attributes! {
    pub struct ChartData {
        cluster_id: Text = schema::cluster_id(),
        repo_name: Text = required("The name of the catalog."),
        chart_name: Text = required("The name of the chart."),
        chart_version: Text = optional(
            "One version or a range, as in `rancherapps_app`. Without it, any stable version can be chosen.",
        ),
        refresh: Flag = optional(
            "Let Rancher download the catalog's index again first, so that a version that was just published is \
             found. This writes to the catalog, even during a plan, once for each catalog. The default is `false`.",
        ),
        id: Text = computed("The id, as `CLUSTER.CATALOG/CHART`."),
        resolved_version: Text = computed("The newest version that fits both `chart_version` and this cluster."),
        app_version: Text = computed("The `appVersion` of that version."),
        annotations: TextMap = computed("The annotations of that version."),
        default_values: Text = computed("The default values of that version, as YAML."),
        versions: Value<Vec<Listed>> = computed(
            "All versions, newest first. Before Rancher 2.8, only the compatible ones are listed. In an OCI catalog, \
             Rancher knows the `appVersion` and the constraints of only the newest tag. The other tags are listed as \
             compatible, and are checked when one of them is chosen.",
        ),
    }
}

attributes! {
    struct Listed {
        version: Text = computed("The version of the chart."),
        app_version: Text = computed("Its `appVersion`."),
        compatible: Flag = computed("Whether it fits the versions of Kubernetes and Rancher."),
        excluded_because: Text = computed(
            "If it is not compatible, the version that it needs and the version that is running.",
        ),
    }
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

async fn versions(waiter: &Waiter, repo: &ClusterRepo, resolved: &Chart) -> Result<Vec<Listed>, Failure> {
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
            Listed {
                version: known(&entry.version),
                app_version: known(&entry.app_version),
                compatible: compatible.into(),
                excluded_because: (!compatible).then(reason).into(),
            }
        };
        Ok(all.versions(&resolved.name).iter().map(describe).collect())
    };
    waiter.until(format!("the versions of chart {}", resolved.name), list).await
}

#[async_trait]
impl DataSource for ChartData {
    const TYPE_NAME: &'static str = "rancherapps_chart";
    const DESCRIPTION: &'static str = "A chart in a catalog, with the versions that fit the cluster. To have an app follow new versions, use \
         `resolved_version` as its `chart_version`.";

    fn validate(&self, diags: &mut Diagnostics) {
        self.query(diags);
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let (cluster, query) = self.query(diags);
        let id = format!("{cluster}.{}/{}", query.repo, query.chart);
        let waiter = provider.waiter(&cluster, format!("lookup of chart {id}"), Purpose::Lookup);
        if is_on(&self.refresh) && !repository::download_again(&waiter, &query.repo).await.explain(diags)? {
            let detail = format!(
                "The token may not change the catalog {:?}, so the index that Rancher downloaded earlier was used. Use \
                 the token of a cluster owner, or remove `refresh`.",
                query.repo
            );
            diags.warn(headline!("Catalog not refreshed").on("refresh"), detail);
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
