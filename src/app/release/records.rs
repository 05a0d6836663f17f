//! Writes to Helm's records and to the provider's marks. None of them touches the objects of a release.

use super::history::StoredMarks;
use super::marks::{self, ReleaseMetadata};
use super::{ReleaseHistory, ReleaseId};
use crate::helm::record::Status;
use crate::rancher::releases::{RecordCopy, Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Failure, OUTDATED, Pending, Waiter, Written};

/// Someone is waiting for the apply to end.
const TIME_TO_LEAVE: std::time::Duration = std::time::Duration::from_secs(2);
const WAITING_FOR: &str = "the repair of Helm's records";

/// Repeats `write` through passing faults. It must be conditional on what was observed.
pub async fn conditionally<F: Future<Output = Result<(), ApiError>> + Send>(
    waiter: &Waiter,
    write: impl Fn() -> F + Sync,
) -> Result<Written, Failure> {
    waiter.until(WAITING_FOR, || async { Ok(write().await.none_on(&OUTDATED)?.into()) }).await
}

pub async fn mark_failed(waiter: &Waiter, revision: &Revision, description: &str) -> Result<Written, Failure> {
    conditionally(waiter, || waiter.api().mark_failed(revision, description)).await
}

/// Marks a revision failed that Helm has deployed, even after an interrupt or a time-out.
pub async fn fail_deployed(
    waiter: &Waiter,
    release: &ReleaseId,
    revision: &Revision,
    description: &str,
) -> Result<(), Failure> {
    let is_over = waiter.is_interrupted() || waiter.remaining().is_zero();
    let waiter = if is_over { &waiter.for_cleanup() } else { waiter };
    let attempt = || async {
        let history = ReleaseHistory::read(waiter.api(), release, Revisions::Current).await?;
        match history.newest().filter(|it| it.number == revision.number && it.status() == Status::Deployed) {
            // After a conflict, the waiter has the record read again.
            Some(newest) => Ok(waiter.api().mark_failed(newest, description).await.optional().map(drop)?),
            None => Ok(()),
        }
    };
    waiter.until(WAITING_FOR, attempt).await
}

/// Oldest first, so that an interruption leaves the revision that the decision was about.
pub async fn purge(waiter: &Waiter, history: &ReleaseHistory) -> Result<Written, Failure> {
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
    waiter.until(WAITING_FOR, || async { Ok(waiter.api().copy_record(revision).await.optional()?) }).await
}

pub async fn restore(waiter: &Waiter, copy: &RecordCopy) -> Result<Written, Failure> {
    conditionally(waiter, || waiter.api().restore_record(copy)).await
}

/// Rancher publishes an App when a record is written, and not when a newer record is deleted.
pub async fn republish_app(waiter: &Waiter, release: &ReleaseId, newest: &Revision) -> Result<(), Failure> {
    if conditionally(waiter, || waiter.api().touch_record(newest)).await? == Written::Done {
        await_app(waiter, release, newest, |_| true).await?;
    }
    Ok(())
}

/// Removes the annotation that makes Rancher uninstall as the catalog's service account.
pub async fn drop_service_account(waiter: &Waiter, release: &ReleaseId, newest: &Revision) -> Result<(), Failure> {
    conditionally(waiter, || waiter.api().remove_chart_annotation(newest, marks::SOURCE_TYPE)).await?;
    // A write whose reply was lost looks outdated, so the record itself says what the App must show.
    let Some(now) = copy(waiter, newest).await?.and_then(|copy| copy.revision().ok()) else { return Ok(()) };
    await_app(waiter, release, &now, |app| marks::get(app, marks::SOURCE_TYPE) == marks::get(&now, marks::SOURCE_TYPE))
        .await
}

async fn await_app(
    waiter: &Waiter,
    release: &ReleaseId,
    newest: &Revision,
    is_current: impl Fn(&Revision) -> bool + Sync,
) -> Result<(), Failure> {
    let observe = || async {
        match waiter.api().app(&release.namespace, &release.name).await? {
            Some(app) if is_current(&app) => Ok(()),
            None if waiter.api().copy_record(newest).await.optional()?.is_none() => Ok(()),
            _ => Pending::uncertain("Rancher needs it to uninstall the release, and has not published it yet")
                .not_ready(),
        }
    };
    waiter.until(format!("the App of release {}", release.name), observe).await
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
    release: &ReleaseId,
    history: &mut ReleaseHistory,
    marks: ReleaseMetadata,
) -> Result<MarksWritten, ApiError> {
    let earlier = history.stored.as_ref().map(|stored| &stored.metadata);
    match api.write_marks(&release.namespace, &release.name, earlier, &marks).await {
        Ok(metadata) => {
            history.stored = Some(StoredMarks { metadata, marks });
            Ok(MarksWritten::Done)
        }
        Err(error) => match error.kind {
            ErrorKind::Conflict => Ok(MarksWritten::Outdated),
            ErrorKind::NotFound if earlier.is_some() => Ok(MarksWritten::Outdated),
            ErrorKind::NotFound | ErrorKind::Forbidden | ErrorKind::Rejected => Ok(MarksWritten::Refused),
            _ => Err(error),
        },
    }
}

/// Records that no apply follows the request in the marks any more. A create that has failed has no id in any state, so
/// only this lets the next one stop that Helm. If it fails, the next one waits instead.
pub async fn leave_request(api: ClusterApi<'_>, release: &ReleaseId, history: &mut ReleaseHistory) {
    let Some(mut marks) = history.stored.as_ref().map(|stored| stored.marks.clone()) else { return };
    if let Some(request) = &mut marks.request {
        request.is_left = true;
        _ = tokio::time::timeout(TIME_TO_LEAVE, write_marks(api, release, history, marks)).await;
    }
}

/// Marks that have changed meanwhile are another run's, and stay.
pub async fn delete_marks(waiter: &Waiter, history: &mut ReleaseHistory) -> Result<(), Failure> {
    let Some(stored) = history.stored.take() else { return Ok(()) };
    let delete = || async {
        let deleted = waiter.api().delete_marks(&stored.metadata).await;
        Ok(deleted.none_on(&[ErrorKind::Conflict, ErrorKind::Forbidden, ErrorKind::Rejected]).map(drop)?)
    };
    waiter.until("the provider's Secret for the release", delete).await
}
