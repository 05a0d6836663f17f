//! The difference between two manifests, object by object and field by field.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::effects::{self, Effect};
use crate::helm::manifest::{self, Declared, ManifestError, ObjectRef, RELEASE_LIMITS};
use crate::redact::scrub;

const FIELDS_SHOWN: usize = 10;
const LETTERS_SHOWN: usize = 60;

/// What makes two objects the same one. The API version does not.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    kind: String,
    namespace: String,
    name: String,
    group: String,
}

/// An object, kept as JSON text, which takes a tenth of the memory of a tree.
struct Stored {
    reference: ObjectRef,
    json: String,
}

impl Stored {
    fn declared(&self) -> Declared {
        Declared { reference: self.reference.clone(), body: serde_json::from_str(&self.json).unwrap_or_default() }
    }
}

/// The objects of one manifest.
#[derive(Default)]
pub struct Objects(BTreeMap<Identity, Stored>);

impl Objects {
    pub fn read(text: &str, namespace: &str) -> Result<Self, ManifestError> {
        let store = |Declared { reference, mut body }| {
            let ObjectRef { kind, name, namespace, .. } = reference.or_in(namespace);
            if reference.is("", "Secret") {
                encode_string_data(&mut body);
            }
            body["metadata"]["namespace"] = Value::Null;
            let identity = Identity { kind, namespace, name, group: reference.group().to_owned() };
            (identity, Stored { reference, json: body.to_string() })
        };
        Ok(Self(manifest::read_with(text, RELEASE_LIMITS, store)?.into_iter().collect()))
    }

    fn fields(&self, object: &Identity) -> Fields {
        self.0.get(object).map(|stored| fields(&stored.declared().body)).unwrap_or_default()
    }
}

fn encode_string_data(secret: &mut Value) {
    let Value::Object(texts) = secret["stringData"].take() else { return };
    let mut data = secret["data"].as_object().cloned().unwrap_or_default();
    for (key, text) in texts {
        data.insert(key, text.as_str().map_or(text.clone(), |text| STANDARD.encode(text).into()));
    }
    secret["data"] = data.into();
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

enum Change {
    Added,
    Removed,
    /// No longer in the release, but Helm leaves it in the cluster.
    Kept,
    Fields(Vec<Field>),
}

struct ChangedObject {
    identity: Identity,
    reference: ObjectRef,
    change: Change,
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
                    (new, Change::Fields(Some(fields).filter(|fields| !fields.is_empty())?))
                }
                (None, Some(new)) => (new, Change::Added),
                (Some(old), None) if old.declared().is_kept() => (old, Change::Kept),
                (Some(old), None) => (old, Change::Removed),
                _ => return None,
            };
            Some(ChangedObject { identity: identity.clone(), reference: stored.reference.clone(), change })
        };
        let all: BTreeSet<_> = installed.0.keys().chain(rendered.0.keys()).collect();
        Self(all.into_iter().filter_map(compare).collect())
    }

    pub fn changes_fields(&self) -> bool {
        self.0.iter().any(|object| matches!(object.change, Change::Fields(_)))
    }

    /// The objects that Helm will delete.
    pub fn removed(&self) -> impl Iterator<Item = &ObjectRef> {
        self.0.iter().filter(|object| matches!(object.change, Change::Removed)).map(|object| &object.reference)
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
            let Change::Fields(fields) = change else { continue };
            let (first, second) = (rendered.fields(identity), other.fields(identity));
            let differs = |field: &&mut Field| first.get(&field.path) != second.get(&field.path);
            for field in fields.iter_mut().filter(differs).filter(|field| field.shown != Shown::Unstable) {
                field.shown = shown;
            }
        }
    }

    pub fn hide_installed_values(&mut self) {
        for object in &mut self.0 {
            if let Change::Fields(fields) = &mut object.change {
                let showing_both = fields.iter_mut().filter(|field| field.shown == Shown::BothValues);
                showing_both.for_each(|field| field.shown = Shown::NewValue);
            }
        }
    }
}

