//! One entry of an app's `patches`.

use serde::Serialize;
use serde_json::{Map, Value};

use super::yaml::{self, Problem, YamlError};
use crate::object::{DIRECTIVE, ObjectRef, item_key};

#[derive(Debug, thiserror::Error)]
pub enum BadPatch {
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error("it is not a JSON Patch, in which each item has `op` and `path`: {0}")]
    Operations(serde_json::Error),
    #[error("it changes nothing; give a map to merge, or a list that is a JSON Patch")]
    Empty,
    #[error("the only `$patch` is `delete`, on an item of a list whose items have a `name`; use a JSON Patch instead")]
    Directive,
    #[error("it has `op` and `path`, like one operation of a JSON Patch; put it into a list")]
    LoneOperation,
}

/// Why a patch does not fit an object.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("{0}. Correct its `path`, and write a `/` inside a key as `~1`")]
    Operation(#[from] json_patch::PatchError),
    #[error(
        "the items of one of its lists have no `{0}`, so they would replace all those of the object. Give each item its \
         `{0}`, or use a JSON Patch"
    )]
    UnnamedItems(&'static str),
    #[error("it has no item {0} for `$patch: delete`. Correct the name")]
    NothingToDelete(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Edit {
    Merge(Value),
    Operations(json_patch::Patch),
}

impl std::str::FromStr for Edit {
    type Err = BadPatch;

    fn from_str(text: &str) -> Result<Self, BadPatch> {
        yaml::refuse_blank_values(text)?;
        let edit = match yaml::parse(text) {
            Err(YamlError { problem: Problem::NotAMap, .. }) => {
                let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| line.trim_end() != "---");
                let nested = yaml::parse(&lines.fold("list:".to_owned(), |all, line| all + "\n " + line))?;
                let list = nested.members().get("list").cloned().unwrap_or_default();
                Self::Operations(serde_json::from_value(list).map_err(BadPatch::Operations)?)
            }
            map => Self::Merge(map?.members().clone().into()),
        };
        match &edit {
            Self::Merge(Value::Object(members)) if members.is_empty() => Err(BadPatch::Empty),
            Self::Operations(operations) if operations.is_empty() => Err(BadPatch::Empty),
            Self::Merge(patch) if has_other_directive(patch) => Err(BadPatch::Directive),
            Self::Merge(patch) if patch["op"].is_string() && patch["path"].is_string() => Err(BadPatch::LoneOperation),
            _ => Ok(edit),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectPatch {
    pub kind: String,
    /// `None` for every object of the kind.
    pub name: Option<String>,
    pub edit: Edit,
}

impl ObjectPatch {
    pub fn matches(&self, object: &ObjectRef) -> bool {
        self.kind == object.kind && self.name.as_ref().is_none_or(|name| *name == object.name)
    }

    pub fn apply_to(&self, object: &mut Value) -> Result<(), Misfit> {
        match &self.edit {
            Edit::Merge(patch) => merge(object, patch)?,
            Edit::Operations(operations) => json_patch::patch(object, operations)?,
        }
        Ok(())
    }

    /// A value that has, as keys, the names of all the fields that this patch sets.
    pub fn fields(&self) -> Value {
        let Edit::Operations(operations) = &self.edit else { return serde_json::json!(self.edit) };
        let named = |operation: &json_patch::PatchOperation| {
            let keys = operation.path().tokens().map(|key| (key.decoded().into_owned(), serde_json::json!(operation)));
            Value::Object(keys.collect())
        };
        operations.iter().map(named).collect()
    }
}

fn has_other_directive(patch: &Value) -> bool {
    match patch {
        Value::Object(members) => members.contains_key(DIRECTIVE) || members.values().any(has_other_directive),
        Value::Array(items) => {
            let is_deletion = |item: &Value| item[DIRECTIVE] == "delete" && item_key(items).is_some();
            items.iter().any(|item| !is_deletion(item) && has_other_directive(item))
        }
        _ => false,
    }
}

fn merge(place: &mut Value, patch: &Value) -> Result<(), Misfit> {
    match (patch, patch.as_array().and_then(|items| item_key(items))) {
        (Value::Object(patch), _) => {
            let mut members = if let Value::Object(members) = place.take() { members } else { Map::new() };
            for (key, value) in patch {
                if value.is_null() {
                    members.remove(key);
                } else {
                    merge(members.entry(key).or_insert(Value::Null), value)?;
                }
            }
            *place = members.into();
        }
        (Value::Array(patch), Some(key)) => {
            let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
            for wanted in patch {
                if wanted[DIRECTIVE] == "delete" {
                    if items.extract_if(.., |item| item[key] == wanted[key]).count() == 0 {
                        return Err(Misfit::NothingToDelete(wanted[key].to_string()));
                    }
                } else if let Some(item) = items.iter_mut().find(|item| item[key] == wanted[key]) {
                    merge(item, wanted)?;
                } else {
                    items.push(wanted.clone());
                }
            }
            *place = items.into();
        }
        (Value::Array(items), None) if !items.is_empty() => match place.as_array().and_then(|own| item_key(own)) {
            Some(key) => return Err(Misfit::UnnamedItems(key)),
            None => *place = patch.clone(),
        },
        _ => *place = patch.clone(),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Value {
        serde_norway::from_str(text).unwrap()
    }

    fn patched(object: &str, text: &str) -> Value {
        let (mut object, edit) = (value(object), text.parse().unwrap());
        ObjectPatch { kind: String::new(), name: None, edit }.apply_to(&mut object).unwrap();
        object
    }

    #[test]
    fn a_map_is_merged_with_items_matched_by_name() {
        let object = "{a: 1, args: [x], c: [{name: app, image: i}, {name: old}]}";
        let patch = "{a: null, args: [z], c: [{name: app, tty: true}, {name: old, $patch: delete}, {name: new}]}";
        assert_eq!(patched(object, patch), value("{args: [z], c: [{name: app, image: i, tty: true}, {name: new}]}"));
    }

    #[test]
    fn a_slip_in_a_list_drops_no_item() {
        let merged = |patch: &str| merge(&mut value("ports: [{name: web, port: 80}, {name: metrics}]"), &value(patch));
        assert!(matches!(merged("ports: [{port: 80}]"), Err(Misfit::UnnamedItems("name"))));
        assert!(matches!(merged("ports: [{name: wbe, $patch: delete}]"), Err(Misfit::NothingToDelete(_))));
        assert!(matches!("{op: remove, path: /a}".parse::<Edit>(), Err(BadPatch::LoneOperation)));
        assert!(matches!("spec:\n  ports:\n".parse::<Edit>(), Err(BadPatch::Yaml(_))));
    }

    #[test]
    fn a_list_is_a_json_patch_however_it_is_written() {
        for text in
            ["---\r\n- op: add\r\n  path: /args/-\r\n  value: z\r\n", r#"[{"op":"add","path":"/args/-","value":"z"}]"#]
        {
            assert_eq!(patched("args: [x]", text), value("args: [x, z]"));
        }
        for text in [
            "",
            "[]",
            "# nothing",
            "word",
            "a: [{port: 1, $patch: delete}]",
            "a: {$patch: replace}",
            "- op: put\n  path: /a",
        ] {
            assert!(text.parse::<Edit>().is_err(), "{text}");
        }
    }
}
