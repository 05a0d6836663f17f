//! An admission webhook that is registered before it answers.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::net::{self, Port, Response};
use crate::world::World;
use crate::{Certificate, Sandbox};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// The validating webhook `configmaps.sandbox.example.com`, for ConfigMaps labelled `sandbox/webhook=true`.
#[derive(Clone)]
pub struct Webhook {
    world: Arc<World>,
    port: Arc<Port>,
}

impl Sandbox {
    /// Registers the webhook. It refuses connections until [`Webhook::start`].
    pub fn webhook(&self) -> Webhook {
        let port = Port::reserve().expect("a port for the webhook");
        let url = format!("https://127.0.0.1:{}/validate", port.number);
        let webhook = json!({
            "name": "configmaps.sandbox.example.com",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(self.ca_pem())},
            "rules": [{
                "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"],
                "operations": ["CREATE", "UPDATE"],
            }],
            "objectSelector": {"matchLabels": {"sandbox/webhook": "true"}},
            "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        });
        self.kube().create(CONFIGURATIONS, json!({"metadata": {"name": "sandbox"}, "webhooks": [webhook]}));
        let probe = json!({"metadata": {"name": "webhook-probe", "labels": {"sandbox/webhook": "true"}}});
        self.wait_until("the webhook to take effect", || {
            self.block_on(self.world.kube.create("/api/v1/namespaces/default/configmaps?dryRun=All", &probe)).is_err()
        });
        Webhook { world: self.world.clone(), port: Arc::new(port) }
    }
}

impl Webhook {
    /// Starts admitting everything. Returns at once, so hooks and timers may call it.
    pub fn start(&self) {
        let Self { world, port } = self.clone();
        self.world.runtime.spawn(async move {
            let Ok(listener) = TcpListener::bind(("127.0.0.1", port.number)).await else { return };
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = world.pki.acceptor(Certificate::Rancher).accept(stream);
                tokio::spawn(async move {
                    if let Ok(stream) = handshake.await {
                        net::serve(stream, admit).await;
                    }
                });
            }
        });
    }
}

async fn admit(request: hyper::Request<Incoming>) -> Response {
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let verdict = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {"uid": review["request"]["uid"], "allowed": true},
    });
    net::response(200, "application/json", verdict.to_string())
}
