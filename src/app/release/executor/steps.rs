//! Performing each step of the engine, apart from a run of Helm.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::{Execution, STILL_FRESH, Task, status};
use crate::app::release::engine::{self, Helm, Pause, Phase, Reason, Step};
use crate::app::release::guard;
use crate::app::release::history::APP_LAG;
use crate::app::release::observe::ReleaseSnapshot;
use crate::app::release::operation::HelmFailure;
use crate::app::release::records::{self, MarksWritten};
use crate::app::release::{Error, Notice, removed_kinds};
use crate::app::runner::PodRunner;
use crate::app::runner::liveness::PodProgress;
use crate::helm::record::Status;
use crate::kube::guard::Protection;
use crate::ownership::{Holders, Refusal};
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Performed, Waiter, Written};

const MARKS: &str = "the provider's Secret for it";
const RECORD: &str = "Helm's record";

impl Execution<'_, '_> {
    /// Leaves the release in `self.snapshot`, if it is known afterwards without another look.
    pub(super) async fn take_step(
        &mut self,
        waiter: &Waiter,
        step: Step,
        mut seen: ReleaseSnapshot,
    ) -> Result<Performed, Error> {
        let (release, started) = (self.release, Instant::now());
        match (step, seen.history.newest()) {
            (Step::Helm(helm, holders), _) => {
                self.snapshot = self.run_helm(waiter, helm, holders, seen).boxed().await?
            }
            (Step::WriteMarks(holders), _) => return Ok(self.write_marks(waiter, holders, seen).await?.of(MARKS)),
            (Step::DeleteMarks, _) => {
                records::delete_marks(waiter, &mut seen.history).await?;
                self.snapshot = Some(seen);
            }
            (Step::ProtectFromUpgrade, _) => {
                let protection = guard::before_upgrade(waiter, release, &seen.history, self.task.policy()).await?;
                self.note_protection(protection, seen, started);
            }
            (Step::ProtectFromUninstall, Some(newest)) => {
                let protection =
                    guard::stored(release, newest).protect_from_uninstall(waiter, self.task.policy()).await?;
                self.note_protection(protection, seen, started);
            }
            (Step::Prepare, _) => {
                // What the chart waits for may need this very release as its CRD chart.
                self.turn = None;
                if let Task::Deploy { prepare, .. } = self.task
                    && self.data.journal.phase == Phase::Pursuing
                {
                    self.data.source = Some(prepare(seen.history.clone()).await?);
                }
                self.data.journal.prepared = true;
            }
            (Step::Pause(pause), _) => self.pause(waiter, pause).await?,
            (Step::AwaitPrerequisite, _) => {
                self.turn = None;
                let HelmFailure { log, missing, .. } = self.data.failure.clone();
                self.data.missing.wait(waiter, release, missing.ok_or(Error::Internal)?, log).await?;
                // Something may have removed a CRD chart since it was installed.
                self.data.journal.prepared = false;
                self.data.journal.last_run = None;
            }
            (Step::Objects(step), _) => self.work_on_objects(step, seen).await?,
            (Step::CancelOperation, _) => self.cancel_operation(waiter, &seen).await?,
            (Step::MarkFailed, Some(newest)) => {
                let written = records::mark_failed(waiter, newest, "No Helm was running any more").await?;
                if written == Written::Done {
                    self.session.waiter.warn(Notice::Unlocked(release.clone(), newest.status().as_str()));
                }
                return Ok(written.of(RECORD));
            }
            (Step::PurgeRecords, Some(newest)) => return Ok(self.purge(waiter, &seen, newest).await?.of(RECORD)),
            (Step::RestoreRecord, _) => {
                records::restore(waiter, self.data.purged.as_ref().ok_or(Error::Internal)?).await?;
                self.data.purged = None;
                self.data.journal.owes_record = false;
            }
            (Step::MapRemovedKinds, _) => {
                removed_kinds::repair(waiter, &seen.history, &seen.removed_kinds).await?;
                let kinds: Vec<_> = seen.removed_kinds.iter().map(ToString::to_string).collect();
                self.session.waiter.warn(Notice::RemovedKinds(release.clone(), kinds.join(", ")));
            }
            (Step::RepublishApp, Some(newest)) => {
                records::republish_app(waiter, release, newest).await?;
                self.data.journal.last_run = None;
            }
            (Step::DropServiceAccount, Some(newest)) => records::drop_service_account(waiter, release, newest).await?,
            (Step::Fail(reason), _) => return Err(self.error(reason, &seen)),
            (Step::Wait(_) | Step::EndUndo(_) | Step::Finish(_), _) | (_, None) => return Err(Error::Internal),
        }
        Ok(Performed::Other)
    }

    fn note_protection(&mut self, Protection { kept, written }: Protection, seen: ReleaseSnapshot, started: Instant) {
        self.data.journal.is_data_protected = written != Some(Written::Outdated);
        self.data.kept = kept;
        self.snapshot = Some(seen).filter(|_| written.is_none() && started.elapsed() <= STILL_FRESH);
    }

