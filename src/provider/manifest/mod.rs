//! `rancherapps_manifest`.

mod check;
mod documents;
mod handover;
mod history;
mod import;
mod messages;
mod plan;
mod read;
mod state;
mod write;

use async_trait::async_trait;
pub use state::Manifest;
use state::Private;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::managed::{Managed, Planning, Replacement};
use super::run::Run;
use super::schema::{self};
use super::succession::Succession;
use crate::objects::ownership::held::Disposal;
use crate::readiness::Failure;

#[async_trait]
impl Managed for Manifest {
    type Private = Private;

    fn block() -> Block {
        schema::block::<Self>(
            "Plain Kubernetes objects in one cluster, applied through Rancher with server-side apply. You can plan it \
             before the cluster or the CRDs exist. See [manifests](../guides/manifests.md).",
        )
    }

    fn validate(&self, diags: &mut Diagnostics) {
        self.check(diags);
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        plan::plan(self, prior)
    }

    async fn settle_objects(
        succession: &Succession,
        prior: Option<&Self>,
        config: Option<&Self>,
        private: &mut Private,
        diags: &mut Diagnostics,
    ) -> Option<&'static str> {
        let handover = handover::settle(succession, prior, config, diags).await;
        let needs_replacement = handover.needs_replacement();
        private.handover = Some(handover);
        needs_replacement.then_some("objects")
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, private: &mut Private, diags: &mut Diagnostics) {
        if planning.succession.is_applying()
            || matches!(planning.replacement, Some(Replacement::Checked | Replacement::Forced))
        {
            // An earlier call has said what there is to say.
            return;
        }
        plan::warn_of_secrets(self, planning.prior, diags);
        if let Some(prior) = planning.prior {
            read::warn_of_repairs(self, prior, private, planning.run, diags).await;
        }
        check::check(self, planning, private, diags).await;
    }

    async fn read(&self, run: &Run, diags: &mut Diagnostics, private: &mut Private) -> Result<Option<Self>, Failure> {
        read::refresh(self, run, diags, private).await.map(Some)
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

    async fn destroy(&self, run: &Run, diags: &mut Diagnostics, private: &mut Private, _: Disposal) -> Option<()> {
        write::destroy(self, run, diags, private).await
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        import::import(run, diags, id).await
    }
}
