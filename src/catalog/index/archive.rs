//! A chart's own metadata. An index can have only a stub of it, or disagree with it.

use std::sync::Arc;
use std::time::Duration;

use super::cache::{ArchiveId, DownloadId, FetchedArchive};
use super::download::{Fault, Next, Retries};
use super::error::CatalogError;
use super::repository;
use crate::helm::chart::Chart;
use crate::helm::constraint::Requirement;
use crate::rancher::repo::{ChartInfo, ClusterRepo};
use crate::wait::{Failure, NotReady, Probe, Waiter};

/// Rancher reads the `Chart.yaml` of only the newest tag in an OCI registry, and lists the others by name and version.
pub fn is_stub(repo: &ClusterRepo, entry: &Chart) -> bool {
    let is_bare = entry.annotations.is_empty() && entry.app_version.is_empty() && entry.kube_version.is_empty();
    repo.spec.settings.is_oci() && is_bare
}

/// What is in the archive of the index's `entry`, fetched once in a run.
pub async fn contents(waiter: &Waiter, repo: &ClusterRepo, entry: &Chart) -> Probe<Arc<ChartInfo>> {
    let id = ArchiveId { download: DownloadId::of(repo), chart: entry.name.clone(), version: entry.version.clone() };
    let slot = repository::cache(waiter, &repo.metadata.name).archives.get(id);
    let mut slot = slot.lock().await;
    let earlier = match &mut *slot {
        FetchedArchive::Read(info) => return Ok(info.clone()),
        FetchedArchive::NotYet => None,
        FetchedArchive::Failing { retries, message } if retries.next(Duration::ZERO) != Next::Retry => {
            return Err(not_sent(repo, entry, retries, message));
        }
        FetchedArchive::Failing { retries, .. } => {
            retries.note_retry();
            Some(retries.clone())
        }
    };
    match waiter.api().chart_info(&repo.metadata.name, &entry.name, &entry.version).await {
        Ok(info) => {
            let info = Arc::new(info);
            *slot = FetchedArchive::Read(info.clone());
            Ok(info)
        }
        Err(error) if error.is_from_repository() => {
            let fault = Fault::of(&error.message, repo);
            let retries = earlier.filter(|earlier| earlier.fault == fault).unwrap_or_else(|| Retries::new(fault));
            let hold = not_sent(repo, entry, &retries, &error.message);
            *slot = FetchedArchive::Failing { retries, message: error.message };
            Err(hold)
        }
        Err(error) => Err(error.into()),
    }
}

pub fn failure(repo: &ClusterRepo, entry: &Chart, fault: Fault) -> CatalogError {
    let (chart, version) = (entry.name.clone(), entry.version.clone());
    CatalogError::Archive { repo: repo.metadata.name.clone(), chart, version, fault }
}

fn not_sent(repo: &ClusterRepo, entry: &Chart, retries: &Retries, message: &str) -> NotReady {
    let failure = failure(repo, entry, retries.fault);
    match retries.next(Duration::ZERO) {
        Next::GiveUp => failure.into(),
        Next::Retry | Next::Wait => {
            repository::held_by(retries.fault, format!("the repository does not send it ({message})"), failure).into()
        }
    }
}

/// The metadata that Helm will see when it installs the index's `entry`.
pub async fn metadata(waiter: &Waiter, repo: &ClusterRepo, entry: &Chart) -> Result<Chart, Failure> {
    let read = || async {
        match contents(waiter, repo, entry).await {
            Ok(info) => Ok(reconcile(&repo.metadata.name, entry, &info.chart)?),
            Err(hold) if !is_stub(repo, entry) && concerns_only_this_link(&hold) => Ok(entry.clone()),
            Err(hold) => Err(hold),
        }
    };
    waiter.until(format!("the archive of chart {} {}", entry.name, entry.version), read).await
}

/// The link also parses files that Helm ignores, and may reach a replica that is behind. The install can still work.
fn concerns_only_this_link(hold: &NotReady) -> bool {
    match hold {
        NotReady::Pending(pending) => !pending.outage && pending.pause.is_none() && pending.final_failure.is_none(),
        NotReady::Failed(failure) => matches!(failure, Failure::Rejected(_)),
    }
}

fn reconcile(repo: &str, listed: &Chart, packed: &Chart) -> Result<Chart, CatalogError> {
    if listed.name != packed.name || !Requirement::exactly(&listed.version).is_met_by(&packed.version) {
        let describe = |chart: &Chart| format!("{} {}", chart.name, chart.version);
        let (listed, packed) = (describe(listed), describe(packed));
        return Err(CatalogError::IndexDisagrees { repo: repo.to_owned(), listed, packed });
    }
    // Rancher finds the archive by the index's spelling of the version.
    Ok(Chart { version: listed.version.clone(), ..packed.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(name: &str, version: &str) -> Chart {
        Chart { name: name.into(), version: version.into(), ..Chart::default() }
    }

    #[test]
    fn the_archive_must_be_the_chart_and_version_that_the_index_lists() {
        let listed = chart("web", "1.2.0");
        let packed = Chart { app_version: "7".into(), ..chart("web", "v1.2.0") };
        let found = reconcile("r", &listed, &packed).unwrap();
        assert_eq!((found.version.as_str(), found.app_version.as_str()), ("1.2.0", "7"));
        reconcile("r", &listed, &chart("web", "1.0.0")).unwrap_err();
        reconcile("r", &listed, &chart("shop", "1.2.0")).unwrap_err();
    }
}
