//! The lists of a release's objects in Fleet's statuses.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::deployment::Deployment;
use crate::kube::text;

/// A parent's `status.resources`: each object once, with the clusters that have it. An entry's state is the object's
/// own, so it stays `Ready` after a failed upgrade.
pub fn merged<'a>(deployments: impl Iterator<Item = &'a Deployment>) -> Vec<Value> {
    let mut entries = BTreeMap::new();
    for deployment in deployments {
        for resource in &deployment.report.resources {
            let kind = text(resource, "/kind").to_lowercase();
            let of_type = match text(resource, "/apiVersion").split_once('/') {
                Some((group, _)) => format!("{group}.{kind}"),
                None => kind,
            };
            let id = [&resource["namespace"], &resource["name"]].map(Value::as_str);
            let id = id.into_iter().flatten().collect::<Vec<_>>().join("/");
            let entry = entries.entry((of_type.clone(), id.clone())).or_insert_with(|| {
                let mut entry = resource.clone();
                (entry["type"], entry["id"], entry["state"]) = (json!(of_type), json!(id), json!("Ready"));
                entry
            });
            let is_this = |other: &Value| other["kind"] == resource["kind"] && other["name"] == resource["name"];
            let is_ready = !deployment.report.unready.iter().any(is_this);
            if !is_ready {
                entry["state"] = json!("NotReady");
            }
            match &mut entry["perClusterState"][if is_ready { "ready" } else { "notReady" }] {
                Value::Array(clusters) => clusters.push(json!(deployment.cluster)),
                absent => *absent = json!([deployment.cluster]),
            }
        }
    }
    entries.into_values().collect()
}
