//! What all resources of one provider configuration share within a run.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::cluster::{Cluster, Trouble};
use super::{Failure, Waiter};
use crate::rancher::Client;
use crate::rancher::management::{ClusterInfo, Projects, Settings};
use crate::shared::PerKey;

pub struct Server {
    pub client: Client,
    /// The provider's `timeout`.
    pub timeout: Duration,
    pub(super) stop: CancellationToken,
    /// Set while Rancher itself does not answer.
    pub(super) trouble: Mutex<Option<Trouble>>,
    operations_per_cluster: usize,
    clusters: PerKey<String, Cluster>,
    settings: OnceCell<Settings>,
}

impl Server {
    pub fn new(client: Client, timeout: Duration, operations_per_cluster: usize, stop: CancellationToken) -> Self {
        let (trouble, clusters, settings) = Default::default();
        Self { client, timeout, stop, trouble, operations_per_cluster, clusters, settings }
    }

    pub(super) fn cluster(&self, id: &str) -> Arc<Cluster> {
        self.clusters.get_or(id.to_owned(), || Cluster::new(id, self.operations_per_cluster))
    }
}

/// What an install needs to know about its cluster.
#[derive(Clone, Debug)]
pub struct Facts {
    pub cluster: ClusterInfo,
    pub projects: Projects,
    pub settings: Settings,
    /// The cluster's own registry or else the server's; `None` where the token can read neither.
    pub registry: Option<String>,
}

impl Waiter {
    /// Read once in a run.
    pub async fn settings(&self) -> Result<&Settings, Failure> {
        let read = || async { Ok(self.server.settings.get_or_try_init(|| self.server.client.settings()).await?) };
        self.until("Rancher's settings", read).await
    }

    /// Read once in a run for each cluster.
    pub async fn facts(&self) -> Result<&Facts, Failure> {
        let settings = self.settings().await?;
        let client = &self.server.client;
        let gather = || async {
            let cluster = self.cluster.look_up(&self.server).await?;
            let (projects, registry) =
                tokio::try_join!(client.projects(&cluster.id), client.cluster_registry(&cluster))?;
            let registry = registry.or_else(|| settings.registry.clone());
            Ok(Facts { cluster, projects, settings: settings.clone(), registry })
        };
        self.until("the cluster's details", || self.cluster.facts.get_or_try_init(gather)).await
    }
}
