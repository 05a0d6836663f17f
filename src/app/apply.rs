//! Creating, updating and destroying an app.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::read::reflect;
use super::release::restart::{Templates, until_restarted};
use super::release::{self, Error, Failed, NamespaceKeys, Notice, ReleaseHistory, ReleaseId, Session, WantedRelease};
use super::state::{Inputs, Private, parsed_values};
use super::write_only::{self, Unseen};
use super::{App, helm_release, namespace, objects};
use crate::helm::constraint::Requirement;
use crate::helm::placeholders::is_placeholder;
use crate::plugin::{Report, Reportable, headline};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{is_on, known, text};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::Call;
use crate::terraform::schema::Attributes;
use crate::terraform::timeouts;
use crate::wait::{Facts, Purpose};

fn session(provider: &ConfiguredProvider, release: &ReleaseId, purpose: Purpose) -> Session {
    Session::new(provider.waiter(&release.cluster, format!("app {release}"), purpose), &provider.plans.helm_binary)
}

pub async fn create(planned: App, config: &App, Call { provider, diags, private }: Call<'_, App>) -> Option<App> {
    let inputs = planned.arguments(config).with_chart(diags)?.inputs(diags)?;
    let Inputs { location: typed, wanted, budgets, .. } = &inputs;
    if config.values_wo_version.is_value() && !wanted.secrets.write_only {
        let detail = format!(
            "`values_wo_version` is set, but `values_wo` is null, so {typed} is installed without write-only values. To \
             send them later, change `values_wo_version`."
        );
        diags.warn(headline!("No write-only values"), detail);
    }
    let session = session(provider, typed, budgets.create);
    let me = planned.hold().for_create();
    let facts = session.waiter.facts().await.explain(diags)?;
    let created = release::create(&session, typed, wanted, &me).await;
    report::warn(diags, session.waiter.take_warnings());
    let (release, deployed) = created.explain(diags)?;
    let history = match deployed {
        Ok(history) => history,
        Err(failed) => {
            diags.fail(failed.error.headline(), format!("{}{}", failed.error, what_the_state_holds(&failed)));
            failed.history.filter(|_| failed.is_tainted)?
        }
    };
    let planned = App { owner_id: known(me.id()), first_deployed: history.live().identity_for(&me).into(), ..planned };
    settled(planned, &inputs, facts, private, &release, &history)
}

fn what_the_state_holds(failed: &Failed) -> &'static str {
    if failed.is_tainted {
        "\n\nThe release is in the state as tainted, so the next apply replaces it. To upgrade it in place \
         instead, `untaint` it first."
    } else if failed.is_unfinished {
        "\n\nNothing was added to the state, so keep the resource in the configuration until the next apply has \
         taken the release into the state."
    } else {
        ""
    }
}

pub async fn update(mut planned: App, prior: &App, config: &App, call: Call<'_, App>) -> Option<App> {
    let Call { provider, diags, private } = call;
    private.refreshed_at = None;
    let inherits_registry = std::mem::take(&mut private.inherits_registry);
    if planned.revision.is_unknown() {
        // Both were planned as they were, but depend on settings that may have changed since.
        planned.deployment_values = Value::Unknown;
        if inherits_registry {
            planned.system_default_registry = Value::Unknown;
        }
    }
    let mut arguments = planned.arguments(config).with_chart(diags)?;
    let release = ReleaseId { cluster: planned.typed_location().cluster, ..prior.real_location() };
    let session = session(provider, &release, timeouts::budgets(diags, &planned.timeouts).update);
    if planned.revision.is_unknown() {
        match write_only::keep(&session.waiter, &mut arguments, prior, private).await.explain(diags)? {
            Some(unreadable) if unreadable.loses_them => return Err(unreadable).explain(diags),
            unreadable => report::warn(diags, unreadable),
        }
    }
    let mut inputs = arguments.inputs(diags)?;
    let moved;
    let prior = if helm_release::is_unfinished(prior) {
        moved = helm_release::finish(&session.waiter, diags, prior, &planned, private).await?;
        // What was `set_sensitive` stays hidden from later imports and lookups too.
        inputs.wanted.secrets.paths.extend(private.secret_paths.iter().cloned());
        &moved
    } else {
        prior
    };
    if private.has_labelled_namespace {
        // Applying no keys removes the earlier ones.
        inputs.wanted.namespace_keys.get_or_insert_with(NamespaceKeys::default);
    }
    private.has_labelled_namespace = inputs.wanted.namespace_keys.is_some();
    if inputs.wanted.project != prior.project() {
        release::place_in_project(&session, &release, inputs.wanted.project.as_deref()).await.explain(diags)?;
    }
    let mut restart = None;
    if objects::must_restart(&planned, prior) {
        restart = Some(Templates::read(&session.waiter, &release).await.explain(diags)?);
    }
    if !planned.revision.is_unknown() {
        if namespace::has_changed(&planned, prior) {
            release::label_namespace(&session.waiter, &release, &inputs.wanted).await.explain(diags)?;
            private.has_labelled_namespace = inputs.labels_namespace();
        }
        let mut result = Ok(());
        if objects::has_work(&planned, prior) {
            // Otherwise the last upgrade has applied them.
            inputs.wanted.objects.upgrade_crds &= !is_on(&prior.upgrade_crds);
            result = release::update_objects(&session, &release, &inputs.wanted, &prior.hold().in_state()).await;
        }
        if result.is_ok() {
            result = finish_restart(&session, &release, &inputs.wanted, restart).await;
        }
        report::warn(diags, session.waiter.take_warnings());
        if let Err(failed) = result {
            return Some(after_failed_update(planned, prior, private, diags, *failed));
        }
        private.annotation_keys = inputs.wanted.annotations.into_keys().collect();
        private.registry_configured = text(&config.system_default_registry).is_some();
        private.inherited &= planned.labels != config.labels;
        return Some(planned.with_unknowns_of(prior));
    }

    let wanted = &mut inputs.wanted;
    // Recorded first: a failed upgrade may store these too.
    private.annotation_keys.extend(wanted.annotations.keys().cloned());
    wanted.drop_annotations_among(&private.annotation_keys);
    wanted.known_objects.clone_from(&private.known_objects);
    if let Some(promised) = text(&planned.resolved_version) {
        wanted.query.version = Requirement::exactly(promised);
    }
    redact_stored_secrets(prior);
    let me = planned.hold().for_update(prior.hold());
    let mut result = release::update(&session, &release, wanted, &me).await;
    if result.is_ok() {
        result = finish_restart(&session, &release, wanted, restart).await.and(result);
    }
    report::warn(diags, session.waiter.take_warnings());
    let history = match result {
        Ok(history) => history,
        Err(failed) => return Some(after_failed_update(planned, prior, private, diags, *failed)),
    };
    let facts = session.waiter.facts().await.explain(diags)?;
    let typed = history.newest().map(|newest| inputs.location.for_chart(&newest.chart));
    if planned.chart_name != prior.chart_name && typed.is_some_and(|typed| typed != release) {
        report::warn(diags, [Notice::NotMoved(release.clone())]);
    }
    private.inherited &= planned.labels != config.labels;
    private.unfinished = false;
    planned.first_deployed = history.live().identity_for(&me).into();
    settled(planned, &inputs, facts, private, &release, &history)
}

