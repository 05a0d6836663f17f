//! A failure of Helm that the resource's time-out has overtaken.
//!
//! Helm's time ends just before the resource's. So the resource's can run out after Helm has failed, and before that is
//! reported. Helm's failure is then the better error, because it says why.

use super::Execution;
use crate::app::release::engine::{Ending, Helm, HelmRun, Hooks};
use crate::app::release::operation::{marked, masked_tail, uninstall_hooks};
use crate::app::release::{Error, ReleaseHistory, ReleaseId};
use crate::helm::record::Status;
use crate::kube::diagnosis::diagnose;
use crate::rancher::releases::Revision;
use crate::wait::Waiter;

/// How far the latest Helm run had been followed.
pub(super) enum Overtaken {
    /// It was known to have failed, with this error.
    Judged(Error),
    /// Its result had not been read. If it was an uninstall, it is only explained when it is the first one: the record
    /// does not tell the failure of one uninstall from that of another.
    Unjudged { marker: String, is_first_uninstall: bool },
}

impl Execution<'_, '_> {
    pub(super) fn overtaken_run(&self) -> Option<Overtaken> {
        if let Some(marker) = self.data.requests.open.clone() {
            let is_first_uninstall = self.data.removed.as_ref().is_some_and(|was| was.status() != Status::Uninstalling);
            return Some(Overtaken::Unjudged { marker, is_first_uninstall });
        }
        let HelmRun { helm, ending } = self.data.journal.last_run?;
        let error = match (ending, helm) {
            // A second run without the hooks was still to come.
            (_, Helm::Uninstall(Hooks::Tried)) => return None,
            (Ending::Failed, _) => self.helm_error(None),
            (Ending::MissingOwnCrd, _) => {
                Error::MissingOwnCrd { release: self.release.clone(), crds: self.data.own_crds.clone() }
            }
            _ => return None,
        };
        Some(Overtaken::Judged(error))
    }
}

impl Overtaken {
    /// The error of the run, if it has failed. `after` is the release, if it was read while no run was at work on it.
    pub(super) async fn error(
        self,
        waiter: &Waiter,
        release: &ReleaseId,
        after: Option<&ReleaseHistory>,
    ) -> Option<Error> {
        match self {
            Self::Judged(error) => Some(error),
            Self::Unjudged { marker, is_first_uninstall } => {
                let newest = after?.newest()?;
                match newest.status() {
                    Status::Failed => Some(failed_deploy(waiter, release, marked(after?, &marker)?).await),
                    Status::Uninstalling if is_first_uninstall => Some(failed_uninstall(waiter, release, newest).await),
                    _ => None,
                }
            }
        }
    }
}

async fn failed_deploy(waiter: &Waiter, release: &ReleaseId, failed: &Revision) -> Error {
    let diagnosis = diagnose(waiter, &failed.deployed_objects(), &release.namespace).await;
    let log = masked_tail(&failed.info.description) + &diagnosis.paragraph();
    Error::Helm { release: release.clone(), log }
}

/// Helm does not record why an uninstall has failed.
async fn failed_uninstall(waiter: &Waiter, release: &ReleaseId, left: &Revision) -> Error {
    let diagnosis = diagnose(waiter, &uninstall_hooks(left), &release.namespace).await;
    let log = format!("Time ran out before Helm's log could be read.{}", diagnosis.paragraph());
    Error::Uninstall { release: release.clone(), log, hook: left.unfinished_delete_hook().map(ToString::to_string) }
}
