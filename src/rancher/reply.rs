//! What an unsuccessful exchange with Rancher means.

use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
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

/// What a token was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    Catalogs,
    /// A namespace itself, such as its creation.
    Namespace,
    InsideNamespace,
    Other,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// Whole and unmasked. Diagnostics and logs mask secrets, and only then cut what is too long.
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    /// Whether a write that ended so might still have taken effect.
    pub fn may_have_acted(&self) -> bool {
        matches!(self.kind, ErrorKind::ReplyLost | ErrorKind::TunnelBroke | ErrorKind::ServerError | ErrorKind::Garbled)
    }

    /// For [`ErrorKind::Forbidden`].
    pub fn denied(&self) -> Denied {
        if self.says(&["clusterrepos"]) {
            Denied::Catalogs
        } else if self.says(&["resource \"namespaces\""]) || self.says(&NAMESPACE_WEBHOOK) {
            Denied::Namespace
        } else if self.says(&["in the namespace"]) {
            Denied::InsideNamespace
        } else {
            Denied::Other
        }
    }

    /// Whether a chart's repository answered Rancher's request for an archive with an error.
    pub fn is_from_repository(&self) -> bool {
        self.kind == ErrorKind::NotStarted && self.says(&FROM_REPOSITORY)
    }

    pub fn is_unknown_chart_version(&self) -> bool {
        self.says(&["no chart version found"])
    }

    /// Whether the reply was beyond the provider's limit.
    pub fn is_too_large(&self) -> bool {
        self.kind == ErrorKind::Rejected && self.message.starts_with("the reply is larger than")
    }

    /// Whether a Helm action was beyond Rancher's limit for a request, or for the Secret that its pod gets.
    pub fn is_request_too_large(&self) -> bool {
        self.kind == ErrorKind::Rejected && self.says(&["data: Too long", "request body too large"])
    }

    /// Whether a write failed because an admission or conversion webhook could not be reached.
    pub fn is_webhook_down(&self) -> bool {
        self.kind == ErrorKind::ServerError && self.says(&["failed calling webhook", "conversion webhook for"])
    }

    /// Whether a write was forbidden for what the object is, as by a quota or a policy, and not for who sent it.
    pub fn is_refused_by_admission(&self) -> bool {
        let lacks_a_right = self.says(&["User \"", "user \""]) || self.says(&NAMESPACE_WEBHOOK);
        self.kind == ErrorKind::Forbidden && self.says(&["is forbidden: "]) && !lacks_a_right
    }

    /// Whether Kubernetes found fault with an object's own fields, whatever else is in the cluster.
    pub fn is_invalid_in_itself(&self) -> bool {
        let depends_on_others = self.says(&["already allocated", "denied", "storedVersions"]);
        self.kind == ErrorKind::Rejected && self.says(&[" is invalid: ", "typed patch object"]) && !depends_on_others
    }

    pub fn is_invalid(&self) -> bool {
        self.kind == ErrorKind::Rejected && self.says(&[" is invalid: "])
    }

    /// Whether a server-side apply could not fit an object to its schema. Other kinds of write may still take it.
    pub fn is_beyond_server_side_apply(&self) -> bool {
        self.kind == ErrorKind::Rejected && self.says(&UNTYPED)
    }

    /// For a write with strict validation.
    pub fn is_about_unknown_field(&self) -> bool {
        self.kind == ErrorKind::Rejected && self.says(&["strict decoding error"])
    }

    pub fn is_about_immutable_field(&self) -> bool {
        self.kind == ErrorKind::Rejected
            && self.says(&["immutable", "may not change", "are forbidden", "cannot change"])
    }

    /// Whether a write was refused for want of another object, or until one has gone.
    pub fn awaits_another_object(&self) -> bool {
        const SIGNS: [&str; 5] =
            ["being terminated", "is terminating", "not found", "no PriorityClass", "status unknown for quota"];
        self.is_refused_by_admission() && self.says(&SIGNS)
    }

    fn says(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.message.contains(sign))
    }
}

