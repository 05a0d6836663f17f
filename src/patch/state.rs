//! The state of a patch, its schema, and what its texts ask for.

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::fields::Settings;
use crate::helm::yaml;
use crate::kube::drift::compare;
use crate::manifest::Entry;
use crate::manifest::documents::{self, MAX_MEBIBYTES};
use crate::object::{Declared, ObjectRef, ObjectSet};
use crate::terraform::holding::Hold;
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Number, Text, Texts, text};
use crate::terraform::schema::{self, attributes, computed, optional};
use crate::terraform::timeouts::{self, Timeouts};
use crate::terraform::wait_for::{self, WaitFor};

attributes! {
    #[derive(Debug)]
    pub struct Patch {
        pub cluster_id: Text = schema::cluster_id(),
        pub yaml: Text = optional(
            "Parts of objects: the `apiVersion`, `kind` and `metadata.name` of each, and the fields to set. A list whose \
             items all have a `name` is merged by that name (volume mounts by `mountPath`), and any other list is replaced. `null` removes a field.",
        ),
        pub yaml_wo: Text = optional("More of the same. Use this text for secret values.").sensitive().write_only(),
        pub yaml_wo_version: Number = optional(
            "Change this number to send a new `yaml_wo`. Terraform cannot see that a write-only argument has changed.",
        ),
        pub namespace: Text = optional("The namespace for the objects that name none. The default is `default`."),
        pub adopt_existing: Flag = optional(
            "If another patch has set one of the fields, take its place. A destroy then puts back what was there before \
             that patch.",
        ),
        pub wait_for: Value<WaitFor> = wait_for::block(),
        pub timeouts: Value<Timeouts> = timeouts::block(),
        pub owner_id: Text = computed("The id under which the provider records this patch on each object."),
        pub objects: Value<Vec<Entry>> = computed("The objects that are patched, as the text names them."),
        pub drifted_objects: Texts = computed(
            "One line for each object that no longer has the patch's values. The apply patches it again, so the plan \
             shows the list becoming empty.",
        ),
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    /// The last apply failed.
    pub is_unfinished: bool,
}

/// What the texts ask of one object.
pub struct Item {
    pub entry: Entry,
    /// It has a namespace even if its kind has none.
    pub object: ObjectRef,
    /// `None` if `yaml_wo` no longer has the object, but its version has not changed.
    pub settings: Option<Settings>,
}

impl Patch {
    pub fn entries(&self) -> &[Entry] {
        self.objects.as_deref_option().unwrap_or_default()
    }

    pub fn object_of(&self, entry: &Entry) -> ObjectRef {
        let object = entry.reference();
        if object.contains_others() { object } else { object.or_in(text(&self.namespace).unwrap_or("default")) }
    }

    /// A line names the object with a namespace only if its kind has one.
    pub fn has_drifted(&self, object: &ObjectRef) -> bool {
        let starts =
            [object.clone(), ObjectRef { namespace: String::new(), ..object.clone() }].map(|it| format!("{it} "));
        self.drifted_objects.iter().flatten().flatten().any(|line| starts.iter().any(|start| line.starts_with(start)))
    }

    pub fn version_of(&self, entry: &Entry) -> Option<i64> {
        self.yaml_wo_version.as_option().filter(|_| entry.is_write_only()).map(|version| version as i64)
    }

    pub fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &Text::Null }
    }

    pub fn check(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.cluster_id);
        if text(&self.namespace).is_some() {
            diags.name("namespace", &self.namespace, ids::NAMESPACE);
        }
        diags.whole("yaml_wo_version", &self.yaml_wo_version, 0);
        wait_for::prerequisites(diags, &self.wait_for);
        timeouts::budgets(diags, &self.timeouts);
        if diags.valid("yaml", yaml::refuse_blank_values(self.yaml.as_deref_option().unwrap_or_default())).is_some() {
            self.items(diags);
        }
    }

    /// Registers the secret values for masking. `None` after an error, or if the objects are not known yet.
    pub fn items(&self, diags: &mut Diagnostics) -> Option<Vec<Item>> {
        let (mut items, mut seen) = (Vec::new(), ObjectSet::default());
        for (attribute, text) in [("yaml", &self.yaml), ("yaml_wo", &self.yaml_wo)] {
            let read = documents::read_as_written(text.as_deref_option().unwrap_or_default(), MAX_MEBIBYTES);
            for declared in diags.valid(attribute, read)? {
                let entry = Entry::new(&declared.reference, attribute == "yaml_wo");
                let object = self.object_of(&entry);
                let settings = diags.valid(attribute, settings_of(&declared))?;
                if seen.contains(&object) && !self.namespace.is_unknown() {
                    diags.refuse(
                        attribute,
                        format!("{} is in this patch twice; put its fields together", declared.reference),
                    );
                    return None;
                }
                seen.insert(&object, ());
                documents::mask_secret_data(&declared);
                if entry.is_write_only() {
                    documents::mask_content(&declared);
                }
                items.push(Item { entry, object, settings: Some(settings) });
            }
        }
        [&self.yaml, &self.yaml_wo, &self.namespace].iter().all(|text| !text.is_unknown()).then_some(items)
    }

    pub fn keeps_write_only(&self, prior: &Self) -> bool {
        self.yaml_wo_version.is_value()
            && self.yaml_wo_version == prior.yaml_wo_version
            && self.namespace == prior.namespace
    }

    /// As [`Self::items`], for an update. The objects of `yaml_wo` stay the same until its version changes.
    pub fn items_after(&self, prior: &Self, diags: &mut Diagnostics) -> Option<Vec<Item>> {
        let mut items = self.items(diags).filter(|_| !self.yaml_wo_version.is_unknown())?;
        if self.keeps_write_only(prior) {
            let mut texts: Vec<_> = items.extract_if(.., |item| item.entry.is_write_only()).collect();
            let plain = ObjectSet::of(items.iter().map(|item| &item.object));
            for entry in prior.entries() {
                let object = prior.object_of(entry);
                let text = texts.iter_mut().find(|item| item.object.is_same_as(&object));
                if !plain.contains(&object) && (entry.is_write_only() || text.is_some()) {
                    let entry = Entry::new(&entry.reference(), true);
                    items.push(Item { entry, object, settings: text.and_then(|item| item.settings.take()) });
                }
            }
        }
        Some(items)
    }
}

