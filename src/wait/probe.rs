//! What one look at the server can say: ready (`Ok`), pending or failed.

use std::time::Duration;

use super::{Cause, Failure};
use crate::rancher::{ApiError, Denied, ErrorKind};

/// How long an answer must last before it counts as final.
pub const CONFIRMATION: Duration = Duration::from_secs(2);

pub type Probe<T> = Result<T, NotReady>;

#[derive(Clone, Debug)]
pub enum NotReady {
    Pending(Box<Pending>),
    Failed(Failure),
}

/// Which clock limits a wait.
#[derive(Clone, Debug)]
pub enum Clock {
    /// For what is on its way.
    Resource,
    /// The resource's, for a step that may be a repeat of one that failed: the provider's clock runs on meanwhile.
    Retry,
    /// For what may never come.
    Provider,
    /// The resource's if Rancher has answered in this run, and else the provider's.
    Server,
    /// For an answer that is final unless a cache was behind: the failure stands after [`CONFIRMATION`].
    Confirming(Failure),
}

#[derive(Clone, Debug)]
pub struct Pending {
    pub why: String,
    pub clock: Clock,
    pub advice: &'static str,
    /// The earlier gate that has closed, if the hold-up is not the one being waited at.
    pub waiting_for: Option<String>,
    /// Whether the cluster should be probed again before anything else is asked of it.
    pub outage: bool,
    /// The longest pause before the next probe.
    pub cap: Duration,
    /// An exact pause, which wins over the backoff.
    pub pause: Option<Duration>,
    /// Whether the hold-up is a right that the token lacks.
    pub forbidden: bool,
    /// What to report if time runs out, where that says more than a time-out.
    pub final_failure: Option<Failure>,
}

impl Pending {
    pub fn new(clock: Clock, why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            clock,
            advice: "",
            waiting_for: None,
            outage: false,
            cap: Duration::from_secs(1),
            pause: None,
            forbidden: false,
            final_failure: None,
        }
    }

    /// Ends with `failure` if the same is seen for a few seconds.
    pub fn confirming(failure: impl Into<Failure>, why: impl Into<String>) -> Self {
        Self::new(Clock::Confirming(failure.into()), why)
    }

    /// Ends with `failure` instead of a time-out.
    pub fn or_failing_with(self, failure: impl Into<Failure>) -> Self {
        Self { final_failure: Some(failure.into()), ..self }
    }

    /// Puts the hold-up down to the server, the cluster or its agent.
    pub fn held_up_by(self, waiting_for: String) -> Self {
        Self { waiting_for: Some(waiting_for), outage: true, ..self }
    }

    /// On its way: the resource's `timeouts` apply.
    pub fn expected(why: impl Into<String>) -> Self {
        Self::new(Clock::Resource, why)
    }

    /// May never come: the provider's `timeout` applies.
    pub fn uncertain(why: impl Into<String>) -> Self {
        Self::new(Clock::Provider, why)
    }

    /// A chart's repository has answered with an error. The pause is long, since each try sends the catalog's password.
    pub fn without_archive(why: String) -> Self {
        Self::uncertain(why)
            .after(Duration::from_secs(30))
            .advising("The repository did not send the chart's archive. Check the catalog's credentials.")
    }

    /// What a time-out should suggest.
    pub fn advising(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    /// For probes that are costly, or a server that is down.
    pub fn slowly(self) -> Self {
        Self { cap: Duration::from_secs(5), ..self }
    }

    pub fn after(self, pause: Duration) -> Self {
        Self { pause: Some(pause), ..self }
    }

    pub fn not_ready<T>(self) -> Probe<T> {
        Err(self.into())
    }
}

impl NotReady {
    pub fn advising_on_rights(self, advice: &'static str) -> Self {
        match self {
            Self::Pending(pending) if pending.forbidden => pending.advising(advice).into(),
            other => other,
        }
    }

    pub fn held_up_by(self, waiting_for: String) -> Self {
        match self {
            Self::Pending(pending) => pending.held_up_by(waiting_for).into(),
            failed => failed,
        }
    }
}

fn advice_on_rights(denied: Denied) -> &'static str {
    match denied {
        Denied::Catalogs => {
            "Only an administrator, a cluster owner or a user with a role for `clusterrepos` may manage catalogs. Use \
             the token of such a user."
        }
        Denied::Namespace => {
            "A project member may create a namespace only in a project of theirs. Set `project_id` to that project."
        }
        Denied::InsideNamespace => {
            "The token's user has no rights in this namespace. For a new namespace, a project member must set \
             `project_id`."
        }
        Denied::Other => "Give the token's user this right, or use another token.",
    }
}

/// `result` as a probe. If the token lacks a right, `advice` takes the place of the usual one, which is about apps.
pub fn advising_on_rights<T>(result: Result<T, impl Into<NotReady>>, advice: &'static str) -> Probe<T> {
    result.map_err(|error| error.into().advising_on_rights(advice))
}

impl From<Pending> for NotReady {
    fn from(pending: Pending) -> Self {
        Self::Pending(Box::new(pending))
    }
}

impl From<Failure> for NotReady {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<C: Cause> From<C> for NotReady {
    fn from(cause: C) -> Self {
        Self::Failed(cause.into())
    }
}

impl From<ApiError> for NotReady {
    fn from(error: ApiError) -> Self {
        let why = error.message.clone();
        let outage = |pending: Pending| Pending { outage: true, ..pending };
        let pending = match error.kind {
            ErrorKind::Rejected => return Failure::Rejected(error).into(),
            ErrorKind::UntrustedCertificate => outage(Pending::confirming(Failure::Untrusted(why.clone()), why)),
            ErrorKind::TokenRefused => outage(Pending::confirming(Failure::TokenRefused(why.clone()), why)),
            ErrorKind::ServerDown => outage(Pending::new(Clock::Server, why).slowly().advising("Check `api_url`.")),
            ErrorKind::ReplyLost => outage(Pending::new(Clock::Server, why)),
            ErrorKind::DefaultCertificate => outage(Pending::uncertain(why).slowly())
                .advising("Check that Rancher's certificate gets issued, and that `api_url` is its host name."),
            ErrorKind::Forbidden => Pending { forbidden: true, ..outage(Pending::uncertain(why)) }
                .advising(advice_on_rights(error.denied())),
            ErrorKind::NoSchema => outage(Pending::expected("the catalog types are not served yet (an empty 404)")),
            ErrorKind::UnknownCluster | ErrorKind::NotProvisioned | ErrorKind::AgentDown | ErrorKind::TunnelBroke => {
                outage(Pending::expected(why))
            }
            ErrorKind::NoRoute => outage(Pending::uncertain(why)),
            ErrorKind::NotStarted if error.is_from_repository() => Pending::without_archive(why),
            ErrorKind::NotFound | ErrorKind::NotStarted | ErrorKind::Garbled => Pending::uncertain(why),
            ErrorKind::Conflict | ErrorKind::Throttled => Pending::expected(why),
            ErrorKind::ServerError => Pending::new(Clock::Server, why),
        };
        Pending { pause: error.retry_after.filter(|pause| !pause.is_zero()).or(pending.pause), ..pending }.into()
    }
}
