//! An asynchronous client for the API server.

use std::fmt;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::text;

/// The administrator's bearer token.
pub(crate) const TOKEN: &str = "sandbox-kubernetes-admin";

/// Whom a request acts as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum User {
    Admin,
    Named(String),
}

/// A Kubernetes `Status` that reports a failure.
#[derive(Debug)]
pub(crate) struct ApiError {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        Self { code: 500, reason: "ServerError".into(), message: error.to_string() }
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub(crate) enum Event {
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Applied(Value),
    Deleted(Value),
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
    user: User,
}

impl Client {
    pub fn new(port: u16, ca_pem: &str) -> anyhow::Result<Self> {
        let authority = reqwest::Certificate::from_pem(ca_pem.as_bytes())?;
        let http = reqwest::Client::builder()
            .tls_certs_only([authority])
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .no_gzip()
            .build()?;
        Ok(Self { http, url: format!("https://127.0.0.1:{port}"), user: User::Admin })
    }

    pub fn acting_as(&self, user: User) -> Self {
        Self { user, ..self.clone() }
    }

    pub fn kubeconfig(&self, ca_file: &std::path::Path) -> String {
        let mut user = json!({"token": TOKEN});
        if let User::Named(name) = &self.user {
            user["as"] = json!(name);
        }
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": {"server": self.url, "certificate-authority": ca_file}}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        })
        .to_string()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let path = path.trim_start_matches('/');
        let request = self.http.request(method, format!("{}/{path}", self.url)).bearer_auth(TOKEN);
        match &self.user {
            User::Admin => request,
            User::Named(name) => request.header("impersonate-user", name),
        }
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        send(self.request(Method::GET, path)).await
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>, ApiError> {
        unless_absent(self.get(path).await)
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        send(self.request(Method::POST, path).json(object)).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value, ApiError> {
        send(self.request(Method::PATCH, path).header("content-type", "application/merge-patch+json").json(patch)).await
    }

    /// Creates or updates the object at `path` by server-side apply.
    pub async fn apply(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        let request = self.request(Method::PATCH, &format!("{path}?fieldManager=rancher&force=true"));
        send(request.header("content-type", "application/apply-patch+yaml").json(object)).await
    }

    pub async fn set_status(&self, path: &str, status: Value) -> Result<Value, ApiError> {
        self.patch(&format!("{path}/status"), &json!({"status": status})).await
    }

    pub async fn delete(&self, path: &str) -> Result<(), ApiError> {
        unless_absent(send(self.request(Method::DELETE, path)).await).map(drop)
    }

    /// The objects of a collection, then every change to them. It outlasts the removal and return of a CRD.
    pub fn watch(&self, path: &str) -> mpsc::UnboundedReceiver<Event> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let separator = if path.contains('?') { '&' } else { '?' };
        let (client, path) = (self.clone(), format!("{path}{separator}watch=true&timeoutSeconds=86400"));
        tokio::spawn(async move {
            while !sender.is_closed() {
                let _ = client.forward_events(&path, &sender).await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        receiver
    }

    async fn forward_events(&self, path: &str, events: &mpsc::UnboundedSender<Event>) -> anyhow::Result<()> {
        let mut reply = self.request(Method::GET, path).send().await?.error_for_status()?;
        let mut buffer = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            buffer.extend_from_slice(&chunk);
            while let Some(end) = buffer.iter().position(|&byte| byte == b'\n') {
                events.send(serde_json::from_slice(&buffer[..end])?)?;
                buffer.drain(..=end);
            }
        }
        Ok(())
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Value, ApiError> {
    let reply = request.send().await?;
    let code = reply.status();
    let bytes = reply.bytes().await?;
    let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&bytes)}));
    if code.is_success() {
        return Ok(body);
    }
    Err(ApiError {
        code: code.as_u16(),
        reason: text(&body, "/reason").into(),
        message: text(&body, "/message").into(),
    })
}

fn unless_absent(result: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match result {
        Err(ApiError { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}
