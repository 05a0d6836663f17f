//! A rollback fails on an object that exists but is not in the newest revision, as is the case for data that was kept.

use std::collections::BTreeSet;

use super::objects::is_owned_by;
use super::{ReleaseHistory, ReleaseId, records};
use crate::helm::manifest;
use crate::object::{Declared, ObjectSet};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter, Written};

/// Adds to the newest record each object of the revision `target` that it lacks, and that the release still owns.
/// `None` if there is none.
pub async fn declare_kept_objects(
    waiter: &Waiter,
    release: &ReleaseId,
    history: &ReleaseHistory,
    target: u32,
) -> Result<Option<Written>, Failure> {
    let newest = history.newest().filter(|newest| newest.manifest().is_some());
    let (Some(newest), Some(target)) = (newest, history.revisions.iter().find(|it| it.number == target)) else {
        return Ok(None);
    };
    // The history has no manifest for a superseded revision.
    let Some(target) = records::copy(waiter, target).await?.and_then(|copy| copy.revision().ok()) else {
        return Ok(None);
    };
    let in_place = |object: Declared| object.reference.or_in(&release.namespace);
    let declared: ObjectSet = newest.readable_objects().into_iter().map(in_place).collect();
    let mut kept = BTreeSet::new();
    for Declared { reference, .. } in target.readable_objects() {
        if declared.contains(&reference.or_in(&release.namespace)) {
            continue;
        }
        let read = || async {
            Ok(waiter.api().find(&reference, &release.namespace).await.none_on(&[ErrorKind::Forbidden])?.flatten())
        };
        if waiter.until(reference.to_string(), read).await?.is_some_and(|live| is_owned_by(release, &live)) {
            kept.insert(reference);
        }
    }
    if kept.is_empty() {
        return Ok(None);
    }
    let only_kept = |object: Declared| kept.contains(&object.reference).then_some(object);
    let added = manifest::rewrite(target.manifest().unwrap_or_default(), only_kept);
    let write = || waiter.api().change_manifest(newest, |text| format!("{text}\n{added}"));
    records::conditionally(waiter, write).await.map(Some)
}
