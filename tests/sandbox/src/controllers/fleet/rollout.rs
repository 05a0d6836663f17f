//! Which clusters a Bundle targets, what each is to run, and in which order they get it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::deployment::Content;
use crate::kube::{elements, name, namespace};

const FOR_THE_AGENT: [&str; 7] = [
    "helm",
    "resources",
    "namespace",
    "defaultNamespace",
    "keepResources",
    "forceSyncGeneration",
    "downstreamResources",
];
/// The only template that the stand-in fills in.
const CLUSTER_NAME: &str = "${ .ClusterName }";

pub struct Target {
    pub cluster: Arc<Value>,
    pub content: Arc<Content>,
}

/// Some of a Bundle's targets, by their place in the list.
pub struct Partition {
    pub members: Vec<usize>,
    pub max_unavailable: usize,
}

fn is_selected(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    let meets = |expression: &Value| {
        let value = &labels[expression["key"].as_str().unwrap_or_default()];
        match expression["operator"].as_str() {
            Some("In") => elements(&expression["values"]).contains(value),
            Some("NotIn") => !elements(&expression["values"]).contains(value),
            Some("Exists") => !value.is_null(),
            _ => value.is_null(),
        }
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && elements(&selector["matchExpressions"]).iter().all(meets)
}

/// For an entry of `targets` or of `partitions`.
pub fn matches(entry: &Value, cluster: &Value, groups: &[Arc<Value>]) -> bool {
    let is_member = |group: &&Arc<Value>| {
        let selector = &group["spec"]["selector"];
        namespace(group) == namespace(cluster) && selector.is_object() && is_selected(selector, cluster)
    };
    let results = [
        entry["clusterName"].as_str().map(|wanted| wanted == name(cluster)),
        entry.get("clusterSelector").map(|selector| is_selected(selector, cluster)),
        entry["clusterGroup"].as_str().map(|wanted| groups.iter().filter(is_member).any(|group| name(group) == wanted)),
    ];
    results.contains(&Some(true)) && !results.contains(&Some(false))
}

/// Merges the map `over` into `base`. Anything but a map replaces what is there.
pub fn merge(base: &mut Value, over: &Value) {
    for (key, value) in over.as_object().into_iter().flatten() {
        match &mut base[key] {
            inner if inner.is_object() && value.is_object() => merge(inner, value),
            other => *other = value.clone(),
        }
    }
}

fn content(spec: &str) -> Result<Arc<Content>> {
    let mut hasher = DefaultHasher::new();
    spec.hash(&mut hasher);
    Ok(Arc::new(Content { id: format!("s-{:016x}", hasher.finish()), spec: serde_json::from_str(spec)? }))
}

pub fn targets(bundle: &Value, clusters: Vec<Arc<Value>>, groups: &[Arc<Value>]) -> Result<Vec<Target>> {
    let spec = &bundle["spec"];
    let common = Value::from_iter(FOR_THE_AGENT.map(|field| (field, spec[field].clone())));
    let mut targets = Vec::new();
    for cluster in clusters.into_iter().filter(|cluster| namespace(cluster) == namespace(bundle)) {
        let Some(entry) = elements(&spec["targets"]).iter().find(|entry| matches(entry, &cluster, groups)) else {
            continue;
        };
        let mut options = common.clone();
        merge(&mut options["helm"], &entry["helm"]);
        let mut text = options.to_string();
        if options["helm"]["disablePreProcess"] != true && options["helm"]["values"].to_string().contains("${") {
            text = text.replace(CLUSTER_NAME, name(&cluster));
            let (cluster, workspace) = (name(&cluster), namespace(&cluster));
            ensure!(
                !text.contains("${"),
                "cluster {cluster} in namespace {workspace}: failed to parse helm values template: function not defined"
            );
        }
        targets.push(Target { cluster, content: content(&text)? });
    }
    Ok(targets)
}

/// A number or a percentage of `count`. A percentage never comes to less than 1.
pub fn limit(value: &Value, count: usize) -> usize {
    let percent = value.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok()).unwrap_or(100);
    value.as_u64().map_or((count * percent / 100).max(1), |number| number as usize)
}

/// A cluster can be in several partitions, or in none.
pub fn partitions(strategy: &Value, targets: &[Target], groups: &[Arc<Value>]) -> Vec<Partition> {
    let all = [json!({"clusterSelector": {}})];
    let listed = Some(elements(&strategy["partitions"])).filter(|listed| !listed.is_empty()).unwrap_or(&all);
    let partition = |entry: &Value| {
        let members: Vec<_> = (0..targets.len()).filter(|at| matches(entry, &targets[*at].cluster, groups)).collect();
        let max_unavailable = limit(entry.get("maxUnavailable").unwrap_or(&strategy["maxUnavailable"]), members.len());
        Partition { members, max_unavailable }
    };
    listed.iter().map(partition).collect()
}
