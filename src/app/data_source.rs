use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::release::{ReleaseHistory, ReleaseId};
use crate::helm::yaml;
use crate::plugin::{Report, headline};
use crate::rancher::releases::Revisions;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::ids;
use crate::terraform::input::{Check, Number, Text, known};
use crate::terraform::report::Explain;
use crate::terraform::schema::{self, attributes, computed, required};
use crate::wait::Purpose;

attributes! {
    pub struct AppData {
        cluster_id: Text = schema::cluster_id(),
        name: Text = required("The name of the release."),
        namespace: Text = required("The namespace of the release."),
        id: Text = computed("The id, as `CLUSTER.NAMESPACE/NAME`."),
        repo_name: Text = computed(
            "The catalog that the chart came from. It is null if the release does not record that.",
        ),
        chart_name: Text = computed("The name of the chart."),
        chart_version: Text = computed("The version of the chart."),
        app_version: Text = computed("The `appVersion` of the chart."),
        revision: Number = computed("The number of the newest Helm revision."),
        status: Text = computed("Helm's status of that revision, such as `deployed` or `failed`."),
        values: Text = computed(
            "The values, as YAML. The `global` values that Rancher's UI adds are left out, and so are those that this \
             provider sent as secret. It is null if the token cannot read the values.",
        )
        .sensitive(),
        notes: Text = computed(
            "The chart's notes, as Helm rendered them. They are null if they might contain a value that this provider \
             sent as secret.",
        )
        .sensitive(),
    }
}

impl AppData {
    fn location(&self, diags: &mut Diagnostics) -> ReleaseId {
        ReleaseId {
            cluster: diags.word("cluster_id", &self.cluster_id),
            namespace: diags.name("namespace", &self.namespace, ids::NAMESPACE),
            name: diags.name("name", &self.name, ids::RELEASE),
        }
    }
}

#[async_trait]
impl DataSource for AppData {
    const TYPE_NAME: &'static str = "rancherapps_app";
    const DESCRIPTION: &'static str = "An installed Helm release. It need not have been installed by this provider.";

    fn validate(&self, diags: &mut Diagnostics) {
        self.location(diags);
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let release = self.location(diags);
        let waiter = provider.waiter(&release.cluster, format!("lookup of app {release}"), Purpose::Lookup);
        let history = ReleaseHistory::wait(&waiter, &release, Revisions::All).await.explain(diags)?;
        let Some(newest) = history.installed() else {
            let detail = format!(
                "There is no release {release}. If this run installs it, refer to its resource's `release_name`."
            );
            diags.fail(headline!("Release not found").on("name"), detail);
            return None;
        };
        Some(Self {
            id: known(&release.to_string()),
            repo_name: newest.repo().map(str::to_owned).into(),
            chart_name: known(&newest.chart.name),
            chart_version: known(&newest.chart.version),
            app_version: known(&newest.chart.app_version),
            revision: Value::Value(newest.number.into()),
            status: known(newest.status().as_str()),
            values: history.public_values().as_ref().map(yaml::to_text).into(),
            notes: if history.holds_secrets() { Value::Null } else { known(&newest.info.notes) },
            ..self
        })
    }
}
