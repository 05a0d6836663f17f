//! After a failure: the same loop again, to undo it and to leave things in order.

use super::{End, Execution};
use crate::app::release::engine::{Author, Journal, Leftover, Outcome, Phase, Undone};
use crate::app::release::{Error, Failed, Notice, ReleaseHistory, ReleaseId, records};
use crate::helm::record::Status;
use crate::kube::diagnosis::diagnose;
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Waiter};

impl Execution<'_, '_> {
    fn enter(&mut self, phase: Phase) {
        self.snapshot = None;
        self.data.journal = Journal { phase, last_run: None, restarts: 0, ..self.data.journal };
    }

    /// Takes back what can be taken back after `error`, and says what could not be.
    pub(super) async fn clean_up(mut self, error: Error) -> Failed {
        let (session, release) = (self.session, self.release);
        if self.data.requests.markers.is_empty() && self.data.purged.is_none() && !self.data.marks_sent {
            return *Box::<Failed>::from(error);
        }
        let timed_out = matches!(error, Error::Wait(Failure::TimedOut(_)));
        let overtaken = self.overtaken_run().filter(|_| timed_out);
        let can_undo = !session.waiter.is_interrupted() && !session.waiter.remaining().is_zero();
        if self.goal.atomic && can_undo {
            self.undo().await;
        }
        self.enter(Phase::Stopping { timed_out });
        let waiter = session.waiter.for_cleanup();
        let (end, snapshot) = self.run(&waiter).await.ok().unzip();
        if self.data.journal.owes_record && snapshot.as_ref().is_none_or(|seen| seen.history.newest().is_none()) {
            session.waiter.warn(Notice::MayBeUntracked(release.clone()));
        }
        if let Some(seen) = &snapshot {
            self.report_kept(&seen.history);
        }
        let is_unfinished = match &snapshot {
            Some(seen) => seen.operation.as_ref().is_some_and(|live| live.author == Author::ThisRun),
            None => self.data.requests.open.is_some(),
        };
        let mut history = snapshot.map(|seen| seen.history);
        if let Some(history) = history.as_mut().filter(|_| is_unfinished) {
            records::leave_request(waiter.api(), release, history).await;
        }
        let newest = history.as_ref().and_then(ReleaseHistory::installed);
        let is_in_order = history.is_some() && newest.is_none_or(|newest| newest.status() == Status::Deployed);
        if self.goal.atomic && !can_undo && (is_unfinished || !is_in_order) {
            let why = "The apply was interrupted, or its time ran out, before Helm could be run again.";
            session.waiter.warn(Notice::NotUndone(release.clone(), why.to_owned()));
        }
        let helm_error = match overtaken {
            Some(run) => run.error(&waiter, release, history.as_ref().filter(|_| !is_unfinished)).await,
            None => None,
        };
        let error = match helm_error.unwrap_or(error) {
            Error::Wait(failure) if is_unfinished => {
                let waiting_for = match newest.filter(|_| timed_out) {
                    Some(newest) => what_helm_waits_for(&waiter, release, newest).await,
                    None => String::new(),
                };
                Error::Unfinished { failure, waiting_for }
            }
            other => other,
        };
        let is_tainted = matches!(end, Some(End::Finished(Outcome::Stopped(Leftover::Taint))));
        Failed { error, history, is_tainted, is_unfinished }
    }

    /// The apply fails either way, so the result is only a notice.
    async fn undo(&mut self) {
        let release = self.release.clone();
        self.enter(Phase::Undoing);
        let notice = match self.run(&self.session.waiter).await.map(|(end, _)| end) {
            Ok(End::Undone(Undone::RolledBack)) => Notice::RolledBack(release),
            Ok(End::Undone(Undone::Removed)) => Notice::Removed(release),
            Ok(End::Undone(Undone::NothingToUndo) | End::Finished(_)) => return,
            Err(error) => Notice::NotUndone(release, error.to_string()),
        };
        self.session.waiter.warn(notice);
    }
}

/// A paragraph for an error, or nothing if it cannot be told.
async fn what_helm_waits_for(waiter: &Waiter, release: &ReleaseId, newest: &Revision) -> String {
    for hook in newest.started_hooks() {
        // Only the hook's object tells whether it has ended. One that is ready or gone has no diagnosis.
        let diagnosis = diagnose(waiter, hook.object().as_slice(), &release.namespace).await;
        if !diagnosis.is_empty() {
            return format!("\n\nHelm is waiting for the hook {hook}.{}", diagnosis.paragraph());
        }
    }
    diagnose(waiter, &newest.objects().unwrap_or_default(), &release.namespace).await.paragraph()
}
