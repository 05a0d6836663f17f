//! Running Helm exactly once, and finding out how it went.

use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use tokio::time::Instant;

use super::history::is_rollback;
use super::marks::{self, RecordedRequest, RecordedRollback, ReleaseMetadata};
use super::observe::{OPERATION_LIFETIME, REQUEST_DELAY, Requests};
use super::records::{self, MarksWritten};
use super::timeout::{Share, helm_timeout};
use super::waiting::until_stuck;
use super::{Notice, ReleaseHistory, ReleaseId};
use crate::app::runner::{HelmProcess, Output, Runner, Search, Sizes, Start, description, liveness, local};
use crate::helm::duration;
use crate::helm::log::{self, Ending, MissingPrerequisite};
use crate::helm::record::Status;
use crate::kube::diagnosis::Monitor;
use crate::object::ObjectRef;
use crate::ownership::fresh_id;
use crate::rancher::action::{Action, Flags, Verb};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ErrorKind};
use crate::wait::{Failure, Pending, Probe, Waiter};

/// How long Rancher can work on a request whose reply was lost: 30 s for the chart, 30 s for roles, and the pod.
const REQUEST_LIFETIME: Duration = Duration::from_secs(90);

pub enum Outcome {
    /// Confirmed against the release.
    Succeeded {
        history: Box<ReleaseHistory>,
        process: Option<HelmProcess>,
    },
    Failed(HelmFailure),
    /// Helm gave no verdict of its own. Observing again shows what is left to do.
    NoVerdict(&'static str),
    AppMissing,
    /// Rancher cannot pass the chart and the values to Helm.
    TooLarge(Sizes),
    /// Nothing was sent, because another run has written the marks since they were read.
    Outdated,
}

#[derive(Clone, Default)]
pub struct HelmFailure {
    /// The end of Helm's output, masked, and then what the provider can add about the cause.
    pub log: String,
    /// What Helm may have been waiting for.
    objects: Vec<ObjectRef>,
    pub missing: Option<MissingPrerequisite>,
}

/// One request to run Helm.
pub struct HelmRequest<'a> {
    pub waiter: &'a Waiter,
    pub runner: &'a dyn Runner,
    pub release: &'a ReleaseId,
    pub verb: Verb,
    pub flags: &'a Flags,
    pub keeps_claims: bool,
    pub share: Share,
    pub fail_after: Option<Duration>,
    /// The release as it was observed.
    pub before: ReleaseHistory,
    /// What to record before the request is sent, so that other runs know of it. `None` if the token cannot.
    pub marks: Option<ReleaseMetadata>,
    /// The id of the resource that asks.
    pub holder: &'a str,
}

enum Started {
    Process(HelmProcess),
    /// Only the release shows it.
    WithoutOperation,
}

#[derive(PartialEq)]
enum Exit {
    /// It is not known to have failed.
    Unknown,
    Error(String),
    /// `fail_after` has ended it.
    Stopped(Duration),
}

/// A run that has ended.
struct Ended {
    process: Option<HelmProcess>,
    exit: Exit,
    ran_for: Duration,
    /// Read only if the records do not show a success.
    output: tokio::sync::OnceCell<Output>,
}

