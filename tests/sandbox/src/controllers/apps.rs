//! Mirrors the newest revision of each Helm release into an App.
//!
//! Rancher writes the App only when the newest Secret of a release is written, and makes that Secret its owner. So the
//! App is collected with that Secret, and stays away until a remaining one is written.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::kube::client::Event;
use crate::kube::seed::CATALOG;
use crate::kube::{name, namespace, text};
use crate::world::World;
use crate::{Version, release};

const REPO_LABEL: &str = "catalog.cattle.io/cluster-repo-name";

#[derive(Default)]
struct Release {
    revisions: BTreeSet<u64>,
    /// The revision whose Secret owns the App.
    mirrored: Option<u64>,
}

pub(super) async fn mirror(world: Arc<World>) {
    let (queue, mut due) = mpsc::unbounded_channel();
    let mut events = world.kube.watch("/api/v1/secrets?labelSelector=owner%3Dhelm");
    let observe = async {
        let mut releases: HashMap<String, Release> = HashMap::new();
        while let Some(event) = events.recv().await {
            let (Event::Applied(secret) | Event::Deleted(secret)) = &event;
            let path =
                format!("{CATALOG}/namespaces/{}/apps/{}", namespace(secret), text(secret, "/metadata/labels/name"));
            let Ok(number) = text(secret, "/metadata/labels/version").parse() else { continue };
            let release = releases.entry(path.clone()).or_default();
            let owner = match event {
                Event::Applied(secret) => {
                    release.revisions.insert(number);
                    if release.revisions.last() != Some(&number) {
                        continue;
                    }
                    release.mirrored = Some(number);
                    Some(secret)
                }
                Event::Deleted(_) => {
                    release.revisions.remove(&number);
                    if release.mirrored != Some(number) {
                        continue;
                    }
                    release.mirrored = None;
                    None
                }
            };
            let at = Instant::now() + world.state().app_lag;
            let _ = queue.send((at, path, owner, world.controller_work.clone()));
        }
    };
    let write = async {
        while let Some((at, path, secret, _work)) = due.recv().await {
            sleep_until(at).await;
            world.running().await;
            // An unreadable record gets no App.
            let _ = write_app(&world, &path, secret).await;
        }
    };
    tokio::join!(observe, write);
}

async fn write_app(world: &World, path: &str, secret: Option<Value>) -> Result<()> {
    let Some(secret) = secret else { return Ok(world.kube.delete(path).await?) };
    let record = release::decode(&secret)?;
    let app = world.kube.apply(path, &app(world.version, &secret, &record)).await?;
    let state = text(&record, "/info/status");
    let transitioning = state.starts_with("pending-") || state == "uninstalling";
    let summary = json!({
        "state": state, "error": (state == "failed").then_some(true),
        "transitioning": transitioning.then_some(true),
    });
    world
        .kube
        .set_status(path, json!({"summary": summary, "observedGeneration": app["metadata"]["generation"]}))
        .await?;
    Ok(())
}

fn app(version: Version, secret: &Value, record: &Value) -> Value {
    let mut spec = json!({
        "name": record["name"], "namespace": namespace(secret), "version": record["version"],
        "helmVersion": if version == Version::V2_15 { 4 } else { 3 },
        "chart": {"metadata": record["chart"]["metadata"]},
        "resources": resources(text(record, "/manifest"), namespace(secret)),
    });
    for (key, source) in [
        ("status", "status"),
        ("description", "description"),
        ("notes", "notes"),
        ("firstDeployed", "first_deployed"),
        ("lastDeployed", "last_deployed"),
        ("deleted", "deleted"),
    ] {
        if let Some(value) =
            record["info"][source].as_str().filter(|value| !value.is_empty() && !value.starts_with("0001-"))
        {
            spec["info"][key] = json!(value);
        }
    }
    if version < Version::V2_15 {
        if record["config"].is_object() {
            spec["values"] = record["config"].clone();
        }
        if record["chart"]["values"].is_object() {
            spec["chart"]["values"] = record["chart"]["values"].clone();
        }
    }
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": name(secret), "uid": secret["metadata"]["uid"]});
    let mut metadata = json!({"name": record["name"], "ownerReferences": [owner]});
    if let Some(repo) = secret["metadata"]["labels"].get(REPO_LABEL).filter(|_| version >= Version::V2_9) {
        metadata["labels"] = json!({REPO_LABEL: repo});
    }
    json!({"apiVersion": "catalog.cattle.io/v1", "kind": "App", "metadata": metadata, "spec": spec})
}

fn resources(manifest: &str, release_namespace: &str) -> Vec<Value> {
    let objects = manifest.split("\n---").filter_map(|document| serde_norway::from_str::<Value>(document).ok());
    let reference = |object: Value| {
        let kind = text(&object, "/kind");
        let mut reference = json!({"apiVersion": object["apiVersion"], "kind": kind, "name": name(&object)});
        if !kind.starts_with("Cluster") && !matches!(kind, "CustomResourceDefinition" | "Namespace" | "Feature") {
            reference["namespace"] = json!(object["metadata"]["namespace"].as_str().unwrap_or(release_namespace));
        }
        reference
    };
    objects.filter(|object| object["kind"].is_string()).map(reference).collect()
}
