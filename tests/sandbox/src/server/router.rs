//! Authentication, the cluster gates, and the choice of API.

use std::future::pending;
use std::time::{Duration, Instant};

use serde_json::json;

use super::call::{Api, Call};
use super::reply::{self, Failure};
use super::{Token, auth, norman, raw, steve};
use crate::net::{Response, with_header};
use crate::{Agent, Version};

/// How long the proxy waits for a disconnected agent.
const AGENT_WAIT: Duration = Duration::from_secs(14);

pub(super) async fn route(call: &Call) -> Response {
    let token = auth::authenticate(call);
    let is_local = call.cluster() == "local";
    let response = match (call.api(), token) {
        _ if lacks_slash(call) => {
            // The prefix of `local` is gone by the time that the redirect is written.
            reply::redirect(&format!("{}/", if is_local { call.path() } else { call.head.uri.path() }))
        }
        (Api::Other, _) => public(call),
        (Api::Steve, _) if !is_local => downstream_steve(call, token).await,
        (Api::Raw, _) if !is_local => downstream_raw(call, token).await,
        (_, None) => reply::unauthenticated(),
        (Api::Norman, Some(token)) => norman::serve(call, token).await.unwrap_or_else(Failure::norman),
        (Api::Steve, Some(_)) if call.is_too_large() => Failure::server(reply::BODY_TOO_LARGE).steve(),
        (Api::Steve, Some(token)) => steve::serve(call, token, true).await,
        (Api::Raw, Some(token)) => {
            if call.path().starts_with("/apis/management.cattle.io") && !token.may_get_cluster(call, "local") {
                reply::empty(403)
            } else {
                raw::proxy(call, token, Default::default()).await
            }
        }
    };
    with_header(response, "x-api-cattle-auth", &token.is_some().to_string())
}

/// Whether the path is the root of a tree that Rancher 2.15 serves only with a trailing slash.
fn lacks_slash(call: &Call) -> bool {
    let roots: &[&str] = if call.cluster() == "local" { &["/v3", "/api", "/apis"] } else { &["/v1"] };
    call.world.version == Version::V2_15 && roots.contains(&call.path())
}

async fn wait_for_agent(call: &Call) {
    let started = Instant::now();
    let is_away = || call.world.cluster(call.cluster()).is_some_and(|cluster| cluster.agent == Agent::Disconnected);
    while is_away() && started.elapsed() < AGENT_WAIT {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn public(call: &Call) -> Response {
    match call.path() {
        "/ping" => reply::text(200, "pong"),
        "/healthz" => reply::text(200, "ok"),
        "/rancherversion" if call.world.version > Version::V2_6 => {
            let version = call.world.state().settings["server-version"].value.clone();
            reply::json(200, &json!({"Version": version, "GitCommit": "0000000", "RancherPrime": "false"}))
        }
        _ => reply::page_not_found(),
    }
}

async fn downstream_steve(call: &Call, token: Option<Token>) -> Response {
    let Some(token) = token.filter(|token| token.may_get_cluster(call, call.cluster())) else {
        return reply::empty(401);
    };
    wait_for_agent(call).await;
    let cluster = call.world.cluster(call.cluster()).filter(|cluster| cluster.provisioned);
    match cluster.map_or(Agent::Absent, |cluster| cluster.agent) {
        Agent::Absent | Agent::Disconnected => reply::agent_disconnected(call),
        Agent::NotListening => reply::text(500, "dial tcp 127.0.0.1:6080: connect: connection refused"),
        Agent::Hung => pending().await,
        Agent::NoSchemas => steve::serve(call, token, false).await,
        Agent::Ready => steve::serve(call, token, true).await,
    }
}

async fn downstream_raw(call: &Call, token: Option<Token>) -> Response {
    let id = call.cluster();
    let forbidden = |user: &str| Failure::new(403, "Forbidden", reply::cluster_forbidden(id, user)).router();
    let token = match token {
        None if call.world.version == Version::V2_6 => return reply::unauthenticated(),
        None => return forbidden("system:unauthenticated"),
        Some(token) if !token.may_get_cluster(call, id) => return forbidden(&token.user_name()),
        Some(token) => token,
    };
    wait_for_agent(call).await;
    let Some(cluster) = call.world.cluster(id) else {
        return Failure::not_found("clusters.management.cattle.io", id).router();
    };
    match cluster.agent {
        _ if !cluster.provisioned => Failure::new(503, "ClusterUnavailable", "cluster not provisioned").router(),
        Agent::Absent | Agent::Disconnected => reply::agent_disconnected(call),
        Agent::Hung => pending().await,
        Agent::Ready | Agent::NotListening | Agent::NoSchemas => raw::proxy(call, token, cluster.tunnel).await,
    }
}
