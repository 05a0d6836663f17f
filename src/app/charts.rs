//! Chart archives, downloaded once for a cluster. Memory must not grow with the number of clusters, so
//! equal archives are kept once, and only one chart is unpacked at a time.

use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use crate::catalog::index::plan::{self, Selected};
use crate::helm::archive::{Archive, ArchiveError, Packed};
use crate::helm::local_chart::LocalChart;
use crate::rancher::action::Content;
use crate::shared::{PerKey, lock};
use crate::wait::{Failure, Waiter};

#[derive(PartialEq, Eq, Hash)]
struct Origin {
    cluster: String,
    repo: String,
    chart: String,
    version: String,
}

impl Origin {
    fn new(waiter: &Waiter, repo: &str, chart: &str, version: &str) -> Self {
        let [cluster, repo, chart, version] = [waiter.api().id, repo, chart, version].map(str::to_owned);
        Self { cluster, repo, chart, version }
    }
}

struct Unpacked {
    packed: Packed,
    archive: Arc<Archive>,
}

#[derive(Default)]
pub struct Cache {
    /// A refusal by the repository is kept too: each further try would send the catalog's password again.
    downloads: PerKey<Origin, OnceCell<Result<Packed, Failure>>>,
    distinct: Mutex<Vec<Packed>>,
    latest: tokio::sync::Mutex<Option<Unpacked>>,
}

impl Cache {
    pub async fn get(
        &self,
        waiter: &Waiter,
        selected: &Selected,
        local: Option<&LocalChart>,
    ) -> Result<Packed, Failure> {
        if let Some(local) = local {
            return Ok(self.shared_copy(local.packed.to_vec()));
        }
        let (chart, version) = (&selected.chart.name, &selected.chart.version);
        let slot = self.downloads.get(Origin::new(waiter, &selected.repo.metadata.name, chart, version));
        let fetch = || async {
            let downloaded = plan::download(waiter, selected).await?;
            Ok(downloaded.map(|bytes| self.shared_copy(bytes)))
        };
        waiter.until(format!("the archive of chart {chart} {version}"), || slot.get_or_try_init(fetch)).await?.clone()
    }

    /// The chart of `content`, if this run has downloaded it already.
    pub fn at_hand(&self, waiter: &Waiter, content: &Content) -> Option<Packed> {
        let slot = self.downloads.get(Origin::new(waiter, &content.repo, &content.chart_name, &content.version));
        slot.get()?.as_ref().ok().cloned()
    }

    fn shared_copy(&self, bytes: Vec<u8>) -> Packed {
        let mut distinct = lock(&self.distinct);
        distinct.iter().find(|known| ***known == bytes).cloned().unwrap_or_else(|| {
            let packed = Packed::from(bytes);
            distinct.push(packed.clone());
            packed
        })
    }

    /// Runs `work` on the unpacked chart, away from the threads that serve requests.
    pub async fn examine<T: Send + 'static>(
        &self,
        packed: &Packed,
        work: impl FnOnce(&Archive) -> Result<T, ArchiveError> + Send + 'static,
    ) -> Result<T, ArchiveError> {
        let mut latest = self.latest.lock().await;
        let known = latest.take().filter(|latest| Arc::ptr_eq(&latest.packed, packed)).map(|latest| latest.archive);
        let bytes = packed.clone();
        let task = tokio::task::spawn_blocking(move || {
            let archive = known.map_or_else(|| Archive::unpack(&bytes).map(Arc::new), Ok)?;
            work(&archive).map(|result| (archive, result))
        });
        let (archive, result) = task.await.unwrap_or(Err(ArchiveError::Damaged))?;
        *latest = Some(Unpacked { packed: packed.clone(), archive });
        Ok(result)
    }
}
