//! Keeping a release's data from Helm, with `helm.sh/resource-policy: keep`.
//!
//! An uninstall reads that annotation from Helm's record, and an upgrade reads it from the live object.

use serde_json::json;

use super::{ReleaseHistory, ReleaseId};
use crate::kube::drift::{RELEASE_NAME, RELEASE_NAMESPACE};
use crate::kube::guard::{self, DeletionPolicy, Kept, Protection, StoredRelease};
use crate::object::{ObjectRef, is_built_in};
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

/// Errs towards yes. It does not read the manifest as YAML, for which a refresh has no time.
pub fn may_hold_data(revision: &Revision) -> bool {
    const SIGNS: [&str; 5] =
        ["ersistentVolume", "StatefulSet", "CustomResourceDefinition", "kind: Namespace", "\"kind\""];
    let is_sign = |line: &str| {
        let api_version = line.strip_prefix("apiVersion:").map(|rest| rest.trim_matches([' ', '"', '\'']));
        SIGNS.iter().any(|sign| line.contains(sign)) || api_version.is_some_and(|version| !is_built_in(version))
    };
    match revision.manifest() {
        Some(text) => text.lines().any(is_sign),
        None => revision.objects().iter().flatten().any(guard::may_hold_data),
    }
}

pub fn stored<'a>(release: &'a ReleaseId, revision: &'a Revision) -> StoredRelease<'a> {
    StoredRelease { namespace: &release.namespace, name: &release.name, revision }
}

pub async fn before_upgrade(
    waiter: &Waiter,
    release: &ReleaseId,
    history: &ReleaseHistory,
    policy: DeletionPolicy,
) -> Result<Protection, Failure> {
    let kept = guard::protect_from_upgrade(waiter, &history.revisions, &release.namespace, policy).await?.kept;
    Ok(Protection { kept, written: None })
}

/// Lets `next` take the objects that were kept of `old`, the same chart under another name or in another namespace.
/// Helm refuses an object that names another release.
pub async fn hand_over(waiter: &Waiter, kept: &[Kept], old: &ReleaseId, next: &ReleaseId) -> Result<(), Failure> {
    let patch = json!({"metadata": {"annotations": {RELEASE_NAME: next.name, RELEASE_NAMESPACE: next.namespace}}});
    for Kept { object, .. } in kept.iter().filter(|kept| kept.made_by.is_none() && recurs(&kept.object, old, next)) {
        let write = || async {
            let Some(path) = waiter.api().locate_in_any_version(object, "").await? else { return Ok(()) };
            // Without the right, Helm's own error names the object.
            waiter.api().patch_object(&path, &patch).await.none_on(&[ErrorKind::NotFound, ErrorKind::Forbidden])?;
            Ok(())
        };
        waiter.until(object.to_string(), write).await?;
    }
    Ok(())
}

/// Whether the chart gives `next` this object of `old` too. One that is named after `old` waits for its return.
fn recurs(object: &ObjectRef, old: &ReleaseId, next: &ReleaseId) -> bool {
    let follows_name = old.name != next.name && object.name.contains(&old.name);
    let follows_namespace =
        old.namespace != next.namespace && (object.namespace == old.namespace || object.name.contains(&old.namespace));
    old.cluster == next.cluster && old != next && (object.is_crd() || !(follows_name || follows_namespace))
}
