//! The tokens that `/v3/tokens` creates.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Token;
use super::call::{Api, Call};
use super::reply::{self, Failure};
use crate::kube::text;
use crate::net::{self, Response};
use crate::world::DerivedToken;

/// The default of `auth-token-max-ttl-minutes`, in milliseconds.
const LONGEST: u64 = 90 * 24 * 3600 * 1000;

/// The user whose derived token the call has, if that counts on its path.
pub(super) fn authenticate(call: &Call) -> Option<Token> {
    let (name, secret) = call.header("authorization").strip_prefix("Bearer ")?.split_once(':')?;
    let token = call.world.state().tokens.get(name).filter(|token| token.secret == secret)?.clone();
    let scope = text(&token.shown, "/clusterId");
    let in_scope = scope.is_empty()
        || (call.api() != Api::Norman && call.cluster() == scope)
        || matches!(call.segments()[..], ["v3", "cluster" | "clusters", id, ..] if id == scope);
    (in_scope && Instant::now() < token.expires).then_some(token.owner)
}

pub(super) fn serve(call: &Call, owner: Token, name: Option<&str>) -> Result<Response, Failure> {
    let not_found = |name| Failure::not_found("tokens.management.cattle.io", name);
    let tokens = &mut call.world.state().tokens;
    Ok(match (call.method(), name) {
        ("POST", None) => {
            let (name, token) = create(call, owner);
            let mut shown = token.shown.clone();
            shown["token"] = json!(format!("{name}:{}", token.secret));
            tokens.insert(name, token);
            reply::json(201, &shown)
        }
        ("GET", None) => reply::collection(
            "token",
            tokens.values().filter(|it| it.owner == owner).map(|it| it.shown.clone()).collect(),
        ),
        ("GET", Some(name)) => reply::json(200, &tokens.get(name).ok_or_else(|| not_found(name))?.shown),
        ("DELETE", Some(name)) => {
            tokens.remove(name).ok_or_else(|| not_found(name))?;
            net::response(204, "application/json", "")
        }
        (method, _) => return Err(Failure::new(405, "MethodNotAllow", format!("Method {method} not supported"))),
    })
}

fn create(call: &Call, owner: Token) -> (String, DerivedToken) {
    let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
    let word = |length| std::iter::repeat_with(fastrand::lowercase).take(length).collect::<String>();
    let (name, ttl) = (
        format!("token-{}", word(5)),
        body["ttl"].as_u64().filter(|ttl| (1..LONGEST).contains(ttl)).unwrap_or(LONGEST),
    );
    let shown = json!({
        "type": "token", "baseType": "token", "id": name, "name": name, "ttl": ttl, "clusterId": text(&body, "/clusterId"),
        "description": text(&body, "/description"), "authProvider": "local", "current": false, "enabled": true,
        "expired": false, "isDerived": true, "creatorId": null, "userId": owner.user_name(),
    });
    (name, DerivedToken { owner, secret: word(54), expires: Instant::now() + Duration::from_millis(ttl), shown })
}
