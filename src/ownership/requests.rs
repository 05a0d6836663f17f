//! The requests that all Kubernetes objects with holders have in common.

use super::Holders;
use crate::rancher::kube::{Deleted, Metadata};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::wait::{Failure, NotReady, OUTDATED, Pending, Probe, Waiter, Written};

pub const FINALIZER_ADVICE: &str = "A finalizer is removed by its controller, so check that the controller is running. \
    If it no longer exists, remove the finalizer from the object with `kubectl edit`.";

/// One object, as it was read.
pub struct StoredObject<'a> {
    pub at: ObjectPath,
    pub seen: &'a Metadata,
    /// What an error about it means.
    pub explain: &'a (dyn Fn(ApiError) -> NotReady + Sync),
}

impl StoredObject<'_> {
    /// `None` if the object has changed since it was read.
    pub async fn write_holders(&self, waiter: &Waiter, holders: &Holders) -> Result<Option<AnyObject>, Failure> {
        let edits = holders.to_annotations();
        let write = || async {
            waiter.api().annotate_object(&self.at, self.seen, &edits).await.none_on(&OUTDATED).map_err(self.explain)
        };
        waiter.until(self.at.reference().to_string(), write).await
    }

    /// Deletes the object, and waits until it is gone.
    pub async fn delete(&self, waiter: &Waiter) -> Result<Written, Failure> {
        let (api, waiting_for) = (waiter.api(), format!("the deletion of {}", self.at.reference()));
        let outdated = [ErrorKind::Conflict, ErrorKind::NoRoute];
        let delete = || async { api.delete_object(&self.at, self.seen).await.none_on(&outdated).map_err(self.explain) };
        let still_there = || async {
            let found = api.find(&self.at.reference(), "").await.map_err(self.explain)?;
            Probe::Ok(found.filter(|now| now.metadata.uid == self.seen.uid))
        };
        let deleted = waiter.until(&waiting_for, delete).await?;
        if deleted == Some(Deleted::Gone) {
            return Ok(Written::Done);
        }
        if deleted.is_none() {
            // A request whose reply was lost may have deleted it, and someone may have taken the name since.
            match waiter.until(&waiting_for, still_there).await? {
                None => return Ok(Written::Done),
                Some(now) if now.metadata.deletion_timestamp.is_none() => return Ok(Written::Outdated),
                Some(_) => {}
            }
        }
        let is_gone = || async {
            match still_there().await? {
                Some(now) => Pending::expected(why_it_lingers(&now)).advising(FINALIZER_ADVICE).not_ready(),
                None => Ok(()),
            }
        };
        waiter.until(&waiting_for, is_gone).await.map(|()| Written::Done)
    }
}

/// Waits while an object is being deleted, because a write to it would be lost.
pub fn unless_being_deleted<T>(found: Option<T>, metadata: fn(&T) -> &Metadata) -> Probe<Option<T>> {
    match &found {
        Some(object) if metadata(object).deletion_timestamp.is_some() => {
            Pending::expected("it is being deleted").not_ready()
        }
        _ => Ok(found),
    }
}

/// What an object that is being deleted waits for.
pub fn why_it_lingers(live: &AnyObject) -> String {
    let mut why = "it is being deleted".to_owned();
    let finalizers: Vec<_> = live.items("/metadata/finalizers").iter().filter_map(|name| name.as_str()).collect();
    match finalizers.as_slice() {
        [] => {}
        [one] => why += &format!(", and waits for the finalizer {one}"),
        several => why += &format!(", and waits for the finalizers {}", several.join(", ")),
    }
    let conditions = live.conditions();
    let about_content = [
        "NamespaceContentRemaining",
        "NamespaceFinalizersRemaining",
        "NamespaceDeletionDiscoveryFailure",
        "Terminating",
    ];
    for condition in about_content.iter().filter_map(|name| conditions.get(name)) {
        if condition.status == "True" {
            why += &format!(". {}", condition.message);
        }
    }
    why
}
