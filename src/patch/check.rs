//! Saying in the plan what would make the apply of a patch fail.

use std::collections::HashMap;
use std::sync::Mutex;

use tf_provider::Diagnostics;

use super::fields::Path;
use super::record::Standing;
use super::state::Item;
use super::work::{Error, Takes};
use super::{Patch, write};
use crate::helm::yaml;
use crate::object::ObjectMap;
use crate::plugin::{Report, Reportable, headline};
use crate::shared::lock;
use crate::terraform::input::{Check, text};
use crate::terraform::report;
use crate::terraform::resource::{Planning, Replacement};
use crate::terraform::schema::Attributes;

/// By cluster: the fields that the patches of this plan set.
#[derive(Default)]
struct PlannedFields(Mutex<HashMap<String, ObjectMap<Vec<Path>>>>);

impl PlannedFields {
    fn enter(&self, cluster: &str, Item { object, settings, .. }: &Item) -> Option<Error> {
        let mut clusters = lock(&self.0);
        let objects = clusters.entry(cluster.to_owned()).or_default();
        let mut taken = objects.remove(object).unwrap_or_default();
        let paths = settings.iter().flat_map(|settings| &settings.all).map(|setting| setting.path.clone());
        let field = paths.clone().find(|path| taken.iter().any(|other| other.overlaps(path)));
        taken.extend(paths);
        objects.insert(object, taken);
        field.map(|field| Error::Clash { object: object.clone(), field })
    }
}

pub async fn check(planned: &Patch, planning: &Planning<'_, Patch>, diags: &mut Diagnostics) {
    let Planning { provider, prior, replacement, phase, .. } = *planning;
    // A write-only text may lack its values while nothing changes, and it can differ between the plan and the apply.
    if prior.is_none_or(|prior| planned.clone().without_write_only() != *prior) {
        diags.valid("yaml_wo", yaml::refuse_blank_values(planned.yaml_wo.as_deref_option().unwrap_or_default()));
    }
    if phase.is_applying || matches!(replacement, Some(Replacement::Checked | Replacement::Forced)) {
        // An earlier call has said what there is to say.
        return;
    }
    let (Some(cluster), Some(items)) = (text(&planned.cluster_id), planned.items(&mut Diagnostics::default())) else {
        let detail = "Some of its arguments are not known until apply, so the plan could not try it on the cluster.";
        return if provider.plans.strict {
            diags.warn(headline!("Patch not checked"), detail)
        };
    };
    let fields = provider.server.shared::<PlannedFields>();
    if let Some(clash) = items.iter().find_map(|item| fields.enter(cluster, item)) {
        return report::fail(diags, clash);
    }
    if prior.is_some_and(|prior| planned.clone().without_write_only() == *prior) {
        return;
    }
    for item in items.iter().filter(|item| item.object.is("", "Secret") && !item.entry.is_write_only()) {
        let detail = format!(
            "`yaml` is shown in plans and stored in the state. If it has data for {}, use `yaml_wo`.",
            item.object
        );
        diags.warn(headline!("Secret in `yaml`").on("yaml"), detail);
    }
    let waiter = provider.for_plan(cluster, format!("plan of a patch in cluster {cluster}"));
    let takes = if prior.is_some() { Takes::Unfinished } else { Takes::Identical };
    for item in &items {
        let Some(work) = write::work(planned, item, Standing::Confirmed, takes) else { continue };
        match waiter.ask(item.object.to_string(), || work.forecast(waiter.api())).await {
            Ok(None) => {}
            // The same plan may destroy the other patch, as it does for a tainted resource.
            Ok(Some(fault @ Error::Refused { .. })) if provider.plans.strict => report::fail(diags, fault),
            Ok(Some(fault)) => {
                diags.warn(fault.headline(), format!("{fault}\n\nThe apply will fail unless this has changed by then."))
            }
            Err(failure) => return provider.could_not_check(diags, headline!("Patch not checked"), &failure),
        }
    }
}
