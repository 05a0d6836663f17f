//! The objects that a release's manifest declares.

use serde::Deserialize;
use serde_json::Value;

use super::yaml::{self, Limits};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Empty where the manifest names none.
    pub namespace: String,
}

/// Every object in `manifest`, or `None` if any part of it cannot be read.
pub fn objects(manifest: &str) -> Option<Vec<ObjectRef>> {
    let limits = Limits { bytes: super::record::MAX_UNPACKED_BYTES as usize, depth: 200 };
    let mut found = Vec::new();
    for document in format!("\n{manifest}").split("\n---") {
        let document = yaml::parse_within(document, limits).ok()?;
        if !document.is_empty() {
            collect(&Value::Object(document.members().clone()), &mut found)?;
        }
    }
    Some(found)
}

fn collect(object: &Value, found: &mut Vec<ObjectRef>) -> Option<()> {
    let text = |pointer| object.pointer(pointer)?.as_str().map(str::to_owned);
    let kind = text("/kind")?;
    if let Some(items) = object.get("items").and_then(Value::as_array).filter(|_| kind.ends_with("List")) {
        return items.iter().try_for_each(|item| collect(item, found));
    }
    let namespace = text("/metadata/namespace").unwrap_or_default();
    found.push(ObjectRef { api_version: text("/apiVersion")?, kind, name: text("/metadata/name")?, namespace });
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_objects_through_lists_and_empty_documents() {
        let manifest = "---\n# none\n---\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n";
        let pod = ObjectRef { api_version: "v1".into(), kind: "Pod".into(), name: "a".into(), ..Default::default() };
        assert_eq!(objects(manifest), Some(vec![pod]));
        assert_eq!(objects("kind: Pod\n"), None);
    }
}
