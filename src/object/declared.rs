//! The text of an object, before a cluster has seen it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::ObjectRef;

/// An object as a manifest writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub reference: ObjectRef,
    pub body: Value,
}

/// With the value `keep`, Helm does not delete the object.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

impl Declared {
    pub fn is_hook(&self) -> bool {
        self.body["metadata"]["annotations"]["helm.sh/hook"].is_string()
    }

    /// An object of which only the name is known.
    pub fn named(reference: ObjectRef) -> Self {
        let ObjectRef { api_version, kind, name, .. } = &reference;
        Self {
            body: serde_json::json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
            reference,
        }
    }

    /// Sets one label or annotation, or with `None` removes it.
    pub fn set_metadata(&mut self, section: &str, key: &str, value: Option<&str>) {
        let Some(metadata) = self.body.get_mut("metadata").and_then(Value::as_object_mut) else { return };
        let mut entries = metadata.get(section).and_then(Value::as_object).cloned().unwrap_or_default();
        match value {
            Some(value) => entries.insert(key.to_owned(), value.into()),
            None => entries.remove(key),
        };
        metadata.insert(section.to_owned(), entries.into());
    }

    /// Whether Helm leaves it in the cluster when it leaves the release.
    pub fn is_kept(&self) -> bool {
        let policy = self.body["metadata"]["annotations"][RESOURCE_POLICY].as_str();
        policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
    }
}

/// Moves the `stringData` of a Secret into its `data`, as the API server does.
pub fn encode_string_data(secret: &mut Value) {
    let Some(Value::Object(texts)) = secret.as_object_mut().and_then(|members| members.remove("stringData")) else {
        return;
    };
    let mut data = secret["data"].as_object().cloned().unwrap_or_default();
    for (key, text) in texts {
        data.insert(key, text.as_str().map_or(text.clone(), |text| BASE64_STANDARD.encode(text).into()));
    }
    secret["data"] = data.into();
}
