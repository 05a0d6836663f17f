//! `rancherapps_manifest`.

mod check;
pub mod documents;
mod files;
mod history;
mod import;
mod items;
mod messages;
mod moved;
mod objects;
mod plan;
mod read;
mod state;
mod write;

use async_trait::async_trait;
pub use state::{Entry, Manifest};
use tf_provider::Diagnostics;

use self::state::Private;
use crate::kube::guard::DeletionPolicy;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::holding;
use crate::terraform::renames::Target;
use crate::terraform::resource::{Call, Planning, Replacement, Resource};
use crate::wait::Failure;

#[async_trait]
impl Resource for Manifest {
    type Private = Private;

    const TYPE_NAME: &'static str = "rancherapps_manifest";
    const DESCRIPTION: &'static str = "Plain Kubernetes objects in one cluster, applied through Rancher with server-side apply. You can plan it \
         before the cluster or the CRDs exist. See [manifests](../guides/manifests.md).";

    const MOVES_FROM: &'static [&'static str] = &moved::TYPE_NAMES;

    fn validate(&self, diags: &mut Diagnostics) {
        self.check(diags);
    }

    fn from_other_type(diags: &mut Diagnostics, _: &str, json: &[u8]) -> Option<(Self, Private)> {
        moved::state(diags, json)
    }

    async fn load(&mut self, diags: &mut Diagnostics) {
        self.load_files(diags).await;
        if !self.on_disk.0.is_empty() {
            self.check_items(diags);
        }
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        plan::plan(self, prior)
    }

    fn validate_change(&self, prior: &Self, diags: &mut Diagnostics) {
        self.refuse_emptied_text(prior, diags);
        self.refuse_large_change(prior, diags);
    }

    fn cluster(&self) -> &str {
        self.cluster_id.as_deref_option().unwrap_or_default()
    }

    fn targets(&self, _: Option<&Private>) -> Option<Vec<Target>> {
        plan::targets(self)
    }

    /// An imported object is this resource's to delete only once it has been applied from the text.
    fn deletion_policy(&self, private: &Private) -> DeletionPolicy {
        if private.is_imported { DeletionPolicy::Abandon } else { holding::policy(&self.deletion_policy) }
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, private: &mut Private, diags: &mut Diagnostics) {
        // An ephemeral value can differ between the plan and the apply.
        check::refuse_blank_secrets(self, planning.prior, private, diags);
        if planning.phase.is_applying
            || matches!(planning.replacement, Some(Replacement::Checked | Replacement::Forced))
        {
            // An earlier call has said what there is to say.
            return;
        }
        plan::warn_of_secrets(self, planning.prior, diags);
        plan::warn_of_project_labels(self, diags);
        if let Some(prior) = planning.prior.filter(|prior| !prior.is_moving()) {
            plan::name_changed_fields(self, prior, private, diags);
            read::warn_of_repairs(self, prior, private, planning.provider, diags).await;
        }
        check::check(self, planning, private, diags).await;
    }

    async fn check_destroy(&self, successor: Option<&Self>, Call { provider, diags, private }: Call<'_, Self>) {
        if self.is_moving() {
            return moved::refuse_destroy(diags);
        }
        let wanted_again = write::wanted_again(self, successor).await;
        check::warn_of_data(self, &self.references(), &wanted_again, self.deletion_policy(private), provider, diags)
            .await;
    }

    async fn read(&self, call: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        if self.is_moving() { Ok(Some(self.clone())) } else { read::refresh(self, call).await.map(Some) }
    }

    async fn create(self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::create(self, config, call).await
    }

    async fn update(self, prior: &Self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::update(self, prior, config, call).await
    }

    async fn check_replacement(&self, prior: &Self, call: Call<'_, Self>) -> Option<()> {
        check::check_replacement(self, prior, call).await
    }

    async fn destroy(&self, successor: Option<&Self>, call: Call<'_, Self>) -> Option<()> {
        write::destroy(self, successor, call).await
    }

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        import::import(provider, diags, id).await
    }
}
