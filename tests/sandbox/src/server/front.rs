//! Records each request, and plays any fault around its processing.

use std::future::pending;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::call::{Api, Call};
use super::reply::{self, Failure};
use super::{auth, router};
use crate::kube::text;
use crate::net::{self, Response, with_header};
use crate::world::{World, lock};
use crate::{Fault, Request};

const COMPRESS_FROM: u64 = 16 * 1024;

#[derive(Clone)]
pub(super) struct Connection {
    pub number: u64,
    /// Cancelled when the server that accepted the connection stops.
    pub life: CancellationToken,
    pub reset: CancellationToken,
}

impl Connection {
    async fn abort(&self) -> Response {
        self.reset.cancel();
        pending().await
    }
}

pub(super) async fn handle(world: Arc<World>, connection: Connection, request: hyper::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = body.collect().await else { return connection.abort().await };
    let call = Call::new(world.clone(), head, body.to_bytes());
    let mut record = Request {
        at: Instant::now(),
        method: call.method().into(),
        target: call.head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        status: None,
        body: String::from_utf8_lossy(&call.body).into(),
        authorization: call.header("authorization").into(),
        user_agent: call.header("user-agent").into(),
        connection: connection.number,
        fault: None,
    };
    let fault = lock(&world.faults).choose(&record);
    record.fault = fault.clone();
    let position = {
        let requests = &mut world.state().requests;
        requests.push(record);
        requests.len() - 1
    };
    let response = match fault {
        Some(fault) => play(fault, call, &connection).await,
        None => process(call, &connection, Duration::ZERO).await,
    };
    world.state().requests[position].status = Some(response.status().as_u16());
    response
}

/// Starts processing at once. A write goes on if the client leaves, but not if the server stops.
fn process(call: Call, connection: &Connection, delay: Duration) -> impl Future<Output = Response> + use<> {
    let (connection, life) = (connection.clone(), connection.life.clone());
    let is_write = call.method() != "GET";
    let client_left = CancellationToken::new();
    let on_leaving = (!is_write).then(|| client_left.clone().drop_guard());
    let task = tokio::spawn(async move {
        let work = async {
            if !delay.is_zero() {
                let _work = call.write_in_flight();
                sleep(delay).await;
            }
            compress(&call, router::route(&call).await).await
        };
        life.run_until_cancelled(client_left.run_until_cancelled(work)).await.flatten()
    });
    async move {
        let _on_leaving = on_leaving;
        match task.await {
            Ok(Some(response)) => response,
            _ => connection.abort().await,
        }
    }
}

async fn play(fault: Fault, call: Call, connection: &Connection) -> Response {
    let is_authenticated = auth::authenticate(&call).is_some().to_string();
    let from_rancher = |response| with_header(response, "x-api-cattle-auth", &is_authenticated);
    match fault {
        Fault::Reset => connection.abort().await,
        Fault::Hang => pending().await,
        Fault::CutBody => cut(process(call, connection, Duration::ZERO).await).await,
        Fault::LoseReply => {
            process(call, connection, Duration::ZERO).await;
            connection.abort().await
        }
        Fault::LoseRequestInFlight(delay) => {
            drop(process(call, connection, delay));
            connection.abort().await
        }
        Fault::Delay(delay) => process(call, connection, delay).await,
        Fault::DropWatch | Fault::StallWatch => {
            let is_watch = call.query("watch").is_some();
            let response = process(call, connection, Duration::ZERO).await;
            let harm = if fault == Fault::DropWatch { cut_stream } else { stall_stream };
            if is_watch && response.status().is_success() { harm(response) } else { response }
        }
        Fault::IngressHtml(status) => reply::ingress_page(status),
        Fault::TooManyRequests { retry_after } => {
            let response = reply::text(429, "Too many requests, please try again later.\n");
            with_header(response, "retry-after", &retry_after.to_string())
        }
        Fault::ServerError => from_rancher(Failure::server("etcdserver: request timed out").steve()),
        Fault::AgentDisconnected => from_rancher(reply::agent_disconnected(&call)),
        Fault::EmptyNotFound => from_rancher(reply::empty(404)),
        Fault::Forbidden => from_rancher(forbidden(&call)),
        Fault::ChartNotServed => from_rancher(chart_not_served(&call)),
        Fault::Redirect(location) => with_header(reply::empty(307), "location", &location),
        Fault::Reply { status, content_type, body } => net::response(status, &content_type, body),
    }
}

fn forbidden(call: &Call) -> Response {
    let user = auth::authenticate(call).map_or_else(|| "system:unauthenticated".into(), |token| token.user_name());
    let (verb, path) = (call.method().to_lowercase(), call.path());
    let failure = Failure::new(403, "Forbidden", format!("forbidden: User \"{user}\" cannot {verb} path \"{path}\""));
    match call.api() {
        Api::Steve => failure.steve(),
        Api::Raw => failure.kubernetes(),
        Api::Norman | Api::Other => failure.norman(),
    }
}

fn chart_not_served(call: &Call) -> Response {
    let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
    let [name, version] = ["chartName", "version"]
        .map(|key| call.query(key).unwrap_or_else(|| text(&body, &format!("/charts/0/{key}")).into()));
    Failure::server(format!("failed to find chartName {name} version {version}: NotFound 404")).steve()
}

/// Announces the whole body and sends half of it.
async fn cut(response: Response) -> Response {
    if response.body().size_hint().exact().is_none() {
        return cut_stream(response);
    }
    let (head, body) = response.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let half = stream::iter([Ok(bytes.slice(..bytes.len() / 2))]).chain(stream::pending());
    let response = cut_stream(Response::from_parts(head, net::streamed(half)));
    with_header(response, "content-length", &bytes.len().to_string())
}

fn cut_stream(response: Response) -> Response {
    response.map(|body| {
        let start = body.into_data_stream().take_until(sleep(Duration::from_millis(50)));
        net::streamed(start.chain(stream::iter([Err(io::ErrorKind::ConnectionAborted.into())])))
    })
}

/// Passes on the first line of a stream, and nothing after it.
fn stall_stream(response: Response) -> Response {
    response.map(|body| {
        let first_line = body.into_data_stream().scan(false, |has_ended, chunk| {
            let chunk = chunk.ok().filter(|_| !*has_ended).map(|mut chunk| {
                if let Some(end) = chunk.iter().position(|&byte| byte == b'\n') {
                    chunk.truncate(end + 1);
                    *has_ended = true;
                }
                Ok(chunk)
            });
            std::future::ready(chunk)
        });
        net::streamed(first_line.chain(stream::pending()))
    })
}

async fn compress(call: &Call, response: Response) -> Response {
    let is_big = response.body().size_hint().exact().is_some_and(|size| size >= COMPRESS_FROM);
    if !is_big
        || !call.header("accept-encoding").contains("gzip")
        || response.headers().contains_key("content-encoding")
    {
        return response;
    }
    let (head, body) = response.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let pack = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&bytes).and_then(|()| encoder.finish())
    };
    match tokio::task::spawn_blocking(pack).await {
        Ok(Ok(packed)) => with_header(Response::from_parts(head, net::full(packed)), "content-encoding", "gzip"),
        _ => reply::empty(500),
    }
}
