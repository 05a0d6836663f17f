//! The sandbox and the provider, held to replies recorded from a real Rancher 2.15.
//!
//! The recordings are not in this repository: `RANCHER_RECORDINGS` names their folder, beside which is a second one
//! whose name adds `-more`. The tests run as `cargo test --test real_replies`.
#![cfg(unix)]

mod catalogs;
mod compare;
mod errors;
mod fleet;
mod kubernetes;
mod operations;
mod provider;
mod recording;
mod replay;
mod tokens;

use replay::Replay;

/// The recordings whose situation the sandbox cannot be put into.
const NOT_MODELLED: [&str; 1] = [
    // Kubernetes 1.34 warns of a port in rancher-monitoring. The sandbox has neither.
    "log-succeeded-with-client-warnings",
];

#[test]
fn the_sandbox_answers_as_the_real_server_did() {
    let mut replay = Replay::start();
    catalogs::replay(&mut replay);
    errors::replay(&mut replay);
    operations::replay(&mut replay);
    assert!(replay.differences.is_empty(), "the sandbox differs:\n{}", replay.differences.join("\n"));
    let left_out: Vec<_> = recording::names("").into_iter().filter(|name| !replay.compared.contains(name)).collect();
    assert_eq!(left_out, NOT_MODELLED);
}

#[test]
fn the_sandbox_answers_as_the_real_fleet_and_the_real_cluster_did() {
    let mut replay = Replay::start();
    fleet::replay(&mut replay);
    kubernetes::replay(&mut replay);
    tokens::replay(&mut replay);
    assert!(replay.differences.is_empty(), "the sandbox differs:\n{}", replay.differences.join("\n"));

    let mut left_out = recording::names(recording::MORE);
    left_out.retain(|name| !replay.compared.contains(name));
    assert_eq!(left_out, tokens::NOT_MODELLED);
}
