//! Creating, updating and destroying a catalog.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::held::HeldCatalog;
use super::index::repository;
use super::state::{self, Private};
use super::{Catalog, Fields, secret};
use crate::ownership::Intent;
use crate::ownership::held::{Work, give_up};
use crate::ownership::lock::lock_object;
use crate::plugin::{Report, headline};
use crate::rancher::kube::Edits;
use crate::rancher::repo::RepoChange;
use crate::rancher::server_version::{self, ServerVersion};
use crate::redact::logins;
use crate::shared::lock;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, TextMap, configured_in, entries, known, string, unless_errors};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::Call;
use crate::terraform::schema::Attributes;
use crate::terraform::timeouts;
use crate::wait::{Failure, Purpose, Waiter};

fn waiter(provider: &ConfiguredProvider, fields: &Fields, purpose: Purpose) -> Waiter {
    provider.waiter(&string(&fields.cluster_id), fields.subject(), purpose)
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
    if logins::has_placeholder(settings.source()) {
        let name = string(&planned.name);
        let live = waiter.ask("the catalog", || waiter.api().repo(&name)).await.explain(diags)?;
        let present = live.as_ref().map_or("", |repo| repo.spec.settings.source());
        let argument = if settings.git_repo.is_empty() { "url" } else { "git_repo" };
        *settings.source_mut() = diags.valid(argument, logins::restore(settings.source(), present))?;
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
        secrets_before_deletion: Mutex::default(),
    })
}

/// Where an earlier apply has kept the credentials of `state`. The catalog itself may be gone.
fn earlier_secret_namespace(state: &Catalog, private: &Private) -> Option<String> {
    // A tainted resource has no private state.
    (private.has_credentials || state.credentials.are_given() == Some(true)).then(|| secret::store(state).namespace)
}

/// Fails if the cluster does not answer, or someone else has the name.
pub async fn check_replacement(planned: &Catalog, prior: &Catalog, call: Call<'_, Catalog>) -> Option<()> {
    let (Call { provider, diags, .. }, fields) = (call, &planned.fields);
    if fields.id.is_unknown() || fields.id == prior.fields.id {
        return Some(());
    }
    let waiter = waiter(provider, fields, timeouts::budgets(diags, &planned.timeouts).create);
    let without_login = Catalog { credentials: Default::default(), ..planned.clone() };
    let catalog = wanted(&waiter, diags, &without_login, &without_login, &mut Private::default()).await?;
    Work::new(&catalog, &planned.hold().for_create(), Intent::Create).check(&waiter).await.explain(diags)
}

pub async fn create(mut planned: Catalog, config: &Catalog, call: Call<'_, Catalog>) -> Option<Catalog> {
    let Call { provider, diags, private } = call;
    let waiter = waiter(provider, &planned.fields, timeouts::budgets(diags, &planned.timeouts).create);
    let _expected = repository::Expected::announce(&waiter, &string(&planned.fields.name));
    let (me, catalog) = (planned.hold().for_create(), wanted(&waiter, diags, &planned, config, private).await?);
    let _turn = lock_object(&waiter, &catalog.subject).await.explain(diags)?;
    let mut work = Work::new(&catalog, &me, Intent::Create);
    planned.uid = Value::Null;
    let resource_version = match work.finish(&waiter).await.explain(diags) {
        Some(applied) => {
            report::warn(diags, applied.notice);
            planned.uid = applied.identity.into();
            Some(known(&applied.stored.repo.metadata.resource_version))
        }
        // One that was made here stays as tainted, so that a destroy removes it.
        None => work.withdraw(&waiter.for_cleanup()).await.then_some(Value::Null),
    };
    catalog.clean_up_secrets(&waiter, diags).await;
    private.has_credentials = catalog.credentials.is_some();
    planned.fields.resource_version = resource_version?;
    planned.owner_id = known(me.id());
    Some(planned)
}

pub async fn update(
    mut planned: Catalog,
    prior: &Catalog,
    config: &Catalog,
    call: Call<'_, Catalog>,
) -> Option<Catalog> {
    let Call { provider, diags, private } = call;
    if planned.fields.resource_version.is_unknown() {
        let waiter = waiter(provider, &planned.fields, timeouts::budgets(diags, &planned.timeouts).update);
        let _expected = repository::Expected::announce(&waiter, &string(&planned.fields.name));
        let me = planned.hold().for_update(prior.hold());
        let catalog = wanted(&waiter, diags, &planned, config, private).await?;
        let _turn = lock_object(&waiter, &catalog.subject).await.explain(diags)?;
        private.unconfirmed = true;
        let applied = Work::new(&catalog, &me, Intent::Update).finish(&waiter).await.explain(diags);
        if applied.as_ref().is_some_and(|applied| applied.notice.is_none()) {
            lock(&catalog.secret_namespaces).extend(earlier_secret_namespace(prior, private));
        }
        catalog.clean_up_secrets(&waiter, diags).await;
        let applied = applied?;
        private.unconfirmed = false;
        private.has_credentials = catalog.credentials.is_some();
        report::warn(diags, applied.notice);
        planned.uid = applied.identity.into();
        planned.fields.resource_version = known(&applied.stored.repo.metadata.resource_version);
    }
    private.label_keys = entries(&config.fields.labels).into_keys().collect();
    private.annotation_keys = entries(&config.fields.annotations).into_keys().collect();
    Some(planned)
}

pub async fn destroy(state: &Catalog, Call { provider, diags, private }: Call<'_, Catalog>) -> Option<()> {
    let waiter = waiter(provider, &state.fields, timeouts::budgets(diags, &state.timeouts).delete);
    let catalog = HeldCatalog {
        subject: state.fields.subject(),
        name: string(&state.fields.name),
        change: RepoChange::default(),
        server: ServerVersion::hidden(),
        credentials: None,
        store: secret::store(state),
        secret_namespaces: Mutex::new(earlier_secret_namespace(state, private).into_iter().collect()),
        secrets_before_deletion: Mutex::default(),
    };
    let destroy = async {
        let _turn = lock_object(&waiter, &catalog.subject).await?;
        let notice = give_up(&catalog, &waiter, &state.hold().in_state(), Intent::Destroy).await?;
        match notice {
            Some(left_in_place) => report::warn(diags, [left_in_place]),
            None => catalog.clean_up_secrets(&waiter, diags).await,
        }
        Ok(())
    };
    let destroyed: Result<(), Failure> = destroy.await;
    destroyed.map_or_else(|failure| report::end_destroy(diags, failure), Some)
}
