//! Installing or upgrading an app: its names, its namespace, what it needs first, and then the release itself.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::engine::Role;
use super::executor::{Finished, Task, execute};
use super::notes;
use super::session::CrdChartId;
use super::wanted::Source;
use super::{
    Error, Failed, Forecast, Notice, ReleaseHistory, ReleaseId, Session, WantedRelease, controllers, crd_charts,
    globals,
};
use crate::app::runner::RunnerKind;
use crate::catalog::index::chart;
use crate::helm::archive::{Archive, Packed, is_packed};
use crate::helm::chart::Chart;
use crate::helm::values::KeyPaths;
use crate::kube::prerequisites;
use crate::ownership::{self, Adoption, Claim, Relation};
use crate::rancher::kube::project_of;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::repo::ClusterRepo;
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::wait::{Facts, Failure, Pending, Waiter};

/// Where the chart of `wanted` goes when it is asked for at `typed`, and how installing it there went.
pub async fn create(
    session: &Session,
    typed: &ReleaseId,
    wanted: &WantedRelease,
    me: &Claim,
) -> Result<(ReleaseId, Result<ReleaseHistory, Box<Failed>>), Failure> {
    let chart = match &wanted.local.chart {
        Some(local) => local.chart.clone(),
        None => chart::resolve(&session.waiter, &wanted.query).await?.0,
    };
    let release = typed.for_chart(&chart);
    if release != *typed {
        session.waiter.warn(Notice::FixedNames(release.clone()));
    }
    use_crd_charts(session, &release, &chart);
    place_in_project(session, &release, wanted.project.as_deref()).await?;
    // A quota of the app's own is checked when it has been written.
    if wanted.project.is_some() && !wanted.namespace_keys.as_ref().is_some_and(|keys| keys.has_quota()) {
        crate::kube::namespaces::until_quota_fits(&session.waiter, &release.namespace, None).await?;
    }
    let deployed = deploy(session, &release, wanted, Role::Create, me).await;
    Ok((release, deployed))
}

pub async fn update(
    session: &Session,
    release: &ReleaseId,
    wanted: &WantedRelease,
    me: &Claim,
) -> Result<ReleaseHistory, Box<Failed>> {
    deploy(session, release, wanted, Role::Update, me).await
}

/// Applies a deployed release's CRDs, restores its objects and waits for them, as far as `wanted` asks. It never runs Helm.
pub async fn update_objects(
    session: &Session,
    release: &ReleaseId,
    wanted: &WantedRelease,
    me: &Claim,
) -> Result<(), Box<Failed>> {
    let facts = session.waiter.facts().await?;
    let mut goal = wanted.goal(Role::Update, me, session.capabilities(wanted.runner).await?);
    goal.objects.without_helm = true;
    let prepare = |_: ReleaseHistory| std::future::ready(Err(Error::Internal)).boxed();
    execute(session, release, goal, Task::Deploy { wanted, facts, prepare: &prepare }).await.map(drop)
}

async fn deploy(
    session: &Session,
    release: &ReleaseId,
    wanted: &WantedRelease,
    role: Role,
    me: &Claim,
) -> Result<ReleaseHistory, Box<Failed>> {
    let facts = session.waiter.facts().await?;
    if wanted.namespace_keys.is_some() {
        // A release that needs no Helm run is never prepared. Afterwards, a failure could no longer withdraw the claim.
        let history = ReleaseHistory::wait(&session.waiter, release, Revisions::All).await?;
        let is_refused = Forecast { wanted, history: &history, facts }.refusal(release, me, role).is_some();
        if history.installed().is_some() && !is_refused {
            label_namespace(&session.waiter, release, wanted).await?;
        }
    }
    if me.adoption != Adoption::Never && role == Role::Create {
        let history = ReleaseHistory::wait(&session.waiter, release, Revisions::Current).await?;
        if let Some(newest) = history.installed()
            && let Some(warning) = controllers::warning(&session.waiter, release, newest).await?
        {
            session.waiter.warn(warning);
        }
    }
    let prepare =
        |history: ReleaseHistory| async move { prepare_app(session, release, wanted, facts, &history).await }.boxed();
    let task = Task::Deploy { wanted, facts, prepare: &prepare };
    let goal = wanted.goal(role, me, session.capabilities(wanted.runner).await?);
    let mut result = execute(session, release, goal, task).await;
    let changed = match &mut result {
        Ok(finished) => Some(&mut finished.history),
        Err(failed) => failed.history.as_mut(),
    };
    if let Some(history) = changed {
        notes::mask(&session.waiter, release, wanted, history).await;
    }
    let Finished { history, has_run_helm, .. } = result?;
    if history.is_app_only() {
        session.waiter.warn(Notice::NoSecrets(release.clone()));
    }
    match history.live().relation(me) {
        Relation::First | Relation::Later => session.waiter.warn(ownership::Notice::Shared(release.subject())),
        _ if role == Role::Create && !has_run_helm && me.adoption == Adoption::Never => {
            session.waiter.warn(ownership::Notice::PickedUp(release.subject()));
        }
        _ => {}
    }
    Ok(history)
}

