//! Creating, updating and destroying.

use tf_provider::Diagnostics;

use super::hidden;
use super::losses::Baseline;
use super::rollout::fault::{FleetError, FleetFault};
use super::rollout::guard::Danger;
use super::rollout::held::{HeldFleetObject, StoredFleetObject};
use super::rollout::request::FleetRequest;
use super::rollout::targets::Targets;
use super::rollout::{installed, modified_clusters};
use super::state::{Fleet, Private, Source};
use crate::kube::guard::DeletionPolicy;
use crate::ownership::held::{Applied, Held, Work, give_up};
use crate::ownership::lock::lock_object;
use crate::ownership::{Claim, Intent, Refusal};
use crate::plugin::{Report, headline};
use crate::rancher::fleet::FleetKind;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{is_on, known, unless_errors};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::Call;
use crate::terraform::schema::Attributes;
use crate::terraform::{holding, timeouts};
use crate::wait::{Failure, Purpose, Scope, Waiter};

fn waiter<S: Source>(provider: &ConfiguredProvider, state: &Fleet<S>, purpose: Purpose) -> Waiter {
    provider.waiter(Scope::Rancher, state.fleet_id(), purpose)
}

/// What to write, once Fleet can take it.
async fn prepare<S: Source>(
    waiter: &Waiter,
    diags: &mut Diagnostics,
    planned: &Fleet<S>,
    config: &Fleet<S>,
    private: &Private,
) -> Option<HeldFleetObject> {
    let complete = planned.clone().with_write_only_of(config);
    let (id, mut request) =
        (planned.fleet_id(), FleetRequest { permissions: planned.permissions(private), ..complete.request(diags) });
    unless_errors(diags, ())?;
    request.repairs = private.repairs.clone();
    request.follows_failed_update = private.unconfirmed;
    // Only a download proves the credentials.
    request.repairs.needs_helm |= private.has_unproven_credentials;
    installed::installed(waiter, &id).await.explain(diags)?;
    if hidden::has_placeholders(&request.spec) {
        let live = waiter
            .ask(format!("the {id}"), || waiter.api().fleet_object(&id))
            .await
            .explain(diags)?
            .map(|fleet_object| fleet_object.spec);
        request.spec = hidden::restored(&request.spec, &live.unwrap_or_default()).explain(diags)?;
    }
    installed::may_join(waiter, &id.workspace, &Targets::of(&request.spec).ids()).await.explain(diags)?;
    Some(HeldFleetObject::new(id, request))
}

/// Fills in the results. The change is made by now, so nothing here fails it.
async fn finish<S: Source>(
    planned: &mut Fleet<S>,
    fleet_object: &HeldFleetObject,
    waiter: &Waiter,
    diags: &mut Diagnostics,
    applied: Applied<StoredFleetObject>,
    earlier: &Private,
) -> Private {
    report::warn(diags, applied.notice);
    report::warn(diags, waiter.take_warnings());
    planned.uid = applied.identity.into();
    let waiter = waiter.for_cleanup();
    let snapshot = fleet_object.outcome(&waiter, applied.stored.fleet_object).await;
    planned.show_results(&snapshot, snapshot.resolved());
    if let Some(clusters) = modified_clusters(&snapshot) {
        let detail = format!(
            "Fleet says that objects of the {} differ from their release, on these clusters:\n{clusters}\n\nThe cause is \
             often a controller that fills in a field. `diff.comparePatches` makes Fleet ignore such a field.",
            fleet_object.id
        );
        diags.warn(headline!("Objects are modified"), detail);
    }
    let was_used = is_on(&planned.wait) && (S::KIND == FleetKind::GitRepo || snapshot.counts().ready > 0);
    let has_unproven_credentials =
        (earlier.has_unproven_credentials || fleet_object.credentials.has_replaced()) && !was_used;
    if !has_unproven_credentials {
        report::warn(diags, fleet_object.credentials.clean_up(&waiter).await);
    }
    Private {
        generation: Some(snapshot.fleet_object.metadata.generation),
        has_credentials: fleet_object.credentials.has_credentials(),
        has_claims: snapshot.fleet_object.status.has_storage(),
        has_unproven_credentials,
        baseline: Baseline::of(&snapshot),
        ..Private::default()
    }
}

