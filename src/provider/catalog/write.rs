//! Creating, updating and destroying a catalog.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::held::HeldCatalog;
use super::state::{self, Catalog, Fields, Private};
use super::{address, secret};
use crate::objects::ownership::held::{self, Disposal};
use crate::plugin::{Report, headline};
use crate::provider::input::{Check, TextMap, configured_in, entries, known, string, unless_errors};
use crate::provider::report::{self, Explain};
use crate::provider::run::Run;
use crate::provider::schema::Attributes;
use crate::provider::{holding, timeouts};
use crate::rancher::kube::Edits;
use crate::rancher::repo::RepoChange;
use crate::rancher::server_version::{self, ServerVersion};
use crate::readiness::{Budget, Failure, Waiter, repository};
use crate::shared::lock;

fn waiter(run: &Run, fields: &Fields, budget: Budget) -> Waiter {
    Waiter::new(&run.server, &string(&fields.cluster_id), fields.subject().to_string(), budget)
}

/// Sets the configured keys and removes those that were ours, and adds them all to `managed`.
fn edits(planned: &TextMap, config: &TextMap, managed: &mut BTreeSet<String>) -> Edits {
    let wanted = entries(&configured_in(planned, config));
    managed.extend(wanted.keys().cloned());
    managed.iter().map(|key| (key.clone(), wanted.get(key).cloned())).collect()
}

/// What to write, once it is known that the server can take it.
async fn wanted(
    waiter: &Waiter,
    diags: &mut Diagnostics,
    planned: &Catalog,
    config: &Catalog,
    private: &mut Private,
) -> Option<HeldCatalog> {
    let (store, credentials) =
        (secret::store(planned), planned.credentials.clone().with_write_only_of(&config.credentials));
    let (planned, config) = (&planned.fields, &config.fields);
    let (mut settings, credentials) = (planned.settings(diags), credentials.credentials(diags));
    unless_errors(diags, ())?;
    let server = &waiter.settings().await.explain(diags)?.version;
    if settings.is_oci() && !server.has(server_version::OCI) {
        let detail =
            format!("OCI catalogs need Rancher {} or later, and this server runs {server}.", server_version::OCI);
        diags.fail(headline!("OCI is not supported").on("url"), detail);
        return None;
    }
    if address::hides_credentials(&settings) {
        let read = || async { Ok(waiter.api().repo(&string(&planned.name)).await?) };
        let live = waiter.until("the catalog", read).await.explain(diags)?.map(|repo| repo.spec.settings);
        let argument = if settings.git_repo.is_empty() { "url" } else { "git_repo" };
        settings = diags.valid(argument, address::restore_credentials(&settings, live.as_ref()))?;
        crate::redact::password_in(settings.source());
    }
    report::warn(diags, state::ignored(&settings, server));
    let labels = edits(&planned.labels, &config.labels, &mut private.label_keys);
    let annotations = edits(&planned.annotations, &config.annotations, &mut private.annotation_keys);
    let change = RepoChange { settings, labels, annotations, force_update: None };
    Some(HeldCatalog {
        subject: planned.subject(),
        name: string(&planned.name),
        change,
        server: server.clone(),
        credentials,
        store,
        secret_namespaces: Mutex::default(),
    })
}

/// Where an earlier apply has kept the credentials of `state`. The catalog itself may be gone.
fn earlier_secret_namespace(state: &Catalog, private: &Private) -> Option<String> {
    // A tainted resource has no private state.
    (private.has_credentials || state.credentials.are_given() == Some(true)).then(|| secret::store(state).namespace)
}

pub async fn create(
    mut planned: Catalog,
    run: &Run,
    diags: &mut Diagnostics,
    config: &Catalog,
) -> Option<(Catalog, Private)> {
    let waiter = waiter(run, &planned.fields, timeouts::budgets(diags, &planned.timeouts).create);
    let _expected = repository::Expected::announce(&waiter, &string(&planned.fields.name));
    let (me, mut private) = (holding::for_create(&planned.adopt_existing), Private::default());
    let catalog = wanted(&waiter, diags, &planned, config, &mut private).await?;
    let _turn = run.lock(&waiter, &catalog.subject).await.explain(diags)?;
    let resource_version = match held::create(&catalog, &waiter, &me).await {
        Ok(applied) => {
            report::warn(diags, applied.notice);
            Some(known(&applied.stored.repo.metadata.resource_version))
        }
        Err(failure) => {
            report::fail(diags, failure.error);
            // One that was made here stays as tainted, so that a destroy removes it.
            failure.made_it.then_some(Value::Null)
        }
    };
    catalog.clean_up_secrets(&waiter, diags).await;
    private.has_credentials = catalog.credentials.is_some();
    planned.fields.resource_version = resource_version?;
    planned.owner_id = known(me.id());
    Some((planned, private))
}

pub async fn update(
    mut planned: Catalog,
    run: &Run,
    diags: &mut Diagnostics,
    prior: &Catalog,
    config: &Catalog,
    private: &mut Private,
) -> Option<Catalog> {
    if planned.fields.resource_version.is_unknown() {
        let waiter = waiter(run, &planned.fields, timeouts::budgets(diags, &planned.timeouts).update);
        let _expected = repository::Expected::announce(&waiter, &string(&planned.fields.name));
        let me = holding::for_update(&prior.owner_id, &planned.adopt_existing, &prior.adopt_existing);
        let catalog = wanted(&waiter, diags, &planned, config, private).await?;
        let _turn = run.lock(&waiter, &catalog.subject).await.explain(diags)?;
        private.unconfirmed = true;
        let applied = held::update(&catalog, &waiter, &me).await.explain(diags);
        if applied.as_ref().is_some_and(|applied| applied.notice.is_none()) {
            lock(&catalog.secret_namespaces).extend(earlier_secret_namespace(prior, private));
        }
        catalog.clean_up_secrets(&waiter, diags).await;
        let applied = applied?;
        private.unconfirmed = false;
        private.has_credentials = catalog.credentials.is_some();
        report::warn(diags, applied.notice);
        planned.fields.resource_version = known(&applied.stored.repo.metadata.resource_version);
    }
    private.label_keys = entries(&config.fields.labels).into_keys().collect();
    private.annotation_keys = entries(&config.fields.annotations).into_keys().collect();
    Some(planned)
}

pub async fn destroy(
    state: &Catalog,
    run: &Run,
    diags: &mut Diagnostics,
    private: &Private,
    disposal: Disposal,
) -> Option<()> {
    let waiter = waiter(run, &state.fields, timeouts::budgets(diags, &state.timeouts).delete);
    let catalog = HeldCatalog {
        subject: state.fields.subject(),
        name: string(&state.fields.name),
        change: RepoChange::default(),
        server: ServerVersion::hidden(),
        credentials: None,
        store: secret::store(state),
        secret_namespaces: Mutex::new(earlier_secret_namespace(state, private).into_iter().collect()),
    };
    let destroy = async {
        let _turn = run.lock(&waiter, &catalog.subject).await?;
        let notice = held::destroy(&catalog, &waiter, &holding::in_state(&state.owner_id), disposal).await?;
        match notice {
            Some(left_in_place) => report::warn(diags, [left_in_place]),
            None => catalog.clean_up_secrets(&waiter, diags).await,
        }
        Ok(())
    };
    let destroyed: Result<(), Failure> = destroy.await;
    destroyed.map_or_else(|failure| report::end_destroy(diags, failure), Some)
}
