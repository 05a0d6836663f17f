//! What the resources of one run share about a catalog, so that one more app costs no request for it.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::{Mutex as AsyncMutex, OnceCell};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::download::Retries;
use super::error::CatalogError;
use crate::helm::index::Index;
use crate::rancher::repo::{ChartInfo, ClusterRepo, IndexView};
use crate::shared::{PerKey, lock};
use crate::wait::Server;

/// How long a change to a catalog from outside this provider can go unseen.
const LIFETIME: Duration = Duration::from_secs(30);

/// Identifies one download of an index.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DownloadId {
    uid: String,
    time: Option<String>,
    url: String,
    commit: String,
    resource_version: String,
}

impl DownloadId {
    pub fn of(repo: &ClusterRepo) -> Self {
        Self {
            uid: repo.metadata.uid.clone(),
            time: repo.status.download_time.clone(),
            url: repo.status.url.clone(),
            commit: repo.status.commit.clone(),
            resource_version: repo.status.index_config_map_resource_version.clone(),
        }
    }
}

pub struct FetchedIndex {
    pub download: DownloadId,
    pub index: Result<Arc<Index>, CatalogError>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct ArchiveId {
    pub download: DownloadId,
    pub chart: String,
    pub version: String,
}

#[derive(Default)]
pub enum FetchedArchive {
    #[default]
    NotYet,
    Read(Arc<ChartInfo>),
    Failing {
        retries: Retries,
        message: String,
    },
}

/// The downloads that this run has asked for since the catalog began to fail.
pub struct DownloadRetries {
    pub retries: Retries,
    pub uid: String,
    /// A status for an earlier generation is from before the latest retry.
    pub generation: i64,
}

#[derive(Default)]
struct State {
    recent: Option<(ClusterRepo, Instant)>,
    writers: usize,
    changes: u64,
}

#[derive(Default)]
pub struct CatalogCache {
    state: Mutex<State>,
    /// Held while the ClusterRepo is read on behalf of all apps.
    pub reading: AsyncMutex<()>,
    index_for_cluster: AsyncMutex<Option<FetchedIndex>>,
    whole_index: AsyncMutex<Option<FetchedIndex>>,
    pub archives: PerKey<ArchiveId, AsyncMutex<FetchedArchive>>,
    /// Whether the run's one forced refresh was permitted, once it is done.
    pub refreshed: OnceCell<bool>,
    pub download_retries: AsyncMutex<Option<DownloadRetries>>,
    /// This run's plan changes the catalog, so its present index says nothing about the apply.
    pub change_is_planned: CancellationToken,
    /// When a plan first missed the catalog, or a chart in it.
    pub first_miss: OnceLock<Instant>,
}

/// By cluster, and then by name.
#[derive(Default)]
struct Catalogs(PerKey<String, PerKey<String, CatalogCache>>);

impl CatalogCache {
    pub fn of(server: &Server, cluster: &str, name: &str) -> Arc<Self> {
        server.shared::<Catalogs>().0.get(cluster.to_owned()).get(name.to_owned())
    }
    pub fn index(&self, view: IndexView) -> &AsyncMutex<Option<FetchedIndex>> {
        match view {
            IndexView::ForCluster => &self.index_for_cluster,
            IndexView::All => &self.whole_index,
        }
    }

    pub fn recent(&self) -> Option<ClusterRepo> {
        let state = lock(&self.state);
        state.recent.as_ref().filter(|(_, read)| read.elapsed() < LIFETIME).map(|(repo, _)| repo.clone())
    }

    /// Grows whenever a resource of this run begins or ends a write.
    pub fn changes(&self) -> u64 {
        lock(&self.state).changes
    }

    /// Keeps `repo`, unless it may have been written since `changes` was read.
    pub fn remember(&self, repo: &ClusterRepo, changes: u64) {
        let mut state = lock(&self.state);
        if state.changes == changes {
            state.recent = Some((repo.clone(), Instant::now()));
        }
    }

    pub fn is_being_written(&self) -> bool {
        lock(&self.state).writers > 0
    }

    pub fn begin_write(&self) {
        let mut state = lock(&self.state);
        *state = State { recent: None, writers: state.writers + 1, changes: state.changes + 1 };
    }

    pub fn end_write(&self) {
        let mut state = lock(&self.state);
        *state = State { recent: None, writers: state.writers - 1, changes: state.changes + 1 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_catalog_is_forgotten_at_a_write_and_with_time() {
        let (cache, repo) = (CatalogCache::default(), ClusterRepo::default());
        let before_the_write = cache.changes();
        cache.remember(&repo, before_the_write);
        assert!(cache.recent().is_some());
        cache.begin_write();
        cache.end_write();
        cache.remember(&repo, before_the_write);
        assert!(cache.recent().is_none());
        cache.remember(&repo, cache.changes());
        assert!(cache.recent().is_some());
        tokio::time::advance(LIFETIME).await;
        assert!(cache.recent().is_none());
    }
}