    async fn pause(&mut self, waiter: &Waiter, pause: Pause) -> Result<(), Failure> {
        let journal = &mut self.data.journal;
        let (why, length) = match pause {
            Pause::ForApp => ("Rancher shows no App for it, perhaps only for a moment", APP_LAG),
            Pause::BeforeRestart => (self.data.no_verdict, Duration::from_millis(125 << journal.restarts.min(5))),
        };
        if pause == Pause::BeforeRestart {
            journal.last_run = None;
        } else {
            journal.has_paused = true;
            self.turn = None;
        }
        waiter.pause(&self.release.waiting_for(), why, length).await
    }

    async fn cancel_operation(&mut self, waiter: &Waiter, seen: &ReleaseSnapshot) -> Result<(), Error> {
        let live = seen.operation.as_ref().ok_or(Error::Internal)?;
        let pod = live.activity.pod.as_ref().ok_or(Error::Internal)?;
        match PodRunner::cancel(waiter, pod).await? {
            None => self.data.journal.cannot_cancel = true,
            Some(Written::Done) if live.activity.progress == PodProgress::Stuck => {
                self.session.waiter.warn(Notice::Cancelled(self.release.clone(), live.activity.description.clone()));
            }
            Some(Written::Done) if live.is_own_wait => self.session.waiter.warn(Notice::Replaced(self.release.clone())),
            Some(_) => {}
        }
        Ok(())
    }

    async fn purge(&mut self, waiter: &Waiter, seen: &ReleaseSnapshot, newest: &Revision) -> Result<Written, Failure> {
        let is_installed = newest.status() != Status::Uninstalled;
        let is_own = seen.is_installed_by(&self.data.requests);
        if is_installed && !seen.is_empty() {
            // Without a record, the objects would belong to no release if Helm then stored none.
            self.data.purged = records::copy(waiter, newest).await?;
            self.data.journal.owes_record = self.data.purged.is_some();
            self.data.journal.found_workload |= !is_own;
        }
        let written = records::purge(waiter, &seen.history).await?;
        if written == Written::Done && is_installed && !self.data.missing.has_occurred() {
            self.session.waiter.warn(Notice::Reinstalled(self.release.clone()));
        }
        Ok(written)
    }

    async fn write_marks(
        &mut self,
        waiter: &Waiter,
        holders: Holders,
        mut seen: ReleaseSnapshot,
    ) -> Result<Written, Failure> {
        let marks = seen.history.marks_for(holders, self.task.secrets(), None);
        self.data.marks_sent = true;
        let mut wait = waiter.wait_for("the provider's Secret for the release");
        let written = loop {
            let write =
                async { Ok(records::write_marks(waiter.api(), self.release, &mut seen.history, marks.clone()).await?) };
            if let Some(written) = wait.step(write).await? {
                break written;
            }
        };
        if written == MarksWritten::Refused {
            self.data.marks_refused = true;
            self.session.waiter.warn(Notice::MarksRefused(self.release.clone()));
        }
        self.snapshot = Some(seen).filter(|_| written != MarksWritten::Outdated);
        Ok(if written == MarksWritten::Done { Written::Done } else { Written::Outdated })
    }

    /// The error of the latest Helm run, which has failed. `left` is the newest revision, if it was read since.
    pub(super) fn helm_error(&self, left: Option<&Revision>) -> Error {
        let (release, log) = (self.release.clone(), self.data.failure.log.clone());
        if self.data.journal.last_run.is_some_and(|run| matches!(run.helm, Helm::Uninstall(_))) {
            let hook = left.and_then(Revision::unfinished_delete_hook).map(ToString::to_string);
            return Error::Uninstall { release, log, hook };
        }
        Error::Helm { release, log }
    }

    fn error(&self, reason: Reason, seen: &ReleaseSnapshot) -> Error {
        let release = self.release.clone();
        match reason {
            Reason::Exists(other_owner) => Error::Wait(seen.history.refusal_of_create(&release, other_owner).into()),
            Reason::NotHeld(other_owner) => Error::Wait(Refusal::NotHeld(release.subject(), other_owner).into()),
            Reason::Uninstalling => Error::Uninstalling { release },
            Reason::CannotRepair => Error::CannotRepair { release, status: status(seen) },
            Reason::AppMissing => Error::AppMissing { release },
            Reason::HelmFailed => self.helm_error(seen.history.newest()),
            Reason::MissingOwnCrd => Error::MissingOwnCrd { release, crds: self.data.own_crds.clone() },
            Reason::ChangedSincePlan => Error::ChangedSincePlan { release },
            Reason::NoVerdict => Error::NeverRan { release, attempts: engine::MAX_RESTARTS, why: self.data.no_verdict },
            Reason::NoGoodRevision => Error::NoGoodRevision,
        }
    }
}
