//! What a deploy would do with a release as it is now. For plans: nothing here does I/O.

use super::engine::{self, Journal, Reason, Role, Step};
use super::observe::{Requests, Snapshot};
use super::{Error, History, Location, Wanted, globals};
use crate::app::runner::Capabilities;
use crate::catalog::index::chart::Query;
use crate::helm::archive::Archive;
use crate::helm::record::Status;
use crate::helm::values::Values;
use crate::ownership::{Claimant, Match, Refusal, Rival};
use crate::rancher::server_version;
use crate::wait::Facts;

pub struct Outlook<'a> {
    pub wanted: &'a Wanted,
    pub history: &'a History,
    pub facts: &'a Facts,
}

/// The values that would be sent. They can depend on the chart's schema.
pub struct SentValues {
    pub usual: Values,
    /// The configured ones alone.
    pub user: Values,
    injected: Values,
}

impl SentValues {
    pub fn for_chart(&self, chart: &Archive) -> Values {
        if globals::null_satisfies_schema(&self.user, &self.injected.paths(), chart) {
            self.injected.clone().merged(&self.user)
        } else {
            self.usual.clone()
        }
    }
}

impl Outlook<'_> {
    /// The chart that would be sent.
    pub fn query(&self) -> Query {
        self.wanted.query_for(self.history)
    }

    pub fn needs_helm(&self) -> bool {
        let is_deployed = self.history.installed().is_some_and(|newest| newest.status() == Status::Deployed);
        !is_deployed || self.wanted.compare(self.history, self.facts).content == Match::Differs
    }

    pub fn values(&self) -> SentValues {
        let Self { wanted, history, facts } = *self;
        let (injected, user) = (wanted.injected(history, facts), wanted.user_values(history));
        SentValues { usual: wanted.all_values(history, facts), injected, user }
    }

    /// Fails if Helm cannot be run with the arguments, whatever the chart.
    pub fn check_arguments(&self, at: &Location) -> Result<(), Error> {
        let (flags, server) = (&self.wanted.flags, &self.facts.settings.version);
        if flags.force && flags.take_ownership && server.has(server_version::HELM_4) {
            return Err(Error::ForceAndOwnership(server.to_string()));
        }
        self.wanted.check_kept_values(at, self.history)
    }

    pub fn refusal_of_create(&self, at: &Location, me: &Claimant) -> Option<Refusal> {
        self.refusal(at, me, Role::Create)
    }

    pub fn refusal_of_update(&self, at: &Location, me: &Claimant) -> Option<Refusal> {
        self.refusal(at, me, Role::Update)
    }

    pub(super) fn refusal(&self, at: &Location, me: &Claimant, role: Role) -> Option<Refusal> {
        self.history.installed()?;
        let comparison = self.wanted.compare(self.history, self.facts);
        let observed = Snapshot::of(self.history.clone()).summary(&Requests::default(), comparison, None);
        // No refusal depends on the runner.
        match engine::next(&observed, &self.wanted.goal(role, me, Capabilities::default()), &Journal::default()) {
            // It may have made no object, and would then be replaced.
            Step::Fail(Reason::Exists(Rival::Tool)) if comparison.same_chart && !self.history.has_served() => None,
            Step::Fail(Reason::Exists(rival)) => Some(self.history.refusal_of_create(at, rival)),
            Step::Fail(Reason::NotHeld(rival)) => Some(Refusal::NotHeld(at.subject(), rival)),
            _ => None,
        }
    }
}
