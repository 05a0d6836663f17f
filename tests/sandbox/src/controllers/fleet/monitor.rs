//! How an agent judges the objects of a release: whether they are ready, and whether they differ from it.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::Installed;
use crate::kube::client::Client;
use crate::kube::{elements, name, text};

/// Entries for a BundleDeployment's `resources`, `nonReadyStatus` and `modifiedStatus`.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub resources: Vec<Value>,
    pub unready: Vec<Value>,
    pub modified: Vec<Value>,
}

/// The entries of discovery, by API version and kind.
#[derive(Default)]
pub struct Kinds(HashMap<(String, String), Value>);

impl Kinds {
    async fn find(&mut self, kube: &Client, root: &str, kind: &str) -> Result<Option<&Value>> {
        let key = (root.to_owned(), kind.to_owned());
        if !self.0.contains_key(&key) {
            let served = kube.find(root).await?.unwrap_or_default();
            let is_it = |entry: &&Value| entry["kind"] == kind && !text(entry, "/name").contains('/');
            self.0.extend(elements(&served["resources"]).iter().find(is_it).map(|entry| (key.clone(), entry.clone())));
        }
        Ok(self.0.get(&key))
    }
}

pub async fn report(kube: &Client, kinds: &mut Kinds, release: &Installed) -> Result<Report> {
    let mut report = Report::default();
    for object in &release.objects {
        let (version, kind) = (text(object, "/apiVersion"), text(object, "/kind"));
        let root = format!("/{}/{version}", if version == "v1" { "api" } else { "apis" });
        let Some(served) = kinds.find(kube, &root, kind).await? else { continue };
        let mut entry = json!({"apiVersion": version, "kind": kind, "name": name(object)});
        let mut scope = String::new();
        if served["namespaced"] == true {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&release.namespace);
            (entry["namespace"], scope) = (json!(namespace), format!("/namespaces/{namespace}"));
        }
        let with = |key: &str, value: Value| {
            let mut entry = entry.clone();
            entry[key] = value;
            entry
        };
        let Some(live) = kube.find(&format!("{root}{scope}/{}/{}", text(served, "/name"), name(object))).await? else {
            report.modified.push(with("missing", json!(true)));
            continue;
        };
        report.unready.extend(unreadiness(&live).map(|summary| with("summary", summary)));
        report.modified.extend(patch(object, &live).map(|patch| with("patch", json!(patch.to_string()))));
        report.resources.push(entry);
    }
    Ok(report)
}

/// Fleet goes by the library kstatus, for which a Job is ready as soon as it has started.
fn unreadiness(live: &Value) -> Option<Value> {
    let in_progress = |why: String| Some(json!({"state": "in-progress", "transitioning": true, "message": [why]}));
    let status = &live["status"];
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
    match text(live, "/kind") {
        "Deployment" if status["observedGeneration"] != live["metadata"]["generation"] => {
            in_progress("Deployment generation is not observed".to_owned())
        }
        "Deployment" if count("updatedReplicas") < wanted => {
            in_progress(format!("Updated: {}/{wanted}", count("updatedReplicas")))
        }
        "Deployment" if count("replicas") > wanted => {
            in_progress(format!("Pending termination: {}", count("replicas") - wanted))
        }
        "Deployment" if count("availableReplicas") < wanted => {
            in_progress(format!("Available: {}/{wanted}", count("availableReplicas")))
        }
        "StatefulSet" if count("readyReplicas") < wanted => {
            in_progress(format!("Ready: {}/{wanted}", count("readyReplicas")))
        }
        "PersistentVolumeClaim" if status["phase"] != "Bound" => {
            in_progress(format!("PVC is not Bound. phase: {}", text(status, "/phase")))
        }
        "Job" => match elements(&status["conditions"]).iter().find(|it| it["type"] == "Failed") {
            Some(failed) => Some(json!({"state": "failed", "error": true, "message": [failed["message"]]})),
            None if status["startTime"].is_null() => in_progress("Job not started".to_owned()),
            None => None,
        },
        _ => None,
    }
}

/// What would make `live` as `wanted` says, if anything is needed.
fn patch(wanted: &Value, live: &Value) -> Option<Value> {
    match (wanted, live) {
        (Value::Object(members), _) => {
            let compared = members.iter().filter(|(key, _)| *key != "stringData");
            let differing: Map<_, _> =
                compared.filter_map(|(key, member)| Some((key.clone(), patch(member, &live[key])?))).collect();
            (!differing.is_empty()).then(|| differing.into())
        }
        (Value::Array(items), _) => {
            items.iter().enumerate().any(|(at, item)| patch(item, &live[at]).is_some()).then(|| wanted.clone())
        }
        (Value::Null, _) => None,
        (_, Value::Null) if *wanted == false || *wanted == 0 || *wanted == "" => None,
        _ => (wanted != live).then(|| wanted.clone()),
    }
}