pub async fn label_namespace(waiter: &Waiter, release: &ReleaseId, wanted: &WantedRelease) -> Result<(), Failure> {
    match &wanted.namespace_keys {
        Some(keys) => keys.apply(waiter, release).await,
        None => Ok(()),
    }
}

fn use_crd_charts(session: &Session, release: &ReleaseId, chart: &Chart) {
    for crd_chart in chart.crd_charts() {
        session.use_crd_chart(CrdChartId { cluster: release.cluster.clone(), chart: crd_chart.chart });
    }
}

/// Makes the namespace in `project`, where a project member then has rights. An existing one is not moved.
pub async fn place_in_project(session: &Session, release: &ReleaseId, project: Option<&str>) -> Result<(), Failure> {
    let Some(wanted) = project else { return Ok(()) };
    let (api, facts) = (session.waiter.api(), session.waiter.facts().await?);
    let observe = || async {
        let found = api.namespace(&release.namespace).await.none_on(&[ErrorKind::Forbidden])?.flatten();
        if found.as_ref().is_some_and(|found| found.deletion_timestamp.is_some()) {
            return Pending::expected("it is being deleted, and will then be created again").not_ready();
        }
        if found.is_none() && !facts.projects.ids.contains(wanted) {
            prerequisites::project(&session.waiter, wanted).await?;
        }
        if found.is_none()
            && api.create_namespace(&release.namespace, project).await.none_on(&[ErrorKind::Forbidden])?.is_none()
        {
            // A token may have rights in a namespace that it can neither read nor create. If not, they may yet come.
            ReleaseHistory::read(api, release, Revisions::Current).await?;
        }
        Ok(found.as_ref().map(project_of))
    };
    let found = session.waiter.until(format!("namespace {}", release.namespace), observe).await?;
    if let Some(found) = found.filter(|found| found != wanted) {
        let found = if found.is_empty() { "no project".to_owned() } else { format!("the project {found}") };
        session.waiter.warn(Notice::OtherProject {
            namespace: release.namespace.clone(),
            found,
            wanted: wanted.to_owned(),
        });
    }
    Ok(())
}

async fn resolve(
    session: &Session,
    release: &ReleaseId,
    wanted: &WantedRelease,
    facts: &Facts,
    history: &ReleaseHistory,
) -> Result<Source, Error> {
    let (chart, repo) = match &wanted.local.chart {
        Some(local) => (local.chart.clone(), ClusterRepo::default()),
        None => chart::resolve(&session.waiter, &wanted.query_for(history)).await?,
    };
    let fixed = release.for_chart(&chart);
    if fixed != *release && history.installed().is_some_and(|newest| newest.chart.name != chart.name) {
        return Err(Error::FixedElsewhere { release: release.clone(), chart: chart.name, fixed: fixed.into() });
    }
    let keeps_nulls =
        null_satisfies_schema(&session.waiter, wanted, &chart, &wanted.injected(history, facts).paths()).await?;
    let registry = wanted.registry(history, facts).address;
    if keeps_nulls && !registry.is_empty() {
        session.waiter.warn(Notice::RegistryNotSent(release.clone(), registry.to_owned()));
    }
    Ok(Source {
        chart,
        foreign_account: repo.spec.settings.has_account_outside(&release.namespace),
        keeps_nulls,
        revision: None,
    })
}

/// `global: null` may be a section whose lines are all commented out, or a way past a strict schema. The chart tells.
async fn null_satisfies_schema(
    waiter: &Waiter,
    wanted: &WantedRelease,
    chart: &Chart,
    injected: &KeyPaths,
) -> Result<bool, Failure> {
    if !injected.iter().any(|path| globals::is_nulled_above(&wanted.values, path)) {
        return Ok(false);
    }
    let fetch = || async { Ok(packed(waiter, wanted, chart).await?) };
    let packed = waiter.until(format!("the archive of chart {}", chart.name), fetch).await?;
    Ok(Archive::unpack(&packed).is_ok_and(|archive| globals::null_satisfies_schema(&wanted.values, injected, &archive)))
}

