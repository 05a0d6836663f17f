//! Requests go to the server and the cluster that they are meant for.

use std::process::Command;

use sandbox::{Cli, Sandbox, Token, Version, tools};

use crate::scene::*;

#[test]
fn the_same_names_on_two_clusters_stay_apart() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let edge = scene.add_separate_cluster("c-m-edge", "edge");
    let url = scene.repo("stable").url();
    let on_edge = r#"cluster_id = "c-m-edge"; name = "web""#;
    let here = catalog_at("here", &url, r#"name = "web""#)
        + &app("here", r#"name = "web"; repo_name = rancherapps_catalog.here.name; chart_version = "1.0.0""#);
    let there = catalog_at("there", &url, on_edge)
        + &app("there", &format!(r#"{on_edge}; repo_name = rancherapps_catalog.there.name; chart_version = "1.1.0""#));
    let versions = || [&*scene, &edge].map(|cluster| cluster.release("shop", "web").map(|release| release.version));

    scene.converge(here.clone() + &there + &feature("legacy", "value = true"));
    assert_eq!(versions(), [Some("1.0.0".into()), Some("1.1.0".into())]);
    assert_eq!(edge.release("shop", "web").unwrap().values["global"]["cattle"]["clusterName"], "edge");
    assert_eq!(scene.feature("legacy").unwrap()["spec"]["value"], true);

    scene.converge(here);
    assert_eq!(versions(), [Some("1.0.0".into()), None]);
    assert!(scene.catalog("web").is_some() && edge.catalog("web").is_none());
}

/// A sandbox plays the real Rancher, for a test run that has OpenTofu and no way to install anything else.
#[test]
fn a_live_run_uses_the_server_cluster_and_chart_address_that_it_is_given() {
    let server = Sandbox::start(Version::V2_9);
    server.add_cluster("c-m-live", "live");
    let (cache, tofu) = (tempfile::tempdir().unwrap(), tools::cli(Cli::Tofu));
    let package = tofu.ancestors().nth(2).unwrap();
    std::os::unix::fs::symlink(package, cache.path().join(package.file_name().unwrap())).unwrap();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let charts = format!("http://localhost:{port}");

    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "portable::a_version_published_after_the_download_is_found"])
        .env("PATH", "")
        .env("RANCHERAPPS_SANDBOX_CACHE", cache.path())
        .envs([("RANCHERAPPS_LIVE", "1"), ("RANCHERAPPS_LIVE_CLUSTER", "c-m-live")])
        .envs([("RANCHERAPPS_LIVE_CHARTS_PORT", &port.to_string()), ("RANCHERAPPS_LIVE_CHARTS_URL", &charts)])
        .envs([("RANCHER_URL", server.url()), ("RANCHER_TOKEN_KEY", server.token(Token::Admin))])
        .env("RANCHER_CA_CERTS", server.ca_pem())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let actions: Vec<_> = server.helm_runs().into_iter().map(|run| run.action).collect();
    assert_eq!(actions, ["install", "uninstall"]);
    assert!(server.requests().iter().any(|request| request.is("POST", "/c-m-live/") && request.body.contains(&charts)));
}
