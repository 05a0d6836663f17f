//! Running Helm exactly once, and finding out how it went.

use std::time::Duration;

use tokio::time::Instant;

use super::error::Sizes;
use super::marks::{self, Marks, Request};
use super::observe::{OPERATION_LIFETIME, REQUEST_DELAY, Requests, marker_of};
use super::records::{self, MarksWritten};
use super::timeout::{Share, helm_timeout};
use super::{History, Location};
use crate::app::runner::{description, follower, liveness};
use crate::helm::log::{self, Ending, MissingPrerequisite};
use crate::helm::manifest::ObjectRef;
use crate::helm::record::Status;
use crate::kube::diagnosis::Monitor;
use crate::ownership::fresh_id;
use crate::rancher::action::{Action, Flags, Operation, Verb};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, Kind, Optional};
use crate::wait::{Failure, Pending, Probe, Waiter};

/// How long Rancher can work on a request whose reply was lost: 30 s for the chart, 30 s for roles, and the pod.
const REQUEST_LIFETIME: Duration = Duration::from_secs(90);
const LOG_ATTEMPTS: u32 = 5;

pub enum Outcome {
    /// Confirmed against the release.
    Succeeded(Box<History>),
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
    pub at: &'a Location,
    pub verb: Verb,
    pub flags: &'a Flags,
    pub share: Share,
    /// The release as it was observed.
    pub before: History,
    /// What to record before the request is sent, so that other runs know of it. `None` if the token cannot.
    pub marks: Option<Marks>,
    /// The id of the resource that asks.
    pub holder: &'a str,
}

/// What came of sending a request.
enum Sent {
    Started(Started),
    /// There was no clear answer, so Rancher may have started something.
    Unclear(ApiError),
    Ended(Outcome),
}

enum Started {
    Operation(String),
    /// Only the release shows it.
    Stray,
}

