//! A Node, and the server from which the API server fetches the logs of its pods.

use std::collections::HashMap;

use anyhow::Result;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::container::Program;
use crate::kube::client::Client;
use crate::kube::{annotation, elements, now, text};
use crate::net::{self, Port, Response};
use crate::world::World;
use crate::{Certificate, tools};

pub(crate) const NODE: &str = "sandbox-node";

/// A pod's annotation that holds what its containers print.
pub(crate) const LOG_ANNOTATION: &str = "sandbox/log";

const CRASH_LOG: &str = "starting\nfatal: cannot connect to the database";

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
    let ["", "containerLogs", namespace, pod, container] = segments[..] else {
        return net::response(404, "text/plain", "404 page not found");
    };
    let Ok(object) = kube.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).await else {
        return net::response(404, "text/plain", format!("pod \"{pod}\" does not exist"));
    };
    let query: HashMap<_, _> =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    let lists = ["initContainerStatuses", "containerStatuses"].map(|list| elements(&object["status"][list]));
    let status = lists.into_iter().flatten().find(|status| status["name"] == container).unwrap_or(&Value::Null);
    let subject = format!("container \"{container}\" in pod \"{pod}\"");
    if let Some(refusal) = refusal(status, &subject, query.get("previous").is_some_and(|it| it == "true")) {
        return net::response(400, "text/plain", refusal);
    }

    let crashes = Program::of_image(text(status, "/image")) == Some(Program::Exits(1));
    let log = annotation(&object, LOG_ANNOTATION).unwrap_or(if crashes { CRASH_LOG } else { "" });
    let limit = |key: &str| query.get(key).and_then(|number| number.parse().ok()).unwrap_or(usize::MAX);
    let skipped = log.lines().count().saturating_sub(limit("tailLines"));
    let mut bytes = log.lines().skip(skipped).flat_map(|line| [line, "\n"]).collect::<String>().into_bytes();
    bytes.truncate(limit("limitBytes"));
    net::response(200, "text/plain", bytes)
}

/// Why a container with this status has no log to give.
fn refusal(status: &Value, subject: &str, wants_previous: bool) -> Option<String> {
    if status["lastState"]["terminated"].is_object() {
        return None;
    }
    if wants_previous {
        return Some(format!("previous terminated {subject} not found"));
    }
    let reason = match status["state"]["waiting"]["reason"].as_str()? {
        "ImagePullBackOff" => "trying and failing to pull image",
        reason => reason,
    };
    Some(format!("{subject} is waiting to start: {reason}"))
}
