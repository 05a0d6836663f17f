//! A release in the one loop: observe, ask the engine, perform its step, and note in the journal how that went.
//!
//! Its larger futures are boxed: the loop runs inside itself for a CRD chart, which would overflow the stack.

mod clean_up;
mod helm;
mod objects;
mod overtaken;
mod run_tests;
mod steps;

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit};

use super::engine::{self, Goal, Journal, Obstacle, Outcome, Phase, Step, Undone};
use super::marks::Secrets;
use super::missing::Missing;
use super::observe::{Comparison, Observer, ReleaseSnapshot, Requests};
use super::operation::HelmFailure;
use super::wanted::Source;
use super::{Error, ReleaseHistory, ReleaseId, Removal, Session, WantedRelease};
use crate::app::runner::{HelmProcess, RunnerKind};
use crate::kube::guard::{DataNotice, DeletionPolicy, Kept, left_behind};
use crate::kube::jobs::JobWatch;
use crate::ownership::Match;
use crate::ownership::lock::lock_object;
use crate::rancher::releases::{RecordCopy, Revision, Revisions};
use crate::wait::{Facts, Failure, Next, Pending, Performed, Probe, Reconcile, Waiter, reconcile};

/// An observation is made again if a step that changed nothing took longer than this.
const STILL_FRESH: Duration = Duration::from_millis(500);

