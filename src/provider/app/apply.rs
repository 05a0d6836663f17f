//! Creating, updating and destroying an app.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::read::reflect;
use super::state::{App, Inputs, Private, parsed_values};
use crate::helm::constraint::Requirement;
use crate::helm::values::KeyPaths;
use crate::plugin::Report;
use crate::provider::input::{fill, is_on, known, text};
use crate::provider::report::{self, Explain, Headline};
use crate::provider::run::Run;
use crate::provider::timeouts;
use crate::rancher::releases::Revision;
use crate::rancher::{Kind, Optional};
use crate::readiness::{Facts, Failure, chart};
use crate::release::claims::Claim;
use crate::release::marks::{self, Secrets};
use crate::release::{self, Error, Location, Notice, Removal, Session, Setback, Standing};

pub async fn create(planned: App, run: &Run, diags: &mut Diagnostics, config: &App) -> Option<(App, Private)> {
    let mut inputs = planned.arguments(config).inputs(diags)?;
    inputs.wanted.owner = Some(marks::fresh_id());
    let Inputs { location: typed, wanted, budgets, .. } = &inputs;
    let mut ticket = run.claims.begin(typed);
    let session = run.session(&typed.cluster, format!("app {typed}"), budgets.create);

    let at = typed.for_chart(&chart::resolve(&session.waiter, &wanted.query).await.explain(diags)?.0);
    ticket.relocate(&at);
    if at != *typed {
        session.notice(Notice::FixedNames(at.clone()));
    }
    let facts = session.waiter.facts().await.explain(diags)?;
    check_project(&session, &at, wanted.project.as_deref()).await.explain(diags)?;
    let result = release::converge(&session, &at, wanted, Standing::New { adopt: is_on(&config.adopt_existing) }).await;
    report::warn(diags, session.take_notices());
    let (history, owner) = match result.map_err(|setback| *setback) {
        Ok(settled) => {
            ticket.win();
            (settled.history, settled.owner)
        }
        Err(Setback { error, leftover }) => {
            let sequel = match (&error, &leftover) {
                (_, Some(_)) => {
                    "\n\nThe failed release is in the state as tainted, so the next apply uninstalls it and installs \
                     again. To keep what it created, `untaint` it first."
                }
                (Error::Gate(Failure::TimedOut(_) | Failure::Interrupted(_)), None) => {
                    "\n\nNothing was added to the state. If Helm was started, the next apply picks the release up."
                }
                _ => "",
            };
            let (attribute, summary) = error.headline();
            diags.fail(attribute, summary, format!("{error}{sequel}"));
            (leftover?, wanted.owner.clone())
        }
    };
    let (planned, mut private) = (App { owner_id: owner.into(), ..planned }, Private::default());
    Some((settled(planned, &inputs, facts, &mut private, &at, history.newest()?), private))
}

pub async fn update(
    planned: App,
    run: &Run,
    diags: &mut Diagnostics,
    prior: &App,
    config: &App,
    private: &mut Private,
) -> Option<App> {
    let mut inputs = planned.arguments(config).inputs(diags)?;
    let at = prior.real_location();
    let session = run.session(&at.cluster, format!("app {at}"), inputs.budgets.update);
    if inputs.wanted.project != prior.project() {
        check_project(&session, &at, inputs.wanted.project.as_deref()).await.explain(diags)?;
    }
    if !planned.revision.is_unknown() {
        report::warn(diags, session.take_notices());
        private.annotation_keys = inputs.wanted.annotations.into_keys().collect();
        private.registry_configured = text(&config.system_default_registry).is_some();
        private.inherited &= planned.labels != config.labels;
        return Some(planned);
    }

    let wanted = &mut inputs.wanted;
    // Recorded first: a failed upgrade may store these too.
    private.secret_paths.extend(wanted.secrets.paths.iter().cloned());
    private.annotation_keys.extend(wanted.annotations.keys().cloned());
    wanted.dropped_annotations =
        private.annotation_keys.iter().filter(|key| !wanted.annotations.contains_key(*key)).cloned().collect();
    wanted.owner = prior.owner_id.clone().as_option();
    if let Some(promised) = text(&planned.resolved_version) {
        wanted.query.version = Requirement::exactly(promised);
    }
    redact_stored_secrets(prior);
    let result = release::converge(&session, &at, wanted, Standing::InState).await;
    report::warn(diags, session.take_notices());
    let Some(history) = result.map(|settled| settled.history).map_err(|setback| setback.error).explain(diags) else {
        // What a destroy needs is kept, or a release that cannot be upgraded could never be given `force_destroy`.
        let App { force_destroy, delete_crd_charts, operation_tolerations, timeouts, .. } = planned;
        return Some(App { force_destroy, delete_crd_charts, operation_tolerations, timeouts, ..prior.clone() });
    };
    let facts = session.waiter.facts().await.explain(diags)?;
    private.inherited &= planned.labels != config.labels;
    Some(settled(planned, &inputs, facts, private, &at, history.newest()?))
}

