//! Installing or upgrading an app: its names, its namespace, what it needs first, and then the release itself.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::engine::Role;
use super::executor::{Finished, Task, execute};
use super::session::CrdChart;
use super::wanted::Source;
use super::{Error, Failed, History, Location, Notice, Outlook, Session, Wanted, crd_charts, globals};
use crate::catalog::index::chart;
use crate::helm::archive::Archive;
use crate::helm::chart::Chart;
use crate::helm::values::KeyPaths;
use crate::kube::prerequisites;
use crate::ownership::{self, Adoption, Claimant, Relation};
use crate::rancher::releases::Revisions;
use crate::rancher::{Kind, Optional};
use crate::wait::{Facts, Failure, Waiter};

/// Where the chart of `wanted` goes when it is asked for at `typed`, and how installing it there went.
pub async fn create(
    session: &Session,
    typed: &Location,
    wanted: &Wanted,
    me: &Claimant,
) -> Result<(Location, Result<History, Box<Failed>>), Failure> {
    let (chart, _) = chart::resolve(&session.waiter, &wanted.query).await?;
    let at = typed.for_chart(&chart);
    if at != *typed {
        session.waiter.warn(Notice::FixedNames(at.clone()));
    }
    use_crd_charts(session, &at, &chart);
    place_in_project(session, &at, wanted.project.as_deref()).await?;
    let deployed = deploy(session, &at, wanted, Role::Create, me).await;
    Ok((at, deployed))
}

pub async fn update(session: &Session, at: &Location, wanted: &Wanted, me: &Claimant) -> Result<History, Box<Failed>> {
    deploy(session, at, wanted, Role::Update, me).await
}

/// Restores the objects of a deployed release and waits for them, as far as `wanted` asks. It never runs Helm.
pub async fn update_objects(
    session: &Session,
    at: &Location,
    wanted: &Wanted,
    me: &Claimant,
) -> Result<(), Box<Failed>> {
    let facts = session.waiter.facts().await?;
    let mut goal = wanted.goal(Role::Update, me, session.capabilities().await?);
    goal.objects.without_helm = true;
    let prepare = |_: History| std::future::ready(Err(Error::Internal)).boxed();
    execute(session, at, goal, Task::Deploy { wanted, facts, prepare: &prepare }).await.map(drop)
}

async fn deploy(
    session: &Session,
    at: &Location,
    wanted: &Wanted,
    role: Role,
    me: &Claimant,
) -> Result<History, Box<Failed>> {
    let facts = session.waiter.facts().await?;
    if wanted.namespace_keys.is_some() {
        // A release that needs no Helm run is never prepared. Afterwards, a failure could no longer withdraw the claim.
        let history = History::wait(&session.waiter, at, Revisions::All).await?;
        let is_refused = Outlook { wanted, history: &history, facts }.refusal(at, me, role).is_some();
        if history.installed().is_some() && !is_refused {
            label_namespace(&session.waiter, at, wanted).await?;
        }
    }
    let prepare = |history: History| async move { prepare_app(session, at, wanted, facts, &history).await }.boxed();
    let task = Task::Deploy { wanted, facts, prepare: &prepare };
    let goal = wanted.goal(role, me, session.capabilities().await?);
    let Finished { history, has_run_helm, .. } = execute(session, at, goal, task).await?;
    if history.is_app_only() {
        session.waiter.warn(Notice::NoSecrets(at.clone()));
    }
    match history.live().relation(me) {
        Relation::First | Relation::Later => session.waiter.warn(ownership::Notice::Shared(at.subject())),
        _ if role == Role::Create && !has_run_helm && me.adoption == Adoption::Never => {
            session.waiter.warn(ownership::Notice::PickedUp(at.subject()));
        }
        _ => {}
    }
    Ok(history)
}

pub async fn label_namespace(waiter: &Waiter, at: &Location, wanted: &Wanted) -> Result<(), Failure> {
    match &wanted.namespace_keys {
        Some(keys) => keys.apply(waiter, at).await,
        None => Ok(()),
    }
}

fn use_crd_charts(session: &Session, at: &Location, chart: &Chart) {
    for companion in chart.companions() {
        session.use_crd_chart(CrdChart { cluster: at.cluster.clone(), chart: companion.chart });
    }
}

/// Makes the namespace in `project`, where a project member then has rights. An existing one is not moved.
pub async fn place_in_project(session: &Session, at: &Location, project: Option<&str>) -> Result<(), Failure> {
    let Some(wanted) = project else { return Ok(()) };
    let (api, facts) = (session.waiter.api(), session.waiter.facts().await?);
    let look = || async {
        let found = api.namespace_project(&at.namespace).await.unless(&[Kind::Forbidden])?.flatten();
        if found.is_none() && !facts.projects.ids.contains(wanted) {
            prerequisites::project(&session.waiter, wanted).await?;
        }
        if found.is_none() && api.create_namespace(&at.namespace, project).await.unless(&[Kind::Forbidden])?.is_none() {
            // A token may have rights in a namespace that it can neither read nor create. If not, they may yet come.
            History::read(api, at, Revisions::Current).await?;
        }
        Ok(found)
    };
    let found = session.waiter.until(format!("namespace {}", at.namespace), look).await?;
    if let Some(found) = found.filter(|found| found != wanted) {
        let found = if found.is_empty() { "no project".to_owned() } else { format!("the project {found}") };
        session.waiter.warn(Notice::OtherProject { namespace: at.namespace.clone(), found, wanted: wanted.to_owned() });
    }
    Ok(())
}

