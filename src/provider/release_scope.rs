//! The arguments that say where to list releases, for `rancherapps_apps` and for `terraform query`.

use std::borrow::Cow;

use tf_provider::Diagnostics;

use super::ids;
use super::input::{Check, Text, text};
use super::report::{Explain, Headline};
use super::run::Run;
use super::schema::{Field, STRING, cluster_id, optional};
use crate::plugin::Report;
use crate::rancher::installed::ReleaseSummary;
use crate::readiness::Waiter;
use crate::release::Location;
use crate::release::overview::{self, ListError, UnreadableIndex};

pub struct ReleaseScope {
    cluster: String,
    namespace: Option<String>,
}

impl ReleaseScope {
    pub fn fields() -> [Field; 2] {
        let text = "List only the releases in this namespace. A project member's token needs it.";
        [cluster_id(), optional("namespace", STRING, text)]
    }

    pub fn check(diags: &mut Diagnostics, cluster_id: &Text, namespace: &Text) -> Self {
        diags.parsed("namespace", namespace, |name| ids::NAMESPACE.check(name));
        Self { cluster: diags.word("cluster_id", cluster_id), namespace: text(namespace).map(str::to_owned) }
    }

    pub fn waiter(&self, run: &Run) -> Waiter {
        run.lookup(&self.cluster, format!("list of apps in cluster {}", self.cluster))
    }

    pub async fn releases(&self, waiter: &Waiter, diags: &mut Diagnostics) -> Option<Vec<ReleaseSummary>> {
        let installed = overview::installed(waiter, self.namespace.as_deref()).await.explain(diags)?;
        for error in installed.unreadable {
            diags.warn("", "Release left out", format!("One release is not listed, because the provider {error}."));
        }
        Some(installed.releases)
    }

    pub fn location_of(&self, release: &ReleaseSummary) -> Location {
        Location { cluster: self.cluster.clone(), namespace: release.namespace.clone(), name: release.name.clone() }
    }
}

impl Headline for ListError {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        match self {
            Self::Wait(failure) => failure.headline(),
            Self::NeedsNamespace(_) => ("", "Token may not list all releases".into()),
        }
    }
}

impl Headline for UnreadableIndex {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        ("", "Latest versions not known".into())
    }
}
