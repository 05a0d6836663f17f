//! What all resources of one provider configuration share within a run.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Probe;
use super::cluster::Cluster;
use super::health::{ClusterHealth, ServerHealth};
use super::progress::Progress;
use crate::rancher::Client;
use crate::rancher::management::{ClusterInfo, Settings};
use crate::shared::{PerKey, PerType};

/// The provider's arguments that bound waiting and concurrency.
#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub refresh_timeout: Duration,
    pub operations_per_cluster: usize,
}

/// How often Rancher has refused its settings to the token.
#[derive(Default)]
pub struct Refusals {
    pub count: u32,
    pub latest: Option<Instant>,
}

#[derive(Default)]
pub struct SettingsCache {
    pub complete: OnceLock<Settings>,
    /// What can be found out while Rancher refuses its settings.
    pub partial: OnceLock<Settings>,
    /// Held while the settings are read.
    pub refusals: Mutex<Refusals>,
}

pub struct Server {
    pub client: Client,
    pub limits: Limits,
    pub stop: CancellationToken,
    pub settings: SettingsCache,
    pub progress: Progress,
    health: Arc<ServerHealth>,
    clusters: PerKey<String, Cluster>,
    shared: PerType,
}

impl Server {
    pub fn new(client: Client, limits: Limits, stop: CancellationToken) -> Self {
        Self {
            client,
            limits,
            stop,
            settings: SettingsCache::default(),
            progress: Progress::default(),
            health: Arc::default(),
            clusters: PerKey::default(),
            shared: PerType::default(),
        }
    }

    /// What the resources of one domain share within this run, such as a cache.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.get()
    }

    /// `None` if the CLI asks the provider to stop first.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(work).await
    }

    /// Rancher's object for a cluster, at most a few seconds old.
    pub async fn cluster_info(&self, id: &str) -> Probe<ClusterInfo> {
        self.cluster(id).health.look_up(&self.client).await
    }

    pub(super) fn cluster(&self, id: &str) -> Arc<Cluster> {
        self.clusters.get_or(id.to_owned(), || Cluster::new(id, ClusterHealth::new(id, self.health.clone())))
    }
}
