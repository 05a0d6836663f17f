//! Passing on another program's request to a cluster, and telling Kubernetes' answer from Rancher's being away.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, USER_AGENT, WARNING};
use hyper::{Request, Response};

use super::client::{Body, is_accepted, patiently};
use super::{ApiError, ClusterApi, ErrorKind, reply};

/// A proxy can stall a watch in silence. A client opens a watch again when it ends.
const WATCH_SILENCE: Duration = Duration::from_secs(15);
/// Kubernetes' own `User-Agent` rule names the field manager, so the client's header has to pass.
const REQUEST_HEADERS: [HeaderName; 3] = [ACCEPT, CONTENT_TYPE, USER_AGENT];
const REPLY_HEADERS: [HeaderName; 2] = [CONTENT_TYPE, WARNING];

pub type Chunks = BoxStream<'static, Bytes>;

fn only(names: &[HeaderName], headers: &HeaderMap) -> HeaderMap {
    headers.iter().filter(|(name, _)| names.contains(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Whether a later try may get an answer from Kubernetes itself.
fn may_pass(error: &ApiError, accepted: Option<bool>, body: &[u8]) -> bool {
    use ErrorKind::*;
    // Helm 4 asks for this form, which only Kubernetes itself speaks.
    if body.starts_with(super::protobuf::MAGIC) {
        return error.kind == Throttled || String::from_utf8_lossy(body).contains("etcdserver");
    }
    let is_status = serde_json::from_slice::<serde_json::Value>(body).is_ok_and(|json| json["kind"] == "Status");
    match error.kind {
        ServerError => {
            error.message.contains("etcdserver") || !(is_status || error.message.ends_with("service unavailable"))
        }
        // Traefik's answer while Rancher is away has Kubernetes' words, but not Rancher's header.
        NoRoute => accepted.is_none() && !is_status,
        ServerDown | ReplyLost | DefaultCertificate | NotProvisioned | AgentDown | TunnelBroke | NoSchema
        | Throttled | NotStarted | Garbled => true,
        UntrustedCertificate | TokenRefused | Forbidden | UnknownCluster | NotFound | Conflict | Rejected => false,
    }
}

impl ClusterApi<'_> {
    /// One try. `target` is the path and the query below the cluster. A refusal that is final is no error.
    pub async fn forward(self, request: &Request<Bytes>, target: &str) -> Result<Response<Chunks>, ApiError> {
        let (method, silence) = (request.method(), self.client.timeout().clamp(WATCH_SILENCE, Duration::from_secs(60)));
        let draft = self.client.http().request(method.clone(), self.address() + target);
        let draft = draft.headers(only(&REQUEST_HEADERS, request.headers())).body(request.body().clone());
        let response = patiently(silence, draft.send()).await?;
        let (status, accepted) = (response.status(), is_accepted(response.headers()));
        let mut head = Response::new(());
        (*head.status_mut(), *head.headers_mut()) = (status, only(&REPLY_HEADERS, response.headers()));

        if status.is_success() && target.contains("watch=true") {
            let next = |mut response: reqwest::Response| async move {
                Some((patiently(WATCH_SILENCE, response.chunk()).await.ok()??, response))
            };
            return Ok(head.map(|()| stream::unfold(response, next).boxed()));
        }
        let body = Body::of(response, silence).bytes().await?;
        if !status.is_success() {
            let error = reply::classify(&format!("{method} /k8s/"), status.as_u16(), accepted, &body);
            if may_pass(&error, accepted, &body) {
                return Err(error);
            }
        }
        Ok(head.map(|()| stream::iter([Bytes::from(body)]).boxed()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_in_protobuf_is_final_unless_etcd_has_failed() {
        let passes =
            |status, body: &[u8]| may_pass(&reply::classify("POST /k8s/", status, Some(true), body), Some(true), body);
        assert!(!passes(404, b"k8s\0\n\x0cStatus namespaces \"shop\" not found"));
        assert!(passes(500, b"k8s\0\n\x0cStatus etcdserver: request timed out"));
    }

    #[test]
    fn only_an_answer_from_kubernetes_or_a_final_refusal_reaches_the_client() {
        let is_tried_again = |status, body: &str| {
            may_pass(&reply::classify("GET /k8s/", status, Some(true), body.as_bytes()), Some(true), body.as_bytes())
        };
        assert!(
            is_tried_again(404, "")
                && is_tried_again(404, "<html>")
                && is_tried_again(500, "cluster agent disconnected")
        );
        assert!(is_tried_again(500, r#"{"kind": "Status", "message": "etcdserver: leader changed"}"#));
        assert!(!is_tried_again(500, r#"{"kind": "Status", "message": "failed calling webhook"}"#));
        assert!(!is_tried_again(404, r#"{"kind": "Status", "details": {"name": "a"}}"#));
        assert!(!is_tried_again(503, "service unavailable") && !is_tried_again(404, "404 page not found"));
        let traefik = b"404 page not found";
        assert!(may_pass(&reply::classify("GET /k8s/", 404, None, traefik), None, traefik));
    }
}
