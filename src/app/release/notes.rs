//! Rancher copies a release's notes into its App, which members may read who may not read Secrets.

use super::{Notice, ReleaseHistory, ReleaseId};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ErrorKind, Optional};
use crate::redact;
use crate::wait::{Failure, Waiter};

/// Takes the secret values out of the newest revision's notes, in the cluster and in `history`.
pub async fn mask(waiter: &Waiter, release: &ReleaseId, history: &mut ReleaseHistory) {
    if exposed(history).is_none() {
        return;
    }
    let mut is_masked = false;
    if !history.is_app_only()
        && let Ok(Some(masked)) = rewrite(&waiter.for_cleanup(), release).await
    {
        (*history, is_masked) = (masked, true);
    }
    if !is_masked {
        waiter.warn(Notice::NotesShowSecret(release.clone()));
    }
}

/// The newest revision, if Helm has finished with it and its notes have a secret.
fn exposed(history: &ReleaseHistory) -> Option<&Revision> {
    history.newest().filter(|newest| !newest.status().is_pending() && masked(newest) != newest.info.notes)
}

fn masked(revision: &Revision) -> String {
    redact::mask_secrets_only(&revision.info.notes)
}

/// `None` if the token may not write the record.
async fn rewrite(waiter: &Waiter, release: &ReleaseId) -> Result<Option<ReleaseHistory>, Failure> {
    let attempt = || async {
        let history = ReleaseHistory::read(waiter.api(), release, Revisions::All).await?;
        let Some(newest) = exposed(&history) else { return Ok(Some(history)) };
        let written = waiter.api().replace_notes(newest, &masked(newest)).await;
        match written.none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected])? {
            Some(()) => Ok(Some(ReleaseHistory::read(waiter.api(), release, Revisions::All).await?)),
            None => Ok(None),
        }
    };
    waiter.until("the masking of secrets in the release's notes", attempt).await
}
