//! The state of a manifest, its schema, and the objects that its arguments declare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::{AttributeType, Block};
use tf_provider::value::Value;

use super::documents::{self, MAX_MEBIBYTES};
use super::handover::Handover;
use crate::helm::manifest::{Declared, ObjectRef};
use crate::objects::apply::DEFAULT_NAMESPACE;
use crate::provider::drift_ignore::{self, DriftIgnore};
use crate::provider::input::{Check, Flag, Number, Text, Texts, is_on, known, non_empty, string, text};
use crate::provider::schema::{self, BOOL, NUMBER, STRING, computed, defaulted, list_of, members, optional, sensitive};
use crate::provider::timeouts::{self, Timeouts};
use crate::provider::wait_for::{self, WaitFor};
use crate::provider::{holding, ids};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub cluster_id: Text,
    pub yaml: Text,
    pub yaml_wo: Text,
    pub yaml_wo_version: Number,
    pub namespace: Text,
    pub wait: Flag,
    pub adopt_existing: Flag,
    pub drift_ignore: DriftIgnore,
    pub wait_for: Value<WaitFor>,
    pub timeouts: Value<Timeouts>,
    pub owner_id: Text,
    /// An attribute rather than private state, which the CLIs do not pass to the destroy of a tainted resource.
    pub objects: Value<Vec<Entry>>,
    pub drifted_objects: Texts,
}

/// One item of `objects`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub api_version: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    pub write_only: Flag,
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
    /// From a plan to its destroy.
    pub handover: Option<Handover>,
}

/// An object that the arguments declare. It has a namespace even if its kind turns out to have none.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub declared: Declared,
    pub is_write_only: bool,
}

impl Item {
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
        if self.yaml.is_null() && self.yaml_wo.is_null() {
            diags.refuse("yaml", "set `yaml`, `yaml_wo` or both");
        }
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
                if !declared.reference.contains_others() {
                    declared.reference = declared.reference.or_in(namespace);
                }
                match items.iter_mut().find(|item| item.declared.reference.is_same_as(&declared.reference)) {
                    None => items.push(Item { declared, is_write_only }),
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
        items.sort_by_key(|item| match &item.declared.reference {
            object if object.is_namespace() => 0,
            object if object.is_crd() => 1,
            _ => 2,
        });
        Some(items)
    }
}

pub fn block() -> Block {
    let entry = members([
        computed("api_version", STRING, "The object's `apiVersion`."),
        computed("kind", STRING, "The object's kind."),
        computed("namespace", STRING, "The object's namespace, or null for a kind that has none."),
        computed("name", STRING, "The object's name."),
        computed("write_only", BOOL, "Whether the object is from `yaml_wo`."),
    ]);
    let yaml = format!(
        "The objects, as `kubectl apply -f` takes them: YAML documents, JSON or a `List`, of at most {MAX_MEBIBYTES} \
         MiB. The text is compared by its meaning. An object that leaves it is deleted."
    );
    let fields = [
        schema::cluster_id(),
        optional("yaml", STRING, &yaml),
        sensitive(optional(
            "yaml_wo",
            STRING,
            "More objects, such as Secrets, whose content never enters the plan or the state. Their kinds and names \
             do. Needs Terraform or OpenTofu 1.11.",
        )),
        optional("yaml_wo_version", NUMBER, "Change this to send a changed `yaml_wo`."),
        optional("namespace", STRING, "The namespace of the objects that name none. The default is `default`."),
        defaulted("wait", BOOL, "Wait until every object is healthy. The default is `true`."),
        holding::adopt_existing("object"),
        drift_ignore::field(),
        schema::owner_id(),
        computed(
            "objects",
            AttributeType::AttributeList(entry),
            "The objects, in the order in which they are applied.",
        ),
        computed(
            "drifted_objects",
            list_of(STRING),
            "One line for each object that is missing or differs. The apply restores them, so a plan shows this going \
             to empty.",
        ),
    ];
    let about = "Plain Kubernetes objects in one cluster, applied server-side through Rancher. The plan needs neither \
         the cluster nor the objects' CRDs. See [Manifests](../guides/manifests.md).";
    schema::block(about, fields, vec![wait_for::block(), timeouts::block()])
}
