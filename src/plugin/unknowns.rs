//! Plans that leave a configured value unknown.
//!
//! A plan must hold either the configured value or the prior one, and the CLI plans again during the apply and demands
//! the same choice. When that choice depends on a value that is not known yet, neither is safe. Only "unknown" is, and
//! the CLIs accept it for a configured value only from a reply that sets `legacy_type_system`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tf_provider::value::Value;

use super::Names;

/// A value of any type.
pub type Dynamic = Value<Known>;
/// The attributes and blocks of a resource.
pub type Members = BTreeMap<String, Dynamic>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Known {
    Text(String),
    Number(f64),
    Bool(bool),
    List(Vec<Dynamic>),
    Map(Members),
}

fn decode(msgpack: &[u8]) -> Members {
    rmp_serde::from_slice(msgpack).unwrap_or_default()
}

fn holds_unknown(value: &Dynamic) -> bool {
    match value {
        Value::Unknown => true,
        Value::Value(Known::List(items)) => items.iter().any(holds_unknown),
        Value::Value(Known::Map(members)) => members.values().any(holds_unknown),
        _ => false,
    }
}

/// Whether nothing in `value` is unknown, at any depth.
pub fn is_wholly_known(value: &impl Serialize) -> bool {
    let dynamic = rmp_serde::to_vec_named(value).ok().and_then(|msgpack| rmp_serde::from_slice(&msgpack).ok());
    dynamic.is_some_and(|dynamic| !holds_unknown(&dynamic))
}

/// Whether the apply gave one of `attributes` another value than was planned. The CLIs accept that too only from a
/// reply that sets `legacy_type_system`. Both states are msgpack.
pub fn departs_from_plan(planned: &[u8], applied: &[u8], attributes: &Names) -> bool {
    let (planned, applied) = (decode(planned), decode(applied));
    attributes
        .iter()
        .any(|name| planned.get(*name).is_some_and(|value| !value.is_unknown() && applied.get(*name) != Some(value)))
}

/// Whether `planned` has an unknown where `config` has a value. Both are msgpack.
pub fn leaves_configured_value_unknown(config: &[u8], planned: &[u8]) -> bool {
    let config = decode(config);
    config.values().any(holds_unknown)
        && decode(planned)
            .iter()
            .any(|(name, value)| value.is_unknown() && config.get(name).is_some_and(Value::is_value))
}
