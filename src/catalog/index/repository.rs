//! The catalog gate: open when Rancher serves an index for the catalog.

use std::sync::Arc;
use std::time::Duration;

use super::cache::{CatalogCache, DownloadId, DownloadRetries, FetchedIndex};
use super::download::{self, Fault, Next, Retries, force_time};
pub use super::download::{Indexing, indexing};
use super::error::{CatalogError, INDEX_IS_CUT};
use crate::helm::index::Index;
use crate::plugin::{Message, headline};
use crate::rancher::repo::{ClusterRepo, IndexView};
use crate::rancher::server_version::{INDEX_LIMIT, ServerVersion};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Clock, Failure, NotReady, Pending, Probe, Server, Waiter};

const ABSENT_ADVICE: &str = "If this run creates the catalog, refer to it (repo_name = rancherapps_catalog.NAME.name) so that \
     Terraform creates it first. Otherwise the waiting apps can use up `-parallelism`, and it is never created.";
/// Rancher gives up a download after this time.
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(30);

/// Held while a resource writes a catalog. Apps wait for the write on their own `timeouts`, and then read it afresh.
pub struct Expected(Arc<CatalogCache>);

impl Expected {
    pub fn announce(waiter: &Waiter, name: &str) -> Self {
        let cache = cache(waiter, name);
        cache.begin_write();
        Self(cache)
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        self.0.end_write();
    }
}

/// Which index opens the gate.
#[derive(Clone, Copy, PartialEq)]
pub enum Accept {
    /// The latest download must have succeeded.
    Latest,
    /// An earlier one will do, with a warning.
    Served,
}

pub fn cache(waiter: &Waiter, name: &str) -> Arc<CatalogCache> {
    CatalogCache::of(&waiter.server, waiter.api().id, name)
}

/// Keeps the plans of apps from judging their charts by an index that the apply replaces.
pub fn note_planned_change(server: &Server, cluster: &str, name: &str) {
    CatalogCache::of(server, cluster, name).change_is_planned.cancel();
}

/// Whether charts can be taken from `repo` without waiting.
pub fn is_usable(waiter: &Waiter, repo: &ClusterRepo, server: &ServerVersion) -> bool {
    match indexing(repo, server, waiter.server.client.now()) {
        Indexing::Current => true,
        // A failed download writes a new address into the status, though the index is still the old address's.
        Indexing::Failed(_) => download::serves_its_source(repo) && cache(waiter, &repo.metadata.name).changes() == 0,
        Indexing::Disabled | Indexing::Running => false,
    }
}

/// Ready when `repo` needs no more waiting.
pub async fn probe(waiter: &Waiter, repo: &ClusterRepo, server: &ServerVersion, accept: Accept) -> Probe<()> {
    let name = &repo.metadata.name;
    match indexing(repo, server, waiter.server.client.now()) {
        Indexing::Current | Indexing::Disabled => {
            *cache(waiter, name).download_retries.lock().await = None;
            Ok(())
        }
        Indexing::Running => downloading(name),
        Indexing::Failed(message) if accept == Accept::Served && is_usable(waiter, repo, server) => {
            let detail = format!(
                "The latest download of the catalog {name:?} failed: {message}\n\nRancher still serves the index that \
                 it downloaded earlier, and that one was used. It may lack newer chart versions."
            );
            waiter.warn(Message::new(headline!("Catalog index may be out of date"), detail));
            Ok(())
        }
        Indexing::Failed(message) => retry_download(waiter, repo, server, message).await,
    }
}

fn downloading<T>(name: &str) -> Probe<T> {
    Pending::new(Clock::Retry, format!("Rancher is downloading the index of {name}")).not_ready()
}

