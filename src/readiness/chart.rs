//! The chart gate: finds the exact version to send, or says why there is none.

use super::probe::Clock;
use super::repository::{self, Indexing};
use super::{Failure, Pending, Probe, Waiter};
use crate::helm::chart::{Chart, Platform};
use crate::helm::constraint::Requirement;
use crate::helm::index::{self, Index};
use crate::rancher::Kind;
use crate::rancher::repo::Repo;
use crate::rancher::server_version::{self, ServerVersion};

const VERSIONS_SHOWN: usize = 8;

/// A chart in a catalog.
#[derive(Clone, Debug)]
pub struct Query {
    pub repo: String,
    pub chart: String,
    pub version: Requirement,
}

/// Waits for the catalog, and resolves against its index as filtered for the cluster.
///
/// A miss forces one refresh of the index before it counts.
pub async fn resolve(waiter: &Waiter, query: &Query) -> Result<(Chart, Repo), Failure> {
    let server = &waiter.settings().await?.version;
    let gate = format!("chart {} in catalog {}", query.chart, query.repo);
    let repo = enabled(waiter, &query.repo, server).await?;
    let index = waiter.until(&gate, || repository::index(waiter, &repo, false, false)).await?;
    if let Some(found) = index.resolve(&query.chart, &query.version) {
        return Ok((found.clone(), repo));
    }
    drop(index);
    let note = match repository::refresh_once(waiter, &query.repo).await? {
        true => " in its freshly downloaded index",
        false => " in its index, which this token may not refresh",
    };
    let repo = enabled(waiter, &query.repo, server).await?;
    let (mut wait, mut again) = (waiter.wait_for(gate), false);
    loop {
        if let Some(found) = wait.step(look(waiter, &repo, query, server, note, &mut again)).await? {
            return Ok((found, repo));
        }
    }
}

/// What `resolve` would fail with as things stand, found without waiting or writing.
pub async fn check(waiter: &Waiter, query: &Query) -> Option<Failure> {
    let server = &waiter.settings().await.ok()?.version;
    let glance = || async {
        let repo = waiter.api().repo(&query.repo).await?;
        let now = waiter.server.client.now();
        match repo.filter(|repo| repository::indexing(repo, server, now) == Indexing::Current) {
            Some(repo) => look(waiter, &repo, query, server, " at present", &mut false).await.map(drop),
            None => Ok(()),
        }
    };
    waiter.until("the chart", glance).await.err().filter(|failure| {
        matches!(failure, Failure::ChartMissing { .. } | Failure::VersionMissing { .. } | Failure::Incompatible { .. })
    })
}

/// Waits for a catalog that charts can be taken from.
async fn enabled(waiter: &Waiter, name: &str, server: &ServerVersion) -> Result<Repo, Failure> {
    let repo = repository::settled(waiter, name).await?;
    match repository::indexing(&repo, server, waiter.server.client.now()) {
        Indexing::Disabled => Err(Failure::RepoDisabled(name.to_owned())),
        _ => Ok(repo),
    }
}

pub async fn platform(waiter: &Waiter, server: &ServerVersion) -> Probe<Platform> {
    Ok(Platform { kubernetes: waiter.api().kubernetes_version().await?, rancher: server.text.clone() })
}

/// Looks the chart up and explains a miss. Sets `again` when the filtered index seems stale.
async fn look(
    waiter: &Waiter,
    repo: &Repo,
    query: &Query,
    server: &ServerVersion,
    note: &'static str,
    again: &mut bool,
) -> Probe<Chart> {
    let filtered = repository::index(waiter, repo, false, *again).await?;
    if let Some(found) = filtered.resolve(&query.chart, &query.version) {
        return Ok(found.clone());
    }
    let mut known = !filtered.versions(&query.chart).is_empty();
    let hidden = if server.has(server_version::UNFILTERED_INDEX) {
        let all = repository::index(waiter, repo, true, false).await?;
        known |= !all.versions(&query.chart).is_empty();
        all.resolve(&query.chart, &query.version).cloned()
    } else {
        match waiter.api().chart_info(&query.repo, &query.chart, query.version.text()).await {
            Ok(info) => Some(info.chart).filter(|chart| query.version.selects(&chart.version)),
            Err(error) if matches!(error.kind, Kind::NotStarted | Kind::Rejected) => {
                known |= error.message.contains("no chart version found");
                None
            }
            Err(error) => return Err(error.into()),
        }
    };
    let (chart, offered) = (query.chart.clone(), offered(&filtered, &query.chart));
    let Some(hidden) = hidden else {
        return Err(match known {
            true => Failure::VersionMissing { chart, wanted: query.version.to_string(), offered, note },
            false => {
                let near = index::near_names(&chart, filtered.names());
                Failure::ChartMissing { repo: query.repo.clone(), chart, near, note }
            }
        }
        .into());
    };
    let platform = platform(waiter, server).await?;
    let incompatible = |why| Failure::Incompatible { chart, version: hidden.version.clone(), why, offered };
    if let Some(why) = hidden.exclusion(&platform) {
        return Err(incompatible(why).into());
    }
    // Nothing excludes it, so the replica that filtered may have been behind.
    *again = true;
    let why = format!("is hidden by Rancher {server} from this cluster, which runs Kubernetes {}", platform.kubernetes);
    Pending::new(Clock::Brief(incompatible(why)), "the index for this cluster does not list it yet").hold()
}

fn offered(index: &Index, chart: &str) -> Vec<String> {
    let versions = index.versions(chart);
    let mut shown: Vec<_> = versions.iter().take(VERSIONS_SHOWN).map(|entry| entry.version.clone()).collect();
    if versions.len() > VERSIONS_SHOWN {
        shown.push(format!("and {} older", versions.len() - VERSIONS_SHOWN));
    }
    shown
}
