//! Keeping data from a Helm upgrade, which leaves an object that has `helm.sh/resource-policy: keep` in the cluster.

use serde_json::json;

use super::messages::CannotKeep;
use super::rule::{DeletionPolicy, Kept};
use super::survey::Deletion;
use crate::helm::record::Hook;
use crate::object::{CLAIM, Declared, ObjectRef, RESOURCE_POLICY};
use crate::rancher::objects::AnyObject;
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

/// Tells the provider's annotation from the chart's own, so that `deletion_policy = "delete"` can take it back.
pub const KEPT_BY_PROVIDER: &str = "rancherapps/kept";

/// With this policy, Helm deletes a hook when the hooks have succeeded.
pub const ON_SUCCESS: &str = "hook-succeeded";

pub fn is_kept_by_chart(object: &Declared) -> bool {
    object.is_kept() && object.body["metadata"]["annotations"][KEPT_BY_PROVIDER].is_null()
}

pub struct UpgradeProtection {
    pub kept: Vec<Kept>,
    /// It has changed a field that the chart sets: the retention policy of a StatefulSet.
    pub has_edited: bool,
}

/// Only Helm knows which objects an upgrade drops, so each is protected as if it alone were dropped.
pub async fn protect_from_upgrade(
    waiter: &Waiter,
    revisions: &[Revision],
    namespace: &str,
    policy: DeletionPolicy,
) -> Result<UpgradeProtection, Failure> {
    let mut own: Vec<_> = revisions.iter().flat_map(Revision::readable_objects).collect();
    own.extend(revisions.iter().flat_map(hook_claims).map(Declared::named));
    own.sort_by(|one, other| one.reference.cmp(&other.reference));
    own.dedup_by(|one, other| one.reference == other.reference);
    let objects: Vec<_> = own.iter().map(|own| own.reference.clone()).collect();
    // Even `delete` must know what is data, to take back what an earlier upgrade has written.
    let everything = DeletionPolicy::KeepData;
    let deletion = Deletion { policy: everything, objects: &objects, own: &own, namespace, goes_too: &|_| false };
    let mut survey = deletion.survey(waiter).await?;
    for Kept { object, reason, .. } in survey.kept.iter().filter(|kept| kept.made_by.is_none()) {
        if !own.iter().any(|own| own.reference.is_same_as(object) && is_kept_by_chart(own)) {
            mark_live(waiter, object, reason.holds_under(policy)).await?;
        }
    }
    let has_edited = policy != DeletionPolicy::Delete && survey.release_claims(waiter).await?;
    survey.kept.retain(|kept| kept.reason.holds_under(policy));
    Ok(UpgradeProtection { kept: survey.kept, has_edited })
}

pub const HOOK_CLAIM_ADVICE: &str = "To keep the claim, take the annotation `helm.sh/hook` off it in the chart and set \
    `take_ownership = true`, or set `disable_hooks = true`. If you do not need its data, delete the claim with kubectl.";

/// Whether the chart has made `claim` only for the time of its hooks.
pub fn is_scratch(claim: &AnyObject) -> bool {
    claim.metadata.annotations.get("helm.sh/hook-delete-policy").is_some_and(|policies| policies.contains(ON_SUCCESS))
}

/// The hooks that are claims, and are meant to last.
pub fn lasting_claim_hooks(revision: &Revision) -> impl Iterator<Item = &Hook> {
    let is_lasting = |hook: &&Hook| !hook.delete_policies.iter().any(|policy| policy == ON_SUCCESS);
    revision.hooks.iter().flatten().filter(|hook| hook.kind == CLAIM).filter(is_lasting)
}

pub(super) fn hook_claims(revision: &Revision) -> impl Iterator<Item = ObjectRef> {
    lasting_claim_hooks(revision).filter_map(Hook::object)
}

async fn mark_live(waiter: &Waiter, object: &ObjectRef, is_kept: bool) -> Result<(), Failure> {
    let write = || async {
        let Some(path) = waiter.api().locate_in_any_version(object, "").await? else { return Ok(()) };
        let annotations = match waiter.api().object(&path).await.none_on(&[ErrorKind::Forbidden])? {
            Some(None) => return Ok(()),
            found => found.flatten().map(|live| live.metadata.annotations).unwrap_or_default(),
        };
        let is_as_wanted = match is_kept {
            true => annotations.get(RESOURCE_POLICY).is_some_and(|policy| policy == "keep"),
            false => !annotations.contains_key(KEPT_BY_PROVIDER),
        };
        if !is_as_wanted {
            let edits =
                json!({RESOURCE_POLICY: is_kept.then_some("keep"), KEPT_BY_PROVIDER: is_kept.then_some("true")});
            let patched = waiter.api().patch_object(&path, &json!({"metadata": {"annotations": edits}})).await;
            patched.optional().map_err(|error| CannotKeep::hold(object, error))?;
        }
        Ok(())
    };
    waiter.until(object.to_string(), write).await
}
