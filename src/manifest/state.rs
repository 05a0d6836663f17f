//! The state of a manifest, its schema, and the objects that its arguments declare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::documents::{self, MAX_MEBIBYTES};
use super::objects::DEFAULT_NAMESPACE;
use crate::helm::manifest::{Declared, ObjectRef};
use crate::kube::drift::compare::WRITE_ONLY;
use crate::terraform::drift_ignore::{self, DriftIgnore};
use crate::terraform::holding::{self, Hold};
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Number, Text, Texts, is_on, known, non_empty, string, text};
use crate::terraform::schema::{self, attributes, computed, optional};
use crate::terraform::timeouts::{self, Timeouts};
use crate::terraform::wait_for::{self, WaitFor};

attributes! {
    #[derive(Debug)]
    pub struct Manifest {
        pub cluster_id: Text = schema::cluster_id(),
        pub yaml: Text = optional(format!(
            "The objects, in any form that `kubectl apply -f` takes: YAML documents, JSON or a `List`. The limit is \
             {MAX_MEBIBYTES} MiB. A change of only the formatting or the comments is no change. If you remove an \
             object from this text, it is deleted. To remove all of them, set it to `null`."
        )),
        pub yaml_wo: Text = optional(
            "More objects, in the same form as `yaml`. Use this text for Secrets. Only their kinds and names are \
             recorded.",
        )
        .sensitive()
        .write_only(),
        pub yaml_wo_version: Number = optional(
            "Change this number to send a new `yaml_wo`. Terraform cannot see that a write-only argument has changed. \
             While it stays the same, no object of `yaml_wo` is added or deleted.",
        ),
        pub namespace: Text = optional("The namespace for the objects that name none. The default is `default`."),
        pub wait: Flag = optional("Wait until every object is healthy.").with_default(true),
        pub adopt_existing: Flag = holding::adopt_existing("object"),
        pub deletion_policy: Text = holding::deletion_policy(),
        pub drift_ignore: DriftIgnore = drift_ignore::declaration(),
        pub wait_for: Value<WaitFor> = wait_for::block(),
        pub timeouts: Value<Timeouts> = timeouts::block(),
        pub owner_id: Text = holding::owner_id(),
        /// An attribute rather than private state, which the CLIs do not pass to the destroy of a tainted resource.
        pub objects: Value<Vec<Entry>> = computed("The objects, in the order in which they are applied."),
        pub drifted_objects: Texts = computed(
            "One line for each object that is missing or differs. The apply restores these objects, so the plan shows \
             the list becoming empty.",
        ),
    }
}

attributes! {
    /// One item of `objects`.
    #[derive(Debug)]
    pub struct Entry {
        pub api_version: Text = computed("The `apiVersion` of the object."),
        pub kind: Text = computed("The kind of the object."),
        pub namespace: Text = computed("The namespace of the object. It is null for a cluster-scoped object."),
        pub name: Text = computed("The name of the object."),
        pub write_only: Flag = computed("Whether the object is from `yaml_wo`."),
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    /// Nothing has been written since an import, so the objects may not have this resource's id.
    pub is_imported: bool,
    /// The last apply failed.
    pub is_unfinished: bool,
    /// That apply was the create.
    pub has_failed_create: bool,
    /// The objects that a failed apply added.
    pub unconfirmed: Vec<ObjectRef>,
    /// The objects to which a failed apply may have written another text than the state has.
    pub overwritten: Vec<ObjectRef>,
    /// For each object of `yaml_wo`, by `Kind NAMESPACE/NAME`: the names of the fields that were applied.
    pub applied_fields: BTreeMap<String, Vec<String>>,
    /// By `Kind NAMESPACE/NAME`. An object that has lost the record of its holders is known again by its uid.
    pub uids: BTreeMap<String, String>,
}

impl Private {
    /// After a failed create or an import, the resource may know an object that it has never held.
    pub fn uids_of_held_objects(&self) -> BTreeMap<String, String> {
        if self.has_failed_create || self.is_imported { BTreeMap::new() } else { self.uids.clone() }
    }
}

/// An object that the arguments declare. It has a namespace even if its kind turns out to have none.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub declared: Declared,
    pub is_write_only: bool,
    /// `yaml_wo` no longer has it, but its version has not changed. So it stays as it is.
    pub lacks_text: bool,
}

impl Item {
    fn rank(&self) -> u8 {
        match &self.declared.reference {
            object if object.is_namespace() => 0,
            object if object.is_crd() => 1,
            _ => 2,
        }
    }

    /// Keeps its secret values out of this request's messages.
    pub fn mask_secrets(&self) {
        documents::mask_secret_data(&self.declared);
        if self.is_write_only {
            documents::mask_content(&self.declared);
        }
    }
}

impl Entry {
    pub fn new(object: &ObjectRef, is_write_only: bool) -> Self {
        Self {
            api_version: known(&object.api_version),
            kind: known(&object.kind),
            namespace: non_empty(&object.namespace),
            name: known(&object.name),
            write_only: Value::Value(is_write_only),
        }
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef {
            api_version: string(&self.api_version),
            kind: string(&self.kind),
            namespace: string(&self.namespace),
            name: self.name.clone().unwrap_or_default(),
        }
    }

    pub fn is_write_only(&self) -> bool {
        is_on(&self.write_only)
    }
}

impl Manifest {
    pub fn entries(&self) -> &[Entry] {
        self.objects.as_deref_option().unwrap_or_default()
    }

