//! Creating, updating and destroying.

use tf_provider::Diagnostics;

use super::state::{Fleet, Private, Source};
use crate::objects::fleet::held::{HeldParent, Request, StoredParent};
use crate::objects::fleet::modified_clusters;
use crate::objects::fleet::targets::Targets;
use crate::objects::ownership::Claimant;
use crate::objects::ownership::held::{self, Applied, CLEANUP_TIME, CreateFailure, Disposal, Held};
use crate::plugin::{Report, headline};
use crate::provider::input::{known, unless_errors};
use crate::provider::report::{self, Explain};
use crate::provider::run::Run;
use crate::provider::schema::Attributes;
use crate::provider::{holding, timeouts};
use crate::readiness::{Budget, Failure, Waiter, fleet};

fn waiter<S: Source>(run: &Run, state: &Fleet<S>, budget: Budget) -> Waiter {
    Waiter::on_server(&run.server, state.parent_id().to_string(), budget)
}

/// What to write, once Fleet can take it.
async fn prepare<S: Source>(
    waiter: &Waiter,
    diags: &mut Diagnostics,
    planned: &Fleet<S>,
    config: &Fleet<S>,
) -> Option<HeldParent> {
    let complete = planned.clone().with_write_only_of(config);
    let (id, request) = (planned.parent_id(), complete.request(diags));
    unless_errors(diags, ())?;
    fleet::installed(waiter, &id).await.explain(diags)?;
    fleet::may_join(waiter, &id.workspace, &Targets::of(&request.spec).ids()).await.explain(diags)?;
    Some(HeldParent::new(id, request))
}

/// Fills in the results. The change is made by now, so nothing here fails it.
async fn finish<S: Source>(
    planned: &mut Fleet<S>,
    parent: &HeldParent,
    waiter: &Waiter,
    diags: &mut Diagnostics,
    applied: Applied<StoredParent>,
) {
    report::warn(diags, applied.notice);
    let waiter = waiter.for_cleanup(CLEANUP_TIME);
    let snapshot = parent.outcome(&waiter, applied.stored.parent).await;
    planned.show_results(&snapshot);
    if let Some(clusters) = modified_clusters(&snapshot) {
        let detail = format!(
            "Fleet says that objects of the {} differ from their release, on these clusters:\n{clusters}\n\nThe cause is \
             often a controller that fills in a field. `diff.comparePatches` makes Fleet ignore such a field.",
            parent.id
        );
        diags.warn(headline!("Objects are modified"), detail);
    }
    clean_up_secrets(parent, &waiter, diags).await;
}

async fn clean_up_secrets(parent: &HeldParent, waiter: &Waiter, diags: &mut Diagnostics) {
    if let Err(failure) = parent.clean_up_secrets(&waiter.for_cleanup(CLEANUP_TIME)).await {
        let id = &parent.id;
        let detail = format!(
            "The provider could not check for Secrets with credentials that the {id} no longer uses. To see them, run \
             this on the cluster `local`:\n\n    kubectl get secrets --namespace {} --selector \
             rancherapps/credentials-of-kind={}\n\n{failure}",
            id.workspace,
            id.kind.name()
        );
        diags.warn(headline!("Old credentials may remain"), detail);
    }
}

pub async fn create<S: Source>(
    mut planned: Fleet<S>,
    run: &Run,
    diags: &mut Diagnostics,
    config: &Fleet<S>,
) -> Option<(Fleet<S>, Private)> {
    let waiter = waiter(run, &planned, timeouts::budgets(diags, &planned.timeouts).create);
    let (parent, me) = (prepare(&waiter, diags, &planned, config).await?, holding::for_create(&planned.adopt_existing));
    let _turn = run.lock(&waiter, &parent.subject()).await.explain(diags)?;
    match held::create(&parent, &waiter, &me).await {
        Ok(applied) => {
            finish(&mut planned, &parent, &waiter, diags, applied).await;
            planned.owner_id = known(me.id());
            Some((planned, Private { has_credentials: parent.has_credentials(), unconfirmed: false }))
        }
        // A state would be saved as tainted, and the next apply would uninstall from every cluster.
        Err(failure) => {
            abandon(&parent, &waiter.for_cleanup(CLEANUP_TIME), diags, &me, failure).await;
            None
        }
    }
}

/// Reports a failed create. Its object is deleted only if Fleet has refused it before making anything of it.
async fn abandon(parent: &HeldParent, waiter: &Waiter, diags: &mut Diagnostics, me: &Claimant, failure: CreateFailure) {
    let is_final = matches!(failure.error, held::Error::Wait(Failure::Fleet { .. }));
    let is_unused = failure.made_it && is_final && matches!(parent.has_bundles(waiter).await, Ok(false));
    let is_deleted = is_unused && held::destroy(parent, waiter, me, Disposal::Delete).await.is_ok();
    if parent.has_written() && !is_deleted {
        let id = &parent.id;
        let detail = format!(
            "The {id} stays in Fleet, which continues the rollout. It is not in the state, because Terraform would \
             then replace it, and that uninstalls from every cluster. The next apply continues with it.\n\nUntil then, \
             `destroy` does not delete it. To delete it, import it with the id \"{}\" first.",
            parent.subject().id
        );
        diags.warn(headline!("Rollout is not in the state yet"), detail);
    }
    if !matches!(failure.error, held::Error::Refused(_)) {
        clean_up_secrets(parent, waiter, diags).await;
    }
    report::fail(diags, failure.error);
}

pub async fn update<S: Source>(
    mut planned: Fleet<S>,
    run: &Run,
    diags: &mut Diagnostics,
    prior: &Fleet<S>,
    config: &Fleet<S>,
    private: &mut Private,
) -> Option<Fleet<S>> {
    if !planned.ready_clusters.is_unknown() {
        return Some(planned);
    }
    let waiter = waiter(run, &planned, timeouts::budgets(diags, &planned.timeouts).update);
    let parent = prepare(&waiter, diags, &planned, config).await?;
    let me = holding::for_update(&prior.owner_id, &planned.adopt_existing, &prior.adopt_existing);
    let _turn = run.lock(&waiter, &parent.subject()).await.explain(diags)?;
    let result = held::update(&parent, &waiter, &me).await;
    private.unconfirmed |= parent.has_written();
    // After a failure the old Secret stays, because the Bundle may still name it.
    let applied = result.explain(diags)?;
    *private = Private { has_credentials: parent.has_credentials(), unconfirmed: false };
    finish(&mut planned, &parent, &waiter, diags, applied).await;
    Some(planned)
}

pub async fn destroy<S: Source>(
    state: &Fleet<S>,
    run: &Run,
    diags: &mut Diagnostics,
    disposal: Disposal,
) -> Option<()> {
    let mut waiter = waiter(run, state, timeouts::budgets(diags, &state.timeouts).delete);
    waiter.expect_no_new_rights();
    let parent = HeldParent::new(state.parent_id(), Request::default());
    let _turn = run.lock(&waiter, &parent.subject()).await.explain(diags)?;
    let notice = held::destroy(&parent, &waiter, &holding::in_state(&state.owner_id), disposal).await.explain(diags)?;
    if notice.is_none() {
        clean_up_secrets(&parent, &waiter, diags).await;
    }
    report::warn(diags, notice);
    Some(())
}
