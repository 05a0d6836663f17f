//! Remembering which Secrets the pods of a claim have used, for when their workload is gone.

use serde_json::json;

use super::rule::{KeepReason, Kept, Seen};
use super::storage::{bound_claims, usage};
use crate::ownership::HOLDERS;
use crate::rancher::objects::{AnyObject, Collection};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

/// On a Secret: the name of the claim.
const USED_WITH_CLAIM: &str = "rancherapps/used-with-claim";

async fn bound_names(waiter: &Waiter, namespace: &str) -> Result<Option<Vec<String>>, Failure> {
    Ok(match waiter.ask("the claims", || bound_claims(waiter.api(), namespace)).await? {
        Seen::Yes(claims) => Some(claims.into_iter().map(|claim| claim.metadata.name).collect()),
        Seen::No => None,
    })
}

/// Must come before the deletion of `workload`. It marks only the Secrets of manifests.
pub async fn mark_passwords(waiter: &Waiter, workload: &AnyObject) -> Result<(), Failure> {
    let (used, namespace) = (usage(&workload.json), &workload.metadata.namespace);
    if used.claims.is_empty() || used.secrets.is_empty() {
        return Ok(());
    }
    let bound = bound_names(waiter, namespace).await?.unwrap_or_default();
    let Some(claim) = bound.iter().find(|claim| used.claims.iter().any(|name| name.matches(claim))) else {
        return Ok(());
    };
    let (api, patch) = (waiter.api(), json!({"metadata": {"annotations": {USED_WITH_CLAIM: claim}}}));
    for name in &used.secrets {
        let path = Collection::core("Secret", "secrets", namespace).member(name);
        let mark = || async {
            let secret = api.object(&path).await.none_on(&[ErrorKind::Forbidden])?.flatten();
            if secret.is_some_and(|secret| secret.metadata.annotations.contains_key(HOLDERS)) {
                api.patch_object(&path, &patch).await.none_on(&[ErrorKind::Forbidden, ErrorKind::NotFound])?;
            }
            Ok(())
        };
        waiter.until(path.reference().to_string(), mark).await?;
    }
    Ok(())
}

/// Keeps a marked Secret for as long as its claim is there.
pub async fn marked_password(waiter: &Waiter, secret: &AnyObject) -> Result<Option<Kept>, Failure> {
    let Some(claim) = secret.metadata.annotations.get(USED_WITH_CLAIM) else { return Ok(None) };
    let is_there = bound_names(waiter, &secret.metadata.namespace).await?.is_none_or(|bound| bound.contains(claim));
    let reason = KeepReason::UsedWithClaim(claim.clone());
    Ok(is_there.then(|| Kept { object: secret.reference(), reason, made_by: None }))
}
