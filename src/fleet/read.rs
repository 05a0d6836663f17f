//! Refreshing and importing.

use tf_provider::Diagnostics;

use super::hidden;
use super::rollout::held::subject;
use super::rollout::installed::with_advice;
use super::rollout::rotation::{secret_field, secret_store};
use super::rollout::{FleetSnapshot, StatusBeforeWrite, spec, values};
use super::state::{Fleet, Private, Source};
use crate::helm::values::{KeyPath, Values};
use crate::kube::credentials::Found;
use crate::ownership::Live;
use crate::plugin::{Report, headline};
use crate::rancher::fleet::{FleetId, FleetObject};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, is_on, known, text};
use crate::terraform::report::Explain;
use crate::terraform::resource::Call;
use crate::terraform::schema::Attributes;
use crate::terraform::{holding, ids, report};
use crate::wait::{Failure, Purpose, Scope, Waiter};

/// A workspace's restrictions write their defaults into these fields, again after every apply.
const DEFAULTED_BY_FLEET: [&str; 3] = ["serviceAccount", "clientSecretName", "helmSecretName"];

/// A verdict needs more requests than the attributes do.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Attributes,
    Verdict,
}

async fn observe(
    waiter: &Waiter,
    id: &FleetId,
    depth: impl Fn(&FleetObject) -> Depth + Sync,
) -> Result<Option<FleetSnapshot>, Failure> {
    let api = waiter.api();
    let read = || async {
        let Some(fleet_object) = api.fleet_object(id).await? else { return Ok(None) };
        Ok(Some(match depth(&fleet_object) {
            Depth::Attributes => FleetSnapshot::read_bundles(api, fleet_object).await?,
            Depth::Verdict => FleetSnapshot::read(api, fleet_object).await?,
        }))
    };
    waiter.until(format!("the {id}"), || async { with_advice(read().await) }).await
}

/// Shows what is public in the provider's own Secret, and takes its name out of `live`. Tells whether it exists.
async fn show_credentials<S: Source>(
    state: &mut Fleet<S>,
    waiter: &Waiter,
    live: &mut Values,
) -> Result<bool, Failure> {
    let (store, field) = (secret_store(&state.fleet_id()), secret_field(S::KIND));
    let name = spec::text(live, field).to_owned();
    if store.could_have_named(&name) {
        live.remove(&KeyPath::dotted(field));
    }
    let credentials = match store.read(waiter, &name).await? {
        Found::Forbidden => return Ok(true),
        Found::Credentials(credentials) => Some(credentials),
        Found::Nothing => None,
    };
    let mut arguments = state.source.credentials();
    arguments.show(credentials.as_ref());
    state.source.set_credentials(arguments);
    Ok(credentials.is_some())
}

pub async fn refresh<S: Source>(prior: &Fleet<S>, call: Call<'_, Fleet<S>>) -> Result<Option<Fleet<S>>, Failure> {
    let Call { provider, diags, private } = call;
    let (id, stored) = (prior.fleet_id(), prior.checked_spec());
    let waiter = provider.waiter(Scope::Rancher, &id, Purpose::Refresh);
    let is_unconfirmed = |live: &FleetObject| {
        let is_rewritten = private.generation.is_some_and(|known| known != live.metadata.generation);
        private.unconfirmed || (is_rewritten && is_on(&prior.wait))
    };
    let depth = |live: &FleetObject| {
        if is_unconfirmed(live) || private.is_keep_on_its_way { Depth::Verdict } else { Depth::Attributes }
    };
    let Some(snapshot) = observe(&waiter, &id, depth).await? else { return Ok(None) };
    if snapshot.fleet_object.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    private.unconfirmed = is_unconfirmed(&snapshot.fleet_object);
    private.generation = Some(snapshot.fleet_object.metadata.generation);

    let held = Live::of(&snapshot.fleet_object.metadata);
    let uid = prior.hold().refresh(diags, subject(&id), &held);
    private.has_claims = snapshot.fleet_object.status.has_storage();
    // Asking many clusters can take longer than a refresh may wait for one reply.
    let patient = provider.waiter(Scope::Rancher, &id, Purpose::Lookup);
    report::warn(diags, private.baseline.compare(&patient, &snapshot, &mut private.repairs).await?);
    let min_clusters = prior.min_clusters.unwrap_or_default() as i64;
    let has_caught_up = StatusBeforeWrite::of(&snapshot).was_ready()
        && snapshot.absent_clusters.is_empty()
        && snapshot.counts().desired >= min_clusters;
    private.is_keep_on_its_way &= !has_caught_up;
    // Fleet is ready while a Job still runs.
    let is_done = has_caught_up && snapshot.fleet_object.status.jobs().next().is_none();
    private.unconfirmed =
        (private.unconfirmed && !is_done) || held.holders.is_unconfirmed(prior.hold().in_state().id());
    let (mut state, mut live) =
        (Fleet { uid, ..prior.clone() }, values::without_reset(snapshot.fleet_object.spec.clone()));
    let has_credentials = show_credentials(&mut state, &waiter, &mut live).await?;
    if private.has_credentials && !has_credentials {
        let detail = format!(
            "The {id} no longer has the Secret in which the provider kept its credentials. The next apply sends them \
             again."
        );
        diags.warn(headline!("Fleet object has lost its credentials"), detail);
    }
    private.has_credentials = has_credentials;
    for field in DEFAULTED_BY_FLEET.into_iter().filter(|field| spec::field(&stored, field).is_null()) {
        live.remove(&KeyPath::dotted(field));
    }
    let mut state = state.showing(&hidden::refreshed(&live, &stored));
    state.show_results(&snapshot, snapshot.running().or(text(prior.source.resolved())));
    Ok(Some(state))
}

pub async fn import<S: Source>(
    provider: &ConfiguredProvider,
    diags: &mut Diagnostics,
    id: &str,
) -> Option<(Fleet<S>, Private)> {
    let (workspace, name) = diags.valid("id", ids::fleet(id))?;
    let id = FleetId { kind: S::KIND, workspace, name };
    let waiter = provider.waiter(Scope::Rancher, format!("import of {id}"), Purpose::Import);
    let Some(snapshot) = observe(&waiter, &id, |_| Depth::Attributes).await.explain(diags)? else {
        diags.fail(headline!("Nothing to import"), format!("There is no {id}."));
        return None;
    };
    let owner_id = holding::imported_id(diags, [(subject(&id), Live::of(&snapshot.fleet_object.metadata).holders)]);

    let mut live = values::without_reset(snapshot.fleet_object.spec.clone());
    let mut named = Fleet::<S> { workspace: known(&id.workspace), name: known(&id.name), ..Fleet::default() };
    let has_credentials = show_credentials(&mut named, &waiter, &mut live).await.explain(diags)?;
    let mut state = Fleet::<S> {
        id: known(&subject(&id).id),
        owner_id,
        uid: known(&snapshot.fleet_object.metadata.uid),
        workspace: named.workspace,
        name: named.name,
        ..Fleet::from_spec(&hidden::imported(&live))
    };
    state.source.set_credentials(named.source.credentials());
    state.show_results(&snapshot, snapshot.running());
    let generation = Some(snapshot.fleet_object.metadata.generation);
    Some((state.with_defaults(), Private { generation, has_credentials, ..Private::default() }))
}