/// Resolves the chart for a release with this history, and waits for all that the chart needs.
pub type Prepare<'a> = &'a (dyn Fn(ReleaseHistory) -> BoxFuture<'a, Result<Source, Error>> + Sync);

#[derive(Clone, Copy)]
pub enum Task<'a> {
    Deploy { wanted: &'a WantedRelease, facts: &'a Facts, prepare: Prepare<'a> },
    Remove(&'a Removal),
}

impl<'a> Task<'a> {
    fn secrets(self) -> &'a Secrets {
        match self {
            Self::Deploy { wanted, .. } => &wanted.secrets,
            Self::Remove(removal) => &removal.secrets,
        }
    }

    fn runner(self) -> RunnerKind {
        match self {
            Self::Deploy { wanted, .. } => wanted.runner,
            Self::Remove(removal) => removal.runner,
        }
    }

    fn policy(self) -> DeletionPolicy {
        match self {
            Self::Deploy { wanted, .. } => wanted.deletion_policy,
            Self::Remove(removal) => removal.policy,
        }
    }
}

pub struct Finished {
    pub outcome: Outcome,
    pub history: ReleaseHistory,
    pub has_run_helm: bool,
    /// The newest revision as it was before an uninstall.
    pub removed: Option<Revision>,
    /// What the release has left behind.
    pub kept: Vec<Kept>,
}

pub struct Failed {
    pub error: Error,
    /// The release as it was last seen, if this run may have changed it.
    pub history: Option<ReleaseHistory>,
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
    session: &Session,
    release: &ReleaseId,
    goal: Goal,
    task: Task<'_>,
) -> Result<Finished, Box<Failed>> {
    let data = StepData { runner: task.runner(), ..StepData::default() };
    let mut execution = Execution { session, release, goal, task, turn: None, snapshot: None, data };
    match execution.run(&session.waiter).boxed().await {
        Ok((End::Finished(outcome), ReleaseSnapshot { history, .. })) => {
            let kept = execution.report_kept(&history);
            let StepData { requests, removed, .. } = execution.data;
            Ok(Finished { outcome, history, has_run_helm: !requests.markers.is_empty(), removed, kept })
        }
        Ok((End::Undone(_), _)) => Err(Error::Internal.into()),
        Err(error) => Err(Box::new(execution.clean_up(error).boxed().await)),
    }
}

pub enum End {
    Finished(Outcome),
    Undone(Undone),
}

/// The right to work on the release.
struct ReleaseLock {
    _release: OwnedMutexGuard<()>,
    /// Taken before the observation that leads to a Helm run, so that nothing is repaired and then left waiting.
    _operation: Option<OwnedSemaphorePermit>,
}

/// The journal, and the details behind it that only the steps need.
#[derive(Default)]
struct StepData {
    journal: Journal,
    /// It becomes the local one if Rancher's pod cannot do the work.
    runner: RunnerKind,
    requests: Requests,
    source: Option<Source>,
    failure: HelmFailure,
    no_verdict: &'static str,
    missing: Missing,
    /// Opened before Helm runs, for `wait_for_objects`.
    jobs: Option<JobWatch>,
    /// The definitions in the chart's `crds/` that the last upgrade lacked.
    own_crds: Vec<String>,
    has_applied_crds: bool,
    /// An earlier revision was marked failed, because the cluster had dropped one of its fields.
    has_dropped_fields: bool,
    /// The run of Helm that has succeeded.
    process: Option<HelmProcess>,
    purged: Option<RecordCopy>,
    removed: Option<Revision>,
    /// What Helm has been told not to delete.
    kept: Vec<Kept>,
    marks_refused: bool,
    /// A write of the marks was sent, whatever came of it.
    marks_sent: bool,
}

struct Execution<'a, 'task> {
    session: &'a Session,
    release: &'a ReleaseId,
    goal: Goal,
    task: Task<'task>,
    turn: Option<ReleaseLock>,
    /// `None` once a step may have outdated it.
    snapshot: Option<ReleaseSnapshot>,
    data: StepData,
}

#[async_trait]
impl Reconcile for Execution<'_, '_> {
    type Observed = ReleaseSnapshot;
    type Step = Step;
    type End = End;
    type Error = Error;

    fn subject(&self) -> String {
        self.release.subject().to_string()
    }

    async fn observe(&mut self, waiter: &Waiter) -> Result<ReleaseSnapshot, Failure> {
        self.take_turn().await?;
        self.current(waiter).await
    }

    fn next(&self, seen: &ReleaseSnapshot) -> Next<Step, End> {
        match self.step(seen) {
            Step::Finish(outcome) => Next::Finish(End::Finished(outcome)),
            Step::EndUndo(undone) => Next::Finish(End::Undone(undone)),
            step => Next::Do(step),
        }
    }

    async fn perform(&mut self, waiter: &Waiter, step: Step, seen: ReleaseSnapshot) -> Result<Performed, Error> {
        self.take_step(waiter, step, seen).await
    }
}

impl Execution<'_, '_> {
    async fn run(&mut self, waiter: &Waiter) -> Result<(End, ReleaseSnapshot), Error> {
        reconcile(self, waiter).boxed().await
    }

    fn report_kept(&mut self, history: &ReleaseHistory) -> Vec<Kept> {
        let kept = left_behind(std::mem::take(&mut self.data.kept), &self.release.namespace, history.installed());
        let notice = match self.task {
            Task::Remove(Removal { is_replaced: true, .. }) => DataNotice::was_kept_for_replacement,
            _ => DataNotice::was_kept,
        };
        if let Some(notice) = notice(&self.release.cluster, kept.clone()) {
            self.session.waiter.warn(notice);
        }
        kept
    }

    async fn take_turn(&mut self) -> Result<(), Failure> {
        let journal = self.data.journal;
        if self.turn.is_some() || matches!(journal.phase, Phase::Stopping { .. }) {
            return Ok(());
        }
        let release = lock_object(&self.session.waiter, &self.release.subject()).await?;
        let operation = if journal.prepared { self.session.operation_slot().await? } else { None };
        self.turn = Some(ReleaseLock { _release: release, _operation: operation });
        self.snapshot = None;
        Ok(())
    }

    fn step(&self, snapshot: &ReleaseSnapshot) -> Step {
        let history = &snapshot.history;
        let comparison = match self.task {
            Task::Deploy { wanted, facts, .. } => wanted.compare(history, facts),
            Task::Remove(_) => Comparison { same_chart: true, content: Match::Differs },
        };
        let secrets = Some(self.task.secrets()).filter(|_| !self.data.marks_refused);
        engine::next(&snapshot.summary(&self.data.requests, comparison, secrets), &self.goal, &self.data.journal)
    }

    /// An observation whose next step is not a wait.
    async fn current(&mut self, waiter: &Waiter) -> Result<ReleaseSnapshot, Failure> {
        if let Some(known) = self.snapshot.take().filter(|known| !matches!(self.step(known), Step::Wait(_))) {
            return Ok(known);
        }
        let this = &*self;
        let snapshot = waiter.until(self.release.waiting_for(), || this.observe_once(waiter)).await?;
        let newest = snapshot.history.newest();
        if self.data.purged.take_if(|copy| newest.is_some_and(|newest| !copy.is_of(newest))).is_some() {
            self.data.journal.owes_record = false;
        }
        Ok(snapshot)
    }

    async fn observe_once(&self, waiter: &Waiter) -> Probe<ReleaseSnapshot> {
        let is_removal = matches!(self.task, Task::Remove(_));
        let observer = Observer {
            release: self.release,
            requests: &self.data.requests,
            known_objects: match self.task {
                Task::Deploy { wanted, .. } => &wanted.known_objects,
                Task::Remove(removal) => &removal.known_objects,
            },
            holder: self.goal.me.id(),
            uninstalls_through_app: is_removal && self.goal.runner.uninstalls_through_app,
        };
        if !self.data.journal.prepared && self.data.journal.phase == Phase::Pursuing {
            // Preparing can take long, and the release is observed afterwards. So the records alone are enough for it.
            let records = ReleaseHistory::read(waiter.api(), self.release, Revisions::All).await;
            let records = match is_removal {
                true => waiter.api().unless_namespace_is_gone(&self.release.namespace, records).await?,
                false => Some(records?),
            };
            let Some(records) = records else { return Ok(ReleaseSnapshot::of(ReleaseHistory::default())) };
            let glance = ReleaseSnapshot::of(records);
            if self.step(&glance) == Step::Prepare && glance.history.is_at_rest() {
                return Ok(glance);
            }
        }
        let snapshot = observer.observe(waiter).await?;
        self.task.secrets().redact(&snapshot.history.revisions);
        match (self.step(&snapshot), &snapshot.operation) {
            (Step::Wait(Obstacle::Operation), Some(live)) => {
                Pending::expected(format!("{}: {}", live.title, live.activity.description)).not_ready()
            }
            (Step::Wait(_), _) => Pending::expected(format!(
                "it is `{}` in a Helm run that this provider did not start",
                status(&snapshot)
            ))
            .advising("Let that run finish. Once the revision is an hour old, an apply repairs the release.")
            .slowly()
            .not_ready(),
            _ => Ok(snapshot),
        }
    }
}

fn status(seen: &ReleaseSnapshot) -> &'static str {
    seen.history.newest().map(Revision::status).unwrap_or_default().as_str()
}
