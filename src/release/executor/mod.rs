//! The one loop: observe, ask the engine, perform its step, and note in the journal how that went.
//!
//! Its larger futures are boxed: the loop runs inside itself for a CRD chart, which would overflow the stack.

mod helm;
mod wind_up;

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedMutexGuard, SemaphorePermit};

use super::engine::{
    self, Goal, Helm, Journal, ObjectStep, Obstacle, Outcome, Pause, Phase, Progress, Reason, Step, Undone,
};
use super::error::{Error, Notice};
use super::history::{APP_LAG, History};
use super::location::Location;
use super::marks::Secrets;
use super::missing::Missing;
use super::observe::{Comparison, Observer, Requests, Snapshot};
use super::operation::HelmFailure;
use super::records::{self, MarksWritten};
use super::session::Session;
use super::wanted::{Removal, Source, Wanted};
use super::{crds, objects, removed_kinds};
use crate::helm::record::Status;
use crate::objects::ownership::held::{RIVAL_GRACE, Written};
use crate::objects::ownership::{Holders, Match, Refusal};
use crate::rancher::releases::{RecordCopy, Revision};
use crate::rancher::{Kind, Optional};
use crate::readiness::{Facts, Failure, Pending, Probe, Waiter};

/// An observation is made again if preparing, or waiting for a turn, took longer than this.
const STILL_FRESH: Duration = Duration::from_millis(500);

/// Resolves the chart for a release with this history, and waits for all that the chart needs.
pub type Prepare<'a> = &'a (dyn Fn(History) -> BoxFuture<'a, Result<Source, Error>> + Sync);

#[derive(Clone, Copy)]
pub enum Task<'a> {
    Deploy { wanted: &'a Wanted, facts: &'a Facts, prepare: Prepare<'a> },
    Remove(&'a Removal),
}

impl<'a> Task<'a> {
    fn secrets(self) -> &'a Secrets {
        match self {
            Self::Deploy { wanted, .. } => &wanted.secrets,
            Self::Remove(removal) => &removal.secrets,
        }
    }
}

pub struct Finished {
    pub outcome: Outcome,
    pub history: History,
    pub has_run_helm: bool,
    /// The newest revision as it was before an uninstall.
    pub removed: Option<Revision>,
}

pub struct Failed {
    pub error: Error,
    /// The release as it was last seen, if this run may have changed it.
    pub history: Option<History>,
    /// Whether it is a first install of this create that has never worked, which the next apply may replace.
    pub is_tainted: bool,
    /// Whether Helm may still change the release.
    pub is_unfinished: bool,
}

impl From<Error> for Box<Failed> {
    fn from(error: Error) -> Self {
        Box::new(Failed { error, history: None, is_tainted: false, is_unfinished: false })
    }
}

impl From<Failure> for Box<Failed> {
    fn from(failure: Failure) -> Self {
        Error::from(failure).into()
    }
}

pub async fn execute(
    session: &Session<'_>,
    at: &Location,
    goal: Goal,
    task: Task<'_>,
) -> Result<Finished, Box<Failed>> {
    let mut execution = Execution { session, at, goal, task, turn: None, snapshot: None, memory: Memory::default() };
    match execution.run(&session.waiter).boxed().await {
        Ok(End::Finished(outcome)) => Ok(Finished {
            outcome,
            history: execution.snapshot.map(|snapshot| snapshot.history).unwrap_or_default(),
            has_run_helm: !execution.memory.requests.markers.is_empty(),
            removed: execution.memory.removed,
        }),
        Ok(End::Undone(_)) => Err(Error::Internal.into()),
        Err(error) => Err(Box::new(execution.wind_up(error).boxed().await)),
    }
}

enum End {
    Finished(Outcome),
    Undone(Undone),
}

/// The right to work on the release.
struct Turn<'a> {
    _release: OwnedMutexGuard<()>,
    /// Taken before the observation that leads to a Helm run, so that nothing is repaired and then left waiting.
    _operation: Option<SemaphorePermit<'a>>,
}

/// The journal, and the details behind it that only the steps need.
#[derive(Default)]
struct Memory {
    journal: Journal,
    requests: Requests,
    source: Option<Source>,
    failure: HelmFailure,
    no_verdict: &'static str,
    missing: Missing,
    /// The definitions in the chart's `crds/` that the last upgrade lacked.
    own_crds: Vec<String>,
    purged: Option<RecordCopy>,
    removed: Option<Revision>,
    marks_refused: bool,
    /// A write of the marks was sent, whatever came of it.
    marks_sent: bool,
}