/// Asks for another download when one is due, since Rancher would wait minutes.
async fn retry_download(waiter: &Waiter, repo: &ClusterRepo, server: &ServerVersion, message: String) -> Probe<()> {
    let (name, fault) = (&repo.metadata.name, Fault::of(&message, repo));
    let why = format!("the download of {name} fails: {message}");
    let is_cut = server.has(INDEX_LIMIT) && message.contains("failed to parse response");
    let message = if is_cut { format!("{message}.{INDEX_IS_CUT}") } else { message };
    let failure = CatalogError::Download { repo: name.clone(), fault, message };
    let pending = held_by(fault, why, failure.clone());
    // Any change of the spec would cancel Rancher's back-off.
    if fault == Fault::RateLimited && repo.status.next_retry_at.is_some() {
        return pending.not_ready();
    }
    let cache = cache(waiter, name);
    let mut slot = cache.download_retries.lock().await;
    slot.take_if(|earlier| earlier.retries.fault != fault || earlier.uid != repo.metadata.uid);
    let earlier = slot.get_or_insert_with(|| DownloadRetries {
        retries: Retries::new(fault),
        uid: repo.metadata.uid.clone(),
        generation: 0,
    });
    if repo.metadata.generation < earlier.generation {
        return pending.not_ready();
    }
    let by_generation = download::reports_generations(repo, server);
    // An older server retries by itself, shows the old failure meanwhile, and drops a download if the spec changes.
    let result_delay = if by_generation { Duration::ZERO } else { LONGEST_DOWNLOAD };
    match (earlier.retries.next(result_delay), force_time(repo, waiter.server.client.now())) {
        _ if earlier.retries.is_overdue(waiter.server.limits.timeout) => return Err(failure.into()),
        (Next::GiveUp, _) => return Err(failure.into()),
        (Next::Retry, Some(time)) => {
            if by_generation || earlier.retries.count() == 0 {
                let asked = waiter
                    .api()
                    .force_update(name, &time)
                    .await
                    .none_on(&[ErrorKind::Forbidden, ErrorKind::NotFound])?;
                earlier.generation = repo.metadata.generation + i64::from(asked.is_some());
            }
            earlier.retries.note_retry();
        }
        (Next::Retry, None) | (Next::Wait, _) => {}
    }
    pending.not_ready()
}

/// A rate limit ends by itself, so it is waited for on the resource's clock.
pub fn held_by(fault: Fault, why: String, failure: CatalogError) -> Pending {
    let pending = if fault == Fault::RateLimited { Pending::expected(why) } else { Pending::uncertain(why) };
    pending.or_failing_with(failure)
}

fn absent<T>(cache: &CatalogCache) -> Probe<T> {
    if cache.is_being_written() {
        Pending::expected("it does not exist yet, but this run is creating it").not_ready()
    } else {
        Pending::uncertain("it does not exist").advising(ABSENT_ADVICE).not_ready()
    }
}

/// Reads the catalog, and shares it with the run's other resources if charts can be taken from it.
async fn read(waiter: &Waiter, name: &str, server: &ServerVersion) -> Probe<Option<ClusterRepo>> {
    let cache = cache(waiter, name);
    let changes = cache.changes();
    let repo = waiter.api().repo(name).await?;
    if let Some(usable) = repo.as_ref().filter(|repo| is_usable(waiter, repo, server)) {
        cache.remember(usable, changes);
    }
    Ok(repo)
}

/// The catalog as some resource of this run has recently read it.
pub async fn read_shared(waiter: &Waiter, name: &str, server: &ServerVersion) -> Probe<Option<ClusterRepo>> {
    let cache = cache(waiter, name);
    let _only_reader = cache.reading.lock().await;
    match cache.recent() {
        Some(repo) => Ok(Some(repo)),
        None => read(waiter, name, server).await,
    }
}

/// Waits until the catalog exists and its latest download has succeeded, or it is disabled.
pub async fn settled(waiter: &Waiter, name: &str) -> Result<ClusterRepo, Failure> {
    let (server, cache) = (&waiter.settings().await?.version, cache(waiter, name));
    let observe = || async {
        let Some(repo) = read(waiter, name, server).await? else { return absent(&cache) };
        probe(waiter, &repo, server, Accept::Latest).await?;
        if cache.changes() > 0 && repo.may_serve_oci_index_for_git() {
            return index_git_again(waiter, &repo).await;
        }
        Ok(repo)
    };
    waiter.wait_for(format!("catalog {name}")).woken_by(waiter.api().watch_repo(name)).until(observe).await
}

