//! The difference between two manifests, object by object and field by field.

#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::effects::{self, Effect};
use crate::helm::manifest::{self, ManifestError, RELEASE_LIMITS};
use crate::object::{Declared, ObjectRef, encode_string_data};

/// What makes two objects the same one. The API version does not.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    kind: String,
    namespace: String,
    name: String,
    group: String,
}

/// An object, kept as JSON text, which takes a tenth of the memory of a tree.
struct PackedObject {
    reference: ObjectRef,
    json: String,
}

impl PackedObject {
    fn declared(&self) -> Declared {
        Declared { reference: self.reference.clone(), body: serde_json::from_str(&self.json).unwrap_or_default() }
    }
}

/// The objects of one manifest.
#[derive(Default)]
pub struct Objects(BTreeMap<Identity, PackedObject>);

impl Objects {
    pub fn read(text: &str, namespace: &str) -> Result<Self, ManifestError> {
        let store = |Declared { reference, mut body }| {
            let ObjectRef { kind, name, namespace, .. } = reference.or_in(namespace);
            if reference.is("", "Secret") {
                encode_string_data(&mut body);
            }
            body["metadata"]["namespace"] = Value::Null;
            let identity = Identity { kind, namespace, name, group: reference.group().to_owned() };
            (identity, PackedObject { reference, json: body.to_string() })
        };
        Ok(Self(manifest::read_with(text, RELEASE_LIMITS, store)?.into_iter().collect()))
    }

    fn fields(&self, object: &Identity) -> Fields {
        self.0.get(object).map(|stored| fields(&stored.declared().body)).unwrap_or_default()
    }
}

/// Each plain value of an object, by a path such as `spec.containers[web].image`.
type Fields = BTreeMap<String, Value>;

/// A field that is null or empty counts as absent.
fn fields(body: &Value) -> Fields {
    fn walk(value: &Value, path: String, found: &mut Fields) {
        match value {
            Value::Null => {}
            Value::Object(members) => {
                let dot = if path.is_empty() { "" } else { "." };
                members.iter().for_each(|(key, member)| walk(member, format!("{path}{dot}{key}"), found));
            }
            Value::Array(items) if items.iter().all(Value::is_object) => {
                let names: BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
                for (index, item) in items.iter().enumerate() {
                    let name = item["name"].as_str().filter(|_| names.len() == items.len());
                    walk(item, format!("{path}[{}]", name.map_or(index.to_string(), str::to_owned)), found);
                }
            }
            plain => drop(found.insert(path, plain.clone())),
        }
    }
    let mut found = Fields::new();
    walk(body, String::new(), &mut found);
    found
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    BothValues,
    NewValue,
    NoValue,
    /// It differs between two renderings, so it is no proof of a change.
    Unstable,
}

struct Field {
    path: String,
    before: Option<Value>,
    after: Option<Value>,
    effect: Option<Effect>,
    shown: Shown,
}

enum ObjectChange {
    Added,
    Removed,
    /// No longer in the release, but Helm leaves it in the cluster.
    Kept,
    Fields(Vec<Field>),
}

struct ChangedObject {
    identity: Identity,
    reference: ObjectRef,
    change: ObjectChange,
}

pub struct Diff(Vec<ChangedObject>);

fn changed_fields(before: &Declared, after: &Declared) -> Vec<Field> {
    let (old, new) = (fields(&before.body), fields(&after.body));
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect();
    let is_secret = after.reference.is("", "Secret");
    let field = |path: &String| Field {
        path: path.clone(),
        before: old.get(path).cloned(),
        after: new.get(path).cloned(),
        effect: effects::of(before, after, path),
        shown: if is_secret && !path.starts_with("metadata.labels") { Shown::NoValue } else { Shown::BothValues },
    };
    paths.into_iter().map(field).collect()
}

impl Diff {
    pub fn between(installed: &Objects, rendered: &Objects) -> Self {
        let compare = |identity: &Identity| {
            let (stored, change) = match (installed.0.get(identity), rendered.0.get(identity)) {
                (Some(old), Some(new)) if old.json != new.json => {
                    let fields = changed_fields(&old.declared(), &new.declared());
                    (new, ObjectChange::Fields(Some(fields).filter(|fields| !fields.is_empty())?))
                }
                (None, Some(new)) => (new, ObjectChange::Added),
                (Some(old), None) if old.declared().is_kept() => (old, ObjectChange::Kept),
                (Some(old), None) => (old, ObjectChange::Removed),
                _ => return None,
            };
            Some(ChangedObject { identity: identity.clone(), reference: stored.reference.clone(), change })
        };
        let all: BTreeSet<_> = installed.0.keys().chain(rendered.0.keys()).collect();
        Self(all.into_iter().filter_map(compare).collect())
    }

    pub fn changes_fields(&self) -> bool {
        self.0.iter().any(|object| matches!(object.change, ObjectChange::Fields(_)))
    }

    /// The objects that Helm will delete.
    pub fn removed(&self) -> impl Iterator<Item = &ObjectRef> {
        self.0.iter().filter(|object| matches!(object.change, ObjectChange::Removed)).map(|object| &object.reference)
    }

    pub fn mark_unstable(&mut self, rendered: &Objects, again: &Objects) {
        self.restrict(rendered, again, Shown::Unstable);
    }

    /// Hides the values that are not the same in `other`.
    pub fn hide_differences(&mut self, rendered: &Objects, other: &Objects) {
        self.restrict(rendered, other, Shown::NoValue);
    }

    fn restrict(&mut self, rendered: &Objects, other: &Objects, shown: Shown) {
        for ChangedObject { identity, change, .. } in &mut self.0 {
            let ObjectChange::Fields(fields) = change else { continue };
            let (first, second) = (rendered.fields(identity), other.fields(identity));
            let differs = |field: &&mut Field| first.get(&field.path) != second.get(&field.path);
            for field in fields.iter_mut().filter(differs).filter(|field| field.shown != Shown::Unstable) {
                field.shown = shown;
            }
        }
    }

    pub fn hide_installed_values(&mut self) {
        for object in &mut self.0 {
            if let ObjectChange::Fields(fields) = &mut object.change {
                let showing_both = fields.iter_mut().filter(|field| field.shown == Shown::BothValues);
                showing_both.for_each(|field| field.shown = Shown::NewValue);
            }
        }
    }
}
