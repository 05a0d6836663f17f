//! Keeping the claims of a StatefulSet that is deleted, whatever its retention policy.

use serde_json::json;

use super::CannotKeep;
use super::rule::{Seen, deletes_its_claims};
use super::storage::bound_claims;
use crate::rancher::objects::{AnyObject, Collection};
use crate::rancher::{ApiError, Optional};
use crate::wait::{Failure, Pending, Waiter};

/// Makes Kubernetes retain the claims, and takes the StatefulSet off their lists of owners.
pub async fn release_claims(waiter: &Waiter, stateful_set: &AnyObject) -> Result<(), Failure> {
    let (api, object) = (waiter.api(), stateful_set.reference());
    let refused = |error: ApiError| CannotKeep::hold(&object, error);
    if deletes_its_claims(stateful_set) {
        let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
        let retain = || async {
            let Some(at) = api.locate(&object, "").await? else { return Ok(None) };
            api.patch_object(&at, &patch).await.optional().map_err(refused)
        };
        waiter.until(object.to_string(), retain).await?;
    }
    // The controller does this too, but later, and only for the claims of pods that exist.
    let disown = || async {
        let Seen::Yes(claims) = bound_claims(api, &object.namespace).await? else { return Ok(()) };
        let mut has_written = false;
        for claim in claims {
            let owners = claim.items("/metadata/ownerReferences");
            let others: Vec<_> = owners.iter().filter(|owner| owner["uid"] != *stateful_set.metadata.uid).collect();
            if others.len() < owners.len() {
                let metadata = json!({"resourceVersion": claim.metadata.resource_version, "ownerReferences": others});
                let claims = Collection::core("PersistentVolumeClaim", "persistentvolumeclaims", &object.namespace);
                let patch = json!({"metadata": metadata});
                api.patch_object(&claims.member(&claim.metadata.name), &patch).await.optional().map_err(refused)?;
                has_written = true;
            }
        }
        if has_written { Pending::uncertain("it still owns some of them").not_ready() } else { Ok(()) }
    };
    waiter.until(format!("the claims of {object}"), disown).await
}
