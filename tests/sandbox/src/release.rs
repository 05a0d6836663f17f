//! Helm's release records.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kube::text;

/// One revision of a release, as Helm stored it.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    /// The revision's number, from 1.
    pub number: u64,
    /// `deployed`, `failed`, `pending-install` and so on.
    pub status: String,
    /// The chart's name.
    pub chart: String,
    /// The chart's version.
    pub version: String,
    /// The values given to Helm, without the chart's defaults. Always an object.
    pub values: Value,
    /// The objects of its manifest, without hooks.
    pub objects: Vec<Value>,
    /// The chart's annotations.
    pub annotations: BTreeMap<String, String>,
    /// The description, or Helm's own account of what happened.
    pub description: String,
}

impl Revision {
    pub(crate) fn from_record(record: &Value) -> Self {
        Self {
            number: record["version"].as_u64().unwrap_or_default(),
            status: text(record, "/info/status").into(),
            chart: text(record, "/chart/metadata/name").into(),
            version: text(record, "/chart/metadata/version").into(),
            values: if record["config"].is_object() { record["config"].clone() } else { json!({}) },
            objects: documents(text(record, "/manifest")).unwrap_or_default(),
            annotations: serde_json::from_value(record["chart"]["metadata"]["annotations"].clone()).unwrap_or_default(),
            description: text(record, "/info/description").into(),
        }
    }
}

/// The objects in a YAML text.
pub(crate) fn documents(yaml: &str) -> Result<Vec<Value>> {
    let all = serde_norway::Deserializer::from_str(yaml).map(Value::deserialize);
    let mut documents = all.collect::<Result<Vec<_>, _>>().context("YAML parse error")?;
    documents.retain(Value::is_object);
    Ok(documents)
}

/// The list of a release's Secrets.
pub(crate) fn records_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/secrets?labelSelector=owner%3Dhelm,name%3D{name}")
}

/// The record in a release Secret.
pub(crate) fn decode(secret: &Value) -> Result<Value> {
    let bytes = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text(secret, "/data/release"))?)?;
    if bytes.starts_with(&[0x1f, 0x8b, 0x08]) {
        return Ok(serde_json::from_str(&std::io::read_to_string(flate2::read::GzDecoder::new(&bytes[..]))?)?);
    }
    Ok(serde_json::from_slice(&bytes)?)
}
