//! Fields of a release's objects that the cluster has dropped, because it does not know them.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::values::Values;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    Item(usize),
}

/// A place in an object, as in `spec.containers[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Vec<Step>);

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) if position == 0 => out.write_str(key),
            Step::Key(key) => write!(out, ".{key}"),
            Step::Item(index) => write!(out, "[{index}]"),
        })
    }
}

impl FieldPath {
    fn parse(text: &str) -> Self {
        let step = |part: &str| match part.strip_suffix(']').map(str::parse) {
            Some(Ok(index)) => Step::Item(index),
            _ => Step::Key(part.to_owned()),
        };
        Self(text.split(['.', '[']).map(step).collect())
    }

    fn with(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn is_in(&self, object: &Value) -> bool {
        let found = self.0.iter().try_fold(object, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Item(index) => value.get(index),
        });
        found.is_some()
    }

    /// Whether the OpenAPI schema of a CRD has this field.
    pub fn is_in_schema(&self, schema: &Value) -> bool {
        let found = self.0.iter().try_fold(schema, |schema, step| match step {
            Step::Key(key) => schema["properties"].get(key).or_else(|| schema.get("additionalProperties")),
            Step::Item(_) => schema.get("items"),
        });
        found.is_some()
    }

    /// Whether the field's name is a key anywhere in `values`.
    pub fn is_named_in(&self, values: &Values) -> bool {
        fn has_key(value: &Value, name: &str) -> bool {
            match value {
                Value::Object(members) => members.iter().any(|(key, member)| key == name || has_key(member, name)),
                Value::Array(items) => items.iter().any(|item| has_key(item, name)),
                _ => false,
            }
        }
        let Some(Step::Key(name)) = self.0.last() else { return false };
        values.members().iter().any(|(key, member)| key == name || has_key(member, name))
    }

    /// Adds this field of `object` to a merge patch. Such a patch can only replace a whole list.
    pub fn add_to_patch(&self, object: &Value, patch: &mut Value) {
        let (mut source, mut target) = (object, patch);
        for step in &self.0 {
            let Step::Key(key) = step else { break };
            (source, target) = (&source[key], &mut target[key]);
        }
        *target = source.clone();
    }
}

/// The fields of which Kubernetes has warned Helm. The warnings do not name their objects.
pub fn unknown_in_log(log: &str) -> BTreeSet<FieldPath> {
    // The chart's notes follow the summary.
    let before_summary = log.lines().take_while(|line| !line.starts_with("NAME: "));
    let field = |line: &str| {
        let quoted = line.split_once("unknown field ")?.1.trim_start_matches('\\').strip_prefix('"')?;
        Some(FieldPath::parse(quoted.split(['"', '\\']).next()?))
    };
    before_summary.filter(|line| !line.starts_with("helm ")).filter_map(field).collect()
}

/// The outermost fields of a custom resource's text that `live` lacks.
pub fn missing(wanted: &Value, live: &Value) -> Vec<FieldPath> {
    fn collect(wanted: &Value, live: &Value, at: &FieldPath, found: &mut Vec<FieldPath>) {
        match (wanted, live) {
            (Value::Object(members), Value::Object(present)) => {
                let is_content = |key: &str| !at.0.is_empty() || !matches!(key, "metadata" | "status");
                for (key, member) in members.iter().filter(|(key, member)| is_content(key) && !member.is_null()) {
                    let path = at.with(Step::Key(key.clone()));
                    match present.get(key) {
                        Some(present) => collect(member, present, &path, found),
                        None => found.push(path),
                    }
                }
            }
            (Value::Array(items), Value::Array(present)) if items.len() == present.len() => {
                for (index, (item, present)) in items.iter().zip(present).enumerate() {
                    collect(item, present, &at.with(Step::Item(index)), found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(wanted, live, &FieldPath::default(), &mut found);
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_warnings_of_helm_3_and_4_are_read_and_the_notes_are_not() {
        let log = "W1231 05:46:09 15 warnings.go:70] unknown field \"spec.a[1].b\"\r\n\
                   I1231 05:46:09 15 warnings.go:107] \"Warning: unknown field \\\"spec.c\\\"\"\r\n\
                   NAME: web\r\nNOTES:\r\nunknown field \"spec.d\"";
        assert_eq!(Vec::from_iter(unknown_in_log(log).iter().map(ToString::to_string)), ["spec.a[1].b", "spec.c"]);
    }

    #[test]
    fn a_missing_field_is_found_and_patched_with_its_whole_list() {
        let wanted =
            json!({"status": {"a": 1}, "spec": {"new": {"a": 1}, "none": null, "old": 1, "list": [{"a": 1, "b": 2}]}});
        let found = missing(&wanted, &json!({"spec": {"old": 2, "list": [{"a": 1}]}}));
        let mut patch = Value::Null;
        found.iter().for_each(|path| path.add_to_patch(&wanted, &mut patch));
        assert_eq!(patch, json!({"spec": {"new": {"a": 1}, "list": [{"a": 1, "b": 2}]}}));

        let item = FieldPath::parse("spec.list[0].b");
        assert!(found.contains(&item) && item.is_in(&wanted) && !FieldPath::parse("spec.list[1].b").is_in(&wanted));
        let schema = json!({"properties": {"spec": {"properties": {"list": {"items": {"properties": {"b": {}}}}}}}});
        assert!(item.is_in_schema(&schema) && !FieldPath::parse("spec.new").is_in_schema(&schema));
        let values = |text| serde_norway::from_str::<Values>(text).unwrap();
        assert!(item.is_named_in(&values("a: [{b: 1}]")) && !item.is_named_in(&values("a: b")));
    }
}
