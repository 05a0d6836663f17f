//! `rancherapps_app`.

mod apply;
mod charts;
mod checks;
mod data_source;
mod drift;
mod helm_release;
mod id;
mod import;
mod list;
mod list_data_source;
mod local;
pub mod merge_values;
mod namespace;
mod objects;
mod plan;
mod read;
mod release;
mod runner;
mod schema;
mod scope;
mod state;
#[cfg(test)]
mod wiring_tests;
mod write_only;

use async_trait::async_trait;
pub use data_source::AppData;
pub use id::parse_app_id;
pub use list_data_source::AppsData;
pub use runner::local::helper::supervise_helm;
pub use schema::App;
use tf_provider::Diagnostics;

use self::state::Private;
use crate::kube::guard::DeletionPolicy;
use crate::plugin::codec;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::holding;
use crate::terraform::renames::Target;
use crate::terraform::report::Explain;
use crate::terraform::resource::{Call, Planning, Resource};
use crate::wait::Failure;

#[async_trait]
impl Resource for App {
    type Private = Private;

    const TYPE_NAME: &'static str = "rancherapps_app";
    const MOVES_FROM: &'static [&'static str] = &["rancher2_app_v2", helm_release::TYPE_NAME];
    const DESCRIPTION: &'static str = "A Helm release that is installed through Rancher. The apply waits for the cluster, the catalog and \
         whatever the chart needs, and repairs a release that is stuck.";

    fn validate(&self, diags: &mut Diagnostics) {
        self.inputs(diags);
    }

    fn from_other_type(diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<(Self, Private)> {
        match source_type {
            helm_release::TYPE_NAME => helm_release::moved(diags, json),
            _ => codec::from_json(diags, json).map(read::moved),
        }
    }

    fn cluster(&self) -> &str {
        self.cluster_id.as_deref_option().unwrap_or_default()
    }

    fn targets(&self, private: Option<&Private>) -> Option<Vec<Target>> {
        Some(vec![plan::target(self, private)])
    }

    fn deletion_policy(&self, _: &Private) -> DeletionPolicy {
        holding::policy(&self.deletion_policy)
    }

    async fn load(&mut self, _: &mut Diagnostics) {
        self.load_chart();
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        match prior {
            Some((prior, private)) => plan::update(self, prior, private),
            None => (plan::create(self), Vec::new()),
        }
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, private: &mut Private, diags: &mut Diagnostics) {
        private.inherits_registry = planning.prior.is_some() && planning.config.system_default_registry.is_null();
        let moved = planning.prior.filter(|prior| helm_release::is_unfinished(prior));
        let moved = moved.map(|moved| helm_release::in_cluster_of(moved, planning.config));
        let planning = &Planning { prior: moved.as_ref().or(planning.prior), ..*planning };
        checks::check(self, planning, private, diags).await;
        if let Some(prior) = planning.prior.filter(|prior| prior.cluster_id.is_value()) {
            objects::warn_of_repairs(self, planning.provider, diags, prior).await;
        }
    }

    async fn check_destroy(&self, _: Option<&Self>, call: Call<'_, Self>) {
        if helm_release::require_cluster(self).explain(call.diags).is_some() {
            checks::check_destroy(self, call).await;
        }
    }

    async fn read(&self, call: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        if helm_release::is_unfinished(self) {
            return Ok(Some(self.clone()));
        }
        read::refresh(self, call).await
    }

    async fn create(self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        apply::create(self, config, call).await
    }

    async fn update(self, prior: &Self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        apply::update(self, prior, config, call).await
    }

    async fn check_replacement(&self, prior: &Self, call: Call<'_, Self>) -> Option<()> {
        checks::check_replacement(self, prior, call).await
    }

    async fn destroy(&self, successor: Option<&Self>, call: Call<'_, Self>) -> Option<()> {
        helm_release::require_cluster(self).explain(call.diags)?;
        apply::destroy(self, successor, call).await
    }

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        import::import(provider, diags, id).await
    }
}