impl ChangedObject {
    fn sign(&self) -> char {
        match &self.change {
            Change::Added => '+',
            Change::Removed | Change::Kept => '-',
            Change::Fields(fields) if fields.iter().all(|field| field.shown == Shown::Unstable) => '?',
            Change::Fields(_) => '~',
        }
    }
}

/// Lines start with a space, which keeps the CLIs from wrapping them.
impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return out.write_str("No object changes.");
        }
        let count = |sign| self.0.iter().filter(|object| object.sign() == sign).count();
        writeln!(out, "Objects: {} to add, {} to change, {} to remove.", count('+'), count('~'), count('-'))?;
        for object in &self.0 {
            write!(out, "\n  {} {}", object.sign(), object.reference)?;
            match &object.change {
                Change::Added | Change::Removed => {}
                Change::Kept => out.write_str(" (stays in the cluster because of its resource policy)")?,
                Change::Fields(fields) => write_fields(out, fields)?,
            }
        }
        Ok(())
    }
}

fn write_fields(out: &mut fmt::Formatter<'_>, fields: &[Field]) -> fmt::Result {
    let restarts = || fields.iter().filter(|field| field.effect == Some(Effect::RestartsPods));
    if restarts().any(|field| field.shown != Shown::Unstable) {
        out.write_str(" (restarts pods)")?;
    } else if restarts().next().is_some() {
        out.write_str(" (may restart pods)")?;
    }
    // Labels come last: a new chart version changes them on every object.
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|field| (field.effect != Some(Effect::Immutable), field.path.contains("metadata.labels.")));
    for field in fields.iter().take(FIELDS_SHOWN) {
        write!(out, "\n      {field}")?;
    }
    match fields.len().saturating_sub(FIELDS_SHOWN) {
        0 => Ok(()),
        more => write!(out, "\n      and {more} more"),
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match (self.shown, &self.before, &self.after) {
            (Shown::Unstable, ..) => return write!(out, "? {path}: differs each time the chart is rendered"),
            (_, _, None) => write!(out, "- {path}")?,
            (Shown::NoValue, None, _) => write!(out, "+ {path}: (sensitive)")?,
            (Shown::NoValue, ..) => write!(out, "~ {path}: (sensitive)")?,
            (_, None, Some(after)) => write!(out, "+ {path}: {}", excerpt(&masked(after), 0))?,
            (Shown::NewValue, _, Some(after)) => write!(out, "~ {path}: now {}", excerpt(&masked(after), 0))?,
            (Shown::BothValues, Some(before), Some(after)) => {
                let (before, after) = (masked(before), masked(after));
                let shared = before.chars().zip(after.chars()).take_while(|(old, new)| old == new).count();
                let is_long = before.len().max(after.len()) > LETTERS_SHOWN;
                let skipped = if is_long { shared.saturating_sub(LETTERS_SHOWN / 2) } else { 0 };
                write!(out, "~ {path}: {} -> {}", excerpt(&before, skipped), excerpt(&after, skipped))?;
            }
        }
        match self.effect {
            Some(Effect::Immutable) => out.write_str(" (immutable: Kubernetes will refuse this)"),
            _ => Ok(()),
        }
    }
}

/// Masked before it is cut, since a part of a secret would no longer be recognised.
fn masked(value: &Value) -> String {
    scrub(&value.to_string())
}

fn excerpt(text: &str, skipped: usize) -> String {
    let mut letters = text.chars().skip(skipped);
    let shown: String = letters.by_ref().take(LETTERS_SHOWN).collect();
    let dots = |is_cut: bool| if is_cut { "..." } else { "" };
    format!("{}{shown}{}", dots(skipped > 0), dots(letters.next().is_some()))
}

#[cfg(test)]
mod tests;
