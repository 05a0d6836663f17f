//! What a plan says about a change of `targets` or `paths`, either of which can uninstall.

use tf_provider::Diagnostics;

use super::rollout::guard::{self, Danger};
use super::rollout::request::Permissions;
use super::rollout::targets::Targets;
use super::rollout::workspace::{TargetChange, Workspace};
use super::rollout::{listing, spec};
use super::state::{Fleet, Source};
use crate::kube::guard::DeletionPolicy;
use crate::ownership::{Live, Relation};
use crate::plugin::unknowns::is_wholly_known;
use crate::plugin::{Report, headline, list};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::resource::Call;
use crate::terraform::{holding, report};
use crate::wait::{Purpose, Scope, Waiter};

fn waiter<S: Source>(provider: &ConfiguredProvider, state: &Fleet<S>) -> Waiter {
    let purpose = if provider.plans.strict { Purpose::Lookup } else { Purpose::Refresh };
    provider.waiter(Scope::Rancher, format!("plan of {}", state.fleet_id()), purpose)
}

/// Fails if Fleet would delete a claim when `prior` is changed to `planned`, or without that when it is destroyed.
pub async fn check_claims<S: Source>(prior: &Fleet<S>, planned: Option<&Fleet<S>>, call: Call<'_, Fleet<S>>) {
    let (Call { provider, diags, private }, deciding) = (call, planned.unwrap_or(prior));
    let policy = holding::policy(&deciding.deletion_policy);
    let is_known =
        is_wholly_known(&deciding.targets) && !deciding.source.has_unknown_paths() && !deciding.extra_spec.is_unknown();
    if !private.has_claims || policy == DeletionPolicy::Abandon || deciding.deletion_policy.is_unknown() || !is_known {
        return;
    }
    let (waiter, id, next) = (waiter(provider, prior), prior.fleet_id(), planned.map(Fleet::checked_spec));
    let check = async {
        let fleet_object = waiter.ask(format!("the {id}"), || waiter.api().fleet_object(&id)).await?;
        let is_affected = |fleet_object: &_| {
            planned.is_some() || Live::of(fleet_object).relation(&prior.hold().in_state()) == Relation::Only
        };
        let Some(fleet_object) = fleet_object.filter(|fleet_object| is_affected(&fleet_object.metadata)) else {
            return Ok(());
        };
        Permissions { policy: DeletionPolicy::KeepData, ..deciding.permissions(private) }
            .check_claims(&waiter, &fleet_object, next.as_ref())
            .await
    };
    let Err(failure) = check.await else { return };
    match failure.cause() {
        Some(Danger::DeletesClaims { claims, .. }) if policy == DeletionPolicy::Delete => {
            let detail = format!(
                "`deletion_policy` is `delete`, so Fleet will delete these claims of the {id}:\n{}",
                list(claims)
            );
            diags.warn(headline!("Data will be deleted").naming(&id), detail);
        }
        Some(_) => report::fail(diags, failure),
        None => provider.could_not_check(diags, headline!("Fleet's objects not checked"), &failure),
    }
}

pub async fn warn_of_changes<S: Source>(
    provider: &ConfiguredProvider,
    diags: &mut Diagnostics,
    prior: &Fleet<S>,
    planned: &Fleet<S>,
) {
    let (before, after, id) = (prior.checked_spec(), planned.checked_spec(), prior.fleet_id());
    // An agent goes by what it has installed, so the planned value comes too late.
    let effect = if spec::field(&before, "keepResources") == true {
        "stops managing the objects there, and leaves them because of `keep_resources`"
    } else {
        "uninstalls there"
    };

    if planned.source.has_unknown_paths() {
        let detail = format!("The `paths` of the {id} are not known until apply. If one is removed, Fleet {effect}.");
        diags.warn(headline!("Paths may change").on("paths"), detail);
    } else if let Some(removed) = Some(listing(guard::removed_paths(&before, &after))).filter(|it| !it.is_empty()) {
        let detail = format!(
            "The {id} no longer lists {removed}. Every cluster is affected: Fleet {effect}, unless a new path covers the same \
             folders.\n\nCheck the spelling of the new paths: Fleet removes the old ones before it finds out that a new \
             one does not exist."
        );
        diags.warn(headline!("Paths are removed").on("paths"), detail);
    }

    if !is_wholly_known(&planned.targets) {
        let detail =
            format!("The `targets` of the {id} are not known until apply. If a cluster drops out, Fleet {effect}.");
        diags.warn(headline!("Targets may change").on("targets"), detail);
    } else if spec::field(&before, "targets") != spec::field(&after, "targets") {
        let (change, waiter) =
            (TargetChange { before: Some(Targets::of(&before)), after: Targets::of(&after) }, waiter(provider, prior));
        let both = change.both();
        let outcome = match waiter
            .ask("the workspace's clusters", || Workspace::read(waiter.api(), &id.workspace, &both))
            .await
        {
            Ok(workspace) => workspace.describe_change(&change, effect),
            Err(failure) => {
                provider.could_not_check(diags, headline!("Fleet's objects not checked"), &failure);
                format!(
                    "The plan could not check which clusters this affects. If one drops out, Fleet {effect}.\n\n{failure}"
                )
            }
        };
        diags
            .warn(headline!("Targets change").on("targets"), format!("The `targets` of the {id} change.\n\n{outcome}"));
    }
}
