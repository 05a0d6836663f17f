//! Running Helm exactly once, and finding out how it went.

use std::time::Duration;

use tokio::time::Instant;

use super::observe::History;
use super::{Location, liveness, marks};
use crate::helm::log::{self, Ending, Lack};
use crate::helm::record::Status;
use crate::rancher::action::{Action, Flags, Operation, Verb};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, Kind, Optional};
use crate::readiness::{Failure, Pending, Probe, Waiter};

/// Helm's own timeout, unless the user set `timeouts`.
const DEFAULT_HELM_TIMEOUT: Duration = Duration::from_secs(600);
/// How long Rancher can work on a request whose reply was lost: 30 s for the chart, 30 s for roles, and the pod.
const REQUEST_LIFETIME: Duration = Duration::from_secs(90);
/// After an error reply the request is over, but it may have left a pod without an Operation.
const STRAY_POD_START: Duration = Duration::from_secs(20);
const LOG_ATTEMPTS: u32 = 5;

pub enum Outcome {
    /// Confirmed against the release.
    Done(History),
    /// `stored` is the revision that this run left, if it left one.
    Failed { log: String, lack: Option<Lack>, history: History, stored: bool },
    /// Helm gave no verdict of its own. Observing again shows what is left to do.
    Void(&'static str),
}

/// One request to run Helm.
pub struct Run<'a> {
    pub waiter: &'a Waiter,
    pub at: &'a Location,
    pub verb: Verb,
    pub flags: &'a Flags,
    /// Leave half of the time for a second run, such as a rollback.
    pub leave_time: bool,
}

/// What a request turned out to have started.
enum Started {
    Operation(String),
    /// Only the release shows it.
    Stray,
}