/// Fails if Fleet cannot take `planned`, or someone else has its name or its release.
pub async fn check_replacement<S: Source>(
    planned: &Fleet<S>,
    prior: &Fleet<S>,
    call: Call<'_, Fleet<S>>,
) -> Option<()> {
    let Call { provider, diags, private } = call;
    if planned.id.is_unknown() {
        return Some(());
    }
    let waiter = waiter(provider, planned, timeouts::budgets(diags, &planned.timeouts).create);
    let mut without_login = planned.clone();
    without_login.source.set_credentials(Default::default());
    let fleet_object = prepare(&waiter, diags, &without_login, &without_login, private).await?;
    if planned.id != prior.id {
        Work::new(&fleet_object, &planned.hold().for_create(), Intent::Create).check(&waiter).await.explain(diags)?;
    }
    if planned.source.release_keys(&planned.name).iter().any(|key| key.value.is_unknown()) {
        return Some(());
    }
    fleet_object.check_releases(&waiter, None, Some(&prior.fleet_id())).await.explain(diags).map(drop)
}

pub async fn create<S: Source>(mut planned: Fleet<S>, config: &Fleet<S>, call: Call<'_, Fleet<S>>) -> Option<Fleet<S>> {
    let Call { provider, diags, private } = call;
    let waiter = waiter(provider, &planned, timeouts::budgets(diags, &planned.timeouts).create);
    let (fleet_object, me) = (prepare(&waiter, diags, &planned, config, private).await?, planned.hold().for_create());
    let _turn = lock_object(&waiter, &fleet_object.subject()).await.explain(diags)?;
    let mut work = Work::new(&fleet_object, &me, Intent::Create);
    match work.finish(&waiter).await {
        Ok(applied) => {
            *private = finish(&mut planned, &fleet_object, &waiter, diags, applied, private).await;
            Some(Fleet { owner_id: known(me.id()), ..planned })
        }
        // A state would be saved as tainted, and the next apply would uninstall from every cluster.
        Err(failure) => {
            let waiter = waiter.for_cleanup();
            let is_own_work = work.withdraw(&waiter).await;
            report_failed_create(&fleet_object, &waiter, diags, Some(&me).filter(|_| is_own_work), failure).await;
            None
        }
    }
}

/// The object is deleted only if `creator` has just made it, and Fleet has refused it before making anything of it.
async fn report_failed_create(
    fleet_object: &HeldFleetObject,
    waiter: &Waiter,
    diags: &mut Diagnostics,
    creator: Option<&Claim>,
    failure: Failure,
) {
    let is_deleted = match creator.filter(|_| failure.cause::<FleetError>().is_some()) {
        Some(me) if matches!(fleet_object.has_bundles(waiter).await, Ok(false)) => {
            give_up(fleet_object, waiter, me, Intent::Destroy).await.is_ok()
        }
        _ => false,
    };
    if fleet_object.has_written() && !is_deleted {
        let id = &fleet_object.id;
        let detail = format!(
            "The {id} stays in Fleet, which continues the rollout. It is not in the state, because Terraform would \
             then replace it, and that uninstalls from every cluster. The next apply continues with it.\n\nUntil then, \
             `destroy` does not delete it. To delete it, import it with the id \"{}\" first.",
            fleet_object.subject().id
        );
        diags.warn(headline!("Rollout is not in the state yet"), detail);
    }
    if failure.cause::<Refusal>().is_none() {
        report::warn(diags, fleet_object.credentials.clean_up(waiter).await);
    }
    report::fail(diags, failure);
}

