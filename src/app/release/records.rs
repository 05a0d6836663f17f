//! Writes to Helm's records and to the provider's marks. None of them touches the objects of a release.

use super::history::StoredMarks;
use super::marks::{self, Marks};
use super::{History, Location};
use crate::rancher::releases::{RecordCopy, Revision};
use crate::rancher::{ApiError, ClusterApi, Kind, Optional};
use crate::wait::{Failure, OUTDATED, Pending, Waiter, Written};

const GATE: &str = "the repair of Helm's records";

/// Repeats `write` through passing faults. It must be conditional on what was observed.
async fn conditionally<F: Future<Output = Result<(), ApiError>> + Send>(
    waiter: &Waiter,
    write: impl Fn() -> F + Sync,
) -> Result<Written, Failure> {
    waiter.until(GATE, || async { Ok(write().await.unless(&OUTDATED)?.into()) }).await
}

pub async fn mark_failed(waiter: &Waiter, revision: &Revision) -> Result<Written, Failure> {
    conditionally(waiter, || waiter.api().mark_failed(revision, "No Helm was running any more")).await
}

/// Oldest first, so that an interruption leaves the revision that the decision was about.
pub async fn purge(waiter: &Waiter, history: &History) -> Result<Written, Failure> {
    let delete = || async {
        for revision in &history.revisions {
            waiter.api().delete_record(revision).await?;
        }
        Ok(())
    };
    conditionally(waiter, delete).await
}

/// `None` if the record is gone.
pub async fn copy(waiter: &Waiter, revision: &Revision) -> Result<Option<RecordCopy>, Failure> {
    waiter.until(GATE, || async { Ok(waiter.api().copy_record(revision).await.optional()?) }).await
}

pub async fn restore(waiter: &Waiter, copy: &RecordCopy) -> Result<Written, Failure> {
    conditionally(waiter, || waiter.api().restore_record(copy)).await
}

/// Rancher publishes an App when a record is written, and not when a newer record is deleted.
pub async fn republish_app(waiter: &Waiter, at: &Location, newest: &Revision) -> Result<(), Failure> {
    if conditionally(waiter, || waiter.api().touch_record(newest)).await? == Written::Done {
        await_app(waiter, at, newest, |_| true).await?;
    }
    Ok(())
}

/// Removes the annotation that makes Rancher uninstall as the catalog's service account.
pub async fn drop_service_account(waiter: &Waiter, at: &Location, newest: &Revision) -> Result<(), Failure> {
    conditionally(waiter, || waiter.api().remove_chart_annotation(newest, marks::SOURCE_TYPE)).await?;
    // A write whose reply was lost looks outdated, so the record itself says what the App must show.
    let Some(now) = copy(waiter, newest).await?.and_then(|copy| copy.revision().ok()) else { return Ok(()) };
    await_app(waiter, at, &now, |app| marks::get(app, marks::SOURCE_TYPE) == marks::get(&now, marks::SOURCE_TYPE)).await
}

async fn await_app(
    waiter: &Waiter,
    at: &Location,
    newest: &Revision,
    is_current: impl Fn(&Revision) -> bool + Sync,
) -> Result<(), Failure> {
    let look = || async {
        match waiter.api().app(&at.namespace, &at.name).await? {
            Some(app) if is_current(&app) => Ok(()),
            None if waiter.api().copy_record(newest).await.optional()?.is_none() => Ok(()),
            _ => Pending::doubtful("Rancher needs it to uninstall the release, and has not published it yet").hold(),
        }
    };
    waiter.until(format!("the App of release {}", at.name), look).await
}

/// How a write of the marks ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarksWritten {
    Done,
    /// Another run has written them since they were read.
    Outdated,
    /// The token, a quota or an admission policy does not allow it.
    Refused,
}

/// Replaces the marks of `history`, in the cluster and in `history` itself.
pub async fn write_marks(
    api: ClusterApi<'_>,
    at: &Location,
    history: &mut History,
    marks: Marks,
) -> Result<MarksWritten, ApiError> {
    let earlier = history.stored.as_ref().map(|stored| &stored.metadata);
    match api.write_marks(&at.namespace, &at.name, earlier, &marks).await {
        Ok(metadata) => {
            history.stored = Some(StoredMarks { metadata, marks });
            Ok(MarksWritten::Done)
        }
        Err(error) => match error.kind {
            Kind::Conflict => Ok(MarksWritten::Outdated),
            Kind::NotFound if earlier.is_some() => Ok(MarksWritten::Outdated),
            Kind::NotFound | Kind::Forbidden | Kind::Rejected => Ok(MarksWritten::Refused),
            _ => Err(error),
        },
    }
}

/// Marks that have changed meanwhile are another run's, and stay.
pub async fn delete_marks(waiter: &Waiter, history: &mut History) -> Result<(), Failure> {
    let Some(stored) = history.stored.take() else { return Ok(()) };
    let delete = || async {
        let deleted = waiter.api().delete_marks(&stored.metadata).await;
        Ok(deleted.unless(&[Kind::Conflict, Kind::Forbidden, Kind::Rejected]).map(drop)?)
    };
    waiter.until("the provider's Secret for the release", delete).await
}
