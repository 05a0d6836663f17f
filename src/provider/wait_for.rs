//! The `wait_for` block.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use super::ids;
use super::input::{Check, Flag, Texts};
use super::schema::{self, BOOL, STRING, list_of, map_of, optional};
use crate::readiness::prerequisites::{ApiResource, Prerequisites};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitFor {
    api_resources: Texts,
    apps: Texts,
    deployments: Texts,
    features: Value<BTreeMap<String, Flag>>,
}

pub fn block() -> (&'static str, Block) {
    let fields = [
        optional(
            "api_resources",
            list_of(STRING),
            "APIs that must be served, spelled as in Helm's capabilities: `GROUP/VERSION/Kind` or `GROUP/VERSION`.",
        ),
        optional("apps", list_of(STRING), "Releases that must be `deployed`, as `NAMESPACE/NAME`."),
        optional("deployments", list_of(STRING), "Deployments that must be rolled out, as `NAMESPACE/NAME`."),
        optional("features", map_of(BOOL), "Rancher feature flags, with the value that each must have."),
    ];
    ("wait_for", schema::block("What must be there first. The wait is bounded by `timeouts`.", fields, vec![]))
}

fn api_resource(text: &str) -> Result<ApiResource, String> {
    let (api_version, kind) = match text.rsplit_once('/') {
        Some((head, kind)) if kind.starts_with(|c: char| c.is_ascii_uppercase()) => (head, Some(kind)),
        _ => (text, None),
    };
    let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
    let numbered = version.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let plain_kind = kind.is_none_or(|kind| kind.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    if numbered && plain_kind && ids::OBJECT.check(group).and(ids::NAMESPACE.check(version)).is_ok() {
        return Ok(ApiResource { api_version: api_version.to_owned(), kind: kind.map(str::to_owned) });
    }
    Err(format!("{text:?} is not of the form GROUP/VERSION/Kind, such as \"management.cattle.io/v3/Feature\""))
}

fn each<T, E: std::fmt::Display>(
    diags: &mut Diagnostics,
    attribute: &str,
    items: &Texts,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Vec<T> {
    items.iter().flatten().filter_map(|item| diags.parsed(attribute, item, &parse)).collect()
}

pub fn prerequisites(diags: &mut Diagnostics, block: &Value<WaitFor>) -> Prerequisites {
    let Value::Value(block) = block else { return Prerequisites::default() };
    let features = block.features.iter().flatten().filter_map(|(name, value)| Some((name.clone(), value.as_option()?)));
    Prerequisites {
        api_resources: each(diags, "wait_for.api_resources", &block.api_resources, api_resource),
        apps: each(diags, "wait_for.apps", &block.apps, |id| ids::namespaced(id, ids::RELEASE)),
        deployments: each(diags, "wait_for.deployments", &block.deployments, |id| ids::namespaced(id, ids::OBJECT)),
        features: features.collect(),
    }
}
