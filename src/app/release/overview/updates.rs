//! The newest version that the catalogs offer for each release.

use super::Manager;
use crate::app::release::wanted::is_newer;
use crate::helm::constraint::Requirement;
use crate::helm::index::Index;
use crate::plugin::{Message, headline};
use crate::rancher::installed::ReleaseSummary;
use crate::rancher::repo::IndexView;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

#[derive(Debug, PartialEq)]
pub struct Offer {
    pub repo: String,
    /// Never older than the installed version.
    pub latest_version: String,
}

/// A release that names no catalog may be from any, unless a controller brought its chart along.
fn may_be_from(release: &ReleaseSummary, repo: &str) -> bool {
    release.repo.as_ref().map_or_else(|| Manager::of(release).is_none(), |own| own == repo)
}

fn offer(release: &ReleaseSummary, repo: &str, index: &Index) -> Option<Offer> {
    let installed = &release.chart;
    let versions = index.versions(&installed.name);
    // Unrelated charts can have the same name.
    let is_same_chart = release.repo.is_some() || versions.iter().any(|entry| entry.version == installed.version);
    if versions.is_empty() || !is_same_chart || !may_be_from(release, repo) {
        return None;
    }
    let newest = index.resolve(&installed.name, &Requirement::default());
    let latest = newest.filter(|newest| is_newer(&newest.version, &installed.version)).unwrap_or(installed);
    Some(Offer { repo: repo.to_owned(), latest_version: latest.version.clone() })
}

/// One entry for each release, by the indexes that Rancher has now. One that several catalogs could have served gets
/// no offer.
pub async fn offers(waiter: &Waiter, releases: &[ReleaseSummary]) -> Result<Vec<Option<Offer>>, Failure> {
    let api = waiter.api();
    let list = || async { Ok(api.repos().await.none_on(&[ErrorKind::Forbidden])?) };
    let mut found: Vec<Vec<Offer>> = releases.iter().map(|_| Vec::new()).collect();
    for repo in waiter.until("the list of catalogs", list).await?.unwrap_or_default() {
        let name = repo.metadata.name;
        let is_served = repo.spec.settings.enabled && !repo.status.index_config_map_name.is_empty();
        if !is_served || !releases.iter().any(|release| may_be_from(release, &name)) {
            continue;
        }
        // Not through the run's cache, which would keep every index of every cluster in a `for_each`.
        let fetch = || async { Ok(api.index(&name, IndexView::ForCluster).await.optional()?) };
        match waiter.until(format!("the index of catalog {name}"), fetch).await {
            Ok(Some(index)) => {
                for (release, offers) in releases.iter().zip(&mut found) {
                    offers.extend(offer(release, &name, &index));
                }
            }
            Ok(None) => {}
            Err(Failure::Rejected(error)) => {
                let detail = format!(
                    "The index of the catalog {name:?} cannot be read, so `latest_version` is null for its charts: {error}"
                );
                waiter.warn(Message::new(headline!("Latest versions not known"), detail));
            }
            Err(failure) => return Err(failure),
        }
    }
    let only = |mut offers: Vec<Offer>| offers.pop().filter(|_| offers.is_empty());
    Ok(found.into_iter().map(only).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::chart::Chart;

    #[test]
    fn the_latest_version_is_stable_and_never_a_downgrade() {
        let versions = ["1.0.0", "1.10.0", "1.9.0", "2.0.0-rc.1"].map(|it| json!({"name": "web", "version": it}));
        let index: Index = serde_json::from_value(json!({"entries": {"web": versions}})).unwrap();
        for (chart, version, repo, expected) in [
            ("web", "1.0.0", Some("stable"), Some("1.10.0")),
            ("web", "0.5.0", Some("stable"), Some("1.10.0")),
            ("web", "2.0.0-rc.1", Some("stable"), Some("2.0.0-rc.1")),
            ("web", "1.0.0", Some("other"), None),
            ("web", "1.0.0", None, Some("1.10.0")),
            ("web", "0.5.0", None, None),
            ("withdrawn", "1.0.0", Some("stable"), None),
        ] {
            let chart = Chart { name: chart.to_owned(), version: version.to_owned(), ..Chart::default() };
            let release = ReleaseSummary { chart, repo: repo.map(str::to_owned), ..ReleaseSummary::default() };
            let latest = offer(&release, "stable", &index).map(|offer| offer.latest_version);
            assert_eq!(latest.as_deref(), expected, "{release:?}");
        }
    }
}
