//! An app's identity, and its part in `terraform query`.

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::App;
use super::release::ReleaseId;
use super::release::overview::Manager;
use super::scope::ReleaseScope;
use crate::plugin::{Found, Identity, IdentityAttribute};
use crate::rancher::installed::ReleaseSummary;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::ids;
use crate::terraform::input::{Flag, Text, is_on, text};
use crate::terraform::listable::{self, Listable};
use crate::terraform::schema::{self, attributes, optional};

attributes! {
    pub struct Filter {
        cluster_id: Text = schema::cluster_id(),
        namespace: Text = ReleaseScope::namespace(),
        include_system: Flag = optional(
            "Also list the releases that are part of Rancher, RKE2 or K3s, and those that Fleet deploys. The default \
             is `false`.",
        ),
    }
}

fn found(scope: &ReleaseScope, release: &ReleaseSummary) -> Found {
    let ReleaseId { cluster, namespace, name } = scope.location_of(release);
    let (chart, status) = (&release.chart, release.status.as_str());
    Found {
        identity: listable::identity::<App>(&[&cluster, &namespace, &name]),
        display_name: format!("{namespace}/{name} ({} {}, {status})", chart.name, chart.version),
    }
}

#[async_trait]
impl Listable for App {
    type Filter = Filter;

    const LIST_DESCRIPTION: &'static str = "Lists the Helm releases in a cluster, for `terraform query`.";
    const IDENTITY: &'static [IdentityAttribute] = &[
        listable::CLUSTER_ID,
        IdentityAttribute { name: "namespace", description: "The namespace that the release is in." },
        IdentityAttribute { name: "name", description: "The name that the release has in Helm." },
    ];

    fn identity(&self) -> Option<Identity> {
        let values = [text(&self.cluster_id)?, text(&self.release_namespace)?, text(&self.release_name)?];
        Some(listable::identity::<Self>(&values))
    }

    fn import_id(diags: &mut Diagnostics, identity: &Identity) -> Option<String> {
        let release = ReleaseId {
            cluster: listable::part(diags, identity, "cluster_id", ids::CLUSTER)?.to_owned(),
            namespace: listable::part(diags, identity, "namespace", ids::NAMESPACE)?.to_owned(),
            name: listable::part(diags, identity, "name", ids::RELEASE)?.to_owned(),
        };
        Some(release.to_string())
    }

    fn validate_filter(diags: &mut Diagnostics, filter: &Filter) {
        ReleaseScope::check(diags, &filter.cluster_id, &filter.namespace);
    }

    async fn list(provider: &ConfiguredProvider, diags: &mut Diagnostics, filter: &Filter) -> Option<Vec<Found>> {
        let scope = ReleaseScope::check(diags, &filter.cluster_id, &filter.namespace);
        let mut releases = scope.releases(&scope.waiter(provider), diags).await?;
        releases.retain(|release| is_on(&filter.include_system) || Manager::of(release).is_none());
        Some(releases.iter().map(|release| found(&scope, release)).collect())
    }

    fn for_query(self) -> Self {
        Self {
            sensitive_values: Value::Null,
            notes: Value::Null,
            deployment_values: Value::Null,
            // In a configuration, these would override what later versions of the chart and the cluster say.
            annotations: Value::Null,
            system_default_registry: Value::Null,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_cannot_name_another_release_than_its_parts_say() {
        let id_of = |values: &[&str]| {
            let mut diags = Diagnostics::default();
            App::import_id(&mut diags, &listable::identity::<App>(values)).ok_or_else(|| diags.errors[0].detail.clone())
        };
        assert_eq!(id_of(&["local", "shop", "web.v2"]).unwrap(), "local.shop/web.v2");
        assert!(id_of(&["local", "a.shop", "web"]).unwrap_err().contains("in `namespace`"));
        assert!(id_of(&["local.shop/web", "shop", "web"]).unwrap_err().contains("in `cluster_id`"));
        assert!(id_of(&["local", "shop"]).unwrap_err().contains("it needs `name`"));
    }
}