pub async fn update<S: Source>(
    mut planned: Fleet<S>,
    prior: &Fleet<S>,
    config: &Fleet<S>,
    Call { provider, diags, private }: Call<'_, Fleet<S>>,
) -> Option<Fleet<S>> {
    if !planned.ready_clusters.is_unknown() {
        return Some(planned);
    }
    let waiter = waiter(provider, &planned, timeouts::budgets(diags, &planned.timeouts).update);
    let mut fleet_object = prepare(&waiter, diags, &planned, config, private).await?;
    let me = planned.hold().for_update(prior.hold());
    let _turn = lock_object(&waiter, &fleet_object.subject()).await.explain(diags)?;
    private.has_kept_throughout =
        is_on(&prior.keep_resources) && is_on(&planned.keep_resources) && !prior.permissions(private).doubts_live_spec;
    let mut result = Work::new(&fleet_object, &me, Intent::Update).finish(&waiter).await;
    let would_delete = matches!(result.as_ref().err().and_then(Failure::cause), Some(Danger::DeletesClaims { .. }));
    if would_delete && holding::policy(&planned.deletion_policy) == DeletionPolicy::Abandon {
        // An agent leaves its objects only if it has been told so before its cluster is dropped.
        let mut keeping = Fleet {
            keep_resources: true.into(),
            wait: true.into(),
            timeouts: planned.timeouts.clone(),
            ..prior.clone()
        };
        keeping.source.set_credentials(planned.source.credentials());
        let keeping = prepare(&waiter, diags, &keeping, config, private).await?;
        private.unconfirmed = true;
        Work::new(&keeping, &me, Intent::Update).finish(&waiter).await.explain(diags)?;
        fleet_object = prepare(&waiter, diags, &planned, config, &Private::default()).await?;
        result = Work::new(&fleet_object, &me, Intent::Update).finish(&waiter).await;
    }
    private.unconfirmed |= fleet_object.has_written();
    if let Err(failure) = &result {
        after_failed_update(&fleet_object, &waiter.for_cleanup(), diags, private, failure).await;
    }
    let applied = result.explain(diags)?;
    let was_kept = is_on(&prior.keep_resources) && !private.is_keep_on_its_way;
    let is_keep_on_its_way = is_on(&planned.keep_resources) && !was_kept && !is_on(&planned.wait);
    *private =
        Private { is_keep_on_its_way, ..finish(&mut planned, &fleet_object, &waiter, diags, applied, private).await };
    Some(planned)
}

/// The old Secret stays in any case, because the Bundle may still name it.
async fn after_failed_update(
    fleet_object: &HeldFleetObject,
    waiter: &Waiter,
    diags: &mut Diagnostics,
    private: &mut Private,
    failure: &Failure,
) {
    if fleet_object.id.kind == FleetKind::GitRepo {
        private.repairs.old_values = fleet_object.bundles_with_values();
    }
    if FleetFault::of(failure) == Some(FleetFault::CredentialsRefused)
        && let Some(notice) = fleet_object.credentials.go_back(waiter).await
    {
        report::warn(diags, [notice]);
        if !private.has_unproven_credentials {
            report::warn(diags, fleet_object.credentials.clean_up(waiter).await);
        }
    } else {
        private.has_unproven_credentials |= fleet_object.credentials.has_replaced();
    }
    report::warn(diags, waiter.take_warnings());
}

pub async fn destroy<S: Source>(state: &Fleet<S>, Call { provider, diags, private }: Call<'_, Fleet<S>>) -> Option<()> {
    let waiter = waiter(provider, state, timeouts::budgets(diags, &state.timeouts).delete);
    let fleet_object = HeldFleetObject::new(
        state.fleet_id(),
        FleetRequest { permissions: state.permissions(private), ..FleetRequest::default() },
    );
    let _turn = lock_object(&waiter, &fleet_object.subject()).await.explain(diags)?;
    let intent = match holding::policy(&state.deletion_policy) {
        DeletionPolicy::Abandon => Intent::Abandon,
        DeletionPolicy::KeepData | DeletionPolicy::Delete => Intent::Destroy,
    };
    let notice = give_up(&fleet_object, &waiter, &state.hold().in_state(), intent).await.explain(diags)?;
    if notice.is_none() {
        report::warn(diags, fleet_object.credentials.clean_up(&waiter).await);
    }
    report::warn(diags, notice);
    report::warn(diags, waiter.take_warnings());
    Some(())
}