/// Turns expected errors into `None`.
pub trait Optional<T>: Sized {
    fn none_on(self, kinds: &[ErrorKind]) -> Result<Option<T>, ApiError>;

    /// `None` only on proof that the object is absent.
    fn optional(self) -> Result<Option<T>, ApiError> {
        self.none_on(&[ErrorKind::NotFound])
    }

    /// `None` where the token may not look. A token scoped to a cluster counts as refused outside it.
    fn if_permitted(self) -> Result<Option<T>, ApiError> {
        self.none_on(&[ErrorKind::Forbidden, ErrorKind::TokenRefused])
    }
}

impl<T> Optional<T> for Result<T, ApiError> {
    fn none_on(self, kinds: &[ErrorKind]) -> Result<Option<T>, ApiError> {
        match self {
            Err(error) if kinds.contains(&error.kind) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Inside a link or action nearly every error is a 500, so only the message tells them apart.
const BEFORE_THE_POD: [&str; 9] = [
    "configmaps \"",
    "clusterrepos.catalog.cattle.io \"",
    "apps.catalog.cattle.io \"",
    "no chart name found",
    "no chart version found",
    "failed to find chartName",
    "namespaces \"",
    "failed to wait for roles",
    "Get \"",
];
/// From Rancher 2.16, a link or an action passes on the status of a repository's refusal, with no code and no message.
pub const BARE_STATUS: &str = "the chart's repository gave this answer";
const FROM_REPOSITORY: [&str; 9] = [
    BARE_STATUS,
    "gzip: invalid header",
    "basic credential not found",
    "response status code 401",
    "response status code 403",
    "response status code 429",
    "error 401: ",
    "error 403: ",
    "error 429: ",
];
/// Rancher's webhook denies a namespace until the user's right to the project has reached the cluster.
const NAMESPACE_WEBHOOK: [&str; 2] = ["rancher.cattle.io.namespaces", "manage-namespaces"];
const FOR_GOOD: [&str; 4] = ["improper constraint", "Too long", "too large", "denied the request"];
const UNTYPED: [&str; 3] = ["failed to create typed", "field not declared in schema", "duplicate entries for key"];
const AGENT_NOT_REACHED: [&str; 4] =
    ["failed to find Session", "connection refused", "agent to connect", "unable to create impersonator"];
const NO_BACKEND: [&str; 3] = ["Service Temporarily Unavailable", "no available server", "no healthy upstream"];

/// Longer than any message that repeats a chart's values.
const MAX_MESSAGE_BYTES: usize = 2 << 20;
const MAX_MESSAGE_LINES: usize = 20;

/// Classifies a reply with an error status. `accepted` is the header `X-API-Cattle-Auth`.
pub fn classify(request: &str, status: u16, accepted: Option<bool>, body: &[u8]) -> ApiError {
    let text = String::from_utf8_lossy(body);
    let text = text.trim();
    // Steve's errors hold the key `type` twice, which a derived struct would refuse.
    let json = serde_json::from_str::<Value>(text).ok().filter(|json| {
        json["type"] == "error" || json["kind"] == "Status" || json.get("Code").is_some_and(Value::is_object)
    });
    let json = json.as_ref();
    let explanation = json.and_then(|json| json["message"].as_str().or(json["Message"].as_str()));
    let message = explanation.unwrap_or(text);
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let from_router = json.is_some_and(|json| json.get("Code").is_some());
    let from_kubernetes = json.is_some_and(|json| json["kind"] == "Status");
    let html = text.starts_with('<');

    let is_about_chart = ["link=", "action=install", "action=upgrade"].iter().any(|sign| request.contains(sign));
    let is_bare = explanation.is_none_or(str::is_empty)
        && json.is_some_and(|json| json["code"].as_str().is_none_or(str::is_empty));
    if is_about_chart && is_bare && accepted != Some(false) {
        return ApiError::new(ErrorKind::NotStarted, format!("HTTP {status}: {BARE_STATUS}"));
    }

    let kind = match status {
        401 | 403 if accepted == Some(false) || says(&["must authenticate", "system:unauthenticated"]) => {
            ErrorKind::TokenRefused
        }
        // The index belongs to an earlier repository of that name, or Rancher's own credentials lag.
        401 if json.is_some() => ErrorKind::NotStarted,
        403 if says(&NAMESPACE_WEBHOOK) => ErrorKind::Forbidden,
        400.. if json.is_some() && (says(&FOR_GOOD) || says(&UNTYPED)) => ErrorKind::Rejected,
        401 | 403 => ErrorKind::Forbidden,
        404 if text.is_empty() => ErrorKind::NoSchema,
        404 if from_router => ErrorKind::UnknownCluster,
        404 if from_kubernetes && json.is_some_and(|json| json["details"]["name"].is_null()) => ErrorKind::NoRoute,
        404 if json.is_some() => ErrorKind::NotFound,
        // Traefik says the same while Rancher is away, which shows on a path that every Rancher serves.
        404 if says(&["404 page not found"])
            && (accepted.is_some() || !request.contains("/v3/") || request.contains("/k8s/")) =>
        {
            ErrorKind::NoRoute
        }
        404 => ErrorKind::ServerDown,
        408 => ErrorKind::ReplyLost,
        409 | 410 => ErrorKind::Conflict,
        429 => ErrorKind::Throttled,
        ..500 => ErrorKind::Rejected,
        500 if says(&["request body too large", "into Go struct field Chart"]) => ErrorKind::Rejected,
        503 if from_router => ErrorKind::NotProvisioned,
        _ if json.is_some() && (says(&BEFORE_THE_POD) || says(&FROM_REPOSITORY)) => ErrorKind::NotStarted,
        _ if json.is_some() => ErrorKind::ServerError,
        500 if !html && says(&AGENT_NOT_REACHED) => ErrorKind::AgentDown,
        500 if !html => ErrorKind::TunnelBroke,
        // Kubernetes says this for an aggregated API whose service is down. The rest of the cluster answers.
        503 if accepted == Some(true) && text == "service unavailable" => ErrorKind::ServerError,
        503 if says(&NO_BACKEND) => ErrorKind::ServerDown,
        _ => ErrorKind::ReplyLost,
    };
    let shown = match message {
        _ if html => "an HTML page, probably from an ingress or proxy".to_owned(),
        "" => "no explanation".to_owned(),
        _ if message.len() > MAX_MESSAGE_BYTES => format!("an explanation of {} bytes", message.len()),
        _ if message.lines().count() > MAX_MESSAGE_LINES => message.replace('\n', " "),
        _ => message.to_owned(),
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
    if !error.is_connect() {
        ApiError::new(ErrorKind::ReplyLost, format!("the connection broke: {cause}"))
    } else if cause.contains(super::trust::PLACEHOLDER) {
        ApiError::new(ErrorKind::DefaultCertificate, super::trust::PLACEHOLDER)
    } else if cause.contains("invalid peer certificate") {
        ApiError::new(ErrorKind::UntrustedCertificate, cause)
    } else {
        ApiError::new(ErrorKind::ServerDown, format!("cannot connect: {cause}"))
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorKind::*;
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
            (403, Some(true), steve("webhook rancher.cattle.io.namespaces denied the request: no"), Forbidden),
            (403, Some(true), steve("webhook policy.example.com denied the request: no"), Rejected),
            (500, Some(true), steve("GET /v2/web: response status code 401: unauthorized"), NotStarted),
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

    #[tokio::test]
    async fn a_secret_does_not_change_what_a_reply_means() {
        let body = br#"{"type":"error","message":"no chart version found for web-9"}"#;
        let error = crate::redact::scope(async {
            crate::redact::text("version");
            classify("/v1", 500, Some(true), body)
        });
        assert!(error.await.is_unknown_chart_version());
    }
}
