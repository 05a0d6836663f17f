//! Repairs to Helm's records. None of them touches the objects of a release.

use super::observe::{self, History};
use super::{Location, Session};
use crate::rancher::releases::RecordCopy;
use crate::rancher::{Kind, Optional};
use crate::readiness::Failure;

/// Marks the newest revision failed, or else deletes every record. `false` if they are no longer as in `history`.
pub async fn repair(session: &Session<'_>, history: &History, unlock: bool) -> Result<bool, Failure> {
    let api = session.waiter.api();
    let write = || async {
        let written = async {
            match history.newest().filter(|_| unlock) {
                Some(newest) => api.mark_failed(newest, "No Helm was running any more").await?,
                // Oldest first, so that an interruption leaves the revision that the decision was about.
                None => {
                    for revision in &history.revisions {
                        api.delete_record(revision).await?;
                    }
                }
            }
            Ok(())
        };
        Ok(written.await.unless(&[Kind::Conflict, Kind::NotFound])?.is_some())
    };
    session.waiter.until("the repair of Helm's records", write).await
}

/// A copy of the newest record, unless it is gone.
pub async fn save(session: &Session<'_>, history: &History) -> Result<Option<RecordCopy>, Failure> {
    let Some(newest) = history.newest() else { return Ok(None) };
    session
        .waiter
        .until("Helm's record", || async { Ok(session.waiter.api().copy_record(newest).await.optional()?) })
        .await
}

/// Puts a record back if Helm stored none in its place. Without one, the release's objects would have no owner.
pub async fn restore(session: &Session<'_>, at: &Location, copy: &RecordCopy) -> Result<(), Failure> {
    let api = session.waiter.api();
    let write = || async {
        if observe::observe(api, at).await?.history.newest().is_none() {
            api.restore_record(copy).await?;
        }
        Ok(())
    };
    session.waiter.until("Helm's record", write).await
}
