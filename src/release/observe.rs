//! Looking at a release. Nothing here changes one.

use super::marks::{self, Secrets};
use super::{Location, liveness};
use crate::helm::record::Status;
use crate::rancher::kube::timestamp;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, Kind, Optional};
use crate::readiness::{Failure, Pending, Probe, Waiter};

/// Rancher kills an operation's pod at this age, so a revision pending for longer is dead.
const OPERATION_LIFETIME: time::Duration = time::Duration::HOUR;

/// An App is collected with its revision's Secret, and can be missing for a moment before the next is mirrored.
const MIRROR_LAG: std::time::Duration = std::time::Duration::from_secs(3);

/// A release's revisions, oldest first.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub revisions: Vec<Revision>,
    /// The token may not read Secrets, so this is only Rancher's mirror of the newest revision.
    pub mirrored: bool,
}

impl History {
    pub async fn read(api: ClusterApi<'_>, at: &Location, which: Revisions) -> Result<Self, ApiError> {
        let history = match api.revisions(&at.namespace, &at.name, which).await {
            // Superseded revisions alone are still a release.
            Ok(none) if none.is_empty() && which == Revisions::Current => {
                Self { revisions: api.revisions(&at.namespace, &at.name, Revisions::All).await?, mirrored: false }
            }
            Ok(revisions) => Self { revisions, mirrored: false },
            Err(error) if error.kind == Kind::Forbidden && !api.may_list_secrets(&at.namespace).await? => {
                Self { revisions: api.app(&at.namespace, &at.name).await?.into_iter().collect(), mirrored: true }
            }
            Err(error) => return Err(error),
        };
        history.secrets().redact(&history.revisions);
        Ok(history)
    }

    /// Reads through passing faults. An absent App counts only if it stays absent.
    pub async fn wait(waiter: &Waiter, at: &Location, which: Revisions) -> Result<Self, Failure> {
        let gate = format!("release {}", at.name);
        let read = || waiter.until(&gate, || async { Ok(Self::read(waiter.api(), at, which).await?) });
        let history = read().await?;
        if !history.mirrored || history.newest().is_some() {
            return Ok(history);
        }
        waiter.pause(&gate, "Rancher shows no App for it, which may be lag", MIRROR_LAG).await?;
        read().await
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    /// The newest revision, unless the release is gone.
    pub fn installed(&self) -> Option<&Revision> {
        self.newest().filter(|newest| newest.status() != Status::Uninstalled)
    }

    pub fn last_good(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.status().has_served())
    }

    /// A mirror shows no history, so any revision after the first may have had a good one before it.
    pub fn has_served(&self) -> bool {
        self.last_good().is_some() || (self.mirrored && self.newest().is_some_and(|newest| newest.number > 1))
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::recorded_in(&self.revisions)
    }

    pub fn owner(&self) -> Option<String> {
        marks::owner(&self.revisions)
    }
}

/// A release on which no operation is alive.
pub struct Observation {
    pub history: History,
    /// The newest revision is pending, and may belong to a Helm that Rancher did not start.
    pub maybe_running: bool,
    /// Proven never to have served, and to have none of its objects.
    pub empty: bool,
}

/// Pending while an operation on the release is alive.
pub async fn observe(api: ClusterApi<'_>, at: &Location) -> Probe<Observation> {
    // Operations first: once none is alive, the records read next are final.
    let operations = api.operations(&at.namespace).await.unless(&[Kind::Forbidden])?;
    for operation in operations.iter().flatten() {
        if (operation.status.command.is_empty() || operation.status.concerns(&at.name))
            && let Some(activity) = liveness::activity(api, operation).await?
        {
            return Pending::coming(format!("the earlier operation {}: {activity}", operation.metadata.name)).hold();
        }
    }
    let history = History::read(api, at, Revisions::All).await?;
    let Some(newest) = history.installed() else {
        return Ok(Observation { history, maybe_running: false, empty: false });
    };
    // A rollback copies our marker, but is never ours.
    let ours = marks::get(newest, marks::REQUEST).is_some() && newest.status() != Status::PendingRollback;
    let young = timestamp(&newest.info.last_deployed).is_some_and(|time| api.client.now() - time < OPERATION_LIFETIME);
    let maybe_running = newest.status().is_pending() && young && !(ours && operations.is_some());
    let empty = !maybe_running && !history.has_served() && has_no_objects(api, at, newest).await?;
    Ok(Observation { history, maybe_running, empty })
}

/// The hold-up of a release that is `maybe_running`.
pub fn pending_elsewhere<T>(history: &History) -> Probe<T> {
    let status = history.newest().map(Revision::status).unwrap_or_default().as_str();
    Pending::coming(format!("it is `{status}` under someone else's Helm"))
        .advising("A pending revision that this provider did not make counts as dead once it is an hour old.")
        .slowly()
        .hold()
}

/// What cannot be checked counts as present.
async fn has_no_objects(api: ClusterApi<'_>, at: &Location, revision: &Revision) -> Result<bool, ApiError> {
    let Some(objects) = revision.objects() else { return Ok(false) };
    for object in &objects {
        if api.exists(object, &at.namespace).await.unless(&[Kind::Forbidden, Kind::Rejected])? != Some(false) {
            return Ok(false);
        }
    }
    Ok(true)
}
