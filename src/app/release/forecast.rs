//! What a deploy would do with a release as it is now. For plans: nothing here does I/O.

use super::engine::{self, Journal, Reason, Role, Step};
use super::observe::{ReleaseSnapshot, Requests};
use super::{Error, ReleaseHistory, ReleaseId, WantedRelease, globals};
use crate::app::runner::{Capabilities, RunnerKind};
use crate::catalog::index::chart::Query;
use crate::helm::archive::Archive;
use crate::helm::record::Status;
use crate::helm::values::Values;
use crate::ownership::{Claim, Match, OtherOwner, Refusal};
use crate::rancher::server_version;
use crate::wait::Facts;

pub struct Forecast<'a> {
    pub wanted: &'a WantedRelease,
    pub history: &'a ReleaseHistory,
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

impl Forecast<'_> {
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
    pub fn check_arguments(&self, release: &ReleaseId) -> Result<(), Error> {
        let (flags, server) = (&self.wanted.flags, &self.facts.settings.version);
        if self.wanted.runner == RunnerKind::Local && self.history.is_app_only() {
            return Err(Error::LocalNeedsSecrets { release: release.clone() });
        }
        if self.wanted.runner == RunnerKind::Pod
            && flags.force
            && flags.take_ownership
            && server.has(server_version::HELM_4)
        {
            return Err(Error::ForceAndOwnership(server.to_string()));
        }
        self.wanted.check_kept_values(release, self.history)
    }

    pub fn refusal_of_create(&self, release: &ReleaseId, me: &Claim) -> Option<Refusal> {
        self.refusal(release, me, Role::Create)
    }

    pub fn refusal_of_update(&self, release: &ReleaseId, me: &Claim) -> Option<Refusal> {
        self.refusal(release, me, Role::Update)
    }

    pub(super) fn refusal(&self, release: &ReleaseId, me: &Claim, role: Role) -> Option<Refusal> {
        self.history.installed()?;
        let comparison = self.wanted.compare(self.history, self.facts);
        let observed = ReleaseSnapshot::of(self.history.clone()).summary(&Requests::default(), comparison, None);
        // No refusal depends on the runner.
        match engine::next(&observed, &self.wanted.goal(role, me, Capabilities::default()), &Journal::default()) {
            // It may have made no object, and would then be replaced.
            Step::Fail(Reason::Exists(OtherOwner::Tool)) if comparison.same_chart && !self.history.has_served() => None,
            Step::Fail(Reason::Exists(other_owner)) => Some(self.history.refusal_of_create(release, other_owner)),
            Step::Fail(Reason::NotHeld(other_owner)) => Some(Refusal::NotHeld(release.subject(), other_owner)),
            _ => None,
        }
    }
}
