//! Finding objects by name in constant time, as [`ObjectRef::is_same_as`] compares them.

use std::collections::{BTreeMap, HashMap};

use super::ObjectRef;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Name {
    group: String,
    kind: String,
    name: String,
}

impl Name {
    fn of(object: &ObjectRef) -> Self {
        Self { group: object.group().to_owned(), kind: object.kind.clone(), name: object.name.clone() }
    }
}

/// The inner maps are by namespace.
#[derive(Debug)]
pub struct ObjectMap<T>(HashMap<Name, BTreeMap<String, T>>);

pub type ObjectSet = ObjectMap<()>;

impl<T> Default for ObjectMap<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ObjectMap<T> {
    pub fn insert(&mut self, object: &ObjectRef, value: T) {
        self.0.entry(Name::of(object)).or_default().insert(object.namespace.clone(), value);
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&T> {
        let by_namespace = self.0.get(&Name::of(object))?;
        by_namespace.get(namespace_for(by_namespace, object)?)
    }

    pub fn remove(&mut self, object: &ObjectRef) -> Option<T> {
        let by_namespace = self.0.get_mut(&Name::of(object))?;
        let namespace = namespace_for(by_namespace, object)?.clone();
        by_namespace.remove(&namespace)
    }

    pub fn contains(&self, object: &ObjectRef) -> bool {
        self.get(object).is_some()
    }
}

/// An empty namespace, on either side, fits any other.
fn namespace_for<'a, T>(by_namespace: &'a BTreeMap<String, T>, object: &ObjectRef) -> Option<&'a String> {
    let exact = by_namespace.get_key_value(&object.namespace).map(|(namespace, _)| namespace);
    exact.or_else(|| by_namespace.keys().next().filter(|first| first.is_empty() || object.namespace.is_empty()))
}

impl<T> FromIterator<(ObjectRef, T)> for ObjectMap<T> {
    fn from_iter<Entries: IntoIterator<Item = (ObjectRef, T)>>(entries: Entries) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(object, value)| map.insert(&object, value));
        map
    }
}

impl FromIterator<ObjectRef> for ObjectSet {
    fn from_iter<Objects: IntoIterator<Item = ObjectRef>>(objects: Objects) -> Self {
        objects.into_iter().map(|object| (object, ())).collect()
    }
}

impl ObjectSet {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a ObjectRef>) -> Self {
        let mut set = Self::default();
        objects.into_iter().for_each(|object| set.insert(object, ()));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_search_would_find() {
        let places = [("a.io/v1", ""), ("a.io/v2", "one"), ("a.io/v1", "two"), ("b.io/v1", "one")];
        let all = places.map(|(api_version, namespace)| ObjectRef::new(api_version, "Cog", namespace, "cog"));
        for chosen in (0..all.len()).flat_map(|start| (start..=all.len()).map(move |end| start..end)) {
            let set = ObjectSet::of(&all[chosen.clone()]);
            for object in &all {
                let is_found = all[chosen.clone()].iter().any(|other| other.is_same_as(object));
                assert_eq!(set.contains(object), is_found, "{object:?} in {chosen:?}");
            }
        }
    }
}
