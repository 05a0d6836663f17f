//! The proxy to Kubernetes.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::{Token, reply};
use crate::net::{self, Response};

/// Forwards the request as the caller. A watch is streamed, and breaks when `tunnel` is cancelled.
pub(super) async fn proxy(call: &Call, token: Token, tunnel: CancellationToken) -> Response {
    let _work = call.write_in_flight();
    let unreachable = |cause: &str| reply::text(500, format!("error trying to reach service: {cause}"));
    if call.is_too_large() {
        return unreachable(reply::BODY_TOO_LARGE);
    }
    forward(call, token, tunnel).await.unwrap_or_else(|error| unreachable(&error.to_string()))
}

async fn forward(call: &Call, token: Token, tunnel: CancellationToken) -> reqwest::Result<Response> {
    let mut request = call.kube(token).request(call.head.method.clone(), &call.target()).body(call.body.clone());
    for name in ["accept", "accept-encoding", "content-type"] {
        if let Some(value) = call.head.headers.get(name) {
            request = request.header(name, value);
        }
    }
    let upstream = request.send().await?;
    if upstream.status().is_success()
        && let ["api", "v1", "namespaces", "cattle-system", "pods", name, "log"] = call.segments()[..]
        && let Some(pod) = call.world.state().pods.get(name)
    {
        return Ok(reply::text(200, pod.log(call.query("tailLines").and_then(|lines| lines.parse().ok()))));
    }

    let mut response = reply::empty(upstream.status().as_u16());
    for name in ["content-type", "content-encoding", "retry-after", "warning"] {
        if let Some(value) = upstream.headers().get(name) {
            response.headers_mut().insert(name, value.clone());
        }
    }
    *response.body_mut() = if call.query("watch").is_some() && upstream.status().is_success() {
        let events = upstream.bytes_stream().map_err(io::Error::other).take_until(tunnel.clone().cancelled_owned());
        let end = stream::once(async move { tunnel.is_cancelled() })
            .filter_map(async |is_cut| is_cut.then(|| Err(io::ErrorKind::ConnectionAborted.into())));
        net::streamed(events.chain(end))
    } else {
        net::full(upstream.bytes().await?)
    };
    Ok(response)
}
