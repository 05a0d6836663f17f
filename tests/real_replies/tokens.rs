//! Tokens for one cluster.

use serde_json::{Value, json};

use crate::recording::{self, Reply};
use crate::replay::Replay;

/// The provider creates no token through `ext.cattle.io`, so the sandbox does not serve that API.
pub const NOT_MODELLED: [&str; 3] =
    ["more/token-ext-created", "more/token-ext-revoked", "more/token-minted-with-ext-token"];
/// What names this token, this user or this moment.
const PARTICULAR: [&str; 12] = [
    "/id",
    "/name",
    "/token",
    "/created",
    "/expiresAt",
    "/labels",
    "/lastUsedAt",
    "/links",
    "/userId",
    "/userPrincipal",
    "/uuid",
    "/createdTS",
];
const RECORDED: &str = "token-vd8kt";

fn check(replay: &mut Replay, case: &str, name: &str) -> Value {
    let case = format!("more/token-{case}");
    let mut request = recording::load(&case).request;
    request.path = request.path.replace(RECORDED, name);
    let reply = replay.send(replay.request(&request));
    let renamed = Reply { body_text: reply.body_text.replace(name, RECORDED), ..reply.clone() };
    replay.compare(&case, &renamed, &PARTICULAR);
    reply.content()
}

pub fn replay(replay: &mut Replay) {
    ["c-pph5m", "c-q2tmt"].iter().for_each(|id| replay.sandbox.add_cluster(id, id));
    for case in ["ttl-zero", "ttl-over-maximum", "unknown-cluster"] {
        check(replay, case, RECORDED);
    }
    let (admin, created) = (replay.token.clone(), check(replay, "created", RECORDED));
    let [name, scoped] = ["name", "token"].map(|key| created[key].as_str().unwrap());
    for (case, token) in [
        ("read", &*admin),
        ("other-cluster", scoped),
        ("scoped-cannot-mint", scoped),
        ("revoked", &admin),
        ("revoked-twice", &admin),
        ("used-after-revoke", scoped),
    ] {
        replay.token = token.to_owned();
        check(replay, case, name);
    }

    replay.token.clone_from(&admin);
    let mut request = recording::load("more/token-created").request;
    request.body = Some(json!({"ttl": 1, "clusterId": "c-pph5m"}));
    replay.token = replay.send(replay.request(&request)).content()["token"].as_str().unwrap().to_owned();
    replay.settle("more/token-expired", Value::clone);
    replay.token = admin;
}
