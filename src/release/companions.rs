//! The charts that `auto-install` names, usually those with a chart's CRDs.

use futures::future::BoxFuture;

use super::marks::{self, Secrets};
use super::observe::History;
use super::remove::uninstall;
use super::{Error, Location, Notice, Removal, Session, Standing, Wanted, converge};
use crate::helm::chart::Chart;
use crate::helm::constraint::Requirement;
use crate::helm::values::KeyPath;
use crate::rancher::action::Flags;
use crate::rancher::releases::Revisions;
use crate::rancher::{ApiError, ClusterApi, Kind, Optional};
use crate::readiness::chart::{self, Query};

/// CRDs are cluster-wide, so apps in different namespaces share one companion and take turns with it.
fn turnstile(at: &Location, chart: &str) -> Location {
    Location { cluster: at.cluster.clone(), namespace: String::new(), name: chart.to_owned() }
}

/// Boxed, because a companion goes through `converge` like its app.
pub fn install<'a>(
    session: &'a Session<'_>,
    at: &'a Location,
    wanted: &'a Wanted,
    chart: &'a Chart,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        for companion in chart.companions() {
            let query = Query { repo: wanted.query.repo.clone(), chart: companion.chart, version: companion.version };
            let (entry, _) = chart::resolve(&session.waiter, &query).await?;
            let _turn = session.exclusive(&turnstile(at, &entry.name)).await?;
            // Rancher's interface uses the companion's `release-name`, and rancher2 its chart's name.
            let names = [entry.catalog_annotation("release-name").unwrap_or(&entry.name), &entry.name];
            let find = || async { Ok(locate(session.waiter.api(), at, &entry.name, &names).await?) };
            let found = session.waiter.until(format!("release {}", names[0]), find).await?;
            let place = found.unwrap_or_else(|| Location { name: names[0].to_owned(), ..at.clone() });

            let global = |path: &KeyPath| path.0.first().is_some_and(|key| key == "global");
            let paths: std::collections::BTreeSet<_> =
                wanted.secrets.paths.iter().filter(|p| global(p)).cloned().collect();
            let wanted = Wanted {
                query: Query { version: Requirement::exactly(&entry.version), ..query },
                values: wanted
                    .values
                    .filtered(|path| global(path) && wanted.values.get(path).is_some_and(|v| *v != super::WITHHELD)),
                secrets: Secrets { write_only: wanted.secrets.write_only && !paths.is_empty(), paths },
                annotations: Default::default(),
                flags: Flags { wait: true, force: false, ..wanted.flags.clone() },
                atomic: false,
                force_destroy: false,
                owner: None,
                companion_of: Some(chart.name.clone()),
                ..wanted.clone()
            };
            converge(session, &place, &wanted, Standing::Companion).await.map_err(|setback| setback.error)?;
        }
        Ok(())
    })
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

/// Uninstalls the companions of a removed `chart` that nothing needs any more.
pub async fn remove(session: &Session<'_>, at: &Location, chart: &Chart, removal: &Removal) -> Result<(), Error> {
    let waiter = &session.waiter;
    for companion in chart.companions().iter().rev() {
        let _turn = session.exclusive(&turnstile(at, &companion.chart)).await?;
        let survey = || async { Ok(survey(waiter.api(), at, &companion.chart).await.unless(&[Kind::Forbidden])?) };
        let unseen = Location { name: companion.chart.clone(), ..at.clone() };
        let found = waiter.until(format!("the users of chart {}", companion.chart), survey).await?;
        let unproven = || Some((unseen, Some("this token cannot see whether anything still needs it".to_owned())));
        match found.unwrap_or_else(unproven) {
            Some((place, Some(reason))) => session.notice(Notice::CompanionKept(place, reason)),
            Some((place, None)) => {
                let _turn = session.exclusive(&place).await?;
                uninstall(session, &place, &Removal { owner: None, force: false, ..removal.clone() }).await?;
            }
            None => {}
        }
    }
    Ok(())
}

/// Where `chart` is installed, and the reason to keep it if there is one.
async fn survey(
    api: ClusterApi<'_>,
    app: &Location,
    chart: &str,
) -> Result<Option<(Location, Option<String>)>, ApiError> {
    let installed = api.installed_charts().await?;
    let releases = installed.iter().filter(|(_, found)| found.name == chart).filter_map(|(id, _)| id.split_once('/'));
    let Some((namespace, name)) = releases.min_by_key(|(namespace, _)| *namespace != app.namespace) else {
        return Ok(None);
    };
    let place = Location { cluster: app.cluster.clone(), namespace: namespace.to_owned(), name: name.to_owned() };
    let keep = |reason: String| Ok(Some((place.clone(), Some(reason))));

    let needs_it = |user: &Chart| user.companions().iter().any(|companion| companion.chart == chart);
    if let Some((user, _)) = installed.iter().find(|(_, user)| needs_it(user)) {
        return keep(format!("the release {user} needs it"));
    }
    let history = History::read(api, &place, Revisions::All).await?;
    if history.owner().is_some() {
        return keep("a resource of its own manages it".to_owned());
    }
    if history.installed().is_none_or(|newest| marks::get(newest, marks::COMPANION_OF).is_none()) {
        return keep("this provider did not install it as a companion".to_owned());
    }
    let objects = history.installed().and_then(|newest| newest.objects()).unwrap_or_default();
    let definitions: Vec<_> = objects.iter().filter(|object| object.kind == "CustomResourceDefinition").collect();
    if definitions.is_empty() {
        return keep("its manifest names no CRD, so there is no telling which objects would go with it".to_owned());
    }
    for definition in definitions {
        if api.has_instances(&definition.name).await? {
            return keep(format!("objects of {} remain", definition.name));
        }
    }
    Ok(Some((place, None)))
}
