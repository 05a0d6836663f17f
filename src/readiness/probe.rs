//! What one look at the server can say: ready (`Ok`), pending or failed.

use std::time::Duration;

use super::Failure;
use crate::rancher::{ApiError, Kind};

const RIGHTS_ADVICE: &str =
    "Check the rights of the token's user. A project member needs `project_id` for a new namespace.";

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
    /// For what is proven, unless it was a cache's slip: the failure stands after a few seconds.
    Brief(Failure),
}

#[derive(Clone, Debug)]
pub struct Pending {
    pub(super) why: String,
    pub(super) clock: Clock,
    pub(super) advice: &'static str,
    /// The earlier gate that has closed, if the hold-up is not the one being waited at.
    pub(super) gate: Option<String>,
    /// Whether the cluster should be probed again before anything else is asked of it.
    pub(super) outage: bool,
    /// The longest pause before the next probe.
    pub(super) cap: Duration,
    /// An exact pause, which wins over the backoff.
    pub(super) pause: Option<Duration>,
}

impl Pending {
    pub(super) fn new(clock: Clock, why: impl Into<String>) -> Self {
        Self { why: why.into(), clock, advice: "", gate: None, outage: false, cap: Duration::from_secs(1), pause: None }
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

    /// Whether the hold-up is a right that the token lacks.
    pub fn is_forbidden(&self) -> bool {
        self.advice == RIGHTS_ADVICE
    }

    pub fn hold<T>(self) -> Probe<T> {
        Err(self.into())
    }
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

impl From<ApiError> for Hold {
    fn from(error: ApiError) -> Self {
        let why = error.message.clone();
        let outage = |pending: Pending| Pending { outage: true, ..pending };
        let pending = match error.kind {
            Kind::Rejected => return Failure::Rejected(error).into(),
            Kind::UntrustedCertificate => outage(Pending::new(Clock::Brief(Failure::Untrusted(why.clone())), why)),
            Kind::TokenRefused => outage(Pending::new(Clock::Brief(Failure::TokenRefused(why.clone())), why)),
            Kind::ServerDown => outage(Pending::new(Clock::Server, why).slowly().advising("Check `api_url`.")),
            Kind::ReplyLost => outage(Pending::new(Clock::Server, why)),
            Kind::DefaultCertificate => outage(Pending::doubtful(why).slowly())
                .advising("Check that Rancher's certificate gets issued, and that `api_url` is its host name."),
            Kind::Forbidden => outage(Pending::doubtful(why)).advising(RIGHTS_ADVICE),
            Kind::NoSchema => outage(Pending::coming("the catalog types are not served yet (an empty 404)")),
            Kind::UnknownCluster | Kind::NotProvisioned | Kind::AgentDown | Kind::TunnelBroke => {
                outage(Pending::coming(why))
            }
            Kind::NoRoute => outage(Pending::doubtful(why)),
            Kind::NotFound | Kind::NotStarted | Kind::Garbled => Pending::doubtful(why),
            Kind::Conflict | Kind::Throttled => Pending::coming(why),
            Kind::ServerError => Pending::new(Clock::Server, why),
        };
        Pending { pause: error.retry_after.filter(|pause| !pause.is_zero()), ..pending }.into()
    }
}
