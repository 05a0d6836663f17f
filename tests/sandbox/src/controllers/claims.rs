//! Binds claims, as a provisioner and kube-controller-manager would.

use serde_json::{Value, json};

use crate::Sandbox;
use crate::kube::client::{ApiError, Client, Event};
use crate::kube::{name, namespace, text};

impl Sandbox {
    /// Binds an existing claim to a new volume, `pv-` and the claim's uid, in a sandbox without pods.
    ///
    /// Nothing protects the claim there: once deleted it is gone at once, and its volume stays as it is.
    pub fn bind_claim(&self, namespace: &str, name: &str) {
        let claim = self.kube().get(&path(namespace, name));
        let claim = claim.unwrap_or_else(|| panic!("there is no claim {namespace}/{name}"));
        self.block_on(bind(&self.world.kube, &claim)).unwrap_or_else(|error| panic!("cannot bind {name}: {error}"));
    }

    /// From now on, does [`Sandbox::bind_claim`] to every claim as it comes, so that a wait for it ends.
    pub fn bind_all_claims(&self) {
        let kube = self.world.kube.clone();
        self.world.runtime.spawn(async move {
            let mut events = kube.watch("/api/v1/persistentvolumeclaims");
            while let Some(event) = events.recv().await {
                if let Event::Applied(claim) = event
                    && claim["spec"]["volumeName"].is_null()
                {
                    // The claim may be gone by now.
                    let _ = bind(&kube, &claim).await;
                }
            }
        });
    }
}

fn path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
}

async fn bind(kube: &Client, claim: &Value) -> Result<(), ApiError> {
    let (namespace, name, uid) = (namespace(claim), name(claim), text(claim, "/metadata/uid"));
    let (modes, capacity) = (&claim["spec"]["accessModes"], &claim["spec"]["resources"]["requests"]);
    let volume = format!("pv-{uid}");
    let object = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume},
        "spec": {
            "accessModes": modes, "capacity": capacity, "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": "sandbox.example.com", "volumeHandle": volume},
            "claimRef": {"kind": "PersistentVolumeClaim", "namespace": namespace, "name": name, "uid": uid},
        },
    });
    let (claim_path, volume_path) = (path(namespace, name), format!("/api/v1/persistentvolumes/{volume}"));
    kube.apply(&volume_path, &object).await?;
    kube.set_status(&volume_path, json!({"phase": "Bound"})).await?;
    let metadata = json!({"uid": uid, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    kube.patch(&claim_path, &json!({"metadata": metadata, "spec": {"volumeName": volume}})).await?;
    kube.set_status(&claim_path, json!({"phase": "Bound", "accessModes": modes, "capacity": capacity})).await.map(drop)
}
