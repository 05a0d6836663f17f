//! What is remembered of an object's earlier text: which fields it had, and whether a value is still the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::kube::pointer;

/// It counts as one value, since it is most of a vendor's bundle and Kubernetes replaces it as a whole.
const SCHEMA: &str = "openAPIV3Schema";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Outline {
    /// A secret value that is not empty. It is taken to be the same as any other such value.
    Withheld,
    /// A value that is known to be as it was.
    #[serde(skip)]
    Unchanged,
    /// Of a value. The empty one differs from that of any value.
    Digest(String),
    List(Vec<Outline>),
    Map(BTreeMap<String, Outline>),
}

/// The first `length` hexadecimal digits of the SHA-256 of `value`.
pub fn digest(value: &Value, length: usize) -> String {
    format!("{:x}", Sha256::digest(value.to_string())).chars().take(length).collect()
}

impl Outline {
    /// A null in `body` stands for a value that is withheld.
    pub fn of(body: &Value) -> Self {
        let member = |(key, value): (&String, &Value)| {
            (key.clone(), if key == SCHEMA { Self::of_value(value) } else { Self::of(value) })
        };
        match body {
            Value::Null => Self::Withheld,
            Value::Array(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Object(members) => Self::Map(members.iter().map(member).collect()),
            value => Self::of_value(value),
        }
    }

    fn of_value(value: &Value) -> Self {
        Self::Digest(digest(value, 10))
    }

    /// Stands for a value that may have been anything.
    pub const UNKNOWN: Self = Self::Digest(String::new());

    /// For a text of which only the names of some fields are known. Each gets the value `leaf`.
    pub fn of_pointers(pointers: &[String], leaf: &Self) -> Self {
        fn add(members: &mut BTreeMap<String, Outline>, keys: &[String], leaf: &Outline) {
            let Some((key, deeper)) = keys.split_first() else { return };
            let empty = if deeper.is_empty() { leaf.clone() } else { Outline::Map(BTreeMap::new()) };
            if let Outline::Map(below) = members.entry(key.clone()).or_insert(empty) {
                add(below, deeper, leaf);
            }
        }
        let mut members = BTreeMap::new();
        pointers.iter().for_each(|field| add(&mut members, &pointer::keys(field), leaf));
        Self::Map(members)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(members) => members.get(key),
            Self::List(items) => items.get(key.parse::<usize>().ok()?),
            Self::Withheld | Self::Unchanged | Self::Digest(_) => None,
        }
    }

    pub fn at(&self, field: &str) -> Option<&Self> {
        pointer::keys(field).iter().try_fold(self, |outline, key| outline.get(key))
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn holds(&self, value: &Value) -> bool {
        self.changed_fields(value).is_empty()
    }

    /// The fields that `now` has added, removed or changed.
    pub fn changed_fields(&self, now: &Value) -> Vec<String> {
        let mut found = Vec::new();
        self.walk(now, "", &mut found);
        found
    }

    fn walk(&self, now: &Value, field: &str, found: &mut Vec<String>) {
        match (self, now) {
            (Self::Unchanged, _) => {}
            (Self::Withheld, _) if *now != "" => {}
            (Self::Digest(_), _) if *self == Self::of_value(now) => {}
            (Self::List(before), Value::Array(items)) if before.len() == items.len() => {
                for (index, (before, item)) in before.iter().zip(items).enumerate() {
                    before.walk(item, &format!("{field}/{index}"), found);
                }
            }
            (Self::Map(before), Value::Object(members)) => {
                for (key, member) in members {
                    match before.get(key) {
                        Some(before) => before.walk(member, &pointer::child(field, key), found),
                        None => found.push(pointer::child(field, key)),
                    }
                }
                let removed = before.keys().filter(|key| !members.contains_key(*key));
                found.extend(removed.map(|key| pointer::child(field, key)));
            }
            _ => found.push(field.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_what_has_changed_and_stores_no_value() {
        let before = json!({"a": "first", "b": [{"c": 1}], "d": [1], "gone": {}, "hidden": null});
        let stored = serde_json::to_string(&Outline::of(&before)).unwrap();
        assert!(!stored.contains("first"), "{stored}");
        let now = json!({"a": "first", "b": [{"c": 2}], "d": [1, 2], "new": 1, "hidden": "any"});
        let outline: Outline = serde_json::from_str(&stored).unwrap();
        assert_eq!(outline.changed_fields(&now), ["/b/0/c", "/d", "/new", "/gone"]);
        assert!(
            !Outline::of_pointers(&["/a/b~1c".to_owned()], &Outline::UNKNOWN).at("/a/b~1c").unwrap().holds(&json!(""))
        );
    }
}
