//! Empties and removes deleted namespaces, as kube-controller-manager would.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::kube::client::{Client, Event, send};
use crate::kube::{elements, name, text};
use crate::world::World;

pub(super) async fn remove_deleted(world: Arc<World>) {
    let mut events = world.kube.watch("/api/v1/namespaces");
    while let Some(event) = events.recv().await {
        if let Event::Applied(namespace) = event
            && namespace["status"]["phase"] == "Terminating"
        {
            tokio::spawn(remove(world.kube.clone(), namespace));
        }
    }
}

async fn remove(kube: Client, mut namespace: Value) -> Result<()> {
    let path = format!("/api/v1/namespaces/{}", name(&namespace));
    let mut collections = collections(&kube, name(&namespace)).await?;
    // An object with a finalizer stays, and holds the namespace up.
    while !collections.is_empty() {
        if kube.get(&path).await?["metadata"]["uid"] != namespace["metadata"]["uid"] {
            return Ok(());
        }
        let mut occupied = Vec::new();
        for collection in collections {
            // By default a Job would wait for a garbage collector to release its pods.
            let target = format!("{collection}?propagationPolicy=Background");
            let deleted = send(kube.request(Method::DELETE, &target)).await;
            if deleted.is_ok_and(|list| !elements(&list["items"]).is_empty()) {
                occupied.push(collection);
            }
        }
        collections = occupied;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    namespace["spec"]["finalizers"] = json!([]);
    namespace["metadata"]["resourceVersion"] = Value::Null;
    send(kube.request(Method::PUT, &format!("{path}/finalize")).json(&namespace)).await?;
    Ok(())
}

/// The path of every collection in a namespace.
async fn collections(kube: &Client, namespace: &str) -> Result<Vec<String>> {
    let groups = kube.get("/apis").await?;
    let root = |group| format!("/apis/{}", text(group, "/preferredVersion/groupVersion"));
    let roots: Vec<_> = elements(&groups["groups"]).iter().map(root).chain(["/api/v1".to_owned()]).collect();
    let mut collections = Vec::new();
    for root in roots {
        // An aggregated API has no server behind it.
        let Ok(list) = kube.get(&root).await else { continue };
        for resource in elements(&list["resources"]) {
            if resource["namespaced"] == true && elements(&resource["verbs"]).contains(&json!("deletecollection")) {
                collections.push(format!("{root}/namespaces/{namespace}/{}", text(resource, "/name")));
            }
        }
    }
    Ok(collections)
}
