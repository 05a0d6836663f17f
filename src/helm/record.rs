//! Helm's release records: one Secret for each revision.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::chart::Chart;
use super::manifest;
use super::values::Values;
use crate::object::ObjectRef;

pub const MAX_UNPACKED_BYTES: u64 = manifest::RELEASE_LIMITS.bytes as u64;

/// Rancher takes a request of 1 MiB at most, in which the Secret's name and labels must fit too.
const MAX_WRITABLE_BYTES: usize = (1 << 20) - 2048;

#[derive(Debug, Clone, thiserror::Error, PartialEq, Eq)]
pub enum RecordError {
    #[error("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20)]
    TooLarge,
    #[error("it is not {0}")]
    Damaged(&'static str),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deployed => "deployed",
            Self::Superseded => "superseded",
            Self::Failed => "failed",
            Self::PendingInstall => "pending-install",
            Self::PendingUpgrade => "pending-upgrade",
            Self::PendingRollback => "pending-rollback",
            Self::Uninstalling => "uninstalling",
            Self::Uninstalled => "uninstalled",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }

    /// Whether a revision in this status has worked at some time.
    pub fn has_served(self) -> bool {
        matches!(self, Self::Deployed | Self::Superseded)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub status: Status,
    pub description: String,
    pub notes: String,
    #[serde(alias = "lastDeployed")]
    pub last_deployed: Option<String>,
    #[serde(alias = "firstDeployed")]
    pub first_deployed: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub kind: String,
    pub name: String,
    /// Of its template.
    pub path: String,
    /// Such as `pre-install`.
    #[serde(deserialize_with = "super::or_default")]
    pub events: Vec<String>,
    /// Such as `hook-succeeded`.
    #[serde(deserialize_with = "super::or_default")]
    pub delete_policies: Vec<String>,
    pub last_run: HookRun,
    pub manifest: String,
}

impl Hook {
    /// `None` if its manifest cannot be read, or leaves the name to the server.
    pub fn object(&self) -> Option<ObjectRef> {
        manifest::objects(&self.manifest)?.pop()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct HookRun {
    pub phase: HookPhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum HookPhase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    NotRun,
}

impl std::fmt::Display for Hook {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Packaged {
    pub metadata: Chart,
    pub values: Values,
}

/// How Helm wrote a revision's objects. Helm 4 keeps to it in the next upgrade, unless it is told otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ApplyMethod {
    /// It fails on a field that someone else has changed.
    #[serde(rename = "ssa")]
    ServerSide,
    #[default]
    #[serde(other)]
    ClientSide,
}

/// The parts of a record that the provider uses.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub version: u32,
    pub info: Info,
    pub chart: Packaged,
    pub config: Values,
    pub manifest: String,
    #[serde(deserialize_with = "super::or_default")]
    pub hooks: Vec<Hook>,
    pub apply_method: ApplyMethod,
}

/// Decodes a Secret's `data.release`: base64 of base64 of JSON, usually gzipped.
pub fn decode<T: DeserializeOwned>(data: &str) -> Result<T, RecordError> {
    let packed = STANDARD.decode(data).and_then(|inner| STANDARD.decode(inner));
    let mut json = packed.map_err(|_| RecordError::Damaged("base64"))?;
    if json.starts_with(&[0x1f, 0x8b, 0x08]) {
        let mut unpacked = Vec::new();
        let mut reader = flate2::read::GzDecoder::new(json.as_slice()).take(MAX_UNPACKED_BYTES + 1);
        if reader.read_to_end(&mut unpacked).map_err(|_| RecordError::Damaged("gzip"))? as u64 > MAX_UNPACKED_BYTES {
            return Err(RecordError::TooLarge);
        }
        json = unpacked;
    }
    serde_json::from_slice(&json).map_err(|_| RecordError::Damaged("a Helm release"))
}

/// Changes the record in a Secret's `data.release`, and returns the bytes to store there.
///
/// If it would be too large to send back, it loses its copy of the chart's files. Helm never reads those again: an
/// upgrade, a rollback and an uninstall all work from the stored manifest and hooks.
pub fn amend(data: &str, change: impl FnOnce(&mut Map<String, Value>)) -> Result<Vec<u8>, RecordError> {
    let mut record: Map<String, Value> = decode(data)?;
    change(&mut record);
    let whole = encode(json!(record).to_string().as_bytes())?;
    if whole.len() <= MAX_WRITABLE_BYTES {
        return Ok(whole);
    }
    if let Some(Value::Object(chart)) = record.get_mut("chart") {
        chart.retain(|part, _| !matches!(part.as_str(), "files" | "templates"));
    }
    encode(json!(record).to_string().as_bytes())
}

fn encode(json: &[u8]) -> Result<Vec<u8>, RecordError> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    let packed = packer.write_all(json).and_then(|()| packer.finish()).map_err(|_| RecordError::Damaged("gzip"))?;
    Ok(STANDARD.encode(packed).into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amended(record: Value) -> (usize, Value) {
        let plain = STANDARD.encode(STANDARD.encode(record.to_string()));
        let bytes = amend(&plain, |record| record["info"]["status"] = "failed".into()).unwrap();
        (bytes.len(), decode(&STANDARD.encode(bytes)).unwrap())
    }

    #[test]
    fn amending_keeps_unknown_members() {
        let (_, record) =
            amended(json!({"extra": [1], "chart": {"files": [2]}, "info": {"status": "pending-upgrade"}}));
        assert_eq!(record, json!({"extra": [1], "chart": {"files": [2]}, "info": {"status": "failed"}}));
    }

    #[test]
    fn a_record_at_helms_limit_still_fits_in_a_request() {
        let mut random = fastrand::Rng::with_seed(1);
        let file = STANDARD.encode(std::iter::repeat_with(|| random.u8(..)).take(790_000).collect::<Vec<_>>());
        let (size, record) = amended(json!({"chart": {"files": [file], "values": {}}, "manifest": "m", "info": {}}));
        assert!(size <= MAX_WRITABLE_BYTES);
        assert_eq!(record, json!({"chart": {"values": {}}, "manifest": "m", "info": {"status": "failed"}}));
    }

    #[test]
    fn refuses_a_record_that_unpacks_too_far() {
        let bomb = encode(&vec![b' '; MAX_UNPACKED_BYTES as usize + 1]).unwrap();
        assert_eq!(decode::<Record>(&STANDARD.encode(bomb)).unwrap_err(), RecordError::TooLarge);
    }
}
