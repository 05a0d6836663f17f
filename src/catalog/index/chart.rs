//! The chart gate: finds the exact version to send, or says why there is none.

use super::archive;
use super::download::Fault;
use super::error::CatalogError;
use super::repository::{self, Accept};
use crate::helm::chart::{Chart, Platform};
use crate::helm::constraint::Requirement;
use crate::helm::index::{self, Index};
use crate::rancher::repo::{ClusterRepo, IndexView};
use crate::rancher::server_version::{self, ServerVersion};
use crate::rancher::{ErrorKind, Optional};
use crate::shared::PerKey;
use crate::wait::{Failure, Pending, Probe, Waiter};

const VERSIONS_SHOWN: usize = 8;
/// How many older OCI tags are fetched in search of one that fits the cluster.
const STUBS_TRIED: usize = 10;

/// A chart in a catalog.
#[derive(Clone, Debug)]
pub struct Query {
    pub repo: String,
    pub chart: String,
    pub version: Requirement,
}

/// Waits for the catalog, and returns the metadata of the newest version that fits the query and the cluster.
///
/// A miss forces one refresh of the index before it counts.
pub async fn resolve(waiter: &Waiter, query: &Query) -> Result<(Chart, ClusterRepo), Failure> {
    let server = &waiter.settings().await?.version;
    let repo = repository::usable(waiter, &query.repo).await?;
    if let Some(chart) = choose(waiter, &repo, query).await? {
        return Ok((chart, repo));
    }
    let was_refreshed = repository::refresh_once(waiter, &query.repo).await?;
    let (repo, note) = match repository::settled(waiter, &query.repo).await {
        Ok(repo) if was_refreshed => (repo, " in its freshly downloaded index"),
        Ok(repo) => (repo, " in its index, which this token may not refresh"),
        // In an air gap the download never works, and the mistake is more likely in the name.
        Err(failure) if matches!(failure.cause(), Some(CatalogError::Download { fault: Fault::Unavailable, .. })) => {
            (repo, " in its last index, and a newer one cannot be downloaded")
        }
        Err(failure) => return Err(failure),
    };
    let repo = repository::enabled(waiter, repo, server)?;
    let entry = waiter.until(waiting_for(query), || listed(waiter, &repo, query, server, note)).await?;
    let chart = choose(waiter, &repo, query).await?;
    Ok((chart.unwrap_or(entry), repo))
}

/// As [`resolve`], but if the query's catalog lacks the chart, takes it from the first other catalog that has it.
pub async fn resolve_in_any_catalog(waiter: &Waiter, query: &Query) -> Result<(Chart, ClusterRepo), Failure> {
    // A local chart has no catalog of its own.
    let own = match query.repo.as_str() {
        "" => Err(CatalogError::InNoCatalog(query.chart.clone()).into()),
        _ => resolve(waiter, query).await,
    };
    let miss = match own {
        Err(miss) if miss.cause().is_some_and(CatalogError::is_miss) => miss,
        result => return result,
    };
    let server = &waiter.settings().await?.version;
    let list = || async { Ok(waiter.api().repos().await.none_on(&[ErrorKind::Forbidden])?) };
    for repo in waiter.until("the list of catalogs", list).await?.unwrap_or_default() {
        if repo.metadata.name == query.repo || !repository::is_usable(waiter, &repo, server) {
            continue;
        }
        let query = Query { repo: repo.metadata.name.clone(), ..query.clone() };
        match choose(waiter, &repo, &query).await {
            Ok(Some(chart)) => {
                waiter.until(waiting_for(&query), || repository::probe(waiter, &repo, server, Accept::Served)).await?;
                return Ok((chart, repo));
            }
            Ok(None) => {}
            Err(failure) if matches!(failure.cause(), Some(CatalogError::IndexTooLarge { .. })) => {}
            Err(failure) => return Err(failure),
        }
    }
    Err(miss)
}

fn waiting_for(query: &Query) -> String {
    format!("chart {} in catalog {}", query.chart, query.repo)
}

/// By cluster.
#[derive(Default)]
struct KubernetesVersions(PerKey<String, tokio::sync::OnceCell<String>>);

pub async fn platform(waiter: &Waiter, server: &ServerVersion) -> Probe<Platform> {
    let known = waiter.server.shared::<KubernetesVersions>().0.get(waiter.api().id.to_owned());
    let kubernetes = known.get_or_try_init(|| waiter.api().kubernetes_version()).await?;
    Ok(Platform { kubernetes: kubernetes.clone(), rancher: server.text.clone() })
}

