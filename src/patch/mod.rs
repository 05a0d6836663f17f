//! `rancherapps_patch`.

mod check;
mod fields;
mod read;
mod record;
mod state;
mod work;
mod write;

use async_trait::async_trait;
pub use state::Patch;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use self::state::{Item, Private};
use crate::ownership::ObjectName;
use crate::plugin::{Report, headline};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, known, texts};
use crate::terraform::renames::{Key, Target};
use crate::terraform::resource::{Call, Planning, Resource};
use crate::wait::Failure;

#[async_trait]
impl Resource for Patch {
    type Private = Private;

    const TYPE_NAME: &'static str = "rancherapps_patch";
    const DESCRIPTION: &'static str = "Sets some fields of objects that belong to someone else. It never creates or deletes an \
         object, and a destroy puts back what was there. See [patches](../guides/patches.md).";

    fn validate(&self, diags: &mut Diagnostics) {
        self.check(diags);
    }

    fn validate_change(&self, prior: &Self, diags: &mut Diagnostics) {
        let has_plain = |patch: &Self| patch.entries().iter().any(|entry| !entry.is_write_only());
        let planned = self.plan(None).0;
        if self.yaml.is_value() && planned.objects.is_value() && has_plain(prior) && !has_plain(&planned) {
            let why = "it has no objects now, so the apply would undo the patch. Check the template or the file that it \
                 comes from. If you want that, set it to `null`";
            diags.refuse("yaml", why);
        }
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        let ignored = &mut Diagnostics::default();
        let items = match prior {
            Some((prior, _)) => self.items_after(prior, ignored),
            None => self.items(ignored),
        };
        let planned = Self {
            owner_id: prior.map_or(Value::Unknown, |(prior, _)| prior.owner_id.clone()),
            objects: items
                .map_or(Value::Unknown, |items| Value::Value(items.into_iter().map(|item| item.entry).collect())),
            // Nothing else may show that there is work left.
            drifted_objects: if prior.is_some_and(|(_, private)| private.is_unfinished) {
                Value::Unknown
            } else {
                texts([])
            },
            ..self.clone()
        };
        let changes_cluster = prior.is_some_and(|(prior, _)| prior.cluster_id != self.cluster_id);
        (planned, Vec::from_iter(changes_cluster.then_some("cluster_id")))
    }

    fn cluster(&self) -> &str {
        self.cluster_id.as_deref_option().unwrap_or_default()
    }

    /// One for each field of `yaml`.
    fn targets(&self, _: Option<&Private>) -> Option<Vec<Target>> {
        let mut targets = Vec::new();
        for Item { entry, object, settings } in self.items(&mut Diagnostics::default())? {
            for setting in settings.into_iter().filter(|_| !entry.is_write_only()).flat_map(|settings| settings.all) {
                let id = format!("{} of {object}", setting.path);
                let keys = vec![Key::new("cluster_id", &self.cluster_id), Key::new("yaml", &known(&id))];
                targets.push(Target::new(ObjectName { kind: "patch", id }, keys, self.hold()));
            }
        }
        Some(targets)
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, _: &mut Private, diags: &mut Diagnostics) {
        check::check(self, planning, diags).await;
    }

    async fn read(&self, call: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        read::refresh(self, call.provider).await.map(Some)
    }

    async fn create(self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::create(self, config, call).await
    }

    async fn update(self, prior: &Self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::update(self, prior, config, call).await
    }

    async fn destroy(&self, _: Option<&Self>, call: Call<'_, Self>) -> Option<()> {
        write::destroy(self, call).await
    }

    async fn import(_: &ConfiguredProvider, diags: &mut Diagnostics, _: &str) -> Option<(Self, Private)> {
        let detail = "A patch cannot be imported. Apply it instead. If another patch has set its fields, set \
             `adopt_existing = true`.";
        diags.fail(headline!("Nothing to import"), detail);
        None
    }
}
