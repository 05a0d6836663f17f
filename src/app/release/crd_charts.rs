//! Finding the charts that `auto-install` names, usually those with a chart's CRDs, and who needs them.

use super::history::is_companion;
use super::wanted::is_newer;
use super::{History, Location, Wanted, guard};
use crate::catalog::index::chart::{self, Query};
use crate::catalog::index::error::CatalogError;
use crate::helm::chart::{Chart, Companion};
use crate::helm::constraint::Requirement;
use crate::helm::manifest::ObjectRef;
use crate::kube::guard::{DeletionPolicy, Kept};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, Kind, Optional};
use crate::wait::{Failure, Waiter};

/// Where the `companion` of an app's `chart` belongs, and what it should be. `None` if no catalog has it, but a
/// release of it that will do is installed.
pub async fn plan(
    waiter: &Waiter,
    app: &Location,
    wanted: &Wanted,
    chart: &Chart,
    companion: Companion,
) -> Result<Option<(Location, Wanted)>, Failure> {
    let query = Query { repo: wanted.query.repo.clone(), chart: companion.chart, version: companion.version };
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
    // Rancher's interface uses the companion's `release-name`, and rancher2 its chart's name.
    let names = [entry.catalog_annotation("release-name").unwrap_or(&entry.name), &entry.name];
    let found = waiter.ask(format!("release {}", names[0]), || locate(waiter.api(), app, &entry.name, &names)).await?;
    let at = found.unwrap_or_else(|| Location { name: names[0].to_owned(), ..app.clone() });
    let query = Query { repo: repo.metadata.name, version: Requirement::exactly(&entry.version), ..query };
    Ok(Some((at, wanted.for_companion(query, chart))))
}

/// Whether the chart of `query` is installed at the version that it asks for, or a newer one.
async fn is_installed(api: ClusterApi<'_>, app: &Location, query: &Query) -> Result<bool, ApiError> {
    let charts = match api.installed_charts().await.unless(&[Kind::Forbidden])? {
        Some(all) => all.into_iter().map(|(_, chart)| chart).collect(),
        None => {
            let beside = Location { name: query.chart.clone(), ..app.clone() };
            let history = History::read(api, &beside, Revisions::Current).await?;
            Vec::from_iter(history.installed().map(|newest| newest.chart.clone()))
        }
    };
    let will_do = |version: &str| query.version.is_met_by(version) || is_newer(version, query.version.text());
    Ok(charts.iter().any(|chart| chart.name == query.chart && will_do(&chart.version)))
}

/// An existing release of `chart` under one of `names`: beside the app, or anywhere that the token can see.
async fn locate(
    api: ClusterApi<'_>,
    app: &Location,
    chart: &str,
    names: &[&str],
) -> Result<Option<Location>, ApiError> {
    let mut names = names.to_vec();
    names.dedup();
    for name in names {
        let mut namespaces = api.namespaces_with_release(name).await.unless(&[Kind::Forbidden])?;
        let namespaces = namespaces.get_or_insert_with(|| vec![app.namespace.clone()]);
        namespaces.sort_by_key(|namespace| *namespace != app.namespace);
        namespaces.dedup();
        for namespace in namespaces {
            let place = Location { cluster: app.cluster.clone(), namespace: namespace.clone(), name: name.to_owned() };
            let history = History::read(api, &place, Revisions::Current).await.unless(&[Kind::Forbidden])?;
            if history.is_some_and(|history| history.installed().is_some_and(|newest| newest.chart.name == chart)) {
                return Ok(Some(place));
            }
        }
    }
    Ok(None)
}

pub enum Survey {
    NotInstalled,
    /// It has to stay, for this reason.
    Needed(Location, String),
    Unused(Location),
}

/// Whether anything still needs the CRD chart `chart`, which the removed `app` needed.
pub async fn survey(waiter: &Waiter, app: &Location, chart: &str) -> Result<Survey, Failure> {
    let look = || async { Ok(look_for_users(waiter.api(), app, chart).await.unless(&[Kind::Forbidden])?) };
    let (at, installed) = match waiter.until(format!("the users of chart {chart}"), look).await? {
        Some(Users::None(at, installed)) => (at, installed),
        Some(Users::Decided(survey)) => return Ok(survey),
        None => {
            let at = Location { name: chart.to_owned(), ..app.clone() };
            return Ok(Survey::Needed(at, "this token cannot see whether anything still needs it".to_owned()));
        }
    };
    let found = guard::survey(waiter, &at, &installed, DeletionPolicy::KeepData, |_| true).await?;
    Ok(match found.kept.first() {
        Some(Kept { object, reason, .. }) => Survey::Needed(at, format!("{object} has to stay, because {reason}")),
        None => Survey::Unused(at),
    })
}

enum Users {
    Decided(Survey),
    /// No release and no resource needs this one.
    None(Location, Box<Revision>),
}

async fn look_for_users(api: ClusterApi<'_>, app: &Location, chart: &str) -> Result<Users, ApiError> {
    let installed = api.installed_charts().await?;
    let releases = installed.iter().filter(|(_, found)| found.name == chart).filter_map(|(id, _)| id.split_once('/'));
    let Some((namespace, name)) = releases.min_by_key(|(namespace, _)| *namespace != app.namespace) else {
        return Ok(Users::Decided(Survey::NotInstalled));
    };
    let at = Location { cluster: app.cluster.clone(), namespace: namespace.to_owned(), name: name.to_owned() };
    let keep = |reason: String| Ok(Users::Decided(Survey::Needed(at.clone(), reason)));

    let needs_it = |user: &Chart| user.companions().iter().any(|companion| companion.chart == chart);
    if let Some((user, _)) = installed.iter().find(|(_, user)| needs_it(user)) {
        return keep(format!("the release {user} needs it"));
    }
    let history = History::read(api, &at, Revisions::All).await?;
    if history.holders().has_confirmed_resource() {
        return keep("a resource of its own manages it".to_owned());
    }
    let Some(newest) = history.installed().filter(|newest| is_companion(newest)) else {
        return keep("this provider did not install it as the CRD chart of an app".to_owned());
    };
    if !newest.objects().iter().flatten().any(ObjectRef::is_crd) {
        return keep("its manifest has no CRD, so the provider cannot tell which objects would be deleted".to_owned());
    }
    Ok(Users::None(at, Box::new(newest.clone())))
}