/// Rancher indexes a commit only if it is not the one in the status, and leaves that there while it indexes OCI.
async fn index_git_again(waiter: &Waiter, repo: &ClusterRepo) -> Probe<ClusterRepo> {
    let name = &repo.metadata.name;
    let Some(time) = force_time(repo, waiter.server.client.now()) else { return downloading(name) };
    if waiter.api().forget_indexed_commit(repo).await.none_on(&[ErrorKind::Forbidden])?.is_none() {
        return Err(CatalogError::IndexOfOtherKind(name.clone()).into());
    }
    waiter.api().force_update(name, &time).await?;
    downloading(name)
}

/// Waits until charts can be taken from the catalog.
pub async fn usable(waiter: &Waiter, name: &str) -> Result<ClusterRepo, Failure> {
    let (server, cache) = (&waiter.settings().await?.version, cache(waiter, name));
    let observe = || async {
        let Some(repo) = read_shared(waiter, name, server).await? else { return absent(&cache) };
        if cache.is_being_written() {
            return Pending::expected("this run is changing it").not_ready();
        }
        probe(waiter, &repo, server, Accept::Served).await?;
        enabled(waiter, repo, server).map_err(NotReady::from)
    };
    waiter.wait_for(format!("catalog {name}")).woken_by(waiter.api().watch_repo(name)).until(observe).await
}

pub fn enabled(waiter: &Waiter, repo: ClusterRepo, server: &ServerVersion) -> Result<ClusterRepo, Failure> {
    match indexing(&repo, server, waiter.server.client.now()) {
        Indexing::Disabled => Err(CatalogError::Disabled(repo.metadata.name).into()),
        _ => Ok(repo),
    }
}

/// A `forceUpdate` that makes every version of Rancher download `repo` again.
pub fn next_download_time(waiter: &Waiter, repo: &ClusterRepo) -> Probe<String> {
    let time = force_time(repo, waiter.server.client.now());
    time.ok_or_else(|| Pending::expected("it was downloaded within this second").into())
}

/// Has Rancher download the index again, once in a run. `false` if the token may not ask for that.
pub async fn refresh_once(waiter: &Waiter, name: &str) -> Result<bool, Failure> {
    let (server, cache) = (&waiter.settings().await?.version, cache(waiter, name));
    let request = || async {
        let Some(repo) = waiter.api().repo(name).await? else { return absent(&cache) };
        let now = waiter.server.client.now();
        // The gate decides when a failing download is tried again.
        if matches!(indexing(&repo, server, now), Indexing::Failed(_)) {
            return Ok(true);
        }
        let time = next_download_time(waiter, &repo)?;
        Ok(waiter.api().force_update(name, &time).await.none_on(&[ErrorKind::Forbidden])?.is_some())
    };
    let waiting_for = format!("a fresh index of catalog {name}");
    let refresh = cache.refreshed.get_or_try_init(|| waiter.until(&waiting_for, request));
    waiter.queue(&waiting_for, "Rancher is being asked for it", refresh).await?.copied()
}

/// As [`refresh_once`], and then waits for that download. `false` if the token may not ask for it.
pub async fn download_again(waiter: &Waiter, name: &str) -> Result<bool, Failure> {
    let was_asked = refresh_once(waiter, name).await?;
    if was_asked {
        settled(waiter, name).await?;
    }
    Ok(was_asked)
}

/// The index of `repo`, fetched once for each download.
pub async fn shared_index(waiter: &Waiter, repo: &ClusterRepo, view: IndexView) -> Probe<Arc<Index>> {
    let (name, download) = (&repo.metadata.name, DownloadId::of(repo));
    let cache = cache(waiter, name);
    let mut slot = cache.index(view).lock().await;
    slot.take_if(|fetched| fetched.download != download);
    if let Some(fetched) = slot.as_ref() {
        return Ok(fetched.index.clone()?);
    }
    let index = match waiter.api().index(name, view).await {
        Ok(index) => Ok(Arc::new(index)),
        Err(error) if error.is_too_large() => {
            Err(CatalogError::IndexTooLarge { repo: name.clone(), message: error.message })
        }
        Err(error) => return Err(error.into()),
    };
    *slot = Some(FetchedIndex { download, index: index.clone() });
    Ok(index?)
}

/// For an index that seems to have come from a replica that was behind.
pub async fn forget_index(waiter: &Waiter, repo: &ClusterRepo, view: IndexView) {
    *cache(waiter, &repo.metadata.name).index(view).lock().await = None;
}
