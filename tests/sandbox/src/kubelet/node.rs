//! A Node, and the server from which the API server fetches the logs of its pods.

use anyhow::Result;
use hyper::body::Incoming;
use serde_json::json;
use tokio::net::TcpListener;

use crate::kube::client::Client;
use crate::kube::{annotation, now};
use crate::net::{self, Port, Response};
use crate::world::World;
use crate::{Certificate, tools};

pub(crate) const NODE: &str = "sandbox-node";

/// A pod's annotation that holds what its containers print.
pub(crate) const LOG_ANNOTATION: &str = "sandbox/log";

/// Creates the Node, and serves its logs for as long as the sandbox runs.
pub(crate) async fn register(world: &World) -> Result<()> {
    let port = Port::reserve()?;
    let listener = TcpListener::bind(("127.0.0.1", port.number)).await?;
    let labels = json!({"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    let capacity = json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "1000"});
    let status = json!({
        "capacity": capacity, "allocatable": capacity,
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastHeartbeatTime": now()}],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port.number}},
        "nodeInfo": {"kubeletVersion": format!("v{}", tools::KUBERNETES_VERSION), "operatingSystem": "linux"},
    });
    let node = json!({"metadata": {"name": NODE, "labels": labels}, "status": status});
    world.kube.create("/api/v1/nodes", &node).await?;

    let (kube, acceptor) = (world.kube.clone(), world.pki.acceptor(Certificate::Rancher).clone());
    tokio::spawn(async move {
        let _port = port;
        while let Ok((stream, _)) = listener.accept().await {
            let (kube, handshake) = (kube.clone(), acceptor.accept(stream));
            tokio::spawn(async move {
                if let Ok(stream) = handshake.await {
                    net::serve(stream, |request| logs(&kube, request)).await;
                }
            });
        }
    });
    Ok(())
}

async fn logs(kube: &Client, request: hyper::Request<Incoming>) -> Response {
    let segments: Vec<_> = request.uri().path().split('/').collect();
    let ["", "containerLogs", namespace, pod, _container] = segments[..] else {
        return net::response(404, "text/plain", "404 page not found");
    };
    let Ok(pod) = kube.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).await else {
        return net::response(404, "text/plain", format!("pod \"{pod}\" does not exist"));
    };
    let log = annotation(&pod, LOG_ANNOTATION).unwrap_or_default();
    net::response(200, "text/plain", log.lines().flat_map(|line| [line, "\n"]).collect::<String>())
}
