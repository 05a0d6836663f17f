//! Helm's release records: one Secret for each revision.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::chart::Chart;
use super::values::Values;

/// A record is at most 1 MiB packed; real ones unpack to about ten times that.
pub const MAX_UNPACKED_BYTES: u64 = 32 << 20;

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
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Packaged {
    pub metadata: Chart,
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

/// Sets members of the map at `pointer` inside a record, leaving all else as it is.
pub fn amend(data: &str, pointer: &[&str], members: &[(&str, &str)]) -> Result<String, RecordError> {
    let mut record: Value = decode(data)?;
    let mut map = record.as_object_mut();
    for key in pointer {
        map = map.and_then(|map| {
            let slot = map.entry(*key).or_insert(Value::Null);
            if slot.is_null() {
                *slot = Value::Object(Default::default());
            }
            slot.as_object_mut()
        });
    }
    let map = map.ok_or(RecordError::Damaged("a Helm release"))?;
    map.extend(members.iter().map(|(key, value)| (key.to_string(), Value::from(*value))));
    encode(record.to_string().as_bytes())
}

fn encode(json: &[u8]) -> Result<String, RecordError> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    let packed = packer.write_all(json).and_then(|()| packer.finish()).map_err(|_| RecordError::Damaged("gzip"))?;
    Ok(STANDARD.encode(STANDARD.encode(packed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amending_keeps_unknown_members() {
        let plain = STANDARD.encode(STANDARD.encode(r#"{"hooks":[1],"info":{"status":"pending-upgrade"}}"#));
        let amended: Value = decode(&amend(&plain, &["info"], &[("status", "failed")]).unwrap()).unwrap();
        assert_eq!(amended, serde_json::json!({"hooks": [1], "info": {"status": "failed"}}));
    }

    #[test]
    fn refuses_a_record_that_unpacks_too_far() {
        let bomb = encode(&vec![b' '; MAX_UNPACKED_BYTES as usize + 1]).unwrap();
        assert_eq!(decode::<Record>(&bomb).unwrap_err(), RecordError::TooLarge);
    }
}