struct Execution<'a, 'task> {
    session: &'a Session<'a>,
    at: &'a Location,
    goal: Goal,
    task: Task<'task>,
    turn: Option<Turn<'a>>,
    /// `None` once a step may have outdated it.
    snapshot: Option<Snapshot>,
    memory: Memory,
}

impl Execution<'_, '_> {
    async fn run(&mut self, waiter: &Waiter) -> Result<End, Error> {
        loop {
            self.take_turn().await?;
            let (snapshot, step) = self.decide(waiter).await?;
            log::debug!("release {}: {step:?}", self.at);
            let end = match step {
                Step::Finish(outcome) => End::Finished(outcome),
                Step::EndUndo(undone) => End::Undone(undone),
                step => {
                    self.snapshot = self.perform(waiter, step, snapshot).boxed().await?;
                    continue;
                }
            };
            self.snapshot = Some(snapshot);
            return Ok(end);
        }
    }

    async fn take_turn(&mut self) -> Result<(), Failure> {
        let journal = self.memory.journal;
        if self.turn.is_some() || matches!(journal.phase, Phase::Stopping { .. }) {
            return Ok(());
        }
        let release = self.session.lock_release(self.at).await?;
        let operation = if journal.prepared { self.session.waiter.operation_slot().await? } else { None };
        self.turn = Some(Turn { _release: release, _operation: operation });
        // The marks are written conditionally, which covers the moment without the lock.
        self.snapshot.take_if(|snapshot| snapshot.taken.elapsed() > STILL_FRESH || snapshot.history.is_app_only());
        Ok(())
    }

    fn next(&self, snapshot: &Snapshot) -> Step {
        let history = &snapshot.history;
        let comparison = match self.task {
            Task::Deploy { wanted, facts, .. } => wanted.compare(history, facts),
            Task::Remove(_) => Comparison { same_chart: true, content: Match::Differs },
        };
        let secrets = Some(self.task.secrets()).filter(|_| !self.memory.marks_refused);
        engine::next(&snapshot.summary(&self.memory.requests, comparison, secrets), &self.goal, &self.memory.journal)
    }

    /// The next step that is not a wait, and the observation that it rests on.
    async fn decide(&mut self, waiter: &Waiter) -> Result<(Snapshot, Step), Failure> {
        let known = self.snapshot.take().map(|snapshot| (self.next(&snapshot), snapshot));
        if let Some((step, snapshot)) = known.filter(|(step, _)| !matches!(step, Step::Wait(_))) {
            return Ok((snapshot, step));
        }
        let this = &*self;
        let (snapshot, step) = waiter.until(self.at.gate(), || this.look(waiter)).await?;
        let newest = snapshot.history.newest();
        if self.memory.purged.take_if(|copy| newest.is_some_and(|newest| !copy.is_of(newest))).is_some() {
            self.memory.journal.owes_record = false;
        }
        Ok((snapshot, step))
    }

    async fn look(&self, waiter: &Waiter) -> Probe<(Snapshot, Step)> {
        let observer = Observer {
            at: self.at,
            requests: &self.memory.requests,
            known_objects: match self.task {
                Task::Deploy { wanted, .. } => &wanted.known_objects,
                Task::Remove(removal) => &removal.known_objects,
            },
            for_uninstall: matches!(self.task, Task::Remove(_)),
        };
        let snapshot = observer.observe(waiter).await?;
        self.task.secrets().redact(&snapshot.history.revisions);
        match (self.next(&snapshot), &snapshot.operation) {
            (Step::Wait(Obstacle::Operation), Some(live)) => {
                Pending::coming(format!("{}: {}", live.title, live.activity.description)).hold()
            }
            (Step::Wait(_), _) => Pending::coming(format!("it is `{}` under someone else's Helm", status(&snapshot)))
                .advising("A pending revision that this provider did not make counts as dead once it is an hour old.")
                .slowly()
                .hold(),
            (step, _) => Ok((snapshot, step)),
        }
    }