async fn packed(waiter: &Waiter, wanted: &WantedRelease, chart: &Chart) -> Result<Packed, ApiError> {
    match &wanted.local.chart {
        Some(local) => Ok(local.packed.clone()),
        None => Ok(waiter.api().chart_archive(&wanted.query.repo, &chart.name, &chart.version).await?.into()),
    }
}

/// An outage of Rancher or of the cluster says nothing about the catalog, and is waited out.
async fn catalog_lacks(waiter: &Waiter, wanted: &WantedRelease, chart: &Chart) -> Result<bool, Failure> {
    const OF_CATALOG: [ErrorKind; 4] =
        [ErrorKind::NotStarted, ErrorKind::NotFound, ErrorKind::Rejected, ErrorKind::ServerError];
    let fetch = || async { packed(waiter, wanted, chart).await.none_on(&OF_CATALOG) };
    Ok(waiter.ask(format!("the archive of chart {}", chart.name), fetch).await?.is_none_or(|reply| !is_packed(&reply)))
}

/// Helm's errors can quote a key. If the archive cannot be read, no key is known to be the chart's.
async fn redact_secret_keys(waiter: &Waiter, wanted: &WantedRelease, chart: &Chart) {
    if !wanted.secrets.paths.is_empty() {
        let packed = packed(waiter, wanted, chart).await;
        let archive = packed.ok().and_then(|packed| Archive::unpack(&packed).ok()).unwrap_or_default();
        wanted.secrets.made_up_keys(&archive).iter().for_each(|key| crate::redact::text(key));
    }
}

/// Resolves the chart, waits for its prerequisites, labels its namespace, and installs its CRD charts.
async fn prepare_app(
    session: &Session,
    release: &ReleaseId,
    wanted: &WantedRelease,
    facts: &Facts,
    history: &ReleaseHistory,
) -> Result<Source, Error> {
    let (waiter, server) = (&session.waiter, &facts.settings.version);
    Forecast { wanted, history, facts }.check_arguments(release)?;
    if wanted.runner == RunnerKind::Local {
        session.local.helm(&waiter.server).await.map_err(Failure::from)?;
    }
    if let Some(earlier) = wanted.earlier_match(history, facts).filter(|_| wanted.local.chart.is_none())
        && catalog_lacks(waiter, wanted, &earlier.chart).await?
        && session.local.helm(&waiter.server).await.is_ok()
    {
        wanted.prerequisites.wait(waiter).await?;
        let Revision { chart, number, .. } = earlier;
        waiter.warn(Notice::WentBack(release.clone(), number));
        return Ok(Source { chart, foreign_account: false, keeps_nulls: false, revision: Some(number) });
    }
    let source = resolve(session, release, wanted, facts, history).await?;
    let chart = &source.chart;
    use_crd_charts(session, release, chart);
    redact_secret_keys(waiter, wanted, chart).await;
    wanted.ignored_by(server).into_iter().for_each(|notice| session.waiter.warn(notice));
    if wanted.inject_globals && facts.registry.is_none() && wanted.registry(history, facts).address.is_empty() {
        session.waiter.warn(Notice::NoRegistry);
    }
    wanted.prerequisites.wait(waiter).await?;
    label_namespace(waiter, release, wanted).await?;
    install_crd_charts(session, release, wanted, facts, chart).await?;
    let waiting_for = format!("the kinds that chart {} requires", chart.name);
    prerequisites::undeclared_kinds(waiter, &waiting_for, chart.required_kinds()).await?;
    Ok(source)
}

/// Boxed, because a CRD chart goes through the same loop as its app.
fn install_crd_charts<'a>(
    session: &'a Session,
    app: &'a ReleaseId,
    app_wanted: &'a WantedRelease,
    facts: &'a Facts,
    chart: &'a Chart,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        for crd_chart in chart.crd_charts() {
            let crds = CrdChartId { cluster: app.cluster.clone(), chart: crd_chart.chart.clone() };
            let _turn = session.lock_crd_chart(&crds).await?;
            let Some((release, wanted)) = &crd_charts::plan(&session.waiter, app, app_wanted, chart, crd_chart).await?
            else {
                continue;
            };
            let prepare = |history: ReleaseHistory| {
                async move { resolve(session, release, wanted, facts, &history).await }.boxed()
            };
            let goal =
                wanted.goal(Role::CrdChart, &Claim::new(Adoption::Never), session.capabilities(wanted.runner).await?);
            let task = Task::Deploy { wanted, facts, prepare: &prepare };
            let finished = execute(session, release, goal, task).await.map_err(|failed| failed.error)?;
            if finished.has_run_helm && finished.history.holders().has_confirmed_resource() {
                session.waiter.warn(Notice::CrdChartUpgraded(release.clone(), chart.name.clone()));
            }
        }
        Ok(())
    })
}
