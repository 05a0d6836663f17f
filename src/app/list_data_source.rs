use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::release::overview::{self, Manager, Offer};
use super::scope::ReleaseScope;
use crate::rancher::installed::ReleaseSummary;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::input::{Number, Text};
use crate::terraform::report::{self, Explain};
use crate::terraform::schema::{self, attributes, computed};

attributes! {
    pub struct AppsData {
        cluster_id: Text = schema::cluster_id(),
        namespace: Text = ReleaseScope::namespace(),
        apps: Value<Vec<Listed>> = computed("The releases, sorted by namespace and then by name."),
    }
}

attributes! {
    struct Listed {
        id: Text = computed("The id for an `import` block, as `CLUSTER.NAMESPACE/NAME`."),
        namespace: Text = computed("The namespace of the release."),
        name: Text = computed("The name of the release."),
        repo_name: Text = computed(
            "The catalog that the chart came from. If the release does not record that, it is the only catalog that \
             has this version of the chart, or else null.",
        ),
        chart_name: Text = computed("The name of the chart."),
        resolved_version: Text = computed("The chart version of the newest revision."),
        latest_version: Text = computed(
            "The newest stable version in that catalog that fits the cluster, or `resolved_version` if none is newer. \
             It is null if the catalog is not known, or no longer has the chart.",
        ),
        app_version: Text = computed("The `appVersion` of the installed chart."),
        revision: Number = computed("The number of the newest Helm revision."),
        status: Text = computed("Helm's status of that revision, such as `deployed` or `failed`."),
        managed_by: Text = computed(
            "It is `rancher` for a part of Rancher, RKE2 or K3s, and `fleet` for a release that Fleet deploys. Do not \
             import these. It is null for all other releases.",
        ),
    }
}

impl Listed {
    fn new(scope: &ReleaseScope, release: ReleaseSummary, offer: Option<Offer>) -> Self {
        Self {
            id: scope.location_of(&release).to_string().into(),
            managed_by: Manager::of(&release).map(|manager| manager.as_str().to_owned()).into(),
            namespace: release.namespace.into(),
            name: release.name.into(),
            repo_name: release.repo.or_else(|| offer.as_ref().map(|offer| offer.repo.clone())).into(),
            chart_name: release.chart.name.into(),
            resolved_version: release.chart.version.into(),
            latest_version: offer.map(|offer| offer.latest_version).into(),
            app_version: release.chart.app_version.into(),
            revision: Value::Value(release.revision.into()),
            status: release.status.as_str().to_owned().into(),
        }
    }
}

#[async_trait]
impl DataSource for AppsData {
    const TYPE_NAME: &'static str = "rancherapps_apps";
    const DESCRIPTION: &'static str = "All Helm releases in a cluster, and the newest version of each one's chart. It gives none of their \
         values.";

    fn validate(&self, diags: &mut Diagnostics) {
        ReleaseScope::check(diags, &self.cluster_id, &self.namespace);
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let scope = ReleaseScope::check(diags, &self.cluster_id, &self.namespace);
        let waiter = scope.waiter(provider);
        let releases = scope.releases(&waiter, diags).await?;
        let offers = overview::offers(&waiter, &releases).await.explain(diags)?;
        report::warn(diags, waiter.take_warnings());
        let with_offers = releases.into_iter().zip(offers);
        let apps = with_offers.map(|(release, offer)| Listed::new(&scope, release, offer)).collect();
        Some(Self { apps: Value::Value(apps), ..self })
    }
}