fn settings_of(declared: &Declared) -> Result<Settings, String> {
    documents::check_metadata_keys(declared)?;
    let (object, body) = (&declared.reference, compare::normalise(declared, ""));
    let settings = Settings::of(&body);
    let is_not_a_map = |section| body["metadata"].get(section).is_some_and(|it| !it.is_object());
    if !declared.body["status"].is_null() {
        Err(format!("a patch cannot set the `status` of {object}; remove it"))
    } else if is_not_a_map("labels") || is_not_a_map("annotations") {
        Err(format!(
            "`labels` or `annotations` of {object} is not a map, so all of them would be removed; name each key"
        ))
    } else if let Some(key) = body.as_object().and_then(|all| all.iter().find(|(_, it)| it.is_null()).map(|it| it.0)) {
        Err(format!("`{key}` of {object} is null, which would remove all of it; name each key below it"))
    } else if let Some(field) = settings.directive() {
        Err(format!(
            "{field} of {object} is a directive that a patch does not have. A patch cannot remove an item of a list; \
             to remove a field of a map, set it to `null`"
        ))
    } else if let Some(field) = settings.repeated() {
        Err(format!("it sets {field} of {object} twice; keep one of the two items"))
    } else if settings.all.is_empty() {
        Err(format!("it sets no field of {object}; add one, or remove the object"))
    } else {
        Ok(settings)
    }
}
