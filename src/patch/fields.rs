//! The fields that a patch sets, and how to put back what was there. Nothing here does I/O.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kube::drift::compare::literal_differences;
use crate::kube::pointer;
use crate::kube::write::managers::{self, Fields};
use crate::kube::write::merge::alias_of;
use crate::kube::write::outline::digest;
use crate::object::{DIRECTIVE, item_key, items};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Step {
    Key(String),
    /// The item of a list in which `key` has the value `name`.
    Item {
        key: String,
        name: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Path(Vec<Step>);

/// A JSON pointer, with `name=NAME` for the item of a list.
impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) => out.write_str(&pointer::child("", key)),
            Step::Item { key, name } => write!(out, "/{key}={name}"),
        })
    }
}

impl Path {
    fn child(&self, step: Step) -> Self {
        Self([self.0.clone(), vec![step]].concat())
    }

    fn is_item(&self) -> bool {
        matches!(self.0.last(), Some(Step::Item { .. }))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }

    fn get<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |value, step| match step {
            Step::Key(key) => &value[key],
            Step::Item { key, name } => items(value).find(|item| item[key] == *name).unwrap_or(&Value::Null),
        })
    }

    /// Null removes the field.
    fn set(&self, object: &mut Value, value: Value) {
        if !value.is_null() || !self.get(object).is_null() {
            set(object, &self.0, value);
        }
    }

    /// The field managers that have set this field.
    pub fn writers(&self, live: &Value) -> Vec<String> {
        let has_it = |entry: &&Value| {
            let mut fields = Fields::of_entry(entry);
            for step in &self.0 {
                let below = match step {
                    Step::Key(key) => Some(fields.field(key)).filter(|below| below.exist()),
                    Step::Item { key, name } => {
                        fields.items().find(|(own, _)| own.is_of(&json!({key: name}))).map(|it| it.1)
                    }
                };
                // A value that counts as a whole has no record of its parts.
                let Some(below) = below else {
                    return fields.fields().next().is_none() && fields.items().next().is_none();
                };
                fields = below;
            }
            true
        };
        managers::entries(live).filter(has_it).filter_map(|entry| Some(entry["manager"].as_str()?.to_owned())).collect()
    }
}

fn set(place: &mut Value, steps: &[Step], value: Value) {
    let Some((step, deeper)) = steps.split_first() else { return *place = value };
    let is_removal = deeper.is_empty() && value.is_null();
    match (step, &mut *place) {
        (Step::Key(key), Value::Object(members)) if is_removal => {
            members.retain(|other, _| other != key && alias_of(key) != Some(other))
        }
        (Step::Key(key), Value::Object(members)) => set(members.entry(key).or_insert(Value::Null), deeper, value),
        (Step::Item { key, name }, Value::Array(items)) if is_removal => items.retain(|item| item[key] != *name),
        (Step::Item { key, name }, Value::Array(items)) => {
            let position = items.iter().position(|item| item[key] == *name).unwrap_or(items.len());
            items.extend((position == items.len()).then(|| json!({key: name})));
            set(&mut items[position], deeper, value);
        }
        (Step::Key(_), _) | (Step::Item { .. }, _) => {
            *place = if matches!(step, Step::Key(_)) { json!({}) } else { json!([]) };
            set(place, steps, value);
        }
    }
}

/// One field of a patch's text. An object as its value only asks that the map or the item exists.
#[derive(Clone, Debug)]
pub struct Setting {
    pub path: Path,
    value: Value,
}

/// What a patch asks of one object.
#[derive(Clone, Debug)]
pub struct Settings {
    pub all: Vec<Setting>,
    pub digest: String,
}

impl Settings {
    /// Lists whose items all have names are merged. Any other list is one value.
    pub fn of(body: &Value) -> Self {
        fn collect(value: &Value, path: Path, all: &mut Vec<Setting>) {
            let own_key = if let Some(Step::Item { key, .. }) = path.0.last() { Some(key) } else { None };
            match (value, value.as_array().and_then(|list| item_key(list))) {
                (Value::Object(members), _) if members.len() > usize::from(own_key.is_some()) => {
                    for (key, member) in members.iter().filter(|(key, _)| own_key != Some(key)) {
                        collect(member, path.child(Step::Key(key.clone())), all);
                    }
                }
                (Value::Array(items), Some(key)) => {
                    for item in items {
                        let name = item[key].as_str().unwrap_or_default().into();
                        collect(item, path.child(Step::Item { key: key.into(), name }), all);
                    }
                }
                _ => all.push(Setting { path, value: value.clone() }),
            }
        }
        let mut all = Vec::new();
        collect(body, Path::default(), &mut all);
        let says_which_object = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
        let is_empty_metadata = |it: &Setting| {
            it.path.0.len() == 2 && it.path.0[0] == Step::Key("metadata".into()) && it.value == json!({})
        };
        all.retain(|setting| {
            !says_which_object.contains(&setting.path.to_string().as_str()) && !is_empty_metadata(setting)
        });
        let content: Value = all.iter().map(|setting| json!([setting.path, setting.value])).collect();
        Self { all, digest: digest(&content, 16) }
    }

