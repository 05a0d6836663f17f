//! Finding the charts that `auto-install` names, usually those with a chart's CRDs, and who needs them.

use super::history::is_crd_chart;
use super::wanted::is_newer;
use super::{ReleaseHistory, ReleaseId, WantedRelease, guard};
use crate::catalog::index::chart::{self, Query};
use crate::catalog::index::error::CatalogError;
use crate::helm::chart::{Chart, CrdChart};
use crate::helm::constraint::Requirement;
use crate::kube::guard::{DeletionPolicy, Kept};
use crate::object::ObjectRef;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

/// Where the `crd_chart` of an app's `chart` belongs, and what it should be. `None` if no catalog has it, but a
/// release of it that will do is installed.
pub async fn plan(
    waiter: &Waiter,
    app: &ReleaseId,
    wanted: &WantedRelease,
    chart: &Chart,
    crd_chart: CrdChart,
) -> Result<Option<(ReleaseId, WantedRelease)>, Failure> {
    let query = Query { repo: wanted.query.repo.clone(), chart: crd_chart.chart, version: crd_chart.version };
    let (entry, repo) = match chart::resolve_in_any_catalog(waiter, &query).await {
        Err(miss) if miss.cause().is_some_and(CatalogError::is_miss) => {
            return if waiter
                .ask(format!("a release of chart {}", query.chart), || is_installed(waiter.api(), app, &query))
                .await?
            {
                Ok(None)
            } else {
                Err(miss)
            };
        }
        found => found?,
    };
    // Rancher's interface uses the CRD chart's `release-name`, and rancher2 its chart's name.
    let names = [entry.catalog_annotation("release-name").unwrap_or(&entry.name), &entry.name];
    let found = waiter.ask(format!("release {}", names[0]), || locate(waiter.api(), app, &entry.name, &names)).await?;
    let release = found.unwrap_or_else(|| ReleaseId { name: names[0].to_owned(), ..app.clone() });
    let query = Query { repo: repo.metadata.name, version: Requirement::exactly(&entry.version), ..query };
    Ok(Some((release, wanted.for_crd_chart(query, chart))))
}

/// Whether the chart of `query` is installed at the version that it asks for, or a newer one.
async fn is_installed(api: ClusterApi<'_>, app: &ReleaseId, query: &Query) -> Result<bool, ApiError> {
    let charts = match api.installed_charts().await.none_on(&[ErrorKind::Forbidden])? {
        Some(all) => all.into_iter().map(|(_, chart)| chart).collect(),
        None => {
            let beside = ReleaseId { name: query.chart.clone(), ..app.clone() };
            let history = ReleaseHistory::read(api, &beside, Revisions::Current).await?;
            Vec::from_iter(history.installed().map(|newest| newest.chart.clone()))
        }
    };
    let will_do = |version: &str| query.version.is_met_by(version) || is_newer(version, query.version.text());
    Ok(charts.iter().any(|chart| chart.name == query.chart && will_do(&chart.version)))
}

/// An existing release of `chart` under one of `names`: beside the app, or anywhere that the token can see.
async fn locate(
    api: ClusterApi<'_>,
    app: &ReleaseId,
    chart: &str,
    names: &[&str],
) -> Result<Option<ReleaseId>, ApiError> {
    let mut names = names.to_vec();
    names.dedup();
    for name in names {
        let mut namespaces = api.namespaces_with_release(name).await.none_on(&[ErrorKind::Forbidden])?;
        let namespaces = namespaces.get_or_insert_with(|| vec![app.namespace.clone()]);
        namespaces.sort_by_key(|namespace| *namespace != app.namespace);
        namespaces.dedup();
        for namespace in namespaces {
            let place = ReleaseId { cluster: app.cluster.clone(), namespace: namespace.clone(), name: name.to_owned() };
            let history =
                ReleaseHistory::read(api, &place, Revisions::Current).await.none_on(&[ErrorKind::Forbidden])?;
            if history.is_some_and(|history| history.installed().is_some_and(|newest| newest.chart.name == chart)) {
                return Ok(Some(place));
            }
        }
    }
    Ok(None)
}

pub enum CrdChartUse {
    NotInstalled,
    /// It has to stay, for this reason.
    Needed(ReleaseId, String),
    Unused(ReleaseId),
}

/// Whether anything still needs the CRD chart `chart`, which the removed `app` needed.
pub async fn survey(waiter: &Waiter, app: &ReleaseId, chart: &str) -> Result<CrdChartUse, Failure> {
    let observe = || async { Ok(look_for_users(waiter.api(), app, chart).await.none_on(&[ErrorKind::Forbidden])?) };
    let (release, installed) = match waiter.until(format!("the users of chart {chart}"), observe).await? {
        Some(Users::None(release, installed)) => (release, installed),
        Some(Users::Decided(survey)) => return Ok(survey),
        None => {
            let release = ReleaseId { name: chart.to_owned(), ..app.clone() };
            return Ok(CrdChartUse::Needed(
                release,
                "this token cannot see whether anything still needs it".to_owned(),
            ));
        }
    };
    let found = guard::stored(&release, &installed).survey(waiter, DeletionPolicy::KeepData, |_| true).await?;
    Ok(match found.kept.first() {
        Some(Kept { object, reason, .. }) => {
            CrdChartUse::Needed(release, format!("{object} has to stay, because {reason}"))
        }
        None => CrdChartUse::Unused(release),
    })
}

enum Users {
    Decided(CrdChartUse),
    /// No release and no resource needs this one.
    None(ReleaseId, Box<Revision>),
}

async fn look_for_users(api: ClusterApi<'_>, app: &ReleaseId, chart: &str) -> Result<Users, ApiError> {
    let installed = api.installed_charts().await?;
    let releases = installed.iter().filter(|(_, found)| found.name == chart).filter_map(|(id, _)| id.split_once('/'));
    let Some((namespace, name)) = releases.min_by_key(|(namespace, _)| *namespace != app.namespace) else {
        return Ok(Users::Decided(CrdChartUse::NotInstalled));
    };
    let release = ReleaseId { cluster: app.cluster.clone(), namespace: namespace.to_owned(), name: name.to_owned() };
    let keep = |reason: String| Ok(Users::Decided(CrdChartUse::Needed(release.clone(), reason)));

    let needs_it = |user: &Chart| user.crd_charts().iter().any(|crd_chart| crd_chart.chart == chart);
    if let Some((user, _)) = installed.iter().find(|(_, user)| needs_it(user)) {
        return keep(format!("the release {user} needs it"));
    }
    let history = ReleaseHistory::read(api, &release, Revisions::All).await?;
    if history.holders().has_confirmed_resource() {
        return keep("a resource of its own manages it".to_owned());
    }
    let Some(newest) = history.installed().filter(|newest| is_crd_chart(newest)) else {
        return keep("this provider did not install it as the CRD chart of an app".to_owned());
    };
    if !newest.objects().iter().flatten().any(ObjectRef::is_crd) {
        return keep("its manifest has no CRD, so the provider cannot tell which objects would be deleted".to_owned());
    }
    Ok(Users::None(release, Box::new(newest.clone())))
}