    /// Returns the release as it is after the step, if that is known without another look.
    async fn perform(&mut self, waiter: &Waiter, step: Step, mut seen: Snapshot) -> Result<Option<Snapshot>, Error> {
        let at = self.at;
        match (step, seen.history.newest()) {
            (Step::Helm(helm, holders), _) => return self.run_helm(waiter, helm, holders, seen).boxed().await,
            (Step::WriteMarks(holders), _) => return self.write_marks(waiter, holders, seen).await,
            (Step::DeleteMarks, _) => {
                records::delete_marks(waiter, &mut seen.history).await?;
                return Ok(Some(seen));
            }
            (Step::Prepare, _) => {
                // What the chart waits for may need this very release as its companion.
                self.turn = None;
                if let Task::Deploy { prepare, .. } = self.task
                    && self.memory.journal.phase == Phase::Pursuing
                {
                    self.memory.source = Some(prepare(seen.history.clone()).await?);
                }
                self.memory.journal.prepared = true;
                return Ok(Some(seen));
            }
            (Step::Pause(pause), _) => self.pause(waiter, pause).await?,
            (Step::AwaitPrerequisite, _) => {
                self.turn = None;
                let HelmFailure { log, missing, .. } = self.memory.failure.clone();
                self.memory.missing.wait(waiter, at, missing.ok_or(Error::Internal)?, log).await?;
                // Something may have removed a CRD chart since it was installed.
                self.memory.journal.prepared = false;
                self.memory.journal.last_run = None;
            }
            (Step::Objects(step), Some(newest)) => self.work_on_objects(step, &seen.history, newest).await?,
            (Step::CancelOperation, _) => self.cancel_operation(waiter, &seen).await?,
            (Step::MarkFailed, Some(newest)) => {
                if records::mark_failed(waiter, newest).await? == Written::Done {
                    self.session.notice(Notice::Unlocked(at.clone(), newest.status().as_str()));
                }
            }
            (Step::PurgeRecords, Some(newest)) => self.purge(waiter, &seen, newest).await?,
            (Step::RestoreRecord, _) => {
                records::restore(waiter, self.memory.purged.as_ref().ok_or(Error::Internal)?).await?;
                self.memory.purged = None;
                self.memory.journal.owes_record = false;
            }
            (Step::MapRemovedKinds, _) => {
                removed_kinds::repair(waiter, &seen.history, &seen.removed_kinds).await?;
                let kinds: Vec<_> = seen.removed_kinds.iter().map(ToString::to_string).collect();
                self.session.notice(Notice::RemovedKinds(at.clone(), kinds.join(", ")));
            }
            (Step::RepublishApp, Some(newest)) => {
                records::republish_app(waiter, at, newest).await?;
                self.memory.journal.last_run = None;
            }
            (Step::DropServiceAccount, Some(newest)) => records::drop_service_account(waiter, at, newest).await?,
            (Step::Fail(reason), _) => return Err(self.error(reason, &seen)),
            (Step::Wait(_) | Step::EndUndo(_) | Step::Finish(_), _) | (_, None) => return Err(Error::Internal),
        }
        Ok(None)
    }

    async fn work_on_objects(&mut self, step: ObjectStep, history: &History, newest: &Revision) -> Result<(), Error> {
        let Task::Deploy { wanted, facts, .. } = self.task else { return Err(Error::Internal) };
        let (session, at) = (self.session, self.at);
        self.memory.journal.objects.last_step = Some(step);
        match step {
            ObjectStep::ApplyCrds => {
                let content = wanted.content(self.memory.source.as_ref().ok_or(Error::Internal)?, history, facts, None);
                crds::apply(&session.waiter, at, &content).await
            }
            ObjectStep::Repair => {
                let restored = objects::repair(session, at, newest, &wanted.objects).await?;
                self.end_turn();
                objects::finish_repair(&session.waiter, at, restored, wanted.flags.wait).await
            }
            ObjectStep::AwaitHealth => {
                self.end_turn();
                let result = objects::await_all(&session.waiter, at, newest).await;
                self.memory.journal.objects.are_unhealthy = result.is_err() && !session.waiter.is_interrupted();
                if result.is_err() && self.goal.atomic && !self.memory.requests.markers.is_empty() {
                    let why = "Helm itself succeeded, and the wait of `wait_for_objects` comes after it.";
                    session.notice(Notice::NotUndone(at.clone(), why.to_owned()));
                }
                result
            }
        }
    }

    /// Before a long wait that needs neither the release nor a place among the cluster's operations.
    fn end_turn(&mut self) {
        self.turn = None;
        self.memory.journal.prepared = false;
    }

    async fn pause(&mut self, waiter: &Waiter, pause: Pause) -> Result<(), Failure> {
        let journal = &mut self.memory.journal;
        let (why, length) = match pause {
            Pause::ForRival => ("another resource may be about to let go of it", RIVAL_GRACE),
            Pause::ForApp => ("Rancher shows no App for it, which may be lag", APP_LAG),
            Pause::BeforeRestart => (self.memory.no_verdict, Duration::from_millis(125 << journal.restarts)),
        };
        if pause == Pause::BeforeRestart {
            journal.last_run = None;
        } else {
            journal.has_paused = true;
            self.turn = None;
        }
        waiter.pause(&self.at.gate(), why, length).await
    }

