//! The arguments that say where to list releases, for `rancherapps_apps` and for `terraform query`.

use tf_provider::Diagnostics;

use super::release::{ReleaseId, overview};
use crate::plugin::{Report, headline};
use crate::rancher::installed::ReleaseSummary;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::ids;
use crate::terraform::input::{Check, Text, text};
use crate::terraform::report::Explain;
use crate::terraform::schema::{Declare, optional};
use crate::wait::{Purpose, Waiter};

pub struct ReleaseScope {
    cluster: String,
    namespace: Option<String>,
}

impl ReleaseScope {
    pub fn namespace() -> Declare<String> {
        optional("List only the releases in this namespace. With the token of a project member, you must set it.")
    }

    pub fn check(diags: &mut Diagnostics, cluster_id: &Text, namespace: &Text) -> Self {
        diags.parsed("namespace", namespace, |name| ids::NAMESPACE.check(name));
        Self { cluster: diags.word("cluster_id", cluster_id), namespace: text(namespace).map(str::to_owned) }
    }

    pub fn waiter(&self, provider: &ConfiguredProvider) -> Waiter {
        provider.waiter(&self.cluster, format!("list of apps in cluster {}", self.cluster), Purpose::Lookup)
    }

    pub async fn releases(&self, waiter: &Waiter, diags: &mut Diagnostics) -> Option<Vec<ReleaseSummary>> {
        let installed = overview::installed(waiter, self.namespace.as_deref()).await.explain(diags)?;
        for error in installed.unreadable {
            diags.warn(
                headline!("Release left out"),
                format!("One release is not listed, because the provider {error}."),
            );
        }
        Some(installed.releases)
    }

    pub fn location_of(&self, release: &ReleaseSummary) -> ReleaseId {
        ReleaseId { cluster: self.cluster.clone(), namespace: release.namespace.clone(), name: release.name.clone() }
    }
}
