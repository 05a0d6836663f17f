//! States and configurations as the CLI sends and takes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;

use super::{Report, headline};

/// Names of attributes.
pub type Names = BTreeSet<&'static str>;

pub const NULL: [u8; 1] = [0xc0];

/// A state in msgpack, with its private state in JSON.
#[derive(Default)]
pub struct PackedState {
    pub state: Vec<u8>,
    pub private: Vec<u8>,
}

/// The inputs of a plan or an apply.
pub struct ResourceChange {
    pub prior: Vec<u8>,
    pub next: Vec<u8>,
    pub config: Vec<u8>,
    pub private: Vec<u8>,
}

/// Decoding errors can quote values, so they are not shown.
fn understood<T, E>(diags: &mut Diagnostics, result: Result<T, E>) -> Option<T> {
    if result.is_err() {
        diags.fail(
            headline!("Unreadable data"),
            "The configuration or state does not fit this provider version's schema.",
        );
    }
    result.ok()
}

pub fn unpack<'a, T: Deserialize<'a>>(diags: &mut Diagnostics, msgpack: &'a [u8]) -> Option<T> {
    understood(diags, rmp_serde::from_slice(if msgpack.is_empty() { &NULL } else { msgpack }))
}

pub fn pack(diags: &mut Diagnostics, state: &impl Serialize) -> Option<Vec<u8>> {
    understood(diags, rmp_serde::to_vec_named(state))
}

pub fn from_json<T: DeserializeOwned>(diags: &mut Diagnostics, json: &[u8]) -> Option<T> {
    understood(diags, serde_json::from_slice(json))
}

/// A private state, which may be absent or null.
pub fn private<T: DeserializeOwned + Default>(diags: &mut Diagnostics, json: &[u8]) -> Option<T> {
    if json.is_empty() { Some(T::default()) } else { from_json(diags, json).map(Option::unwrap_or_default) }
}

pub fn store(diags: &mut Diagnostics, state: &impl Serialize, private: &impl Serialize) -> Option<PackedState> {
    Some(PackedState { state: pack(diags, state)?, private: understood(diags, serde_json::to_vec(private))? })
}

/// Those of the attributes `names` that are set in `config`.
pub fn set_among(diags: &mut Diagnostics, config: &[u8], mut names: Names) -> Option<Names> {
    let given: BTreeMap<String, Option<IgnoredAny>> = unpack(diags, config)?;
    names.retain(|name| given.get(*name).is_some_and(Option::is_some));
    Some(names)
}
