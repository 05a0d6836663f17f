//! Helm's formats and rules: values, versions, constraints, charts and release records. Nothing here uses the network.

pub mod archive;
pub mod chart;
pub mod closed_keys;
pub mod coalesce;
pub mod constraint;
pub mod duration;
pub mod fields;
pub mod index;
pub mod layers;
pub mod local_chart;
pub mod log;
pub mod manifest;
pub mod object_patch;
pub mod packing;
pub mod placeholders;
pub mod post_render;
pub mod preview;
pub mod program;
pub mod record;
pub mod schema;
pub mod templates;
pub mod typos;
pub mod values;
pub mod version;
pub mod yaml;

use serde::{Deserialize, Deserializer};

/// Reads `null` as the default, since Go writes it for empty maps and lists.
pub fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
