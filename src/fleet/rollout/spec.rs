//! A Fleet object's spec: what it means, whatever Fleet has rewritten in it.

use serde_json::{Map, Value};

use crate::helm::duration;
use crate::helm::values::{KeyPath, Values};
use crate::rancher::fleet::{FleetKind, FleetObject};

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

/// Values that say nothing. Helm takes them in place of a release's earlier ones.
pub fn no_values() -> Value {
    serde_json::json!({"global": {}})
}

pub fn label_path() -> KeyPath {
    KeyPath(vec!["labels".to_owned(), WRITE_LABEL.to_owned()])
}

/// The value of [`WRITE_LABEL`], unless another tool made the Fleet object.
pub fn write_id(fleet_object: &FleetObject) -> Option<&str> {
    match fleet_object.kind {
        FleetKind::HelmOp => fleet_object.spec.get(&label_path())?.as_str(),
        FleetKind::GitRepo => fleet_object.metadata.labels.get(WRITE_LABEL).map(String::as_str),
    }
}

/// The form in which specs that mean the same are equal. Fleet stores a spec again as Go writes it, and adds a default.
pub fn canonical(spec: &Values) -> Values {
    let mut spec = spec.clone();
    if *field(&spec, "helm.values") == no_values() {
        spec.remove(&KeyPath::dotted("helm.values"));
    }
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

pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}
