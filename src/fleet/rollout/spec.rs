//! A parent's spec: what it means, whatever Fleet has rewritten in it, and what the next write must add to it.

use serde_json::{Map, Value};

use super::Before;
use crate::helm::duration;
use crate::helm::values::{KeyPath, Values};
use crate::rancher::fleet::{Parent, ParentChange, ParentKind};
use crate::rancher::kube::Edits;

/// A label with a new value for each write. It reaches a Bundle together with the spec, and so ties the two.
pub const WRITE_LABEL: &str = "rancherapps/write";
/// Raising this makes every cluster run Helm, and makes a GitRepo run its Job.
pub const FORCE: &str = "forceSyncGeneration";

/// Fields in which an empty or zero value is not the same as none.
const ZERO_COUNTS: [&str; 4] = ["clusterSelector", "clusterGroupSelector", "rolloutStrategy", "createNamespace"];
/// Maps whose keys are the user's.
const FREE_FORM: [&str; 4] = ["values", "labels", "namespaceLabels", "namespaceAnnotations"];
const DURATIONS: [&str; 2] = ["pollingInterval", "imageScanInterval"];

pub fn field<'a>(spec: &'a Values, path: &str) -> &'a Value {
    spec.get(&KeyPath::dotted(path)).unwrap_or(&Value::Null)
}

pub fn text<'a>(spec: &'a Values, path: &str) -> &'a str {
    field(spec, path).as_str().unwrap_or_default()
}

/// The namespace and the name of the release that the HelmOp `name` makes.
pub fn release<'a>(spec: &'a Values, name: &'a str) -> (&'a str, &'a str) {
    let first_set = |paths: &[&str]| paths.iter().map(|path| text(spec, path)).find(|text| !text.is_empty());
    (
        first_set(&["namespace", "defaultNamespace"]).unwrap_or("default"),
        first_set(&["helm.releaseName"]).unwrap_or(name),
    )
}

fn label_path() -> KeyPath {
    KeyPath(vec!["labels".to_owned(), WRITE_LABEL.to_owned()])
}

/// The value of [`WRITE_LABEL`], unless another tool made the parent.
pub fn write_id(parent: &Parent) -> Option<&str> {
    match parent.kind {
        ParentKind::HelmOp => parent.spec.get(&label_path())?.as_str(),
        ParentKind::GitRepo => parent.metadata.labels.get(WRITE_LABEL).map(String::as_str),
    }
}

/// The form in which specs that mean the same are equal. Fleet stores a spec again as Go writes it, and adds a default.
pub fn canonical(spec: &Values) -> Values {
    let mut spec = spec.clone();
    spec.remove(&label_path());
    spec.remove(&KeyPath::dotted(FORCE));
    if text(&spec, "targetCustomizationMode") == "FirstMatch" {
        spec.remove(&KeyPath::dotted("targetCustomizationMode"));
    }
    for name in DURATIONS {
        if let Ok(length) = duration::parse(text(&spec, name)) {
            spec.set(&KeyPath::dotted(name), duration::format(length).into());
        }
    }
    let mut members = spec.members().clone();
    drop_zero_values(&mut members);
    members.into()
}

fn drop_zero_values(members: &mut Map<String, Value>) {
    members.retain(|key, value| {
        if ZERO_COUNTS.contains(&key.as_str()) {
            return !value.is_null();
        }
        match value {
            Value::Object(inner) if !FREE_FORM.contains(&key.as_str()) => drop_zero_values(inner),
            Value::Array(items) => items.iter_mut().filter_map(Value::as_object_mut).for_each(drop_zero_values),
            _ => {}
        }
        !is_zero(value)
    });
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

/// What a resource wants of its parent.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub kind: ParentKind,
    pub spec: Values,
    /// The value of [`WRITE_LABEL`] for this create or update; `None` where it would never reach the Bundles.
    pub write_id: Option<String>,
}

impl Wanted {
    pub fn is_spec_of(&self, parent: &Parent) -> bool {
        canonical(&self.spec) == canonical(&parent.spec)
    }

    pub fn has_written(&self, parent: &Parent) -> bool {
        self.write_id.is_some() && write_id(parent) == self.write_id.as_deref()
    }

    /// The write that starts the rollout, or `None` if Fleet is already doing all that is wanted.
    pub fn change(&self, over: Option<&Parent>, before: &Before) -> Option<ParentChange> {
        let asked = field(&self.spec, FORCE).as_i64().unwrap_or(0);
        let Some(parent) = over else { return Some(self.labelled(asked)) };
        if self.has_written(parent) && self.is_spec_of(parent) {
            return None;
        }
        let present = field(&parent.spec, FORCE).as_i64().unwrap_or(0);
        let is_same = self.is_spec_of(parent) && asked <= present;
        if is_same && !before.is_stuck() {
            return None;
        }
        // An agent runs no Helm for the spec that it last applied, even if a later one failed and left its objects.
        let may_be_going_back = !before.was_ready();
        // A GitRepo passes a new label on only in a Job.
        let needs_job = is_same && self.kind == ParentKind::GitRepo;
        // An edit of a copied Secret changes nothing by which the Bundle could tell the old rollout from the new.
        let copies_secrets = !is_zero(field(&self.spec, "downstreamResources"));
        let forced = present.saturating_add(i64::from(may_be_going_back || needs_job || copies_secrets));
        Some(self.labelled(forced.max(asked)))
    }

    fn labelled(&self, force: i64) -> ParentChange {
        let mut change = ParentChange { spec: self.spec.clone(), labels: Edits::new(), annotations: Edits::new() };
        if force > 0 {
            change.spec.set(&KeyPath::dotted(FORCE), force.into());
        }
        match self.kind {
            ParentKind::HelmOp => change.spec.set(&label_path(), self.write_id.clone().into()),
            ParentKind::GitRepo => change.labels.extend([(WRITE_LABEL.to_owned(), self.write_id.clone())]),
        }
        change
    }
}
