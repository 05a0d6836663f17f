//! Volumes for claims of the default storage class, and addresses for load balancers.

use anyhow::Result;
use serde_json::json;

use crate::kube::client::{Client, Event};
use crate::kube::{annotation, name, namespace, text};

const STORAGE_CLASS: &str = "standard";

pub(super) async fn create_storage_class(kube: &Client) -> Result<()> {
    let metadata =
        json!({"name": STORAGE_CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class = json!({"metadata": metadata, "provisioner": "sandbox.example.com/volumes"});
    kube.create("/apis/storage.k8s.io/v1/storageclasses", &class).await?;
    Ok(())
}

pub(super) async fn provide_volumes(kube: Client) {
    let mut events = kube.watch("/api/v1/persistentvolumeclaims");
    while let Some(event) = events.recv().await {
        let Event::Applied(claim) = event else { continue };
        if claim["spec"]["storageClassName"] != STORAGE_CLASS || claim["spec"]["volumeName"].is_string() {
            continue;
        }
        let uid = text(&claim, "/metadata/uid");
        let volume = json!({
            "metadata": {"name": format!("pvc-{uid}")},
            "spec": {
                "storageClassName": STORAGE_CLASS, "hostPath": {"path": "/unused"},
                "accessModes": claim["spec"]["accessModes"], "volumeMode": claim["spec"]["volumeMode"],
                "capacity": claim["spec"]["resources"]["requests"],
                "claimRef": {"namespace": namespace(&claim), "name": name(&claim), "uid": uid},
            },
        });
        // It exists already if the claim changed before it was bound.
        let _ = kube.create("/api/v1/persistentvolumes", &volume).await;
    }
}

pub(super) async fn provide_load_balancers(kube: Client) {
    let mut events = kube.watch("/api/v1/services");
    while let Some(event) = events.recv().await {
        if let Event::Applied(service) = event
            && service["spec"]["type"] == "LoadBalancer"
            && service["status"]["loadBalancer"]["ingress"].is_null()
            && annotation(&service, "sandbox/ready") != Some("false")
        {
            let path = format!("/api/v1/namespaces/{}/services/{}", namespace(&service), name(&service));
            // The Service may be gone by now.
            let _ = kube.set_status(&path, json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.10"}]}})).await;
        }
    }
}
