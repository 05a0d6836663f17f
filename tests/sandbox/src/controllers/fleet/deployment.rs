//! A BundleDeployment, and the summary of several.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::agents::Run;
use super::monitor::Report;
use super::parents::condition;
use super::{API, API_VERSION, Installed};
use crate::kube::client::Client;
use crate::kube::{elements, name, namespace, text};

const NAMED_IN_A_SUMMARY: usize = 10;

/// What one cluster is to run.
pub struct Content {
    /// A hash of `spec`.
    pub id: String,
    /// The parts of the Bundle's spec that reach an agent, with this cluster's values.
    pub spec: Value,
}

#[derive(Clone)]
pub struct Deployment {
    path: String,
    /// `WORKSPACE/FLEET_CLUSTER`.
    pub cluster: String,
    pub cluster_id: String,
    pub staged: Arc<Content>,
    pub promoted: Option<Arc<Content>>,
    /// The rest is the agent's report.
    pub applied: String,
    pub ready: bool,
    pub report: Arc<Report>,
    /// The message of `Deployed=False`.
    pub error: Option<String>,
    /// The message of `Installed=False`.
    pub final_error: Option<String>,
    /// The last revision that worked.
    pub release: Option<Arc<Installed>>,
    pub last_run: Option<Arc<Run>>,
}

impl Deployment {
    pub async fn create(kube: &Client, bundle: &Value, cluster: &Value, staged: Arc<Content>) -> Result<Self> {
        let own_namespace = format!("cluster-{}-{}", namespace(cluster), name(cluster));
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": own_namespace}});
        kube.apply(&format!("/api/v1/namespaces/{own_namespace}"), &object).await?;
        let path = format!("{API}/namespaces/{own_namespace}/bundledeployments/{}", name(bundle));
        let labels = json!({
            "fleet.cattle.io/bundle-name": name(bundle), "fleet.cattle.io/bundle-namespace": namespace(bundle),
            "fleet.cattle.io/cluster": name(cluster),
        });
        let object = json!({
            "apiVersion": API_VERSION, "kind": "BundleDeployment", "metadata": {"name": name(bundle), "labels": labels},
            "spec": {"stagedDeploymentID": staged.id},
        });
        kube.apply(&path, &object).await?;
        Ok(Self {
            path,
            cluster: format!("{}/{}", namespace(cluster), name(cluster)),
            cluster_id: text(cluster, "/metadata/labels/management.cattle.io~1cluster-name").to_owned(),
            staged,
            promoted: None,
            applied: String::new(),
            ready: false,
            report: Arc::default(),
            error: None,
            final_error: None,
            release: None,
            last_run: None,
        })
    }

    pub fn promoted_id(&self) -> &str {
        self.promoted.as_ref().map_or("", |content| &content.id)
    }

    pub fn is_available(&self) -> bool {
        self.applied == self.promoted_id() && self.ready
    }

    pub fn state(&self) -> &'static str {
        if self.applied != self.promoted_id() {
            if self.error.is_some() { "ErrApplied" } else { "WaitApplied" }
        } else if !self.ready {
            "NotReady"
        } else if self.promoted_id() != self.staged.id {
            "OutOfSync"
        } else if !self.report.modified.is_empty() {
            "Modified"
        } else {
            "Ready"
        }
    }

    /// Its entry in a summary.
    pub fn report(&self, name: &str, state: &str) -> Value {
        let mut report = json!({"name": name, "bundleState": state});
        if let Some(message) = self.error.as_ref().or(self.final_error.as_ref()) {
            report["message"] = json!(message);
        }
        self.add_objects(&mut report);
        report
    }

    fn add_objects(&self, to: &mut Value) {
        for (field, objects) in [("nonReadyStatus", &self.report.unready), ("modifiedStatus", &self.report.modified)] {
            if !objects.is_empty() {
                to[field] = json!(objects[..objects.len().min(NAMED_IN_A_SUMMARY)]);
            }
        }
    }

    pub async fn write_spec(&self, kube: &Client) -> Result<()> {
        let spec = json!({"stagedDeploymentID": self.staged.id, "deploymentID": self.promoted_id()});
        Ok(kube.patch(&self.path, &json!({"spec": spec})).await.map(drop)?)
    }

    pub fn status(&self) -> Value {
        let mut status = json!({
            "appliedDeploymentID": self.applied, "ready": self.ready, "nonModified": self.report.modified.is_empty(),
            "conditions": [condition("Deployed", self.error.as_deref()), condition("Installed", self.final_error.as_deref())],
            "nonReadyStatus": null, "modifiedStatus": null, "resources": self.report.resources,
        });
        self.add_objects(&mut status);
        status
    }

    pub async fn write_status(&self, kube: &Client) -> Result<()> {
        Ok(kube.set_status(&self.path, self.status()).await.map(drop)?)
    }

    pub async fn delete(&self, kube: &Client) -> Result<()> {
        Ok(kube.delete(&self.path).await?)
    }
}

/// Fleet masks nothing here.
fn describe_modified(object: &Value) -> String {
    let group = text(object, "/apiVersion").split('/').next().unwrap_or_default();
    let what = object["patch"].as_str().map_or("missing".to_owned(), |patch| format!("modified {patch}"));
    format!(
        "{}.{group} {}/{} {what}",
        text(object, "/kind").to_lowercase(),
        text(object, "/namespace"),
        text(object, "/name")
    )
}

/// The summary of `reports`, and the `Ready` condition that goes with it. `noun` says what the reports name.
pub fn summary(noun: &str, reports: impl Iterator<Item = Value>) -> (Value, Value) {
    let (mut counts, mut unready) = (BTreeMap::from([("Ready".to_owned(), 0)]), Vec::new());
    for report in reports {
        *counts.entry(text(&report, "/bundleState").to_owned()).or_default() += 1;
        if report["bundleState"] != "Ready" && unready.len() < NAMED_IN_A_SUMMARY {
            unready.push(report);
        }
    }
    let mut summary = json!({"desiredReady": counts.values().sum::<usize>()});
    let mut message = Vec::new();
    for (state, count) in &counts {
        summary[state[..1].to_lowercase() + &state[1..]] = json!(count);
        let Some(first) = unready.iter().find(|report| report["bundleState"] == *state) else { continue };
        let error = first["message"].as_str().map(|error| format!(": {error}")).unwrap_or_default();
        message.push(format!("{state}({count}) [{noun} {}{error}]", text(first, "/name")));
        message.extend(elements(&first["modifiedStatus"]).iter().map(describe_modified));
    }
    if !unready.is_empty() {
        summary["nonReadyResources"] = json!(unready);
    }
    (summary, condition("Ready", Some(message.join("; ").as_str()).filter(|message| !message.is_empty())))
}
