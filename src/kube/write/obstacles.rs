//! Removing what a default or someone's edit has put in the way of a text, such as a `value` beside its `valueFrom`.
//!
//! Which fields exclude each other is in no schema. So the cluster's refusal says where to look.

use serde_json::Value;

const FAULTS: [&str; 4] = [": Forbidden", ": Duplicate value", ": Invalid value", ": Required value"];

/// Takes one obstacle out of `object`, and never anything of `text`. Tells whether it found one.
pub fn remove_one(object: &mut Value, text: &Value, refusal: &str) -> bool {
    let mut ends: Vec<_> = FAULTS.iter().flat_map(|fault| refusal.match_indices(fault)).map(|(end, _)| end).collect();
    ends.sort_unstable();
    ends.into_iter().any(|end| {
        let field = refusal[..end].rsplit(' ').next().unwrap_or_default();
        let keys: Vec<_> = field.split(['.', '[', ']']).filter(|key| !key.is_empty()).collect();
        remove_at(object, text, &keys, "")
    })
}

/// `name` is the key under which `object` stands.
fn remove_at(object: &mut Value, text: &Value, keys: &[&str], name: &str) -> bool {
    match (object, keys) {
        (_, []) => false,
        (_, _) if text.is_null() => false,
        (Value::Object(members), [refused]) => {
            if text[refused].is_null() {
                return members.remove(*refused).is_some();
            }
            // The text's own field is refused because of one beside it. A `spec` has too many that are not at fault.
            let count = members.len();
            members.retain(|key, value| {
                !text[key].is_null() || value.is_array() || ["", "spec", "metadata"].contains(&name)
            });
            members.len() < count
        }
        (Value::Object(members), [key, deeper @ ..]) => {
            members.get_mut(*key).is_some_and(|member| remove_at(member, &text[key], deeper, key))
        }
        (Value::Array(items), [index, deeper @ ..]) => {
            let Some(index) = index.parse().ok().filter(|index| *index < items.len()) else { return false };
            if let [refused] = deeper
                && remove_rivals(items, text, index, refused)
            {
                return true;
            }
            let own = counterpart(&items[index], text);
            remove_at(&mut items[index], own, deeper, name)
        }
        _ => false,
    }
}

/// Removes the items of others that clash with one of the text's, by having the same value in the refused field.
fn remove_rivals(items: &mut Vec<Value>, text: &Value, index: usize, refused: &str) -> bool {
    let (value, count) = (items[index][refused].clone(), items.len());
    if items.iter().any(|item| item[refused] == value && !counterpart(item, text).is_null()) {
        items.retain(|item| item[refused] != value || !counterpart(item, text).is_null());
    }
    items.len() < count
}

/// The item of the list `text` whose plain values `item` has, or null.
fn counterpart<'a>(item: &Value, text: &'a Value) -> &'a Value {
    let is_in_item = |(key, value): (&String, &Value)| value.is_object() || value.is_array() || item[key] == *value;
    let fits = |own: &&Value| own.as_object().is_some_and(|members| members.iter().all(is_in_item));
    text.as_array().into_iter().flatten().find(fits).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_only_what_is_in_the_way() {
        let cases = [
            (
                "s: {type: Recreate}",
                "s: {type: Recreate, rolling: {}, x: 1}",
                "s.rolling: Forbidden",
                "s: {type: Recreate, x: 1}",
            ),
            (
                "env: [{name: A, from: {}}]",
                "env: [{name: B, value: b}, {name: A, from: {}, value: a}]",
                "env[1].from: Invalid value: \"\"",
                "env: [{name: B, value: b}, {name: A, from: {}}]",
            ),
            (
                "ports: [{name: a, port: 1}]",
                "ports: [{name: a, port: 2}, {name: b, port: 3}, {name: a, port: 1}]",
                "[ports[2].name: Duplicate value: \"a\", other: Forbidden]",
                "ports: [{name: b, port: 3}, {name: a, port: 1}]",
            ),
            (
                "ports: [{port: 1}]",
                "ports: [{port: 2}, {port: 1}]",
                "ports[0].name: Required value",
                "ports: [{port: 1}]",
            ),
            ("spec: {a: 1}", "spec: {a: 1, replicas: 5}", "spec.a: Invalid value: 1", "spec: {a: 1, replicas: 5}"),
        ];
        for (text, object, refusal, expected) in cases {
            let [text, mut object, expected] =
                [text, object, expected].map(|it| serde_norway::from_str::<Value>(it).unwrap());
            let is_expected_to_change = object != expected;
            let has_changed = remove_one(&mut object, &text, &format!("Kind \"a\" is invalid: {refusal}"));
            assert_eq!((object, has_changed), (expected, is_expected_to_change), "{refusal}");
        }
    }
}
