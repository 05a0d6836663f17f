//! `rancherapps_fleet_app` and `rancherapps_fleet_repo`. They differ only in their [`Source`].

mod app;
mod checks;
mod hidden;
mod losses;
mod read;
mod repo;
pub mod rollout;
mod state;
mod targets;
#[cfg(test)]
mod tests;
mod write;

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use self::rollout::{held, spec};
use self::state::{Fleet, Private, Source};
use crate::helm::values::Values;
use crate::kube::guard::DeletionPolicy;
use crate::rancher::fleet::FleetKind;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{known, text};
use crate::terraform::renames::{Key, Target};
use crate::terraform::report::Explain;
use crate::terraform::resource::{Call, Planning, Resource};
use crate::terraform::schema::Attributes;
use crate::terraform::{holding, timeouts};
use crate::wait::Failure;

pub type FleetApp = Fleet<app::Chart>;
pub type FleetRepo = Fleet<repo::Repository>;

impl<S: Source> Fleet<S> {
    /// Whether `planned`, with the prior state's results, can be applied without a look at Fleet.
    fn changes_nothing(&self, planned: &Self, prior: &Self, private: &Private) -> bool {
        let keeps_credentials = match self.source.credentials().are_given() {
            Some(are_given) => are_given == private.has_credentials,
            // An unknown secret alone is no change. But if there is an apply, it may turn out to be gone.
            None => {
                private.has_credentials
                    && self.timeouts == prior.timeouts
                    && self.deletion_policy == prior.deletion_policy
            }
        };
        keeps_credentials
            && !private.unconfirmed
            && !private.repairs.are_needed()
            && *prior
                == Self {
                    timeouts: prior.timeouts.clone(),
                    deletion_policy: prior.deletion_policy.clone(),
                    ..planned.clone()
                }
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
impl<S: Source> Resource for Fleet<S> {
    type Private = Private;

    const TYPE_NAME: &'static str = match S::KIND {
        FleetKind::HelmOp => "rancherapps_fleet_app",
        FleetKind::GitRepo => "rancherapps_fleet_repo",
    };
    const DESCRIPTION: &'static str = S::DESCRIPTION;

    fn validate(&self, diags: &mut Diagnostics) {
        self.request(diags);
        timeouts::budgets(diags, &self.timeouts);
    }

    fn targets(&self, _: Option<&Private>) -> Option<Vec<Target>> {
        let keys = vec![Key::new("workspace", &self.workspace), Key::new("name", &self.name)];
        let mut target = Target::new(held::subject(&self.fleet_id()), keys, self.hold());
        target.content = vec![known(&serde_json::json!(spec::canonical(&self.checked_spec())).to_string())];
        Some(vec![target])
    }

    fn deletion_policy(&self, _: &Private) -> DeletionPolicy {
        holding::policy(&self.deletion_policy)
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        let config = self.clone().with_defaults().without_write_only();
        let id = match (text(&config.workspace), text(&config.name)) {
            (Some(workspace), Some(name)) => known(&format!("{workspace}/{name}")),
            _ => Value::Unknown,
        };
        let Some((prior, private)) = prior else { return (Self { id, ..config.with_computed_unknown() }, Vec::new()) };
        let mut next = Self { id, owner_id: holding::planned_id(&prior.owner_id), ..config.with_computed_of(prior) };
        next.keep_spellings(prior);
        let replace = prior.replaced_by(&next);
        (if self.changes_nothing(&next, prior, private) { next } else { next.with_unknown_results() }, replace)
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, private: &mut Private, diags: &mut Diagnostics) {
        if let Some(prior) = planning.prior.filter(|_| self.ready_clusters.is_unknown() && !planning.phase.is_applying)
        {
            checks::warn_of_changes(planning.provider, diags, prior, self).await;
            checks::check_claims(prior, Some(self), Call { provider: planning.provider, diags, private }).await;
        }
        // A replacement would delete the object that has the hidden values.
        if planning.replacement.is_some() {
            hidden::restored(&self.checked_spec(), &Values::default()).explain(diags);
        }
    }

    async fn check_destroy(&self, _: Option<&Self>, call: Call<'_, Self>) {
        checks::check_claims(self, None, call).await;
    }

    async fn read(&self, call: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        read::refresh(self, call).await
    }

    async fn create(self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::create(self, config, call).await
    }

    async fn update(self, prior: &Self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::update(self, prior, config, call).await
    }

    async fn check_replacement(&self, prior: &Self, call: Call<'_, Self>) -> Option<()> {
        write::check_replacement(self, prior, call).await
    }

    async fn destroy(&self, _: Option<&Self>, call: Call<'_, Self>) -> Option<()> {
        write::destroy(self, call).await
    }

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        read::import(provider, diags, id).await
    }
}
