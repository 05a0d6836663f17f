//! What one look at the server can say: ready (`Ok`), pending or failed.

use std::time::Duration;

use super::{Cause, Failure};
use crate::rancher::{ApiError, Denied, Kind};

/// How long an answer must last before it counts as final.
pub const CONFIRMATION: Duration = Duration::from_secs(2);

pub type Probe<T> = Result<T, Hold>;

#[derive(Clone, Debug)]
pub enum Hold {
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
    pub gate: Option<String>,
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
            gate: None,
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
    pub fn at_gate(self, gate: String) -> Self {
        Self { gate: Some(gate), outage: true, ..self }
    }

    /// On its way: the resource's `timeouts` apply.
    pub fn coming(why: impl Into<String>) -> Self {
        Self::new(Clock::Resource, why)
    }

    /// May never come: the provider's `timeout` applies.
    pub fn doubtful(why: impl Into<String>) -> Self {
        Self::new(Clock::Provider, why)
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

    pub fn hold<T>(self) -> Probe<T> {
        Err(self.into())
    }
}

impl Hold {
    pub fn advising_on_rights(self, advice: &'static str) -> Self {
        match self {
            Self::Pending(pending) if pending.forbidden => pending.advising(advice).into(),
            other => other,
        }
    }

    pub fn at_gate(self, gate: String) -> Self {
        match self {
            Self::Pending(pending) => pending.at_gate(gate).into(),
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
             `project_id`. If the namespace was deleted, the rights were deleted with it: remove the resource with `state rm`, \
             and apply to install it again."
        }
        Denied::Other => "Give the token's user this right, or use another token.",
    }
}

/// `result` as a probe. If the token lacks a right, `advice` takes the place of the usual one, which is about apps.
pub fn advising_on_rights<T>(result: Result<T, impl Into<Hold>>, advice: &'static str) -> Probe<T> {
    result.map_err(|error| error.into().advising_on_rights(advice))
}

impl From<Pending> for Hold {
    fn from(pending: Pending) -> Self {
        Self::Pending(Box::new(pending))
    }
}

impl From<Failure> for Hold {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<C: Cause> From<C> for Hold {
    fn from(cause: C) -> Self {
        Self::Failed(cause.into())
    }
}

impl From<ApiError> for Hold {
    fn from(error: ApiError) -> Self {
        let why = error.message.clone();
        let outage = |pending: Pending| Pending { outage: true, ..pending };
        let pending = match error.kind {
            Kind::Rejected => return Failure::Rejected(error).into(),
            Kind::UntrustedCertificate => outage(Pending::confirming(Failure::Untrusted(why.clone()), why)),
            Kind::TokenRefused => outage(Pending::confirming(Failure::TokenRefused(why.clone()), why)),
            Kind::ServerDown => outage(Pending::new(Clock::Server, why).slowly().advising("Check `api_url`.")),
            Kind::ReplyLost => outage(Pending::new(Clock::Server, why)),
            Kind::DefaultCertificate => outage(Pending::doubtful(why).slowly())
                .advising("Check that Rancher's certificate gets issued, and that `api_url` is its host name."),
            Kind::Forbidden => {
                Pending { forbidden: true, ..outage(Pending::doubtful(why)) }.advising(advice_on_rights(error.denied()))
            }
            Kind::NoSchema => outage(Pending::coming("the catalog types are not served yet (an empty 404)")),
            Kind::UnknownCluster | Kind::NotProvisioned | Kind::AgentDown | Kind::TunnelBroke => {
                outage(Pending::coming(why))
            }
            Kind::NoRoute => outage(Pending::doubtful(why)),
            // Each try sends the catalog's password again.
            Kind::NotStarted if error.is_from_repository() => Pending::doubtful(why)
                .after(Duration::from_secs(30))
                .advising("The repository did not send the chart's archive. Check the catalog's credentials."),
            Kind::NotFound | Kind::NotStarted | Kind::Garbled => Pending::doubtful(why),
            Kind::Conflict | Kind::Throttled => Pending::coming(why),
            Kind::ServerError => Pending::new(Clock::Server, why),
        };
        Pending { pause: error.retry_after.filter(|pause| !pause.is_zero()).or(pending.pause), ..pending }.into()
    }
}
