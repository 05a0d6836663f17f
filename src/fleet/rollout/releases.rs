//! The Helm releases that Fleet's agents make, and reading them on the clusters themselves.
//!
//! Rights in Fleet give none on a cluster, and a cluster may be offline. So any cluster may be out of reach.

use std::collections::BTreeSet;
use std::fmt;

use futures::{StreamExt, stream};

use super::spec::{self, field};
use super::targets::Targets;
use super::workspace::Workspace;
use super::{FleetSnapshot, listing};
use crate::helm::record::Status;
use crate::helm::values::Values;
use crate::rancher::Optional;
use crate::rancher::fleet::{BUNDLE_ANNOTATION, ClusterGroup, FleetCluster, ID_LABEL};
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Obstacle, Purpose, Scope, Waiter};

pub const CLUSTERS_AT_ONCE: usize = 32;

/// Where one cluster has one Bundle.
#[derive(Clone, Debug)]
pub struct Release {
    /// Rancher's id.
    pub cluster: String,
    pub fleet_cluster: String,
    pub bundle: String,
    pub namespace: String,
    pub name: String,
    pub keeps_resources: bool,
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{} on {}", self.namespace, self.name, self.cluster)
    }
}

pub enum Reach<T> {
    Answered(T),
    /// The token has no rights there.
    Forbidden,
    Offline,
}

impl<T> Reach<T> {
    pub fn answer(self) -> Option<T> {
        match self {
            Self::Answered(answer) => Some(answer),
            Self::Forbidden | Self::Offline => None,
        }
    }
}

impl Release {
    /// `options` are the spec of the Bundle, or of its HelmOp. `None` if they do not select the cluster.
    pub fn on(
        cluster: &FleetCluster,
        groups: &[ClusterGroup],
        bundle: &str,
        options: &Values,
        targets: &Targets,
    ) -> Option<Self> {
        let options = options.filtered(is_about_release).merged(targets.options_for(cluster, groups)?);
        let (namespace, name) = spec::release(&options, bundle);
        Some(Self {
            cluster: cluster.labels.get(ID_LABEL).unwrap_or(&cluster.name).clone(),
            fleet_cluster: cluster.name.clone(),
            bundle: bundle.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            keeps_resources: field(&options, "keepResources") == true,
        })
    }

    /// All that the snapshot's Bundles have. `None` if the token may not list the workspace's clusters.
    pub async fn all(waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<Option<Vec<Self>>, Failure> {
        let FleetSnapshot { fleet_object, bundles, .. } = snapshot;
        let (own, of_bundles) =
            (Targets::of(&fleet_object.spec), Vec::from_iter(bundles.iter().map(|it| Targets::of(&it.spec.options))));
        let all_targets: Vec<_> = of_bundles.iter().chain([&own]).collect();
        let Some(Workspace { mut clusters, groups }) =
            Workspace::if_permitted(waiter, &fleet_object.metadata.namespace, &all_targets).await?
        else {
            return Ok(None);
        };
        clusters.retain(|cluster| own.selects(cluster, &groups));
        let mut releases = Vec::new();
        for (bundle, targets) in bundles.iter().zip(&of_bundles) {
            let options = bundle.spec.options.filtered(is_about_release);
            releases.extend(
                clusters.iter().filter_map(|it| Self::on(it, &groups, &bundle.metadata.name, &options, targets)),
            );
        }
        Ok(Some(releases))
    }

    /// A waiter that gives the cluster as long as a refresh would.
    pub fn quick_waiter(&self, waiter: &Waiter) -> Waiter {
        Waiter::new(&waiter.server, Scope::Cluster(&self.cluster), waiter.subject(), Purpose::Refresh)
    }

    /// The newest revision, whoever has made it. The answer is `None` if nothing is installed.
    pub async fn newest(&self, waiter: &Waiter) -> Result<Reach<Option<Revision>>, Failure> {
        let quick = self.quick_waiter(waiter);
        let read = || async { Ok(quick.api().newest_revision(&self.namespace, &self.name).await.if_permitted()?) };
        Ok(match quick.until(format!("release {}", self.name), read).await {
            Ok(Some(newest)) => Reach::Answered(newest.filter(|newest| newest.status() != Status::Uninstalled)),
            Ok(None) => Reach::Forbidden,
            Err(Failure::TimedOut(report)) if report.obstacle == Obstacle::Rights => Reach::Forbidden,
            Err(interrupt @ Failure::Interrupted(_)) => return Err(interrupt),
            Err(_) => Reach::Offline,
        })
    }

    /// Whether this release's Bundle has made `revision`.
    pub fn has_made(&self, revision: &Revision) -> bool {
        revision.chart.annotations.get(BUNDLE_ANNOTATION) == Some(&self.bundle)
    }
}

fn is_about_release(path: &crate::helm::values::KeyPath) -> bool {
    matches!(path.to_string().as_str(), "namespace" | "defaultNamespace" | "helm.releaseName" | "keepResources")
}

/// The ids of the clusters that Rancher has no connection to. Asking each of them would take long.
pub async fn disconnected(waiter: &Waiter) -> Result<BTreeSet<String>, Failure> {
    let list = || async { Ok(waiter.server.client.clusters().await.if_permitted()?.unwrap_or_default()) };
    let clusters = waiter.until("the list of clusters", list).await?;
    Ok(clusters.into_iter().filter(|cluster| cluster.state == "unavailable").map(|cluster| cluster.id).collect())
}

/// Reads the newest revision of each release, several at a time, and keeps what `look` makes of it.
pub async fn read_each<T: Send, Looked: Future<Output = Result<T, Failure>> + Send>(
    waiter: &Waiter,
    releases: Vec<Release>,
    look: impl Fn(Release, Option<Revision>) -> Looked + Sync,
) -> Result<Vec<(Release, Reach<T>)>, Failure> {
    let offline = if releases.is_empty() { BTreeSet::new() } else { disconnected(waiter).await? };
    let (offline, look) = (&offline, &look);
    let read = |release: Release| async move {
        let newest = if offline.contains(&release.cluster) { Reach::Offline } else { release.newest(waiter).await? };
        let reach = match newest {
            Reach::Answered(newest) => Reach::Answered(look(release.clone(), newest).await?),
            Reach::Forbidden => Reach::Forbidden,
            Reach::Offline => Reach::Offline,
        };
        Ok((release, reach))
    };
    let reads: Vec<_> = releases.into_iter().map(read).collect();
    stream::iter(reads).buffered(CLUSTERS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

/// The clusters of `releases`, each once.
pub fn clusters_of<'a>(releases: impl IntoIterator<Item = &'a Release>) -> String {
    listing(releases.into_iter().map(|release| &release.cluster).collect::<BTreeSet<_>>())
}
