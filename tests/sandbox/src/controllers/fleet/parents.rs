//! What HelmOps and GitRepos have in common.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::controller::Controller;
use super::deployment::{Deployment, summary};
use super::store::uid;
use super::{API_VERSION, resources};
use crate::controllers::download::Remote;
use crate::kube::{name, namespace};
use crate::world::World;

pub fn condition(name: &str, error: Option<&str>) -> Value {
    match error {
        Some(message) => json!({"type": name, "status": "False", "message": message}),
        None => json!({"type": name, "status": "True"}),
    }
}

/// `parent` as a Go program stores it when it adds its finalizer, which can raise the generation.
pub fn with_finalizer(parent: &Value, finalizer: &str) -> Value {
    let mut parent = parent.clone();
    parent["metadata"]["finalizers"] = json!([finalizer]);
    for part in ["/spec", "/spec/helm", "/spec/correctDrift"] {
        if let Some(Value::Object(fields)) = parent.pointer_mut(part) {
            fields.retain(|_, value| *value != false && *value != 0);
        }
    }
    if let Some(Value::String(interval)) = parent.pointer_mut("/spec/pollingInterval")
        && interval.ends_with('m')
    {
        interval.push_str("0s");
    }
    parent
}

/// The server of a chart or git repository, with the credentials in the workspace's Secret of this name.
pub async fn remote(world: &World, workspace: &str, secret: &str) -> Result<Remote> {
    Remote::of(world, &json!({"spec": {"clientSecret": {"namespace": workspace, "name": secret}}})).await
}

impl Controller {
    pub fn bundles_of(&self, parent: &Value, label: &str) -> Vec<Arc<Value>> {
        let is_child = |bundle: &Arc<Value>| {
            namespace(bundle) == namespace(parent) && bundle["metadata"]["labels"][label] == name(parent)
        };
        self.bundles.all().into_iter().filter(is_child).collect()
    }

    /// Creates the Bundle, or updates it even if it is being deleted.
    pub async fn write_bundle(&mut self, parent: &Value, name: &str, labels: Value, mut spec: Value) -> Result<()> {
        if spec["targets"].as_array().is_none_or(Vec::is_empty) {
            spec["targets"] = json!([{"name": "default", "clusterGroup": "default"}]);
        }
        if let Value::Object(fields) = &mut spec {
            fields.retain(|_, value| !value.is_null());
        }
        let metadata =
            json!({"name": name, "namespace": namespace(parent), "finalizers": ["fleet.cattle.io/bundle-finalizer"]});
        let new = json!({"apiVersion": API_VERSION, "kind": "Bundle", "metadata": metadata});
        let existing = self.bundles.current(&new);
        let mut bundle = existing.as_deref().cloned().unwrap_or(new);
        (bundle["metadata"]["labels"], bundle["spec"]) = (labels, spec);
        if existing.is_some() { self.bundles.update(&bundle).await } else { self.bundles.create(&bundle).await }
    }

    /// Counts only the deployments that exist, whatever spec they run. So it is `Ready` at 0 of 0.
    pub fn parent_status(&self, bundles: &[Arc<Value>], own_conditions: Vec<Value>) -> Value {
        let mut deployments: Vec<(&str, &Deployment)> = Vec::new();
        for bundle in bundles {
            let of_bundle = self.rollouts.get(uid(bundle)).into_iter().flat_map(|rollout| rollout.deployments.values());
            deployments.extend(of_bundle.map(|deployment| (name(bundle), deployment)));
        }
        let reports = deployments.iter().map(|(bundle, deployment)| deployment.report(bundle, deployment.state()));
        let (summary, ready) = summary("Bundle", reports);
        let mut clusters = std::collections::BTreeMap::new();
        for (bundle, deployment) in &deployments {
            let is_ready = deployment.report(bundle, deployment.state())["bundleState"] == "Ready";
            *clusters.entry(&deployment.cluster).or_insert(true) &= is_ready;
        }
        let ready_clusters = clusters.values().filter(|is_ready| **is_ready).count();
        let mut status = json!({
            "conditions": std::iter::once(ready).chain(own_conditions).collect::<Vec<_>>(),
            "readyClusters": ready_clusters, "desiredReadyClusters": clusters.len(), "summary": summary,
        });
        let resources = resources::merged(deployments.iter().map(|(_, deployment)| *deployment));
        if !resources.is_empty() {
            status["resources"] = json!(resources);
        }
        // This is why a parent grows with its clusters.
        for (_, deployment) in deployments {
            let count = deployment.report.resources.len();
            status["perClusterResourceCounts"][&deployment.cluster] = json!({
                "desiredReady": count, "ready": if deployment.ready { count } else { 0 }, "missing": 0, "modified": 0,
                "notReady": 0, "orphaned": 0, "unknown": 0, "waitApplied": 0,
            });
        }
        status
    }
}