impl Run<'_> {
    pub async fn perform(mut self) -> Result<Outcome, Failure> {
        let marker = marks::fresh_id();
        if let Verb::Install { content, .. } | Verb::Upgrade { content } = &mut self.verb {
            content.annotations.insert(marks::REQUEST.to_owned(), marker.clone());
        }
        let _slot = self.waiter.operation_slot().await?;
        let operation = match self.submit(&marker).await? {
            Started::Operation(name) => self.follow(&name).await?,
            Started::Stray => self.follow_stray(&marker).await.map(|()| None)?,
        };
        let (mut wait, mut log_attempts) = (self.waiter.wait_for(format!("the result of {}", self.title())), 0);
        loop {
            if let Some(outcome) = wait.step(self.judge(&marker, operation.as_ref(), &mut log_attempts)).await? {
                return Ok(outcome);
            }
        }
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

    /// Ends a little before the resource's, so that Helm's own error is what the user sees.
    fn helm_timeout(&self) -> Duration {
        let share = self.waiter.remaining() / if self.leave_time { 2 } else { 1 };
        let timeout = share.saturating_sub((share / 10).clamp(Duration::from_secs(3), Duration::from_secs(60)));
        if self.waiter.budget.explicit { timeout } else { timeout.min(DEFAULT_HELM_TIMEOUT) }
    }

    async fn history(&self) -> Result<History, ApiError> {
        History::read(self.waiter.api(), self.at, Revisions::Current).await
    }

    async fn submit(&self, marker: &str) -> Result<Started, Failure> {
        let server = &self.waiter.settings().await?.version;
        let mut wait = self.waiter.wait_for(format!("Rancher to start {}", self.title()));
        loop {
            let send = async {
                let action = Action {
                    verb: self.verb.clone(),
                    namespace: &self.at.namespace,
                    release: &self.at.name,
                    description: description(marker),
                    timeout: self.helm_timeout(),
                    flags: self.flags,
                };
                match self.waiter.api().start(&action, server).await {
                    Ok(name) => Ok(Ok(Started::Operation(name))),
                    Err(error) if error.may_have_acted() => Ok(Err(error)),
                    // The action needs the App, which lags behind the release in both directions.
                    Err(error) if self.uninstalls() && matches!(error.kind, Kind::NotFound | Kind::NotStarted) => {
                        self.history().await?.installed().map_or(Ok(Ok(Started::Stray)), |_| Err(error.into()))
                    }
                    Err(error) => Err(error.into()),
                }
            };
            let error = match wait.step(send).await? {
                Some(Ok(started)) => return Ok(started),
                Some(Err(error)) => error,
                None => continue,
            };
            if let Some(started) = self.search(marker, &error).await? {
                return Ok(started);
            }
            let refusal: Probe<()> = match error.kind {
                Kind::ServerError => Pending::doubtful(error.message).hold(),
                _ => Err(error.into()),
            };
            wait.step(async { refusal }).await?;
        }
    }

    /// Looks for what a request without a clear answer started, for as long as it still might start something.
    async fn search(&self, marker: &str, error: &ApiError) -> Result<Option<Started>, Failure> {
        let window = if error.kind == Kind::ServerError { STRAY_POD_START } else { REQUEST_LIFETIME };
        let (api, closes) = (self.waiter.api(), Instant::now() + window.min(self.waiter.server.timeout));
        let look = || async {
            let mut open = Instant::now() < closes;
            for operation in api.operations(&self.at.namespace).await.unless(&[Kind::Forbidden])?.unwrap_or_default() {
                if operation.status.is_described_as(&description(marker)) {
                    return Ok(Some(Started::Operation(operation.metadata.name)));
                }
                open |= operation.status.command.is_empty() && liveness::activity(api, &operation).await?.is_some();
            }
            let history = self.history().await?;
            match self.shows(&history, marker) {
                true => Ok(Some(Started::Stray)),
                false if open => Pending::coming(format!("checking whether it began, after: {error}")).hold(),
                false => Ok(None),
            }
        };
        self.waiter.until(self.title(), look).await
    }

    fn shows(&self, history: &History, marker: &str) -> bool {
        match self.uninstalls() {
            true => history.installed().is_none(),
            false => marked(history, marker).is_some(),
        }
    }

    /// Waits for the operation to end, and returns it unless it is gone.
    async fn follow(&self, name: &str) -> Result<Option<Operation>, Failure> {
        let api = self.waiter.api();
        let look = || async {
            let Some(operation) = api.operation(&self.at.namespace, name).await? else { return Ok(None) };
            match liveness::activity(api, &operation).await? {
                Some(activity) => Pending::coming(activity).hold(),
                None => Ok(Some(operation)),
            }
        };
        self.waiter.wait_for(self.title()).woken_by(api.watch_operation(&self.at.namespace, name)).until(look).await
    }

    /// With no pod to look at, a pending revision is alive until Helm's own timeout must have struck.
    async fn follow_stray(&self, marker: &str) -> Result<(), Failure> {
        let overdue = Instant::now() + self.helm_timeout();
        let look = || async {
            let pending = marked(&self.history().await?, marker).is_some_and(|ours| ours.status().is_pending());
            if pending && Instant::now() < overdue { Pending::coming("Helm is running").hold() } else { Ok(()) }
        };
        self.waiter.until(self.title(), look).await
    }

    async fn judge(&self, marker: &str, operation: Option<&Operation>, log_attempts: &mut u32) -> Probe<Outcome> {
        let history = self.history().await?;
        let ours = marked(&history, marker).map(|ours| (ours.status(), ours.info.description.clone()));
        let stalled = operation.and_then(|operation| operation.status.conditions.get("Stalled"));
        let stalled = stalled.filter(|condition| condition.status == "True");
        let done = match self.uninstalls() {
            true => history.installed().is_none() && stalled.is_none(),
            false => matches!(ours, Some((Status::Deployed, _))),
        };
        if done {
            return Ok(Outcome::Done(history));
        }
        let text = match operation {
            Some(operation) => self.log(operation, log_attempts).await?,
            None => None,
        };
        let text = text.map(|text| (log::ending(&text), text));
        let log = match (text, stalled, &ours) {
            (Some((Ending::NeverRan, _)), ..) => return Ok(Outcome::Void("its pod could not reach Kubernetes")),
            (Some((Ending::Succeeded, _)), ..) if history.mirrored => {
                return Pending::doubtful("Helm succeeded, but Rancher's App does not show it yet").hold();
            }
            (Some((Ending::Succeeded, _)), ..) => return Ok(Outcome::Void("someone else changed the release at once")),
            (Some((Ending::Failed, text)), ..) => text,
            (_, _, Some((Status::Failed, description))) => description.clone(),
            (text, Some(stalled), _) => {
                let text = text.map_or_else(|| "(no log is available)".to_owned(), |(_, text)| text);
                format!("{text}\nThe pod ended with {}", stalled.message.trim())
            }
            _ => return Ok(Outcome::Void("its pod was deleted")),
        };
        // Masked before it is cut, or half a secret could stay; but judged unmasked.
        let (verdict, log) = (log::tail(&log), log::tail(&crate::redact::scrub(&log)));
        Ok(match () {
            // This is how Helm reports the signal that it gets when its pod is deleted.
            () if verdict.contains("context canceled") => Outcome::Void("its pod was stopped"),
            () if log::lost_a_race(&verdict) => Outcome::Void("another Helm run held the release"),
            () => Outcome::Failed { log, lack: log::lack(&verdict), history, stored: ours.is_some() },
        })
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

/// Helm keeps a description only on success, but the Operation's command always shows it.
fn description(marker: &str) -> String {
    format!("rancherapps-{marker}")
}

fn marked<'a>(history: &'a History, marker: &str) -> Option<&'a Revision> {
    history.newest().filter(|newest| marks::get(newest, marks::REQUEST) == Some(marker))
}
