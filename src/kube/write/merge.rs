//! An object as it is to be: with all that its text has, without what has left the text, and with the rest as it is.

use serde_json::{Map, Value};

use super::managers::{Fields, ItemKey, Managers, is_open_map};
use super::outline::Outline;
use crate::kube::pointer;

pub struct Merged {
    pub object: Value,
    /// The fields that have left the text, by their place in the live object.
    pub removed: Vec<String>,
    /// Someone else has written one of those too, so a server-side apply would keep it.
    pub is_beyond_apply: bool,
}

/// What is known of one place in the object.
#[derive(Clone, Copy)]
struct Place<'a> {
    before: Option<&'a Outline>,
    ours: Fields<'a>,
    theirs: Fields<'a>,
}

impl Place<'_> {
    fn field(self, name: &str) -> Self {
        let before = self.before.and_then(|before| before.get(name));
        Self { before, ours: self.ours.field(name), theirs: self.theirs.field(name) }
    }

    fn item(self, key: &ItemKey) -> Self {
        let has_key = |item: &&Outline| key.fits(|name, value| Some(item.get(name)?.holds(value)));
        let before = self.before.and_then(|before| before.items().iter().find(has_key));
        Self { before, ours: self.ours.item(key), theirs: self.theirs.item(key) }
    }

    fn member(self, value: &Value) -> Self {
        let before = self.before.and_then(|before| before.items().iter().find(|member| member.holds(value)));
        Self { before, ours: self.ours.member(value), theirs: self.theirs.member(value) }
    }

    /// An apply that was killed has recorded its fields only in the cluster.
    fn was_in_text(self) -> bool {
        self.before.is_some() || self.ours.exist()
    }
}

/// The old name of a field. Kubernetes fills it in, and restores the field from it.
pub fn alias_of(name: &str) -> Option<&'static str> {
    (name == "serviceAccountName").then_some("serviceAccount")
}

pub fn merge(text: &Value, live: &Value, before: Option<&Outline>, managers: &Managers) -> Merged {
    let mut merged = Merged { object: Value::Null, removed: Vec::new(), is_beyond_apply: false };
    merged.object = merged.value(text, live, Place { before, ours: managers.ours(), theirs: managers.theirs() }, "");
    merged
}

impl Merged {
    fn value(&mut self, text: &Value, live: &Value, place: Place<'_>, field: &str) -> Value {
        match (text, live) {
            (Value::Object(text), Value::Object(live)) => self.map(text, live, place, field).into(),
            (Value::Array(text), Value::Array(live)) => self.list(text, live, place, field).into(),
            _ => text.clone(),
        }
    }

    fn remove(&mut self, place: Place<'_>, field: String) {
        self.is_beyond_apply |= place.theirs.exist() || !place.ours.exist();
        self.removed.push(field);
    }

    fn map(
        &mut self,
        text: &Map<String, Value>,
        live: &Map<String, Value>,
        place: Place<'_>,
        field: &str,
    ) -> Map<String, Value> {
        let mut merged = Map::new();
        for (name, value) in live.iter().filter(|(name, _)| text.get(*name).is_none_or(Value::is_null)) {
            let (place, field) = (place.field(name), pointer::child(field, name));
            match value {
                _ if !place.was_in_text() || value.is_null() => _ = merged.insert(name.clone(), value.clone()),
                Value::Object(members) if is_open_map(name) => {
                    merged.insert(name.clone(), self.map(&Map::new(), members, place, &field).into());
                }
                _ => self.remove(place, field),
            }
        }
        let gone = live.keys().filter(|name| !merged.contains_key(*name) && text.get(*name).is_none_or(Value::is_null));
        for alias in Vec::from_iter(gone.filter_map(|name| alias_of(name))) {
            self.is_beyond_apply |= merged.remove(alias).is_some();
        }
        for (name, value) in text.iter().filter(|(_, value)| !value.is_null()) {
            let live = live.get(name).unwrap_or(&Value::Null);
            merged.insert(name.clone(), self.value(value, live, place.field(name), &pointer::child(field, name)));
        }
        merged
    }

    /// The text's items in their order. Each item of someone else stays behind the one that it follows now.
    fn list(&mut self, text: &[Value], live: &[Value], place: Place<'_>, field: &str) -> Vec<Value> {
        let sample = place.ours.items().chain(place.theirs.items()).map(|(key, _)| key).next();
        if sample.is_none() && !place.ours.is_set() && !place.theirs.is_set() {
            return text.to_vec();
        }
        let mut own = text.to_vec();
        // The first is for the items before all of the text's.
        let mut followers = vec![Vec::new(); text.len() + 1];
        let (mut is_taken, mut latest) = (vec![false; text.len()], 0);
        for (index, item) in live.iter().enumerate() {
            let key = sample.as_ref().map(|sample| sample.for_item(item)).filter(|key| !key.is_empty());
            let is_it = |other: &Value| key.as_ref().map_or(other == item, |key| key.is_of(other));
            let (place, field) =
                (key.as_ref().map_or_else(|| place.member(item), |key| place.item(key)), format!("{field}/{index}"));
            match (0..text.len()).find(|position| !is_taken[*position] && is_it(&text[*position])) {
                Some(position) => {
                    own[position] = self.value(&text[position], item, place, &field);
                    (is_taken[position], latest) = (true, position + 1);
                }
                None if place.was_in_text() || text.iter().any(is_it) => self.remove(place, field),
                None => followers[latest].push(item.clone()),
            }
        }
        let own = std::iter::once(None).chain(own.into_iter().map(Some));
        own.zip(followers).flat_map(|(item, followers)| item.into_iter().chain(followers)).collect()
    }
}

