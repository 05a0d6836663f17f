use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::{AttributeType, Block};
use tf_provider::value::Value;

use crate::provider::input::Text;
use crate::provider::lookup::Lookup;
use crate::provider::release_scope::ReleaseScope;
use crate::provider::report::{self, Explain};
use crate::provider::run::Run;
use crate::provider::schema::{self, NUMBER, STRING, computed, members};
use crate::rancher::installed::ReleaseSummary;
use crate::release::overview::{self, Manager, Offer};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AppsData {
    cluster_id: Text,
    namespace: Text,
    apps: Value<Vec<Listed>>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    id: String,
    namespace: String,
    name: String,
    repo_name: Option<String>,
    chart_name: String,
    resolved_version: String,
    latest_version: Option<String>,
    app_version: String,
    revision: u32,
    status: String,
    managed_by: Option<String>,
}

impl Listed {
    fn new(scope: &ReleaseScope, release: ReleaseSummary, offer: Option<Offer>) -> Self {
        Self {
            id: scope.location_of(&release).to_string(),
            managed_by: Manager::of(&release).map(|manager| manager.as_str().to_owned()),
            namespace: release.namespace,
            name: release.name,
            repo_name: release.repo.or_else(|| offer.as_ref().map(|offer| offer.repo.clone())),
            chart_name: release.chart.name,
            resolved_version: release.chart.version,
            latest_version: offer.map(|offer| offer.latest_version),
            app_version: release.chart.app_version,
            revision: release.revision,
            status: release.status.as_str().to_owned(),
        }
    }
}

#[async_trait]
impl Lookup for AppsData {
    fn block() -> Block {
        let listed = members([
            computed("id", STRING, "`CLUSTER.NAMESPACE/NAME`, as an `import` block takes it."),
            computed("namespace", STRING, "The release's namespace."),
            computed("name", STRING, "The release's name."),
            computed(
                "repo_name",
                STRING,
                "The catalog that it came from. If the release does not say, it is the only catalog that has this \
                 version of the chart, or else null.",
            ),
            computed("chart_name", STRING, "The chart."),
            computed("resolved_version", STRING, "The chart version of the newest revision."),
            computed(
                "latest_version",
                STRING,
                "The newest stable version in that catalog that fits the cluster, or `resolved_version` if none is \
                 newer. It is null if the catalog is not known or no longer has the chart.",
            ),
            computed("app_version", STRING, "The installed chart's `appVersion`."),
            computed("revision", NUMBER, "Helm's newest revision."),
            computed("status", STRING, "Helm's status of that revision, such as `deployed` or `failed`."),
            computed(
                "managed_by",
                STRING,
                "`rancher` for a part of Rancher, RKE2 or K3s, and `fleet` for a release that Fleet deploys. Do not \
                 import these. It is null for all other releases.",
            ),
        ]);
        let apps =
            computed("apps", AttributeType::AttributeList(listed), "The releases, by namespace and then by name.");
        let text = "The Helm releases in a cluster, whoever installed them, and the newest version of each one's chart. \
             It holds no values.";
        schema::block(text, ReleaseScope::fields().into_iter().chain([apps]), vec![])
    }

    fn validate(&self, diags: &mut Diagnostics) {
        ReleaseScope::check(diags, &self.cluster_id, &self.namespace);
    }

    async fn read(self, run: &Run, diags: &mut Diagnostics) -> Option<Self> {
        let scope = ReleaseScope::check(diags, &self.cluster_id, &self.namespace);
        let waiter = scope.waiter(run);
        let releases = scope.releases(&waiter, diags).await?;
        let offers = overview::offers(&waiter, &releases).await.explain(diags)?;
        report::warn(diags, offers.unreadable);
        let with_offers = releases.into_iter().zip(offers.for_releases);
        let apps = with_offers.map(|(release, offer)| Listed::new(&scope, release, offer)).collect();
        Some(Self { apps: Value::Value(apps), ..self })
    }
}
