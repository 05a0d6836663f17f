use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use crate::helm::yaml;
use crate::plugin::Report;
use crate::provider::ids;
use crate::provider::input::{Check, Number, Text, known};
use crate::provider::lookup::Lookup;
use crate::provider::report::Explain;
use crate::provider::run::Run;
use crate::provider::schema::{self, NUMBER, STRING, cluster_id, computed, required, sensitive};
use crate::rancher::releases::Revisions;
use crate::release::{History, Location};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AppData {
    cluster_id: Text,
    name: Text,
    namespace: Text,
    id: Text,
    repo_name: Text,
    chart_name: Text,
    chart_version: Text,
    app_version: Text,
    revision: Number,
    status: Text,
    values: Text,
    notes: Text,
}

impl AppData {
    fn location(&self, diags: &mut Diagnostics) -> Location {
        Location {
            cluster: diags.word("cluster_id", &self.cluster_id),
            namespace: diags.name("namespace", &self.namespace, ids::NAMESPACE),
            name: diags.name("name", &self.name, ids::RELEASE),
        }
    }
}

#[async_trait]
impl Lookup for AppData {
    fn block() -> Block {
        let fields = [
            cluster_id(),
            required("name", STRING, "The release's name."),
            required("namespace", STRING, "The release's namespace."),
            computed("id", STRING, "`CLUSTER.NAMESPACE/NAME`."),
            computed("repo_name", STRING, "The catalog that it came from; null if the release does not say."),
            computed("chart_name", STRING, "The chart."),
            computed("chart_version", STRING, "The chart's version."),
            computed("app_version", STRING, "The chart's `appVersion`."),
            computed("revision", NUMBER, "Helm's newest revision."),
            computed("status", STRING, "Helm's status of that revision."),
            sensitive(computed(
                "values",
                STRING,
                "The values as YAML, without injected globals and what this provider sent as secret; null if the token \
                 cannot see them.",
            )),
            sensitive(computed(
                "notes",
                STRING,
                "The chart's rendered notes; null when they might hold a value that this provider sent as a secret.",
            )),
        ];
        schema::block("An installed Helm release, whoever installed it.", fields, vec![])
    }

    fn validate(&self, diags: &mut Diagnostics) {
        self.location(diags);
    }

    async fn read(self, run: &Run, diags: &mut Diagnostics) -> Option<Self> {
        let at = self.location(diags);
        let waiter = run.lookup(&at.cluster, format!("lookup of app {at}"));
        let history = History::wait(&waiter, &at, Revisions::All).await.explain(diags)?;
        let Some(newest) = history.installed() else {
            let detail =
                format!("There is no release {at}. If this run installs it, refer to its resource's `release_name`.");
            diags.fail("name", "Release not found", detail);
            return None;
        };
        Some(Self {
            id: known(&at.to_string()),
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
