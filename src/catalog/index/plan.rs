//! What a plan can find out about a cluster and a catalog. Nothing here writes, so no index is downloaded again.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::cache::CatalogCache;
use super::chart::{self, Query};
use super::download::{Fault, Indexing};
use super::error::CatalogError;
use super::repository;
use crate::helm::archive::is_packed;
use crate::helm::chart::Chart;
use crate::helm::index::near_names;
use crate::rancher::repo::{BUILT_IN_CATALOGS, ClusterRepo, IndexView};
use crate::rancher::server_version::ServerVersion;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Pending, Probe, Server, Waiter};

const PLANNING_TIME: Duration = Duration::from_secs(2);

/// The chart that a query selects at present.
pub struct Selected {
    pub chart: Chart,
    pub repo: ClusterRepo,
    /// This version says so, or the newest does, which by Helm's rule speaks for all.
    pub is_deprecated: bool,
}

impl Selected {
    pub fn without_catalog(chart: &Chart) -> Self {
        Self { chart: chart.clone(), repo: ClusterRepo::default(), is_deprecated: chart.deprecated }
    }
}

/// Whether this run creates or changes the catalog, so that its present index says nothing about the apply.
pub fn is_changing(server: &Server, cluster: &str, repo: &str) -> bool {
    let cache = CatalogCache::of(server, cluster, repo);
    cache.is_being_written() || cache.change_is_planned.is_cancelled()
}

/// As [`is_changing`], after the CLI has had a moment to plan the catalog. An app that names its catalog by a literal
/// string may be planned before it. Only a message depends on this, and all apps of a catalog share the moment.
pub async fn will_change(waiter: &Waiter, repo: &str) -> bool {
    let cache = repository::cache(waiter, repo);
    let deadline = *cache.first_miss.get_or_init(Instant::now) + PLANNING_TIME;
    timeout_at(deadline, cache.change_is_planned.cancelled()).await.is_ok()
}

/// What [`chart::resolve`] would give if the catalog stayed as it is.
pub async fn select(waiter: &Waiter, query: &Query) -> Result<Selected, Failure> {
    let server = &waiter.settings().await?.version;
    let waiting_for = format!("catalog {}", query.repo);
    let repo = waiter.until(&waiting_for, || catalog(waiter, &query.repo, server)).await?;
    let entry = waiter.until(&waiting_for, || chart::listed(waiter, &repo, query, server, " at present")).await?;
    let index = waiter.until(&waiting_for, || repository::shared_index(waiter, &repo, IndexView::ForCluster)).await?;
    let is_deprecated = entry.deprecated || index.versions(&query.chart).first().is_some_and(|new| new.deprecated);
    // An OCI index has only the names of most versions.
    let chart = if repo.spec.settings.is_oci() { chart::choose(waiter, &repo, query).await? } else { None };
    Ok(Selected { chart: chart.unwrap_or(entry), repo, is_deprecated })
}

/// One try to get the chart's archive. The inner error is the repository's answer to Rancher.
pub async fn download(waiter: &Waiter, selected: &Selected) -> Probe<Result<Vec<u8>, Failure>> {
    let Selected { repo, chart, .. } = selected;
    let message = match waiter.api().chart_archive(&repo.metadata.name, &chart.name, &chart.version).await {
        Ok(bytes) if is_packed(&bytes) => return Ok(Ok(bytes)),
        // Rancher passes an error page on as it is. This is what it says when it has to unpack one itself.
        Ok(_) => "gzip: invalid header".to_owned(),
        Err(error) if error.is_from_repository() => error.message,
        Err(error) => return Err(error.into()),
    };
    Ok(Err(super::archive::failure(repo, chart, Fault::of(&message, repo)).into()))
}

async fn catalog(waiter: &Waiter, name: &str, server: &ServerVersion) -> Probe<ClusterRepo> {
    let Some(repo) = repository::read_shared(waiter, name, server).await? else {
        if BUILT_IN_CATALOGS.contains(&name) {
            return Pending::uncertain("Rancher has not created it yet").not_ready();
        }
        let others = waiter.api().repos().await.none_on(&[ErrorKind::Forbidden])?.unwrap_or_default();
        let near = near_names(name, others.iter().map(|other| other.metadata.name.as_str()));
        return Err(CatalogError::Missing { repo: name.to_owned(), near }.into());
    };
    match repository::indexing(&repo, server, waiter.server.client.now()) {
        _ if repository::is_usable(waiter, &repo, server) => Ok(repo),
        Indexing::Disabled => Err(CatalogError::Disabled(name.to_owned()).into()),
        Indexing::Failed(message) => {
            Err(CatalogError::Download { repo: name.to_owned(), fault: Fault::of(&message, &repo), message }.into())
        }
        Indexing::Current | Indexing::Running => Pending::expected("Rancher is downloading its index").not_ready(),
    }
}
