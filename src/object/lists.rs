//! The lists inside an object.

use serde_json::Value;

/// The key by which a patch of kubectl or kustomize deletes an item, or replaces a list.
pub const DIRECTIVE: &str = "$patch";

/// None if `list` is absent, or is no list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The field that tells the items of `list` apart, if each has it. One volume can be mounted several times.
pub fn item_key(list: &[Value]) -> Option<&'static str> {
    let all_have = |key: &&str| !list.is_empty() && list.iter().all(|item| item[key].is_string());
    ["mountPath", "name"].into_iter().find(all_have)
}