/// The plan with its unknowns filled in from the release.
fn settled(
    mut planned: App,
    inputs: &Inputs,
    facts: &Facts,
    private: &mut Private,
    at: &Location,
    newest: &Revision,
) -> App {
    let wanted = &inputs.wanted;
    private.secret_paths.extend(wanted.secrets.paths.iter().cloned());
    private.unseen_paths.clone_from(&inputs.write_only_paths);
    private.write_only = wanted.secrets.write_only;
    private.annotation_keys = wanted.annotations.keys().cloned().collect();
    private.registry_configured = wanted.registry.is_some();
    let basis = App { system_default_registry: known(wanted.registry(facts)), ..planned.clone() };
    let seen = reflect(basis, private, at, newest, &KeyPaths::new());
    let outputs = [
        (&mut planned.id, seen.id),
        (&mut planned.cluster_name, known(&facts.cluster.name)),
        (&mut planned.release_name, seen.release_name),
        (&mut planned.release_namespace, seen.release_namespace),
        (&mut planned.chart_version, seen.chart_version),
        (&mut planned.resolved_version, seen.resolved_version),
        (&mut planned.app_version, seen.app_version),
        (&mut planned.system_default_registry, seen.system_default_registry),
        (&mut planned.notes, seen.notes),
        (&mut planned.deployment_values, seen.deployment_values),
    ];
    outputs.into_iter().for_each(|(planned, seen)| fill(planned, seen));
    // The status differs from the planned `deployed` only beside an error, where the truth comes first.
    App { revision: Value::Value(newest.number.into()), status: seen.status, ..planned }
}

/// Rancher puts only a new namespace into the project.
async fn check_project(session: &Session<'_>, at: &Location, project: Option<&str>) -> Result<(), Failure> {
    let Some(wanted) = project else { return Ok(()) };
    let look = || async { Ok(session.waiter.api().namespace_project(&at.namespace).await.unless(&[Kind::Forbidden])?) };
    let found = session.waiter.until(format!("namespace {}", at.namespace), look).await?.flatten();
    if let Some(found) = found.filter(|found| found != wanted) {
        let found = if found.is_empty() { "no project".to_owned() } else { format!("the project {found}") };
        session.notice(Notice::OtherProject { namespace: at.namespace.clone(), found, wanted: wanted.to_owned() });
    }
    Ok(())
}

fn redact_stored_secrets(app: &App) {
    let secrets = parsed_values(&app.sensitive_values).unwrap_or_default();
    secrets
        .leaves()
        .into_iter()
        .filter(|(_, value)| *value != release::WITHHELD)
        .for_each(|(_, value)| crate::redact::value(value));
}

pub async fn destroy(app: &App, run: &Run, diags: &mut Diagnostics, private: &Private) -> Option<()> {
    let at = app.real_location();
    let session = run.session(&at.cluster, format!("app {at}"), timeouts::budgets(diags, &app.timeouts).delete);
    redact_stored_secrets(app);
    let removal = Removal {
        owner: app.owner_id.clone().as_option(),
        force: is_on(&app.force_destroy),
        companions: is_on(&app.delete_crd_charts),
        tolerations: app.tolerations(diags),
        secrets: Secrets { paths: private.secret_paths.clone(), write_only: private.write_only },
    };
    let remove = async {
        match run.claims.outcome(&session.waiter, [&at, &app.typed_location()]).await? {
            Some(Claim::Won) => session.notice(Notice::OwnedByAnother(at.clone())),
            Some(_) => return Err(Error::Contested { at: at.clone() }),
            None => release::remove(&session, &at, &removal).await?,
        }
        Ok(())
    };
    let result = remove.await;
    report::warn(diags, session.take_notices());
    report::destroyed(diags, result)
}
