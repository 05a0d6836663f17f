//! How each kind of work waits.

use std::time::Duration;

use super::Server;

pub const PROVIDER_TIMEOUT: &str = "the provider's `timeout`";
/// How long the steps that follow a failure or an interrupt may take.
pub const CLEANUP_TIME: Duration = Duration::from_secs(10);

/// The time that one piece of work may take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub length: Duration,
    /// The setting that it comes from, for messages; empty if there is none.
    pub setting: &'static str,
    /// Whether the user set it.
    pub explicit: bool,
}

/// Whose objects the work is about.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Cluster(&'a str),
    /// Rancher's own objects need no agent.
    Rancher,
}

impl<'a, Id: AsRef<str> + ?Sized> From<&'a Id> for Scope<'a> {
    fn from(cluster: &'a Id) -> Self {
        Self::Cluster(cluster.as_ref())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Change(Budget),
    Destroy(Budget),
    /// A data source, or a check of a strict plan.
    Lookup,
    /// A lookup with a time of its own.
    Read(Budget),
    Import,
    Refresh,
    /// One quick try, for a plan's warnings.
    Plan,
    /// Undoing a step. It goes on after an interrupt, and its writes must be safe to repeat.
    Cleanup,
}

/// What must answer for a probe to have a chance. The cluster's resources share what they find out about it.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    /// Every probe first waits for the server, the cluster and its agent.
    Agent,
    /// A probe is sent straight away, and Kubernetes is only asked if that stays silent.
    Kubernetes,
    Open,
}

/// What to do about a probe that has had no reply for a quarter of the budget, although the cluster answers others.
#[derive(Clone, Copy, PartialEq)]
pub enum OnSilence {
    KeepWaiting,
    /// Send it a second time, and take the first answer.
    AskAgain,
    /// Give it up and send it again: for writes, and for shared lookups, where a second would queue behind the first.
    StartOver,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub purpose: Purpose,
    pub budget: Budget,
    pub gate: Gate,
    pub on_silence: OnSilence,
}

impl Policy {
    pub fn new(server: &Server, scope: Scope<'_>, purpose: Purpose) -> Self {
        let from = |length, setting| Budget { length, setting, explicit: false };
        let (timeout, refresh_timeout) = (server.limits.timeout, server.limits.refresh_timeout);
        let (budget, gate, on_silence) = match purpose {
            Purpose::Change(budget) | Purpose::Destroy(budget) => (budget, Gate::Agent, OnSilence::KeepWaiting),
            Purpose::Lookup => (from(timeout, PROVIDER_TIMEOUT), Gate::Agent, OnSilence::KeepWaiting),
            Purpose::Read(budget) => (budget, Gate::Agent, OnSilence::KeepWaiting),
            Purpose::Import => (from(timeout, PROVIDER_TIMEOUT), Gate::Agent, OnSilence::StartOver),
            Purpose::Refresh => {
                (from(refresh_timeout, "the provider's `refresh_timeout`"), Gate::Kubernetes, OnSilence::AskAgain)
            }
            Purpose::Plan => (from(refresh_timeout / 5, ""), Gate::Open, OnSilence::KeepWaiting),
            Purpose::Cleanup => (from(CLEANUP_TIME, ""), Gate::Agent, OnSilence::StartOver),
        };
        let gate = if matches!(scope, Scope::Rancher) { Gate::Open } else { gate };
        Self { purpose, budget, gate, on_silence }
    }

    pub fn is_cleanup(&self) -> bool {
        matches!(self.purpose, Purpose::Cleanup)
    }
}