/// The best version in the present index. `None` if that lists nothing for the query.
pub async fn choose(waiter: &Waiter, repo: &ClusterRepo, query: &Query) -> Result<Option<Chart>, Failure> {
    let server = &waiter.settings().await?.version;
    let index =
        waiter.until(waiting_for(query), || repository::shared_index(waiter, repo, IndexView::ForCluster)).await?;
    let mut first_exclusion = None;
    for entry in index.candidates(&query.chart, &query.version).into_iter().take(STUBS_TRIED) {
        let chart = archive::metadata(waiter, repo, entry).await?;
        // Rancher has filtered every entry but the stubs, which name no constraints.
        if !archive::is_stub(repo, entry) || !server.filters_charts() {
            return Ok(Some(chart));
        }
        let platform = waiter.until("the cluster's version", || platform(waiter, server)).await?;
        let Some(why) = chart.exclusion(&platform) else { return Ok(Some(chart)) };
        let (chart, version) = (chart.name, chart.version);
        first_exclusion.get_or_insert(CatalogError::Incompatible { chart, version, why, offered: Vec::new() });
    }
    first_exclusion.map_or(Ok(None), |exclusion| Err(exclusion.into()))
}

/// The entry in the index for this cluster, or the reason why there is none.
pub async fn listed(
    waiter: &Waiter,
    repo: &ClusterRepo,
    query: &Query,
    server: &ServerVersion,
    note: &'static str,
) -> Probe<Chart> {
    let filtered = repository::shared_index(waiter, repo, IndexView::ForCluster).await?;
    if let Some(found) = filtered.resolve(&query.chart, &query.version) {
        return Ok(found.clone());
    }
    let (chart, offered) = (query.chart.clone(), offered(&filtered, &query.chart));
    let hidden = match unfiltered(waiter, repo, query, server).await? {
        Unfiltered::Found(hidden) => hidden,
        Unfiltered::NoChart if offered.is_empty() => {
            let near = index::near_names(&chart, filtered.names());
            let is_http = repo.spec.settings.git_repo.is_empty() && !repo.spec.settings.is_oci();
            let limit =
                if is_http && server.has(server_version::INDEX_LIMIT) { super::error::INDEX_IS_CUT } else { "" };
            return Err(CatalogError::ChartMissing { repo: query.repo.clone(), chart, near, note, limit }.into());
        }
        Unfiltered::NoChart | Unfiltered::NoVersion => {
            return Err(CatalogError::VersionMissing { chart, wanted: query.version.to_string(), offered, note }.into());
        }
    };
    let platform = platform(waiter, server).await?;
    let incompatible = |why| CatalogError::Incompatible { chart, version: hidden.version.clone(), why, offered };
    if let Some(why) = hidden.exclusion(&platform) {
        return Err(incompatible(why).into());
    }
    // Nothing excludes it, so the replica that filtered may have been behind.
    if !waiter.only_reads() {
        repository::forget_index(waiter, repo, IndexView::ForCluster).await;
    }
    let why = format!("is hidden by Rancher {server} from this cluster, which runs Kubernetes {}", platform.kubernetes);
    Pending::confirming(incompatible(why), "the index for this cluster does not list it yet").not_ready()
}

/// What a catalog has for a query when the cluster's and the server's versions are left aside.
enum Unfiltered {
    Found(Chart),
    NoVersion,
    NoChart,
}

async fn unfiltered(waiter: &Waiter, repo: &ClusterRepo, query: &Query, server: &ServerVersion) -> Probe<Unfiltered> {
    if server.has(server_version::UNFILTERED_INDEX) {
        let all = repository::shared_index(waiter, repo, IndexView::All).await?;
        return Ok(match all.resolve(&query.chart, &query.version) {
            Some(found) => Unfiltered::Found(found.clone()),
            None if all.versions(&query.chart).is_empty() => Unfiltered::NoChart,
            None => Unfiltered::NoVersion,
        });
    }
    match waiter.api().chart_info(&query.repo, &query.chart, query.version.text()).await {
        Ok(info) if query.version.selects(&info.chart.version) => Ok(Unfiltered::Found(info.chart)),
        Ok(_) => Ok(Unfiltered::NoVersion),
        Err(error) if error.is_unknown_chart_version() => Ok(Unfiltered::NoVersion),
        Err(error) if matches!(error.kind, ErrorKind::NotStarted | ErrorKind::Rejected) => Ok(Unfiltered::NoChart),
        Err(error) => Err(error.into()),
    }
}

fn offered(index: &Index, chart: &str) -> Vec<String> {
    let versions = index.versions(chart);
    let mut shown: Vec<_> = versions.iter().take(VERSIONS_SHOWN).map(|entry| entry.version.clone()).collect();
    if versions.len() > VERSIONS_SHOWN {
        shown.push(format!("and {} older", versions.len() - VERSIONS_SHOWN));
    }
    shown
}
