//! Chart values as a tree: merging, key paths and comparison by meaning.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// The keys that lead to a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyPath(pub Vec<String>);

pub type KeyPaths = BTreeSet<KeyPath>;

impl KeyPath {
    /// For paths whose keys hold no dot.
    pub fn dotted(text: &str) -> Self {
        Self(text.split('.').map(str::to_owned).collect())
    }

    pub fn child(&self, key: &str) -> Self {
        Self(self.0.iter().cloned().chain([key.to_owned()]).collect())
    }

    /// Whether this is one of `paths`, or lies above or below one.
    pub fn overlaps(&self, paths: &KeyPaths) -> bool {
        let below = (1..self.0.len()).any(|length| paths.contains(&Self(self.0[..length].to_vec())));
        below || paths.range(self..).next().is_some_and(|next| next.0.starts_with(&self.0))
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.join("."))
    }
}

/// A values map. Numbers are kept as Helm keeps them, so `==` compares by meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Values(Map<String, Value>);

/// A number as it is after Helm has passed it through a 64-bit float.
pub(super) fn number(float: f64) -> Value {
    let whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    if whole { Value::from(float as i64) } else { Value::from(float) }
}

fn normalise(value: &mut Value) {
    match value {
        Value::Number(raw) => *value = raw.as_f64().map_or(Value::Null, number),
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(members) => members.values_mut().for_each(normalise),
        _ => {}
    }
}

impl From<Map<String, Value>> for Values {
    fn from(mut members: Map<String, Value>) -> Self {
        members.values_mut().for_each(normalise);
        Self(members)
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        super::or_default::<D, Map<String, Value>>(from).map(Self::from)
    }
}

impl Values {
    pub fn members(&self) -> &Map<String, Value> {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Merges deeply; `later` wins.
    pub fn merged(mut self, later: &Self) -> Self {
        fn merge(into: &mut Map<String, Value>, later: &Map<String, Value>) {
            for (key, value) in later {
                match (into.get_mut(key), value) {
                    (Some(Value::Object(into)), Value::Object(later)) => merge(into, later),
                    _ => drop(into.insert(key.clone(), value.clone())),
                }
            }
        }
        merge(&mut self.0, &later.0);
        self
    }

    /// Every scalar, list and empty map, with its path.
    pub fn leaves(&self) -> Vec<(KeyPath, &Value)> {
        fn walk<'a>(members: &'a Map<String, Value>, path: &mut Vec<String>, found: &mut Vec<(KeyPath, &'a Value)>) {
            for (key, value) in members {
                path.push(key.clone());
                match value {
                    Value::Object(inner) if !inner.is_empty() => walk(inner, path, found),
                    _ => found.push((KeyPath(path.clone()), value)),
                }
                path.pop();
            }
        }
        let mut found = Vec::new();
        walk(&self.0, &mut Vec::new(), &mut found);
        found
    }

    pub fn paths(&self) -> KeyPaths {
        self.leaves().into_iter().map(|(path, _)| path).collect()
    }

    /// The paths that hold data. An empty map merges into its surroundings and so holds none.
    pub fn data_paths(&self) -> KeyPaths {
        self.leaves().into_iter().filter(|(_, value)| !value.is_object()).map(|(path, _)| path).collect()
    }

    pub fn get(&self, path: &KeyPath) -> Option<&Value> {
        let (first, rest) = path.0.split_first()?;
        rest.iter().try_fold(self.0.get(first)?, |value, key| value.get(key))
    }

    /// Sets `path`, replacing whatever is in the way.
    pub fn set(&mut self, path: &KeyPath, mut value: Value) {
        let Some((first, rest)) = path.0.split_first() else { return };
        let mut slot = self.0.entry(first).or_insert(Value::Null);
        for key in rest {
            if !slot.is_object() {
                *slot = Value::Object(Map::new());
            }
            slot = &mut slot[key];
        }
        normalise(&mut value);
        *slot = value;
    }

    /// Removes `path`, and the maps that this leaves empty.
    pub fn remove(&mut self, path: &KeyPath) {
        fn remove(members: &mut Map<String, Value>, keys: &[String]) -> bool {
            let Some((first, rest)) = keys.split_first() else { return false };
            let emptied = match members.get_mut(first) {
                Some(_) if rest.is_empty() => true,
                Some(Value::Object(inner)) => remove(inner, rest) && inner.is_empty(),
                _ => false,
            };
            emptied && members.remove(first).is_some()
        }
        remove(&mut self.0, &path.0);
    }

    /// The leaves whose path `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&KeyPath) -> bool) -> Self {
        let mut kept = Self::default();
        for (path, value) in self.leaves().into_iter().filter(|(path, _)| keep(path)) {
            kept.set(&path, value.clone());
        }
        kept
    }

    /// The length of the JSON that Rancher stores.
    pub fn size(&self) -> usize {
        serde_json::to_vec(&self.0).map_or(usize::MAX, |json| json.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(json: &str) -> Values {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn merges_maps_and_replaces_everything_else() {
        let merged = values(r#"{"a":{"b":1,"c":[1]},"d":{"e":1}}"#).merged(&values(r#"{"a":{"c":[2.0]},"d":null}"#));
        assert_eq!(merged, values(r#"{"a":{"b":1,"c":[2]},"d":null}"#));
    }

    #[test]
    fn removing_prunes_only_what_it_emptied() {
        let mut tree = values(r#"{"a":{"b":{"c":1}},"d":{}}"#);
        tree.remove(&KeyPath::dotted("a.b.c"));
        tree.remove(&KeyPath::dotted("d.absent"));
        assert_eq!(tree, values(r#"{"d":{}}"#));
    }

    #[test]
    fn paths_overlap_above_and_below() {
        let paths = KeyPaths::from([KeyPath::dotted("a.b"), KeyPath::dotted("z")]);
        for (path, overlaps) in [("a", true), ("a.b", true), ("a.b.c", true), ("a.c", false), ("y", false)] {
            assert_eq!(KeyPath::dotted(path).overlaps(&paths), overlaps, "{path}");
        }
    }
}