impl HelmRequest<'_> {
    pub async fn perform(mut self, requests: &mut Requests) -> Result<Outcome, Failure> {
        let marker = fresh_id();
        requests.markers.insert(marker.clone());
        if let Verb::Install { content, .. } | Verb::Upgrade { content } = &mut self.verb {
            content.annotations.insert(marks::REQUEST.to_owned(), marker.clone());
        }
        if matches!(self.verb, Verb::Rollback { .. }) {
            requests.rollbacks.insert(self.next_number());
        }
        let outcome = self.submit_and_follow(&marker, requests).await;
        if outcome.is_err() && requests.open.is_some() && self.runner.ends_with_provider() {
            self.end_pending(&marker).await;
            requests.open.take_if(|_| self.waiter.is_interrupted());
        }
        outcome.inspect(|_| requests.open = None)
    }

    fn next_number(&self) -> u32 {
        self.before.newest().map_or(1, |newest| newest.number + 1)
    }

    /// The newest revision, if this request has made it.
    fn own<'h>(&self, history: &'h ReleaseHistory, marker: &str) -> Option<&'h Revision> {
        match self.verb {
            Verb::Rollback { .. } => history.newest().filter(|it| it.number == self.next_number() && is_rollback(it)),
            _ => marked(history, marker),
        }
    }

    /// Helm has been stopped, and may not have recorded that. If this fails too, a later apply does it.
    async fn end_pending(&self, marker: &str) {
        let waiter = self.waiter.for_cleanup();
        if let Ok(history) = ReleaseHistory::wait(&waiter, self.release, Revisions::Current).await
            && let Some(pending) = self.own(&history, marker).filter(|own| own.status().is_pending())
        {
            let description = if is_rollback(pending) { "Rollback stopped" } else { "Helm was stopped" };
            _ = records::mark_failed(&waiter, pending, description).await;
        }
    }

    async fn submit_and_follow(&mut self, marker: &str, requests: &mut Requests) -> Result<Outcome, Failure> {
        let waiter = self.waiter;
        let mut wait = waiter.wait_for(format!("Rancher to start {}", self.title()));
        let started = loop {
            let error = match wait.step(self.send(marker, requests)).await? {
                Some(Some(Start::Started(process))) => break Started::Process(process),
                Some(Some(Start::Unclear(error))) => error,
                Some(Some(Start::AppMissing)) => return Ok(Outcome::AppMissing),
                Some(Some(Start::TooLarge(sizes))) => return Ok(Outcome::TooLarge(sizes)),
                Some(None) => return Ok(Outcome::Outdated),
                None => continue,
            };
            if let Some(started) = self.search(marker, &error).await? {
                break started;
            }
            requests.open = None;
            let refusal: Probe<()> = match error.kind {
                ErrorKind::ServerError => Pending::uncertain(error.message).not_ready(),
                _ => Err(error.into()),
            };
            wait.step(async { refusal }).await?;
        };
        let began = Instant::now();
        let follow = async {
            match started {
                Started::Process(process) => Ok((self.follow(&process, marker).await?, Some(process))),
                Started::WithoutOperation => self.follow_records(marker).await.map(|()| (Exit::Unknown, None)),
            }
        };
        let monitor = Monitor::new(&self.release.namespace);
        let (exit, process) =
            monitor.during(waiter, follow, Some(self.timeout()), || self.read_awaited(marker)).await?;

        let ended = Ended { process, exit, ran_for: began.elapsed(), output: Default::default() };
        let mut outcome =
            waiter.until(format!("the result of {}", self.title()), || self.classify(marker, &ended)).await?;
        if let Outcome::Failed(failure) = &mut outcome
            && failure.missing.is_none()
        {
            failure.log += &monitor.conclude(waiter, &failure.objects).await.paragraph();
        }
        Ok(outcome)
    }

    async fn follow(&self, process: &HelmProcess, marker: &str) -> Result<Exit, Failure> {
        let (waiter, runner) = (self.waiter, self.runner);
        let mut follow =
            runner.follow(waiter, process, self.title()).map_ok(|it| it.map_or(Exit::Unknown, Exit::Error));
        let Some(limit) = self.fail_after else { return follow.await };
        tokio::select! {
            biased;
            exit = &mut follow => return exit,
            _ = until_stuck(waiter.api(), self.release, limit, |history| marked(history, marker)).boxed() => {}
        }
        if !runner.stop(waiter, process).await? {
            waiter.warn(Notice::CannotStop(self.release.clone()));
            return follow.await;
        }
        if runner.ends_with_provider() {
            follow.await?;
        }
        self.end_pending(marker).await;
        Ok(Exit::Stopped(limit))
    }

    /// The objects that this run of Helm may wait for. `ours` is its revision, if it has stored one.
    fn awaited(&self, ours: Option<&Revision>) -> Vec<ObjectRef> {
        if self.uninstalls() {
            return self.before.newest().map(uninstall_hooks).unwrap_or_default();
        }
        ours.map(Revision::deployed_objects).unwrap_or_default()
    }

    async fn read_awaited(&self, marker: &str) -> Vec<ObjectRef> {
        let history =
            if self.uninstalls() { ReleaseHistory::default() } else { self.history().await.unwrap_or_default() };
        self.awaited(self.own(&history, marker))
    }

    fn uninstalls(&self) -> bool {
        matches!(self.verb, Verb::Uninstall)
    }

    fn title(&self) -> String {
        let verb = match self.verb {
            Verb::Install { .. } => "install",
            Verb::Upgrade { .. } => "upgrade",
            Verb::Rollback { .. } => "rollback",
            Verb::Test => "test",
            Verb::Uninstall => "uninstall",
        };
        format!("the {verb} of {}", self.release.name)
    }

    fn timeout(&self) -> Duration {
        helm_timeout(self.waiter.policy.budget, self.waiter.remaining(), self.share)
    }

    async fn history(&self) -> Result<ReleaseHistory, ApiError> {
        ReleaseHistory::read(self.waiter.api(), self.release, Revisions::Current).await
    }

    /// Records the request in the marks, unless an earlier try has just done so.
    async fn announce(&mut self, marker: &str) -> Result<MarksWritten, ApiError> {
        let Some(marks) = self.marks.clone() else { return Ok(MarksWritten::Refused) };
        let sent = self.waiter.server.client.now();
        let is_fresh = |request: &RecordedRequest| request.marker == marker && sent - request.sent < REQUEST_DELAY / 4;
        if self.before.request().is_some_and(is_fresh) {
            return Ok(MarksWritten::Done);
        }
        let rollback = matches!(self.verb, Verb::Rollback { .. })
            .then(|| RecordedRollback { revision: self.next_number(), deadline: local::deadline(self.waiter) });
        let (marker, holder) = (marker.to_owned(), self.holder.to_owned());
        let request = Some(RecordedRequest { marker, holder, sent, is_left: false, rollback });
        records::write_marks(self.waiter.api(), self.release, &mut self.before, ReleaseMetadata { request, ..marks })
            .await
    }

    /// `None` if another run has written the marks since they were read.
    async fn send(&mut self, marker: &str, requests: &mut Requests) -> Probe<Option<Start>> {
        if self.announce(marker).await? == MarksWritten::Outdated {
            return Ok(None);
        }
        let action = Action {
            verb: self.verb.clone(),
            namespace: &self.release.namespace,
            release: &self.release.name,
            description: description::with_marker(self.flags.description.as_deref(), marker),
            timeout: self.timeout(),
            flags: self.flags,
            keeps_claims: self.keeps_claims,
        };
        requests.open = Some(marker.to_owned());
        self.runner.start(self.waiter, &action).await.map(Some).inspect_err(|_| requests.open = None)
    }

    /// Looks for what a request without a clear answer started, for as long as it still might start something.
    async fn search(&self, marker: &str, error: &ApiError) -> Result<Option<Started>, Failure> {
        // After an error reply the request is over, but it may have left a pod without an Operation.
        let window = if error.kind == ErrorKind::ServerError { REQUEST_DELAY } else { REQUEST_LIFETIME };
        let closes = Instant::now() + window.min(self.waiter.server.limits.timeout);
        let observe = || async {
            let is_in_time = Instant::now() < closes;
            let open = match self.runner.search(self.waiter, &self.release.namespace, marker).await? {
                Search::Found(process) => return Ok(Some(Started::Process(process))),
                Search::Undecided => true,
                Search::NoTrace => is_in_time,
            };
            let history = self.history().await?;
            let shows =
                if self.uninstalls() { history.installed().is_none() } else { marked(&history, marker).is_some() };
            if shows {
                Ok(Some(Started::WithoutOperation))
            } else if open {
                Pending::expected(format!("checking whether it began, after: {error}")).not_ready()
            } else {
                Ok(None)
            }
        };
        self.waiter.until(self.title(), observe).await
    }

    /// With no pod to look at, a pending revision is alive until Helm's own timeout must have struck.
    async fn follow_records(&self, marker: &str) -> Result<(), Failure> {
        let overdue = Instant::now() + self.timeout();
        let observe = || async {
            let pending = marked(&self.history().await?, marker).is_some_and(|ours| ours.status().is_pending());
            if pending && Instant::now() < overdue { Pending::expected(liveness::RUNNING).not_ready() } else { Ok(()) }
        };
        self.waiter.until(self.title(), observe).await
    }

    /// The records say whether Helm succeeded. The log only says why it did not.
    async fn classify(&self, marker: &str, ended: &Ended) -> Probe<Outcome> {
        let history = self.history().await?;
        let ours = self.own(&history, marker);
        let has_succeeded = if self.uninstalls() {
            history.installed().is_none() && ended.exit == Exit::Unknown
        } else {
            ours.is_some_and(|ours| ours.status() == Status::Deployed)
        };
        if has_succeeded {
            return Ok(Outcome::Succeeded { history: Box::new(history), process: ended.process.clone() });
        }
        if let Exit::Stopped(limit) = ended.exit {
            let log =
                format!("A new pod has been stuck for {}, so `fail_after` has stopped Helm.", duration::format(limit));
            return Ok(Outcome::Failed(HelmFailure { log, objects: self.awaited(ours), missing: None }));
        }
        let Output { log: text, has_died, has_lost_connection } = match &ended.process {
            Some(process) => ended.output.get_or_try_init(|| self.runner.output(self.waiter, process)).await?,
            None => &Output::default(),
        };
        // Helm exits in order, but leaves its revision pending, if the cluster is away when it gives up.
        let is_left_pending = self.runner.ends_with_provider() && ours.is_some_and(|ours| ours.status().is_pending());
        if *has_lost_connection || is_left_pending {
            return Ok(Outcome::NoVerdict("it lost its connection to the cluster"));
        }
        let failed = ours.filter(|ours| ours.status() == Status::Failed);
        let log = match (text.as_deref().map(log::ending), failed, &ended.exit) {
            (Some(Ending::NeverRan), ..) => return Ok(Outcome::NoVerdict("its pod could not reach Kubernetes")),
            (Some(Ending::Succeeded), ..) if history.is_app_only() => {
                return Pending::uncertain("Helm succeeded, but Rancher's App does not show it yet").not_ready();
            }
            (Some(Ending::Succeeded), ..) => {
                return Ok(Outcome::NoVerdict("someone else changed the release right afterwards"));
            }
            (Some(Ending::Failed), ..) => text.clone().unwrap_or_default(),
            (_, Some(failed), _) => failed.info.description.clone(),
            (_, _, Exit::Error(exit)) => format!("{}\n{exit}", text.as_deref().unwrap_or("(no log is available)")),
            // Another run would repeat the hooks, and be killed in the same way.
            _ if ended.ran_for + Duration::from_secs(120) >= OPERATION_LIFETIME => {
                "Helm ran for an hour, after which Rancher deletes its pod. Make the chart's hooks shorter.".to_owned()
            }
            _ if *has_died => return Ok(Outcome::NoVerdict("its pod failed before Helm could start")),
            _ => return Ok(Outcome::NoVerdict("its pod was deleted")),
        };
        let number = |history: &ReleaseHistory| history.newest().map(|newest| newest.number);
        if ours.is_none() && !self.uninstalls() && number(&history) > number(&self.before) {
            return Ok(Outcome::NoVerdict("another Helm run changed the release first"));
        }
        let missing = log::missing_prerequisite(&log);
        let may_hold_pod_logs = ours.or(self.before.newest()).is_some_and(Revision::may_print_hook_logs);
        let log = if may_hold_pod_logs { log::without_hook_output(&log) } else { log };
        Ok(Outcome::Failed(HelmFailure { log: masked_tail(&log), objects: self.awaited(ours), missing }))
    }
}

/// The end of Helm's output. It is masked before it is cut, or half a secret could stay.
pub fn masked_tail(output: &str) -> String {
    log::tail(&crate::redact::scrub(output))
}

pub fn uninstall_hooks(revision: &Revision) -> Vec<ObjectRef> {
    revision.hook_objects(&["pre-delete", "post-delete"])
}

/// The newest revision, if the request with this marker has made it.
pub fn marked<'a>(history: &'a ReleaseHistory, marker: &str) -> Option<&'a Revision> {
    history.newest().filter(|newest| marks::get(newest, marks::REQUEST) == Some(marker))
}
