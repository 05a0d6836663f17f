//! `rancherapps_app`.

mod apply;
pub mod checks;
mod drift;
mod objects;
mod plan;
mod read;
mod schema;
mod state;

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

pub use state::App;
use state::Private;

use super::managed::{Managed, Planning};
use super::run::Run;
use super::succession::Target;
use crate::objects::ownership::held::Disposal;
use crate::readiness::Failure;

#[async_trait]
impl Managed for App {
    type Private = Private;

    const WRITE_ONLY: &'static [&'static str] = &["values_wo"];
    const ESTIMATED: &'static [&'static str] = &["system_default_registry", "deployment_values"];
    const MOVES_FROM: Option<&'static str> = Some("rancher2_app_v2");

    fn block() -> Block {
        schema::block()
    }

    fn validate(&self, diags: &mut Diagnostics) {
        self.inputs(diags);
    }

    fn drop_write_only(&mut self) {
        self.values_wo = Value::Null;
    }

    fn moved(self) -> (Self, Private) {
        read::moved(self)
    }

    fn target(&self, private: Option<&Private>) -> Option<Target> {
        Some(plan::target(self, private))
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        match prior {
            Some((prior, private)) => plan::update(self, prior, private),
            None => (plan::create(self), Vec::new()),
        }
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, private: &mut Private, diags: &mut Diagnostics) {
        private.inherits_registry = planning.prior.is_some() && planning.config.system_default_registry.is_null();
        checks::check(self, planning, private, diags).await;
        if let Some(prior) = planning.prior {
            objects::warn_of_repairs(self, planning.run, diags, prior).await;
        }
    }

    async fn check_destroy(&self, run: &Run, private: &Private, diags: &mut Diagnostics) {
        checks::check_destroy(self, run, private, diags).await;
    }

    async fn read(&self, run: &Run, diags: &mut Diagnostics, private: &mut Private) -> Result<Option<Self>, Failure> {
        read::refresh(self, run, diags, private).await
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, config: &Self) -> Option<(Self, Private)> {
        apply::create(self, run, diags, config).await
    }

    async fn update(
        self,
        run: &Run,
        diags: &mut Diagnostics,
        prior: &Self,
        config: &Self,
        private: &mut Private,
    ) -> Option<Self> {
        apply::update(self, run, diags, prior, config, private).await
    }

    async fn destroy(
        &self,
        run: &Run,
        diags: &mut Diagnostics,
        private: &mut Private,
        disposal: Disposal,
    ) -> Option<()> {
        apply::destroy(self, run, diags, private, disposal).await
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        read::import(run, diags, id).await
    }
}
