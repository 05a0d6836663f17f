//! What an unsuccessful exchange with Rancher means.

use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No connection was made, or an ingress had nowhere to pass the request.
    ServerDown,
    /// The request may have arrived, but no whole reply came back.
    ReplyLost,
    /// An ingress's placeholder certificate, served until Rancher's own is issued.
    DefaultCertificate,
    UntrustedCertificate,
    TokenRefused,
    Forbidden,
    UnknownCluster,
    NotProvisioned,
    /// The request never reached the cluster's agent.
    AgentDown,
    /// The tunnel to the agent failed, perhaps after the request had passed.
    TunnelBroke,
    /// An empty 404: the agent has not learned the type yet, or the caller has no right to it. Never "deleted".
    NoSchema,
    /// A 404 for the path rather than for an object.
    NoRoute,
    /// Proof that the object does not exist.
    NotFound,
    /// The object already exists, or changed since it was read.
    Conflict,
    Throttled,
    /// A chart link or action failed before starting anything, for a reason that may pass.
    NotStarted,
    ServerError,
    /// A successful reply that is not what Rancher sends, such as a portal's page.
    Garbled,
    /// Refused for good, or beyond what the provider takes.
    Rejected,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: Kind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    /// Whether a write that ended so might still have taken effect.
    pub fn may_have_acted(&self) -> bool {
        matches!(self.kind, Kind::ReplyLost | Kind::TunnelBroke | Kind::ServerError | Kind::Garbled)
    }
}

/// Turns expected errors into `None`.
pub trait Optional<T>: Sized {
    fn unless(self, kinds: &[Kind]) -> Result<Option<T>, ApiError>;

    /// `None` only on proof that the object is absent.
    fn optional(self) -> Result<Option<T>, ApiError> {
        self.unless(&[Kind::NotFound])
    }

    /// `None` where the token may not look. A token scoped to a cluster counts as refused outside it.
    fn if_permitted(self) -> Result<Option<T>, ApiError> {
        self.unless(&[Kind::Forbidden, Kind::TokenRefused])
    }
}