    pub fn references(&self) -> Vec<ObjectRef> {
        self.entries().iter().map(Entry::reference).collect()
    }

    pub fn entry_for(&self, object: &ObjectRef) -> Option<&Entry> {
        let mut named = self.entries().iter().filter(|entry| entry.name.as_deref_option() == Some(&object.name));
        named.find(|entry| entry.reference().is_same_as(object))
    }

    /// The resource, as the log names it.
    pub fn label(&self) -> String {
        format!("manifest in cluster {}", string(&self.cluster_id))
    }

    pub fn check(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.cluster_id);
        if text(&self.namespace).is_some() {
            diags.name("namespace", &self.namespace, ids::NAMESPACE);
        }
        holding::checked_policy(diags, &self.deletion_policy);
        diags.whole("yaml_wo_version", &self.yaml_wo_version, 0);
        drift_ignore::rules(diags, &self.drift_ignore);
        wait_for::prerequisites(diags, &self.wait_for);
        timeouts::budgets(diags, &self.timeouts);
        self.items(diags);
    }

    /// The objects in the order in which they are applied. `None` after an error, or if they are not known yet.
    pub fn items(&self, diags: &mut Diagnostics) -> Option<Vec<Item>> {
        let mut read = |attribute, text: &Text| {
            diags.valid(attribute, documents::read(text.as_deref_option().unwrap_or_default()))
        };
        let (plain, write_only) = (read("yaml", &self.yaml), read("yaml_wo", &self.yaml_wo));
        let (plain, write_only) = (plain?, write_only?);
        if self.yaml.is_unknown() || self.yaml_wo.is_unknown() || self.namespace.is_unknown() {
            return None;
        }
        let namespace = text(&self.namespace).unwrap_or(DEFAULT_NAMESPACE);
        let mut items: Vec<Item> = Vec::new();
        for (objects, is_write_only) in [(plain, false), (write_only, true)] {
            for mut declared in objects {
                if is_write_only {
                    declared.body["metadata"]["annotations"][WRITE_ONLY] = "".into();
                }
                if !declared.reference.contains_others() {
                    declared.reference = declared.reference.or_in(namespace);
                }
                match items.iter_mut().find(|item| item.declared.reference.is_same_as(&declared.reference)) {
                    None => items.push(Item { declared, is_write_only, lacks_text: false }),
                    // As with kubectl, the later one wins.
                    Some(earlier) if earlier.is_write_only == is_write_only => earlier.declared = declared,
                    Some(_) => {
                        let object = declared.reference;
                        diags.refuse("yaml_wo", format!("{object} is also in `yaml`; keep it in only one of them"));
                        return None;
                    }
                }
            }
        }
        items.sort_by_key(Item::rank);
        Some(items)
    }

    /// Whether the objects of `yaml_wo` stay those of `prior`, whatever that text has now.
    fn keeps_write_only(&self, prior: &Self) -> bool {
        self.yaml_wo_version.is_value() && self.yaml_wo_version == prior.yaml_wo_version
    }

    /// As [`Self::items`], for an update.
    pub fn items_after(&self, prior: &Self, diags: &mut Diagnostics) -> Option<Vec<Item>> {
        let mut items = self.items(diags).filter(|_| !self.yaml_wo_version.is_unknown())?;
        let moves = self.namespace != prior.namespace && items.iter().any(|item| item.is_write_only);
        if !self.keeps_write_only(prior) || moves {
            return Some(items);
        }
        let mut texts: Vec<_> = items.extract_if(.., |item| item.is_write_only).collect();
        for entry in prior.entries() {
            let object = entry.reference();
            let is_it = |item: &Item| item.declared.reference.is_same_as(&object);
            if let Some(place) = texts.iter().position(is_it) {
                items.push(texts.swap_remove(place));
            } else if entry.is_write_only() && !items.iter().any(is_it) {
                items.push(Item { declared: documents::skeleton(&object), is_write_only: true, lacks_text: true });
            }
        }
        items.sort_by_key(Item::rank);
        Some(items)
    }

    /// A template that renders nothing would delete every object.
    pub fn refuse_emptied_text(&self, prior: &Self, diags: &mut Diagnostics) {
        let write_only = (!self.keeps_write_only(prior)).then_some(("yaml_wo", &self.yaml_wo));
        for (attribute, text) in write_only.into_iter().chain([("yaml", &self.yaml)]) {
            let had = prior.entries().iter().filter(|entry| entry.is_write_only() == (attribute == "yaml_wo")).count();
            if had > 0
                && text.as_deref_option().is_some_and(|text| documents::read(text).is_ok_and(|all| all.is_empty()))
            {
                let why = format!(
                    "it has no objects now, and it had {had}. The apply would delete them all. Check the template or the \
                     file that it comes from. If you want to delete them, set it to `null`"
                );
                diags.refuse(attribute, why);
            }
        }
    }

    /// One for each of the state's objects. Those whose text the state lacks have only their names.
    pub fn declared(&self) -> Vec<Declared> {
        let mut items = self.items(&mut Diagnostics::default()).unwrap_or_default();
        let with_text =
            |reference: ObjectRef| match items.iter().position(|item| item.declared.reference.is_same_as(&reference)) {
                Some(position) => Declared { reference, ..items.swap_remove(position).declared },
                None => documents::skeleton(&reference),
            };
        self.references().into_iter().map(with_text).collect()
    }

    pub fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &Text::Null }
    }
}