/// The JSON merge patch that turns `live` into `wanted`. It applies only to that version of the object.
pub fn conditional_patch(live: &Value, wanted: &Value) -> Value {
    let mut patch = difference(live, wanted);
    for condition in ["uid", "resourceVersion"] {
        patch["metadata"][condition] = live["metadata"][condition].clone();
    }
    patch
}

pub fn difference(live: &Value, wanted: &Value) -> Value {
    let (Value::Object(live), Value::Object(wanted)) = (live, wanted) else { return wanted.clone() };
    let removed = live.keys().filter(|name| !wanted.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = wanted.iter().filter(|(name, value)| live.get(*name) != Some(value));
    let changed =
        changed.map(|(name, value)| (name.clone(), difference(live.get(name).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml(text: &str) -> Value {
        serde_norway::from_str(text).unwrap()
    }

    /// `ours` and `theirs` are the fields of each side.
    fn merged(before: &str, text: &str, live: &str, [ours, theirs]: [&str; 2]) -> Merged {
        let entries = format!("[{{manager: us, operation: Apply, fieldsV1: {ours}}}, {{fieldsV1: {theirs}}}]");
        let managers = Managers::of(&yaml(&format!("metadata: {{managedFields: {entries}}}")), "us");
        merge(&yaml(text), &yaml(live), Some(&Outline::of(&yaml(before))), &managers)
    }

    #[test]
    fn what_has_left_the_text_goes_and_what_was_never_in_it_stays() {
        let live = "{labels: {old: a, theirs: b}, probe: {path: /, period: 10}, killed: 1, default: 1}";
        let result = merged("{labels: {old: a}, probe: {path: /}}", "{new: 1}", live, ["{'f:killed': {}}", "{}"]);
        assert_eq!(result.object, yaml("{labels: {theirs: b}, default: 1, new: 1}"));
        assert!(result.is_beyond_apply);
        assert!(!merged("{a: 1}", "{}", "{a: 1}", ["{'f:a': {}}", "{'f:b': {}}"]).is_beyond_apply);
        assert!(merged("{a: 1}", "{}", "{a: 1}", ["{'f:a': {}}", "{'f:a': {}}"]).is_beyond_apply);
    }

    #[test]
    fn a_service_account_goes_under_both_its_names() {
        let live = "{serviceAccountName: a, serviceAccount: a}";
        let result = merged("{serviceAccountName: a}", "{}", live, ["{'f:serviceAccountName': {}}", "{}"]);
        assert_eq!((result.object, result.is_beyond_apply), (yaml("{}"), true));
    }

    #[test]
    fn items_are_known_by_the_keys_that_the_cluster_uses() {
        let keyed = r#"{'f:l': {'k:{"port":9,"protocol":"TCP"}': {}}}"#;
        let live = "l: [{port: 1, protocol: TCP, node: 7}, {port: 1, protocol: UDP}, {port: 2, protocol: TCP}]";
        let result = merged("l: [{port: 1}, {port: 2}]", "l: [{port: 3}, {port: 1}]", live, ["{}", keyed]);
        assert_eq!(result.object, yaml("l: [{port: 3}, {port: 1, protocol: TCP, node: 7}, {port: 1, protocol: UDP}]"));
        assert_eq!(result.removed, ["/l/2"]);
        let set = r#"{'f:l': {'v:"theirs"': {}}}"#;
        assert_eq!(merged("l: [old]", "l: [new]", "l: [theirs, old]", ["{}", set]).object, yaml("l: [theirs, new]"));
        assert_eq!(merged("l: [a]", "l: [a]", "l: [a, b]", ["{}", "{'f:l': {}}"]).object, yaml("l: [a]"));
    }

    #[test]
    fn a_repeated_item_is_there_as_often_as_in_the_text() {
        let keyed = [r#"{'f:env': {'k:{"name":"A"}': {}}}"#, "{}"];
        let (once, twice) = ("env: [{name: A, value: a}]", "env: [{name: A, value: a}, {name: A, value: b}]");
        assert_eq!(merged(once, twice, once, keyed).object, yaml(twice));
        assert_eq!(merged(twice, once, twice, keyed).object, yaml(once));
    }
}