impl<T> Optional<T> for Result<T, ApiError> {
    fn unless(self, kinds: &[Kind]) -> Result<Option<T>, ApiError> {
        match self {
            Err(error) if kinds.contains(&error.kind) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Inside a link or action nearly every error is a 500, so only the message tells them apart.
const BEFORE_THE_POD: [&str; 10] = [
    "configmaps \"",
    "clusterrepos.catalog.cattle.io \"",
    "apps.catalog.cattle.io \"",
    "no chart name found",
    "no chart version found",
    "failed to find chartName",
    "gzip: invalid header",
    "namespaces \"",
    "failed to wait for roles",
    "Get \"",
];
const FOR_GOOD: [&str; 4] = ["improper constraint", "Too long", "too large", "denied the request"];
const AGENT_NOT_REACHED: [&str; 4] =
    ["failed to find Session", "connection refused", "agent to connect", "unable to create impersonator"];
const NO_BACKEND: [&str; 3] = ["Service Temporarily Unavailable", "no available server", "no healthy upstream"];

/// Classifies a reply with an error status. `accepted` is the header `X-API-Cattle-Auth`.
pub fn classify(request: &str, status: u16, accepted: Option<bool>, body: &[u8]) -> ApiError {
    let text = String::from_utf8_lossy(body);
    let text = text.trim();
    // Steve's errors hold the key `type` twice, which a derived struct would refuse.
    let json = serde_json::from_str::<Value>(text).ok().filter(|json| {
        json["type"] == "error" || json["kind"] == "Status" || json.get("Code").is_some_and(Value::is_object)
    });
    let json = json.as_ref();
    let message = json.and_then(|json| json["message"].as_str().or(json["Message"].as_str())).unwrap_or(text);
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let from_router = json.is_some_and(|json| json.get("Code").is_some());
    let from_kubernetes = json.is_some_and(|json| json["kind"] == "Status");
    let html = text.starts_with('<');

    let kind = match status {
        401 | 403 if accepted == Some(false) || says(&["must authenticate", "system:unauthenticated"]) => {
            Kind::TokenRefused
        }
        // The index belongs to an earlier repository of that name, or Rancher's own credentials lag.
        401 if json.is_some() => Kind::NotStarted,
        400.. if json.is_some() && says(&FOR_GOOD) => Kind::Rejected,
        401 | 403 => Kind::Forbidden,
        404 if text.is_empty() => Kind::NoSchema,
        404 if from_router => Kind::UnknownCluster,
        404 if from_kubernetes && json.is_some_and(|json| json["details"]["name"].is_null()) => Kind::NoRoute,
        404 if json.is_some() => Kind::NotFound,
        // Traefik says the same while Rancher is away, which shows on a path that every Rancher serves.
        404 if says(&["404 page not found"])
            && (accepted.is_some() || !request.contains("/v3/") || request.contains("/k8s/")) =>
        {
            Kind::NoRoute
        }
        404 => Kind::ServerDown,
        408 => Kind::ReplyLost,
        409 | 410 => Kind::Conflict,
        429 => Kind::Throttled,
        ..500 => Kind::Rejected,
        500 if says(&["request body too large", "into Go struct field Chart"]) => Kind::Rejected,
        503 if from_router => Kind::NotProvisioned,
        _ if json.is_some() && says(&BEFORE_THE_POD) => Kind::NotStarted,
        _ if json.is_some() => Kind::ServerError,
        500 if !html && says(&AGENT_NOT_REACHED) => Kind::AgentDown,
        500 if !html => Kind::TunnelBroke,
        503 if says(&NO_BACKEND) => Kind::ServerDown,
        _ => Kind::ReplyLost,
    };
    let shown = match message {
        _ if html => "an HTML page, probably from an ingress or proxy".to_owned(),
        "" => "no explanation".to_owned(),
        _ => crate::redact::scrub(message).chars().take(1000).collect(),
    };
    ApiError::new(kind, format!("HTTP {status}: {shown}"))
}

/// Classifies a failure below HTTP.
pub(super) fn transport(error: &reqwest::Error) -> ApiError {
    let mut cause: &dyn std::error::Error = error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    let cause = cause.to_string();
    match () {
        () if !error.is_connect() => ApiError::new(Kind::ReplyLost, format!("the connection broke: {cause}")),
        () if cause.contains(super::trust::PLACEHOLDER) => {
            ApiError::new(Kind::DefaultCertificate, super::trust::PLACEHOLDER)
        }
        () if cause.contains("invalid peer certificate") => ApiError::new(Kind::UntrustedCertificate, cause),
        () => ApiError::new(Kind::ServerDown, format!("cannot connect: {cause}")),
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::classify;

    #[test]
    fn classifies_ranchers_replies() {
        let steve = |message: &str| format!(r#"{{"type":"error","links":{{}},"message":"{message}","type":"error"}}"#);
        let router = |message: &str| format!(r#"{{"Code":{{"Code":"X"}},"Message":"{message}"}}"#);
        let cases = [
            (401, None, steve("Unauthorized 401: must authenticate"), TokenRefused),
            (401, Some(false), String::new(), TokenRefused),
            (401, Some(true), String::new(), Forbidden),
            (401, Some(true), steve(""), NotStarted),
            (403, None, router("User system:unauthenticated cannot get"), TokenRefused),
            (404, Some(true), String::new(), NoSchema),
            (404, Some(true), steve("not found"), NotFound),
            (404, Some(true), router("not found"), UnknownCluster),
            (404, Some(true), r#"{"kind":"Status","details":{"name":"x"}}"#.into(), NotFound),
            (404, Some(true), r#"{"kind":"Status","details":{}}"#.into(), NoRoute),
            (404, None, "404 page not found\n".into(), NoRoute),
            (404, None, r#"{"message":"no route"}"#.into(), ServerDown),
            (404, None, "<html>404</html>".into(), ServerDown),
            (500, Some(true), "dial tcp 127.0.0.1:6080: connect: connection refused".into(), AgentDown),
            (500, Some(true), "tunnel disconnect".into(), TunnelBroke),
            (500, Some(true), steve("failed to find chartName a version 1: NotFound 404"), NotStarted),
            (500, Some(true), steve("improper constraint: x"), Rejected),
            (500, Some(true), steve("etcdserver: request timed out"), ServerError),
            (502, None, "<html>Bad Gateway</html>".into(), ReplyLost),
            (503, None, "<html>503 Service Temporarily Unavailable</html>".into(), ServerDown),
            (503, Some(true), router("cluster not provisioned"), NotProvisioned),
        ];
        for (status, accepted, body, kind) in cases {
            assert_eq!(
                classify("/k8s/clusters/c/apis", status, accepted, body.as_bytes()).kind,
                kind,
                "{status} {body}"
            );
        }
        assert_eq!(classify("/v3/clusters/c", 404, None, b"404 page not found").kind, ServerDown);
    }
}
