//! Reading `managedFields`: who has set a field, and by which of their fields the items of a list are known.

use serde_json::{Map, Value};

use crate::kube::pointer;

/// A tree of the fields that some managers have set. Its keys are `f:NAME` for a field, `k:{...}` for the item of a
/// list that has these values, and `v:VALUE` for the member of a set.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a Value);

/// The fields that tell an item from the others in its list, with their values.
pub struct ItemKey(Map<String, Value>);

/// The fields of one object.
pub struct Managers {
    /// From the last server-side apply of one manager.
    ours: Value,
    theirs: Value,
}

pub fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].as_array().into_iter().flatten()
}

pub fn is_apply_of(entry: &Value, field_manager: &str) -> bool {
    entry["manager"] == field_manager && entry["operation"] == "Apply"
}

impl Managers {
    pub fn of(live: &Value, field_manager: &str) -> Self {
        fn unite(all: &mut Value, more: &Value) {
            for (key, below) in more.as_object().into_iter().flatten() {
                if all[key].is_null() {
                    all[key] = below.clone();
                } else if all[key].is_object() {
                    unite(&mut all[key], below);
                }
            }
        }
        let mut managers = Self { ours: Value::Null, theirs: Value::Null };
        for entry in entries(live) {
            let side = if is_apply_of(entry, field_manager) { &mut managers.ours } else { &mut managers.theirs };
            unite(side, &entry["fieldsV1"]);
        }
        managers
    }

    pub fn ours(&self) -> Fields<'_> {
        Fields(&self.ours)
    }

    pub fn theirs(&self) -> Fields<'_> {
        Fields(&self.theirs)
    }
}

impl ItemKey {
    /// `has(NAME, VALUE)` is `None` for an item that lacks the field. The server then gives it a default.
    pub fn fits(&self, has: impl Fn(&str, &Value) -> Option<bool>) -> bool {
        self.0.iter().all(|(name, value)| has(name, value).unwrap_or(name != "protocol" || value == "TCP"))
    }

    pub fn is_of(&self, item: &Value) -> bool {
        self.fits(|name, value| item.get(name).map(|own| own == value))
    }

    /// The key of another item of the same list.
    pub fn for_item(&self, item: &Value) -> Self {
        Self(self.0.keys().filter_map(|name| Some((name.clone(), item.get(name)?.clone()))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Fields<'a> {
    pub fn of_entry(entry: &'a Value) -> Self {
        Self(&entry["fieldsV1"])
    }

    /// Whether this field, or one below it, is among them.
    pub fn exist(self) -> bool {
        !self.0.is_null()
    }

    pub fn field(self, name: &str) -> Self {
        Self(&self.0[format!("f:{name}")])
    }

    /// For a pointer that passes through no list.
    pub fn at(self, field: &str) -> Self {
        pointer::keys(field).iter().fold(self, |fields, name| fields.field(name))
    }

    pub fn item(self, key: &ItemKey) -> Self {
        Self(&self.0[format!("k:{}", Value::Object(key.0.clone()))])
    }

    pub fn member(self, value: &Value) -> Self {
        Self(&self.0[format!("v:{value}")])
    }

    fn children(self, prefix: &'static str) -> impl Iterator<Item = (&'a str, Self)> {
        let all = self.0.as_object().into_iter().flatten();
        all.filter_map(move |(key, below)| Some((key.strip_prefix(prefix)?, Self(below))))
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.children("f:")
    }

    pub fn items(self) -> impl Iterator<Item = (ItemKey, Self)> {
        self.children("k:").filter_map(|(key, below)| Some((ItemKey(serde_json::from_str(key).ok()?), below)))
    }

    pub fn is_set(self) -> bool {
        self.children("v:").next().is_some()
    }

    /// Those that `live` has and `text` lacks, by their place in `live`.
    pub fn absent_from(self, text: &Value, live: &Value) -> Vec<String> {
        let mut found = Vec::new();
        self.find_absent(text, live, "", &mut found);
        found
    }

    fn find_absent(self, text: &Value, live: &Value, field: &str, found: &mut Vec<String>) {
        for (name, below) in self.fields().filter(|(name, _)| !live[name].is_null()) {
            if text[name].is_null() && !is_open_map(name) {
                found.push(pointer::child(field, name));
            } else {
                below.find_absent(&text[name], &live[name], &pointer::child(field, name), found);
            }
        }
        let (Some(live), Some(text)) = (live.as_array(), text.as_array()) else { return };
        for (key, below) in self.items() {
            let Some(index) = live.iter().position(|item| key.is_of(item)) else { continue };
            match text.iter().rfind(|item| key.is_of(item)) {
                Some(item) => below.find_absent(item, &live[index], &format!("{field}/{index}"), found),
                None => found.push(format!("{field}/{index}")),
            }
        }
        let dropped = live.iter().enumerate().filter(|(_, value)| self.member(value).exist() && !text.contains(value));
        found.extend(dropped.map(|(index, _)| format!("{field}/{index}")));
    }
}

/// Whether the keys of this map have nothing to do with each other, so that several writers share it.
pub fn is_open_map(name: &str) -> bool {
    ["metadata", "labels", "annotations", "data", "binaryData"].contains(&name)
}
