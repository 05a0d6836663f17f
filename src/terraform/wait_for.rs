//! The `wait_for` block.

use std::collections::BTreeMap;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::ids;
use super::input::{Check, Flag, Texts};
use super::schema::{Declare, attributes, nested_block, optional};
use crate::kube::prerequisites::{ApiResource, Prerequisites};

attributes! {
    #[derive(Debug)]
    pub struct WaitFor {
        api_resources: Texts = optional(
            "APIs that the cluster must serve. Write each one as `GROUP/VERSION/Kind` or `GROUP/VERSION`.",
        ),
        apps: Texts = optional("Helm releases that must be `deployed`. Write each one as `NAMESPACE/NAME`."),
        deployments: Texts = optional("Deployments that must be rolled out. Write each one as `NAMESPACE/NAME`."),
        features: Value<BTreeMap<String, Flag>> = optional(
            "Rancher feature flags, with the value that each must have.",
        ),
    }
}

pub fn block() -> Declare<WaitFor> {
    nested_block("What must be ready before this resource is applied. It waits for as long as `timeouts` allows.")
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
