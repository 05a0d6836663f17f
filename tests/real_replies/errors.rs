//! The recorded errors and redirects. They need the catalogs of [`crate::catalogs`].

use serde_json::json;

use crate::recording;
use crate::replay::Replay;

pub fn replay(replay: &mut Replay) {
    let late = replay.sandbox.repo("c-late");
    replay.sandbox.create_catalog("c-late", &late.url());
    std::fs::remove_file(late.archive("web", "1.0.0")).unwrap();

    let admin = std::mem::replace(&mut replay.token, "token-wrong:not-the-secret".into());
    for name in recording::names("error-bad-token") {
        replay.check(&name);
    }
    replay.token = admin;
    body_limit(replay);

    for name in ["error-", "redirect-", "ping"].into_iter().flat_map(recording::names) {
        // That one needs an operation.
        if !replay.compared.contains(&name) && name != "error-log-pod-deleted" {
            replay.check(&name);
        }
    }
}

fn body_limit(replay: &mut Replay) {
    const LIMIT: usize = 1 << 20;
    replay.sandbox.kube().create("/api/v1/namespaces/c-sec/secrets", json!({"metadata": {"name": "big"}}));
    let patch_of = |bytes: usize| {
        let request = replay.request(&recording::load("error-body-too-large").request);
        replay.send(request.header("content-type", "application/merge-patch+json").body(" ".repeat(bytes - 2) + "{}"))
    };
    assert_eq!(patch_of(LIMIT).status, 200);
    let refusal = patch_of(LIMIT + 1);
    replay.compare("error-body-too-large", &refusal, &[]);
}