    /// The pod is deleted only if it is still as it was seen, so never once Helm is known to have started.
    async fn cancel_operation(&mut self, waiter: &Waiter, seen: &Snapshot) -> Result<(), Error> {
        let live = seen.operation.as_ref().ok_or(Error::Internal)?;
        let pod = live.activity.pod.as_ref().ok_or(Error::Internal)?;
        let delete = || async {
            match waiter.api().delete_operation_pod(pod).await {
                Err(error) if matches!(error.kind, Kind::Forbidden | Kind::Rejected) => Ok(None),
                other => Ok(Some(Written::from(other.unless(&[Kind::Conflict])?))),
            }
        };
        match waiter.until(format!("the deletion of pod {}", pod.name), delete).await? {
            None => self.memory.journal.cannot_cancel = true,
            Some(Written::Done) if live.activity.progress == Progress::Stuck => {
                self.session.notice(Notice::Cancelled(self.at.clone(), live.activity.description.clone()));
            }
            Some(_) => {}
        }
        Ok(())
    }

    async fn purge(&mut self, waiter: &Waiter, seen: &Snapshot, newest: &Revision) -> Result<(), Failure> {
        let is_installed = newest.status() != Status::Uninstalled;
        let is_own = seen.is_installed_by(&self.memory.requests);
        if is_installed && !seen.is_empty() {
            // Without a record, the objects would belong to no release if Helm then stored none.
            self.memory.purged = records::copy(waiter, newest).await?;
            self.memory.journal.owes_record = self.memory.purged.is_some();
            self.memory.journal.found_workload |= !is_own;
        }
        let written = records::purge(waiter, &seen.history).await?;
        if written == Written::Done && is_installed && !self.memory.missing.has_occurred() {
            self.session.notice(Notice::Reinstalled(self.at.clone()));
        }
        Ok(())
    }

    async fn write_marks(
        &mut self,
        waiter: &Waiter,
        holders: Holders,
        mut seen: Snapshot,
    ) -> Result<Option<Snapshot>, Error> {
        let marks = seen.history.marks_for(holders, self.task.secrets(), None);
        self.memory.marks_sent = true;
        let mut wait = waiter.wait_for("the provider's Secret for the release");
        let written = loop {
            let write =
                async { Ok(records::write_marks(waiter.api(), self.at, &mut seen.history, marks.clone()).await?) };
            if let Some(written) = wait.step(write).await? {
                break written;
            }
        };
        if written == MarksWritten::Refused {
            self.memory.marks_refused = true;
            self.session.notice(Notice::MarksRefused(self.at.clone()));
        }
        Ok(Some(seen).filter(|_| written != MarksWritten::Outdated))
    }

    fn error(&self, reason: Reason, seen: &Snapshot) -> Error {
        let (at, log) = (self.at.clone(), self.memory.failure.log.clone());
        let was_uninstall = self.memory.journal.last_run.is_some_and(|run| matches!(run.helm, Helm::Uninstall(_)));
        match reason {
            Reason::Exists(rival) => {
                let chart = seen.history.newest().map(|newest| newest.chart.clone()).unwrap_or_default();
                let found = format!("{} {}, {}", chart.name, chart.version, status(seen));
                Refusal::Exists { subject: at.subject(), rival, found }.into()
            }
            Reason::HeldByAnother => Refusal::HeldByAnother(at.subject()).into(),
            Reason::Uninstalling => Error::Uninstalling { at },
            Reason::CannotRepair => Error::CannotRepair { at, status: status(seen) },
            Reason::AppMissing => Error::AppMissing { at },
            Reason::HelmFailed if was_uninstall => {
                let hook = seen.history.newest().and_then(Revision::unfinished_delete_hook).map(ToString::to_string);
                Error::Uninstall { at, log, hook }
            }
            Reason::HelmFailed => Error::Helm { at, log },
            Reason::MissingOwnCrd => Error::MissingOwnCrd { at, crds: self.memory.own_crds.clone() },
            Reason::ChangedSincePlan => Error::ChangedSincePlan { at },
            Reason::NoVerdict => Error::NeverRan { at, attempts: engine::MAX_RESTARTS, why: self.memory.no_verdict },
            Reason::NoGoodRevision => Error::NoGoodRevision,
        }
    }
}

fn status(seen: &Snapshot) -> &'static str {
    seen.history.newest().map(Revision::status).unwrap_or_default().as_str()
}