    /// A field that is set twice, by two items of the same name.
    pub fn repeated(&self) -> Option<&Path> {
        let mut seen = HashSet::new();
        self.all.iter().map(|setting| &setting.path).find(|path| !seen.insert(path.to_string()))
    }

    /// The field that has a `$patch` of kubectl or kustomize.
    pub fn directive(&self) -> Option<&Path> {
        let is_directive = |step: &Step| matches!(step, Step::Key(key) if key == DIRECTIVE);
        let has_it = |setting: &&Setting| {
            setting.path.0.iter().any(is_directive) || items(&setting.value).any(|item| item.get(DIRECTIVE).is_some())
        };
        self.all.iter().find(has_it).map(|setting| &setting.path)
    }

    pub fn apply_to(&self, object: &mut Value) {
        for Setting { path, value } in &self.all {
            if !value.is_object() || path.get(object).is_null() {
                path.set(object, value.clone());
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Field {
    path: Path,
    /// Null if it was not there.
    before: Value,
    /// In the cluster's own spelling.
    after: Value,
}

impl Field {
    fn is_in(&self, object: &Value) -> bool {
        let now = self.path.get(object);
        now.is_null() == self.after.is_null() && literal_differences(&self.after, now).is_empty()
    }
}

/// What a patch has done to one object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// Of the settings.
    pub digest: String,
    fields: Vec<Field>,
    /// The maps, lists and items that the patch has added, with the defaults that the cluster gave them.
    added: Vec<Field>,
}

/// `stored`, without what the cluster has added to `asked`.
fn in_shape_of(asked: &Value, stored: &Value) -> Value {
    match (asked, stored) {
        (Value::Object(asked), Value::Object(stored)) => {
            let shared =
                asked.iter().filter_map(|(key, asked)| Some((key.clone(), in_shape_of(asked, stored.get(key)?))));
            Value::Object(shared.collect())
        }
        (Value::Array(asked), Value::Array(stored)) if asked.len() == stored.len() => {
            asked.iter().zip(stored).map(|(asked, stored)| in_shape_of(asked, stored)).collect()
        }
        _ => stored.clone(),
    }
}

fn is_as_added(added: &Value, now: &Value) -> bool {
    literal_differences(added, now).is_empty()
}

/// What others have put into `now`, which a patch has added as `added`. Null if there is nothing.
fn without(now: &Value, added: &Value) -> Value {
    let rest: Value = match (now, added) {
        (Value::Object(now), Value::Object(_)) => {
            let rest = now.iter().map(|(key, member)| (key.clone(), without(member, &added[key])));
            Value::Object(rest.filter(|(_, member)| !member.is_null()).collect())
        }
        (Value::Array(now), Value::Array(added)) if item_key(added).is_some() => {
            now.iter().filter(|item| !added.iter().any(|own| is_as_added(own, item))).cloned().collect()
        }
        _ => return if now == added { Value::Null } else { now.clone() },
    };
    if rest == json!({}) || rest == json!([]) { Value::Null } else { rest }
}

/// The fields that the cluster has added because of the one at `path`, as it adds `rollingUpdate` beside its `type`.
fn defaults_beside(path: &Path, before: &Value, after: &Value) -> Vec<Path> {
    let parent = Path(path.0[..path.0.len().saturating_sub(1)].into());
    if parent.0.first().is_none_or(|first| *first == Step::Key("metadata".into())) {
        return Vec::new();
    }
    let keys = parent.get(after).as_object().into_iter().flat_map(|members| members.keys());
    keys.map(|key| parent.child(Step::Key(key.clone()))).filter(|it| it != path && it.get(before).is_null()).collect()
}

impl Changes {
    /// `after` is what the cluster makes of `before` with the settings.
    pub fn between(settings: &Settings, before: &Value, after: &Value) -> Self {
        let mut changes = Self { digest: settings.digest.clone(), ..Self::default() };
        for Setting { path, value } in &settings.all {
            let stored = in_shape_of(value, path.get(after));
            let earlier = if value.is_object() { stored.clone() } else { path.get(before).clone() };
            changes.fields.push(Field { path: path.clone(), before: earlier, after: stored });
            let containers = (1..path.0.len() + usize::from(value.is_object())).map(|end| Path(path.0[..end].into()));
            let new: Vec<_> = containers.filter(|container| container.get(before).is_null()).collect();
            let added = match new.first() {
                Some(outermost) => [outermost].into_iter().chain(new.iter().find(|it| it.is_item())).cloned().collect(),
                None => defaults_beside(path, before, after),
            };
            for path in added {
                if changes.added.iter().all(|added| added.path != path) {
                    changes.added.push(Field { before: Value::Null, after: path.get(after).clone(), path });
                }
            }
        }
        changes
    }

    /// The fields that someone has changed since.
    pub fn lost(&self, object: &Value) -> Vec<&Path> {
        self.fields.iter().filter(|field| !field.is_in(object)).map(|field| &field.path).collect()
    }

    /// A field that someone else has changed since stays as it is, and so does all of an added item that has one.
    pub fn undo(&self, object: &mut Value) {
        let (own_items, taken_items): (Vec<_>, Vec<_>) =
            self.added.iter().filter(|added| added.path.is_item()).partition(|item| item.is_in(object));
        own_items.iter().for_each(|item| item.path.set(object, Value::Null));
        for field in self.fields.iter().filter(|field| field.before != field.after) {
            if field.is_in(object) && !taken_items.iter().any(|item| item.path.overlaps(&field.path)) {
                field.path.set(object, field.before.clone());
            }
        }
        for Field { path, after, .. } in self.added.iter().filter(|added| !added.path.is_item()) {
            path.set(object, without(path.get(object), after));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml(text: &str) -> Value {
        serde_norway::from_str(text).unwrap()
    }

    /// `server` stands for the cluster's defaults, and `owner` for a later edit.
    fn undone(before: &str, patch: &str, server: fn(&mut Value), owner: fn(&mut Value)) -> Value {
        let (settings, mut object) = (Settings::of(&yaml(patch)), yaml(before));
        settings.apply_to(&mut object);
        server(&mut object);
        let changes = Changes::between(&settings, &yaml(before), &object);
        owner(&mut object);
        changes.undo(&mut object);
        object
    }

    #[test]
    fn an_added_item_that_its_owner_has_taken_over_stays_whole() {
        let patch = "env: [{name: A, value: '1', more: x}]";
        let take = |object: &mut Value| object["env"][0]["value"] = json!("2");
        for before in ["{}", "env: []"] {
            assert_eq!(undone(before, patch, |_| {}, take), yaml("env: [{name: A, value: '2', more: x}]"));
        }
    }

    #[test]
    fn undoing_removes_what_the_cluster_has_derived_from_a_field() {
        let before = "spec: {strategy: {type: Recreate}}";
        let default = |object: &mut Value| {
            object["spec"]["strategy"]["rollingUpdate"] = json!({"maxSurge": 1});
            object["spec"]["serviceAccount"] = json!("a");
        };
        let patch = "spec: {strategy: {type: RollingUpdate}, serviceAccountName: a}";
        assert_eq!(undone(before, patch, default, |_| {}), yaml(before));
    }

    #[test]
    fn mounts_are_merged_by_their_path_and_other_repeated_items_are_found() {
        let mut object = yaml("mounts: [{name: v, mountPath: /data}]");
        Settings::of(&yaml("mounts: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]")).apply_to(&mut object);
        assert_eq!(Vec::from_iter(items(&object["mounts"]).map(|it| &it["mountPath"])), ["/data", "/a", "/b"]);
        let twice = Settings::of(&yaml("env: [{name: A, value: a}, {name: A, value: b}]"));
        assert_eq!(twice.repeated().unwrap().to_string(), "/env/name=A/value");
    }

    #[test]
    fn a_directive_of_kubectl_is_found_wherever_it_stands() {
        let found = |text: &str| Settings::of(&yaml(text)).directive().map(ToString::to_string);
        assert_eq!(found("env: [{name: A, $patch: delete}]").unwrap(), "/env/name=A/$patch");
        assert_eq!(found("ports: [{port: 1}, {$patch: replace}]").unwrap(), "/ports");
        assert_eq!(found("env: [{name: A, value: $patch}]"), None);
    }

    #[test]
    fn undoing_gives_the_earlier_object_with_what_others_have_done_since() {
        let before = yaml("{a: 1, gone: 1, list: [1], pods: [{name: app, image: old}]}");
        let settings = Settings::of(&yaml(
            "{a: 2, gone: null, list: [2], labels: {x: y}, probe: {path: /}, keys: [{name: k}], \
             pods: [{name: app, image: new}, {name: side, image: s}]}",
        ));
        let mut object = before.clone();
        settings.apply_to(&mut object);
        assert_eq!(object["pods"], yaml("[{name: app, image: new}, {name: side, image: s}]"));
        (object["probe"]["period"], object["pods"][1]["policy"]) = (json!(10), json!("Always"));
        let changes = Changes::between(&settings, &before, &object);
        assert!(changes.lost(&object).is_empty() && object.get("gone").is_none());

        let mut untouched = object.clone();
        changes.undo(&mut untouched);
        assert_eq!(untouched, before);

        (object["a"], object["labels"]["theirs"]) = (json!(3), json!("z"));
        assert_eq!(changes.lost(&object).iter().map(ToString::to_string).collect::<Vec<_>>(), ["/a"]);
        changes.undo(&mut object);
        assert_eq!(object, yaml("{a: 3, gone: 1, list: [1], labels: {theirs: z}, pods: [{name: app, image: old}]}"));
    }
}