impl HelmRequest<'_> {
    pub async fn perform(mut self, requests: &mut Requests) -> Result<Outcome, Failure> {
        let marker = fresh_id();
        requests.markers.insert(marker.clone());
        if let Verb::Install { content, .. } | Verb::Upgrade { content } = &mut self.verb {
            content.annotations.insert(marks::REQUEST.to_owned(), marker.clone());
        }
        let outcome = self.submit_and_follow(&marker, requests).await?;
        requests.open = None;
        Ok(outcome)
    }

    async fn submit_and_follow(&mut self, marker: &str, requests: &mut Requests) -> Result<Outcome, Failure> {
        let waiter = self.waiter;
        let mut wait = waiter.wait_for(format!("Rancher to start {}", self.title()));
        let started = loop {
            let error = match wait.step(self.send(marker, requests)).await? {
                Some(Sent::Started(started)) => break started,
                Some(Sent::Ended(outcome)) => return Ok(outcome),
                Some(Sent::Unclear(error)) => error,
                None => continue,
            };
            if let Some(started) = self.search(marker, &error).await? {
                break started;
            }
            requests.open = None;
            let refusal: Probe<()> = match error.kind {
                Kind::ServerError => Pending::doubtful(error.message).hold(),
                _ => Err(error.into()),
            };
            wait.step(async { refusal }).await?;
        };
        let began = Instant::now();
        let follow = async {
            match started {
                Started::Operation(name) => follower::follow(waiter, &self.at.namespace, &name, self.title()).await,
                Started::Stray => self.follow_stray(marker).await.map(|()| None),
            }
        };
        let monitor = Monitor::new(&self.at.namespace);
        let operation = monitor.during(waiter, follow, Some(self.timeout()), || self.read_awaited(marker)).await?;
        let mut wait = waiter.wait_for(format!("the result of {}", self.title()));
        let (ran_for, mut log_attempts) = (began.elapsed(), 0);
        let mut outcome = loop {
            if let Some(outcome) = wait.step(self.judge(marker, operation.as_ref(), ran_for, &mut log_attempts)).await?
            {
                break outcome;
            }
        };
        if let Outcome::Failed(failure) = &mut outcome
            && failure.missing.is_none()
        {
            failure.log += &monitor.conclude(waiter, &failure.objects).await.paragraph();
        }
        Ok(outcome)
    }

    /// The objects that this run of Helm may wait for. `ours` is its revision, if it has stored one.
    fn awaited(&self, ours: Option<&Revision>) -> Vec<ObjectRef> {
        if self.uninstalls() {
            return self.before.newest().map(uninstall_hooks).unwrap_or_default();
        }
        ours.map(deployed_objects).unwrap_or_default()
    }

    async fn read_awaited(&self, marker: &str) -> Vec<ObjectRef> {
        let history = if self.uninstalls() { History::default() } else { self.history().await.unwrap_or_default() };
        self.awaited(marked(&history, marker))
    }

    fn uninstalls(&self) -> bool {
        matches!(self.verb, Verb::Uninstall)
    }

    fn title(&self) -> String {
        let verb = match self.verb {
            Verb::Install { .. } => "install",
            Verb::Upgrade { .. } => "upgrade",
            Verb::Uninstall => "uninstall",
        };
        format!("the {verb} of {}", self.at.name)
    }

    fn timeout(&self) -> Duration {
        helm_timeout(self.waiter.policy.budget, self.waiter.remaining(), self.share)
    }

    async fn history(&self) -> Result<History, ApiError> {
        History::read(self.waiter.api(), self.at, Revisions::Current).await
    }

    /// Records the request in the marks, unless an earlier try has just done so.
    async fn announce(&mut self, marker: &str) -> Result<MarksWritten, ApiError> {
        let Some(marks) = self.marks.clone() else { return Ok(MarksWritten::Refused) };
        let sent = self.waiter.server.client.now();
        let is_fresh = |request: &Request| request.marker == marker && sent - request.sent < REQUEST_DELAY / 4;
        if self.before.request().is_some_and(is_fresh) {
            return Ok(MarksWritten::Done);
        }
        let request = Some(Request { marker: marker.to_owned(), holder: self.holder.to_owned(), sent });
        records::write_marks(self.waiter.api(), self.at, &mut self.before, Marks { request, ..marks }).await
    }

    async fn send(&mut self, marker: &str, requests: &mut Requests) -> Probe<Sent> {
        let server = &self.waiter.settings().await?.version;
        if self.announce(marker).await? == MarksWritten::Outdated {
            return Ok(Sent::Ended(Outcome::Outdated));
        }
        let action = Action {
            verb: self.verb.clone(),
            namespace: &self.at.namespace,
            release: &self.at.name,
            description: description::with_marker(self.flags.description.as_deref(), marker),
            timeout: self.timeout(),
            flags: self.flags,
        };
        requests.open = Some(marker.to_owned());
        let error = match self.waiter.api().start(&action, server).await {
            Ok(name) => return Ok(Sent::Started(Started::Operation(name))),
            Err(error) if error.may_have_acted() => return Ok(Sent::Unclear(error)),
            Err(error) => error,
        };
        requests.open = None;
        if let Verb::Install { content, .. } | Verb::Upgrade { content } = &self.verb
            && error.is_request_too_large()
        {
            let archive = self.waiter.api().chart_archive(&content.repo, &content.chart_name, &content.version).await?;
            return Ok(Sent::Ended(Outcome::TooLarge(Sizes { chart: archive.len(), values: content.values.size() })));
        }
        if self.uninstalls() && matches!(error.kind, Kind::NotFound | Kind::NotStarted) {
            let app = self.waiter.api().app(&self.at.namespace, &self.at.name).await?;
            return app.map_or(Ok(Sent::Ended(Outcome::AppMissing)), |_| Err(error.into()));
        }
        Err(error.into())
    }

    /// Looks for what a request without a clear answer started, for as long as it still might start something.
    async fn search(&self, marker: &str, error: &ApiError) -> Result<Option<Started>, Failure> {
        // After an error reply the request is over, but it may have left a pod without an Operation.
        let window = if error.kind == Kind::ServerError { REQUEST_DELAY } else { REQUEST_LIFETIME };
        let (api, closes) = (self.waiter.api(), Instant::now() + window.min(self.waiter.server.limits.timeout));
        let look = || async {
            let mut open = Instant::now() < closes;
            for operation in api.operations(&self.at.namespace).await.unless(&[Kind::Forbidden])?.unwrap_or_default() {
                if marker_of(&operation) == Some(marker) {
                    return Ok(Some(Started::Operation(operation.metadata.name)));
                }
                open |= operation.status.command.is_empty() && liveness::activity(api, &operation).await?.is_some();
            }
            let history = self.history().await?;
            let shows =
                if self.uninstalls() { history.installed().is_none() } else { marked(&history, marker).is_some() };
            if shows {
                Ok(Some(Started::Stray))
            } else if open {
                Pending::coming(format!("checking whether it began, after: {error}")).hold()
            } else {
                Ok(None)
            }
        };
        self.waiter.until(self.title(), look).await
    }

    /// With no pod to look at, a pending revision is alive until Helm's own timeout must have struck.
    async fn follow_stray(&self, marker: &str) -> Result<(), Failure> {
        let overdue = Instant::now() + self.timeout();
        let look = || async {
            let pending = marked(&self.history().await?, marker).is_some_and(|ours| ours.status().is_pending());
            if pending && Instant::now() < overdue { Pending::coming(liveness::RUNNING).hold() } else { Ok(()) }
        };
        self.waiter.until(self.title(), look).await
    }

    /// The records say whether Helm succeeded. The log only says why it did not.
    async fn judge(
        &self,
        marker: &str,
        operation: Option<&Operation>,
        ran_for: Duration,
        log_attempts: &mut u32,
    ) -> Probe<Outcome> {
        let history = self.history().await?;
        let ours = marked(&history, marker);
        let stalled = operation.and_then(|operation| operation.status.conditions.get("Stalled"));
        let stalled = stalled.filter(|condition| condition.status == "True");
        let has_succeeded = if self.uninstalls() {
            history.installed().is_none() && stalled.is_none()
        } else {
            ours.is_some_and(|ours| ours.status() == Status::Deployed)
        };
        if has_succeeded {
            return Ok(Outcome::Succeeded(Box::new(history)));
        }
        let text = match operation {
            Some(operation) => self.log(operation, log_attempts).await?,
            None => None,
        };
        let failed = ours.filter(|ours| ours.status() == Status::Failed);
        let log = match (text.as_deref().map(log::ending), failed, stalled) {
            (Some(Ending::NeverRan), ..) => return Ok(Outcome::NoVerdict("its pod could not reach Kubernetes")),
            (Some(Ending::Succeeded), ..) if history.is_app_only() => {
                return Pending::doubtful("Helm succeeded, but Rancher's App does not show it yet").hold();
            }
            (Some(Ending::Succeeded), ..) => {
                return Ok(Outcome::NoVerdict("someone else changed the release right afterwards"));
            }
            (Some(Ending::Failed), ..) => text.unwrap_or_default(),
            (_, Some(failed), _) => failed.info.description.clone(),
            (_, _, Some(stalled)) => {
                let text = text.as_deref().unwrap_or("(no log is available)");
                format!("{text}\nThe pod ended with {}", stalled.message.trim())
            }
            // Another run would repeat the hooks, and be killed in the same way.
            _ if ran_for + Duration::from_secs(120) >= OPERATION_LIFETIME => {
                "Helm ran for an hour, after which Rancher deletes its pod. Make the chart's hooks shorter.".to_owned()
            }
            _ if self.has_pod(operation).await? => {
                return Ok(Outcome::NoVerdict("its pod failed before Helm could start"));
            }
            _ => return Ok(Outcome::NoVerdict("its pod was deleted")),
        };
        let number = |history: &History| history.newest().map(|newest| newest.number);
        if ours.is_none() && !self.uninstalls() && number(&history) > number(&self.before) {
            return Ok(Outcome::NoVerdict("another Helm run changed the release first"));
        }
        let missing = log::missing_prerequisite(&log);
        let may_hold_pod_logs = ours.or(self.before.newest()).is_some_and(Revision::may_print_hook_logs);
        let log = if may_hold_pod_logs { log::without_hook_output(&log) } else { log };
        Ok(Outcome::Failed(HelmFailure { log: masked_tail(&log), objects: self.awaited(ours), missing }))
    }

    async fn has_pod(&self, operation: Option<&Operation>) -> Result<bool, ApiError> {
        let Some(operation) = operation else { return Ok(false) };
        Ok(self.waiter.api().operation_pod(&operation.status).await.unless(&[Kind::Forbidden])?.flatten().is_some())
    }

    async fn log(&self, operation: &Operation, attempts: &mut u32) -> Result<Option<String>, ApiError> {
        match self.waiter.api().operation_log(&self.at.namespace, &operation.metadata.name).await {
            Err(error) if matches!(error.kind, Kind::Rejected | Kind::Forbidden | Kind::ServerError) => {
                *attempts += 1;
                if *attempts >= LOG_ATTEMPTS || error.kind == Kind::Rejected { Ok(None) } else { Err(error) }
            }
            other => other,
        }
    }
}

/// The end of Helm's output. It is masked before it is cut, or half a secret could stay.
pub fn masked_tail(output: &str) -> String {
    log::tail(&crate::redact::scrub(output))
}

/// What an install or upgrade to this revision makes, hooks first.
pub fn deployed_objects(revision: &Revision) -> Vec<ObjectRef> {
    let events = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];
    [revision.hook_objects(&events), revision.objects().unwrap_or_default()].concat()
}

pub fn uninstall_hooks(revision: &Revision) -> Vec<ObjectRef> {
    revision.hook_objects(&["pre-delete", "post-delete"])
}

/// The newest revision, if the request with this marker has made it.
pub fn marked<'a>(history: &'a History, marker: &str) -> Option<&'a Revision> {
    history.newest().filter(|newest| marks::get(newest, marks::REQUEST) == Some(marker))
}
