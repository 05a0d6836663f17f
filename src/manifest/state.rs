//! The state of a manifest, and its schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::documents::{self, MAX_MEBIBYTES};
use super::files;
use crate::kube::write::outline::Outline;
use crate::object::{Declared, ObjectMap, ObjectRef};
use crate::terraform::drift_ignore::{self, DriftIgnore};
use crate::terraform::holding::{self, Hold};
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Number, Text, TextMap, Texts, is_on, known, non_empty, string, text};
use crate::terraform::schema::{self, Unstored, attributes, computed, optional};
use crate::terraform::timeouts::{self, Timeouts};
use crate::terraform::wait_for::{self, WaitFor};

/// Starts the `yaml` of an import. A configuration that has it was generated from that text.
pub const IMPORT_HEADING: &str = "# Imported from the cluster.\n";

attributes! {
    #[derive(Debug)]
    pub struct Manifest {
        pub cluster_id: Text = schema::cluster_id(),
        pub yaml: Text = optional(format!(
            "The objects, in any form that `kubectl apply -f` takes: YAML documents, JSON or a `List`. The limit is \
             {MAX_MEBIBYTES} MiB. A change of only the formatting or the comments is no change. If you remove an \
             object from this text, it is deleted. To remove all of them, set it to `null`."
        )),
        pub files: Texts = optional(format!(
            "Files with more objects, or folders with such files, as `kubectl apply -f` reads them. Use it for a large \
             text: the text is not stored, and the plan names only the objects that change. The limit is {} MiB.",
            files::MAX_MEBIBYTES
        )),
        pub kustomize: Text = optional(
            "A folder with a kustomization. Its objects are treated as those of `files`. It needs the program \
             `kustomize` or `kubectl`.",
        ),
        #[serde(skip)]
        pub on_disk: Unstored<Arc<Vec<Item>>> = (),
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
        pub object_digests: TextMap = computed(
            "A digest of each object from `files` and `kustomize`, so that a plan shows which of them change. It does not \
             depend on the data of a Secret.",
        ),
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
    /// By `Kind NAMESPACE/NAME`, for each object whose text is in a file, or was in the resource that it was moved from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outlines: BTreeMap<String, Outline>,
    /// By `Kind NAMESPACE/NAME`. An object that has lost the record of its holders is known again by its uid.
    pub uids: BTreeMap<String, String>,
}

impl Private {
    /// After a failed create or an import, the resource may know an object that it has never held.
    pub fn uids_of_held_objects(&self) -> BTreeMap<String, String> {
        if self.has_failed_create || self.is_imported { BTreeMap::new() } else { self.uids.clone() }
    }
}

/// The argument that an object comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Yaml,
    WriteOnly,
    Files,
    Kustomize,
}

impl Source {
    pub fn attribute(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::WriteOnly => "yaml_wo",
            Self::Files => "files",
            Self::Kustomize => "kustomize",
        }
    }

    pub fn is_on_disk(self) -> bool {
        matches!(self, Self::Files | Self::Kustomize)
    }
}

/// An object that the arguments declare. It has a namespace even if its kind turns out to have none.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub declared: Declared,
    pub source: Source,
    /// `yaml_wo` no longer has it, but its version has not changed. So it stays as it is.
    pub lacks_text: bool,
}

impl Item {
    pub fn all(objects: Vec<Declared>, source: Source) -> Vec<Self> {
        objects.into_iter().map(|declared| Self { declared, source, lacks_text: false }).collect()
    }

    pub fn is_write_only(&self) -> bool {
        self.source == Source::WriteOnly
    }

    /// Keeps its secret values out of this request's messages.
    pub fn mask_secrets(&self) {
        documents::mask_secret_data(&self.declared);
        if self.is_write_only() {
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

    pub fn entries_by_name(&self) -> ObjectMap<&Entry> {
        self.entries().iter().map(|entry| (entry.reference(), entry)).collect()
    }

    /// It was moved here from another provider, whose state names no cluster. The first update gives it one.
    pub fn is_moving(&self) -> bool {
        self.cluster_id.is_null()
    }

    /// `yaml` after `prior`, which keeps its spelling if the meaning is the same. The text of an import is kept only for
    /// a configuration that was made from it: the fields of any other must be recorded before one can be removed.
    pub fn planned_yaml(&self, prior: &Self) -> Text {
        let is_same = |(new, old): (&str, &str)| {
            (self.continues_import() || !prior.continues_import()) && documents::mean_the_same(new, old)
        };
        let texts = self.yaml.as_deref_option().zip(prior.yaml.as_deref_option());
        if texts.is_some_and(is_same) { prior.yaml.clone() } else { self.yaml.clone() }
    }

    pub fn continues_import(&self) -> bool {
        self.yaml.as_deref_option().is_some_and(|text| text.contains(IMPORT_HEADING.trim_end()))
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
        let is_blank = |path: &Text| !path.is_unknown() && text(path).is_none();
        if self.files.iter().flatten().any(is_blank) {
            diags.refuse("files", "a path in it is empty or null; remove that");
        }
        if self.kustomize.is_value() && is_blank(&self.kustomize) {
            diags.refuse("kustomize", "it is empty; give a folder, or set it to `null`");
        }
        holding::checked_policy(diags, &self.deletion_policy);
        diags.whole("yaml_wo_version", &self.yaml_wo_version, 0);
        drift_ignore::rules(diags, &self.drift_ignore);
        wait_for::prerequisites(diags, &self.wait_for);
        timeouts::budgets(diags, &self.timeouts);
        self.check_items(diags);
    }

    /// Only for a configuration, since the text in a state may be one that an earlier version accepted.
    pub fn check_items(&self, diags: &mut Diagnostics) {
        for item in self.items(diags).unwrap_or_default() {
            diags.valid(item.source.attribute(), super::documents::check_metadata_keys(&item.declared));
        }
    }

    pub fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &Text::Null }
    }
}