async fn resolve(
    session: &Session,
    at: &Location,
    wanted: &Wanted,
    facts: &Facts,
    history: &History,
) -> Result<Source, Error> {
    let (chart, repo) = chart::resolve(&session.waiter, &wanted.query_for(history)).await?;
    let fixed = at.for_chart(&chart);
    if fixed != *at && history.installed().is_some_and(|newest| newest.chart.name != chart.name) {
        return Err(Error::FixedElsewhere { at: at.clone(), chart: chart.name, fixed: fixed.into() });
    }
    let keeps_nulls =
        null_satisfies_schema(&session.waiter, wanted, &chart, &wanted.injected(history, facts).paths()).await?;
    let registry = wanted.registry(history, facts).address;
    if keeps_nulls && !registry.is_empty() {
        session.waiter.warn(Notice::RegistryNotSent(at.clone(), registry.to_owned()));
    }
    Ok(Source { chart, foreign_account: repo.spec.settings.has_account_outside(&at.namespace), keeps_nulls })
}

/// `global: null` may be a section whose lines are all commented out, or a way past a strict schema. The chart tells.
async fn null_satisfies_schema(
    waiter: &Waiter,
    wanted: &Wanted,
    chart: &Chart,
    injected: &KeyPaths,
) -> Result<bool, Failure> {
    if !injected.iter().any(|path| globals::is_nulled_above(&wanted.values, path)) {
        return Ok(false);
    }
    let fetch = || async { Ok(waiter.api().chart_archive(&wanted.query.repo, &chart.name, &chart.version).await?) };
    let packed = waiter.until(format!("the archive of chart {}", chart.name), fetch).await?;
    Ok(Archive::unpack(&packed).is_ok_and(|archive| globals::null_satisfies_schema(&wanted.values, injected, &archive)))
}

/// Helm's errors can quote a key. If the archive cannot be read, no key is known to be the chart's.
async fn redact_secret_keys(waiter: &Waiter, wanted: &Wanted, chart: &Chart) {
    if !wanted.secrets.paths.is_empty() {
        let packed = waiter.api().chart_archive(&wanted.query.repo, &chart.name, &chart.version).await;
        let archive = packed.ok().and_then(|packed| Archive::unpack(&packed).ok()).unwrap_or_default();
        wanted.secrets.made_up_keys(&archive).iter().for_each(|key| crate::redact::text(key));
    }
}

/// Resolves the chart, waits for its prerequisites, labels its namespace, and installs its CRD charts.
async fn prepare_app(
    session: &Session,
    at: &Location,
    wanted: &Wanted,
    facts: &Facts,
    history: &History,
) -> Result<Source, Error> {
    let (waiter, server) = (&session.waiter, &facts.settings.version);
    Outlook { wanted, history, facts }.check_arguments(at)?;
    let source = resolve(session, at, wanted, facts, history).await?;
    let chart = &source.chart;
    use_crd_charts(session, at, chart);
    redact_secret_keys(waiter, wanted, chart).await;
    wanted.ignored_by(server).into_iter().for_each(|notice| session.waiter.warn(notice));
    if wanted.inject_globals && facts.registry.is_none() && wanted.registry(history, facts).address.is_empty() {
        session.waiter.warn(Notice::NoRegistry);
    }
    wanted.prerequisites.wait(waiter).await?;
    label_namespace(waiter, at, wanted).await?;
    install_companions(session, at, wanted, facts, chart).await?;
    let gate = format!("the kinds that chart {} requires", chart.name);
    prerequisites::undeclared_kinds(waiter, &gate, chart.required_kinds()).await?;
    Ok(source)
}

/// Boxed, because a companion goes through the same loop as its app.
fn install_companions<'a>(
    session: &'a Session,
    app: &'a Location,
    app_wanted: &'a Wanted,
    facts: &'a Facts,
    chart: &'a Chart,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        for companion in chart.companions() {
            let crds = CrdChart { cluster: app.cluster.clone(), chart: companion.chart.clone() };
            let _turn = session.lock_crd_chart(&crds).await?;
            let Some((at, wanted)) = &crd_charts::plan(&session.waiter, app, app_wanted, chart, companion).await?
            else {
                continue;
            };
            let prepare = |history: History| async move { resolve(session, at, wanted, facts, &history).await }.boxed();
            let goal = wanted.goal(Role::Companion, &Claimant::new(Adoption::Never), session.capabilities().await?);
            let task = Task::Deploy { wanted, facts, prepare: &prepare };
            let finished = execute(session, at, goal, task).await.map_err(|failed| failed.error)?;
            if finished.has_run_helm && finished.history.holders().has_confirmed_resource() {
                session.waiter.warn(Notice::CompanionUpgraded(at.clone(), chart.name.clone()));
            }
        }
        Ok(())
    })
}