/// `before` is `None` if no restart is due.
async fn finish_restart(
    session: &Session,
    release: &ReleaseId,
    wanted: &WantedRelease,
    before: Option<Templates>,
) -> Result<(), Box<Failed>> {
    let Some(before) = before else { return Ok(()) };
    let restarted = before.restart_unchanged(&session.waiter, release).await?;
    if wanted.flags.wait || wanted.objects.wait_for_objects {
        until_restarted(&session.waiter, release, &restarted, wanted.fail_after).await?;
    }
    Ok(())
}

/// The prior state, so that the change stays in the next plan, with what is known to be different now.
fn after_failed_update(
    planned: App,
    prior: &App,
    private: &mut Private,
    diags: &mut Diagnostics,
    failed: Failed,
) -> App {
    let owes_wait = matches!(failed.error, Error::Unhealthy(_)) && is_on(&prior.wait_for_objects);
    report::fail(diags, failed.error);
    private.unfinished |= failed.is_unfinished;
    // What a destroy needs is kept, or a release that cannot be upgraded could never be given `force_destroy`.
    let App { force_destroy, delete_crd_charts, operation_tolerations, local_helm, timeouts, .. } = planned;
    let mut app =
        App { force_destroy, delete_crd_charts, operation_tolerations, local_helm, timeouts, ..prior.clone() };
    if owes_wait {
        // Helm has succeeded, so nothing else would keep the wait in the next plan.
        app.wait_for_objects = Value::Null;
    }
    if let Some(newest) = failed.history.as_ref().and_then(ReleaseHistory::installed) {
        app.revision = Value::Value(newest.number.into());
        app.status = known(newest.status().as_str());
    }
    app
}

/// The plan with its unknowns filled in from the release.
pub(super) fn settled(
    planned: App,
    inputs: &Inputs,
    facts: &Facts,
    private: &mut Private,
    release: &ReleaseId,
    history: &ReleaseHistory,
) -> Option<App> {
    let wanted = &inputs.wanted;
    private.secret_paths = &private.secret_paths - &history.secrets().paths;
    write_only::record(private, history.newest()?, &inputs.write_only_paths);
    private.write_only = wanted.secrets.write_only;
    private.has_labelled_namespace = inputs.labels_namespace();
    private.annotation_keys = wanted.annotations.keys().cloned().collect();
    private.registry_configured = wanted.registry.is_some();
    let basis = App { system_default_registry: known(wanted.registry(history, facts).address), ..planned.clone() };
    let unseen = Unseen { paths: inputs.write_only_paths.clone(), ..Unseen::default() };
    let seen = reflect(basis, private, release, history, &unseen)?;
    let seen = App { cluster_name: known(&facts.cluster.name), ..seen };
    // The status differs from the planned `deployed` only beside an error, where the truth comes first.
    Some(App { revision: seen.revision, status: seen.status.clone(), ..planned.with_unknowns_of(&seen) })
}

fn redact_stored_secrets(app: &App) {
    let secrets = parsed_values(&app.sensitive_values).unwrap_or_default();
    secrets
        .leaves()
        .into_iter()
        .filter(|(_, value)| !is_placeholder(value))
        .for_each(|(_, value)| crate::redact::value(value));
}

pub async fn destroy(app: &App, successor: Option<&App>, call: Call<'_, App>) -> Option<()> {
    let Call { provider, diags, private } = call;
    let release = app.real_location();
    let session = session(provider, &release, timeouts::budgets(diags, &app.timeouts).delete);
    redact_stored_secrets(app);
    let removal = app.removal(successor, diags, private);
    let result = release::destroy(&session, &release, &removal, &app.hold().in_state()).await;
    report::warn(diags, session.waiter.take_warnings());
    private.unfinished |= result.as_ref().is_err_and(|failed| failed.is_unfinished);
    match result.map_err(|failed| failed.error) {
        Err(Error::Wait(failure)) => report::end_destroy(diags, failure),
        other => other.explain(diags),
    }
}
