//! Rancher copies a release's notes into its App, which members may read who may not read Secrets.

use super::{Notice, ReleaseHistory, ReleaseId, WantedRelease};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ErrorKind, Optional};
use crate::redact;
use crate::wait::{Failure, Waiter};

/// Takes the secret values out of the newest revision's notes, in the cluster and in `history`.
pub async fn mask(waiter: &Waiter, release: &ReleaseId, wanted: &WantedRelease, history: &mut ReleaseHistory) {
    if history.newest().and_then(|newest| masked(newest, wanted)).is_none() {
        return;
    }
    let rewritten =
        if history.is_app_only() { Ok(None) } else { rewrite(&waiter.for_cleanup(), release, wanted).await };
    match rewritten {
        Ok(Some(after)) => *history = after,
        Ok(None) | Err(_) => waiter.warn(Notice::NotesShowSecret(release.clone())),
    }
}

/// `None` if the notes have no secret, or Helm has not finished with the revision.
fn masked(revision: &Revision, wanted: &WantedRelease) -> Option<String> {
    let values = revision.values.as_ref().unwrap_or(&wanted.values);
    let notes =
        redact::mask_only(&revision.info.notes, wanted.secrets.paths.iter().filter_map(|path| values.get(path)));
    (notes != revision.info.notes && !revision.status().is_pending()).then_some(notes)
}

/// `None` if the token may not write the record.
async fn rewrite(
    waiter: &Waiter,
    release: &ReleaseId,
    wanted: &WantedRelease,
) -> Result<Option<ReleaseHistory>, Failure> {
    let read = || ReleaseHistory::read(waiter.api(), release, Revisions::All);
    let attempt = || async {
        let history = read().await?;
        let Some((newest, notes)) = history.newest().and_then(|it| Some((it, masked(it, wanted)?))) else {
            return Ok(Some(history));
        };
        match waiter.api().replace_notes(newest, &notes).await.none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected])? {
            Some(()) => Ok(Some(read().await?)),
            None => Ok(None),
        }
    };
    waiter.until("the masking of secrets in the release's notes", attempt).await
}
