//! `rancherapps_fleet_app` and `rancherapps_fleet_repo`. They differ only in their [`Source`].

mod app;
mod checks;
mod read;
mod repo;
mod state;
mod targets;
#[cfg(test)]
mod tests;
mod write;

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use self::state::{Fleet, Private, Source};
use super::input::{known, text};
use super::managed::{Managed, Planning};
use super::run::Run;
use super::schema::Attributes;
use super::succession::{Key, Target};
use super::{schema, timeouts};
use crate::objects::fleet::held;
use crate::objects::ownership::held::Disposal;
use crate::readiness::Failure;

pub type FleetApp = Fleet<app::Chart>;
pub type FleetRepo = Fleet<repo::Repository>;

impl<S: Source> Fleet<S> {
    /// Whether `planned`, with the prior state's results, can be applied without a look at Fleet.
    fn changes_nothing(&self, planned: &Self, prior: &Self, private: &Private) -> bool {
        let keeps_credentials = match self.source.credentials().are_given() {
            Some(are_given) => are_given == private.has_credentials,
            // An unknown secret alone is no change. But if there is an apply, it may turn out to be gone.
            None => private.has_credentials && self.timeouts == prior.timeouts,
        };
        keeps_credentials
            && !private.unconfirmed
            && *prior == Self { timeouts: prior.timeouts.clone(), ..planned.clone() }
    }

    fn replaced_by(&self, planned: &Self) -> Vec<&'static str> {
        let mut replace = Vec::new();
        replace.extend((planned.workspace != self.workspace).then_some("workspace"));
        replace.extend((planned.name != self.name).then_some("name"));
        // `extra_spec` can name the release too, as it does after an import.
        let is_same_release = !planned.extra_spec.is_unknown() && S::is_same_release(self, planned);
        let keys = self.source.release_keys(&self.name).into_iter().zip(planned.source.release_keys(&planned.name));
        let moved = keys.filter(|(was, is)| is.value.is_unknown() || (was.value != is.value && !is_same_release));
        replace.extend(moved.map(|(was, _)| was.attribute));
        replace
    }
}

#[async_trait]
impl<S: Source> Managed for Fleet<S> {
    type Private = Private;

    fn block() -> Block {
        schema::block::<Self>(S::DESCRIPTION)
    }

    fn validate(&self, diags: &mut Diagnostics) {
        self.request(diags);
        timeouts::budgets(diags, &self.timeouts);
    }

    fn target(&self, _: Option<&Private>) -> Option<Target> {
        let state = self.clone().with_defaults();
        let mut keys = state.source.release_keys(&state.name);
        keys.extend([Key::new("workspace", &state.workspace), Key::new("name", &state.name)]);
        Some(Target { subject: held::subject(&state.parent_id()), keys, chart: Value::Null, owner_id: state.owner_id })
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        let config = self.clone().with_defaults().without_write_only();
        let id = match (text(&config.workspace), text(&config.name)) {
            (Some(workspace), Some(name)) => known(&format!("{workspace}/{name}")),
            _ => Value::Unknown,
        };
        let Some((prior, private)) = prior else { return (Self { id, ..config.with_computed_unknown() }, Vec::new()) };
        let mut next = Self { id, ..config.with_computed_of(prior) };
        next.keep_spellings(prior);
        let replace = prior.replaced_by(&next);
        (if self.changes_nothing(&next, prior, private) { next } else { next.with_unknown_results() }, replace)
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, _: &mut Private, diags: &mut Diagnostics) {
        if let Some(prior) = planning.prior {
            checks::warn_of_changes(planning.run, diags, prior, self).await;
        }
    }

    async fn read(&self, run: &Run, diags: &mut Diagnostics, private: &mut Private) -> Result<Option<Self>, Failure> {
        read::refresh(self, run, diags, private).await
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, config: &Self) -> Option<(Self, Private)> {
        write::create(self, run, diags, config).await
    }

    async fn update(
        self,
        run: &Run,
        diags: &mut Diagnostics,
        prior: &Self,
        config: &Self,
        private: &mut Private,
    ) -> Option<Self> {
        write::update(self, run, diags, prior, config, private).await
    }

    async fn destroy(&self, run: &Run, diags: &mut Diagnostics, _: &mut Private, disposal: Disposal) -> Option<()> {
        write::destroy(self, run, diags, disposal).await
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        read::import(run, diags, id).await
    }
}
