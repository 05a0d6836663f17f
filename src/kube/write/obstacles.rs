//! Removing what a default or someone's edit has put in the way of a text, such as a `value` beside its `valueFrom`.
//!
//! Which fields exclude each other is in no schema. So the cluster's refusal says where to look.

use serde_json::Value;

const FAULTS: [&str; 4] = [": Forbidden", ": Duplicate value", ": Invalid value", ": Required value"];

/// Two values that are compared do not exclude each other. Someone has to choose another value.
const BOUNDS: [&str; 2] = ["must be less than", "must be greater than"];

/// Takes one obstacle out of `object`, and never anything of `text`. Tells whether it found one.
pub fn remove_one(object: &mut Value, text: &Value, refusal: &str) -> bool {
    let mut ends: Vec<_> = FAULTS.iter().flat_map(|fault| refusal.match_indices(fault)).map(|(end, _)| end).collect();
    ends.sort_unstable();
    let next_ends = ends.iter().skip(1).copied().chain([refusal.len()]);
    ends.iter().zip(next_ends).any(|(&end, next_end)| {
        let field = refusal[..end].rsplit(' ').next().unwrap_or_default();
        let keys: Vec<_> = field.split(['.', '[', ']']).filter(|key| !key.is_empty()).collect();
        let reason = &refusal[end..next_end];
        // The path of the next fault stands before its end.
        let reason = reason.rsplit_once(", ").filter(|_| next_end < refusal.len()).map_or(reason, |it| it.0);
        !BOUNDS.iter().any(|bound| reason.contains(bound)) && remove_at(object, text, &keys, reason)
    })
}

/// Whether `reason` says that the refused field excludes `key`, which stands beside it.
fn excludes(reason: &str, key: &str, value: &Value) -> bool {
    let is_named = reason.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == key);
    let is_one_of_several = reason.contains("more than 1") || reason.contains("more than one");
    if is_one_of_several { value.is_object() } else { is_named && !value.is_array() && !reason.contains("immutable") }
}

fn remove_at(object: &mut Value, text: &Value, keys: &[&str], reason: &str) -> bool {
    match (object, keys) {
        (_, []) => false,
        (_, _) if text.is_null() => false,
        (Value::Object(members), [refused]) => {
            if text[refused].is_null() {
                return members.remove(*refused).is_some();
            }
            let count = members.len();
            members.retain(|key, value| !text[key].is_null() || !excludes(reason, key, value));
            members.len() < count
        }
        (Value::Object(members), [key, deeper @ ..]) => {
            members.get_mut(*key).is_some_and(|member| remove_at(member, &text[key], deeper, reason))
        }
        (Value::Array(items), [index, deeper @ ..]) => {
            let Some(index) = index.parse().ok().filter(|index| *index < items.len()) else { return false };
            if let [refused] = deeper
                && remove_rivals(items, text, index, refused)
            {
                return true;
            }
            let own = counterpart(&items[index], text);
            remove_at(&mut items[index], own, deeper, reason)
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
                "env[1].from: Invalid value: \"\": may not be specified when `value` is not empty",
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
            (
                "probe: {tcp: {}}",
                "probe: {tcp: {}, http: {}, delay: 5}",
                "probe.tcp: Forbidden: may not specify more than 1 handler type",
                "probe: {tcp: {}, delay: 5}",
            ),
            (
                "r: {requests: {m: 2}}",
                "r: {requests: {m: 2}, limits: {m: 1}}",
                "r.requests: Invalid value: \"2\": must be less than or equal to m limit of 1",
                "r: {requests: {m: 2}, limits: {m: 1}}",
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
