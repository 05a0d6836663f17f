//! Fault-free tests that can also run against a live Rancher, judged through the provider's own data sources and,
//! on the sandbox, by Helm's records as well.
//!
//! With `RANCHERAPPS_LIVE=1` they use `RANCHER_URL` and `RANCHER_TOKEN_KEY`, and install into the cluster `local`. The
//! sandbox then only serves the charts, so that Rancher must be able to reach this machine's loopback address.

use sandbox::{CLUSTER, Cli, Version};
use serde_json::json;

use crate::scene::*;

fn stage(version: Version, cli: Cli) -> (Scene, &'static str, bool) {
    let scene = Scene::bare(version, cli);
    if std::env::var("RANCHERAPPS_LIVE").as_deref() != Ok("1") {
        return (scene, CLUSTER, false);
    }
    for name in ["RANCHER_URL", "RANCHER_TOKEN_KEY"] {
        scene.tf.env(name, std::env::var(name).unwrap_or_else(|_| panic!("RANCHERAPPS_LIVE needs {name}")));
    }
    for name in ["RANCHER_CA_CERTS", "RANCHER_INSECURE"] {
        scene.tf.env(name, std::env::var(name).unwrap_or_default());
    }
    (scene, "local", true)
}

fn lifecycle(version: Version, cli: Cli) {
    let (scene, cluster, live) = stage(version, cli);
    let name = format!("portable-{:08x}", fastrand::u32(..));
    let place = format!("cluster_id = {cluster:?}; name = {name:?}");
    let config = |body: &str| {
        let app = app("web", &format!("{place}; repo_name = rancherapps_catalog.stable.name; {body}"));
        let seen = r#"data "rancherapps_app" "seen" {
            cluster_id = rancherapps_app.web.cluster_id
            name       = rancherapps_app.web.release_name
            namespace  = rancherapps_app.web.release_namespace
        }"#;
        catalog_at("stable", &scene.repo("stable").url(), &place) + &app + seen
    };
    let seen = || {
        let seen = scene.state("data.rancherapps_app.seen");
        json!([seen["chart_version"], seen["revision"], seen["status"], seen["values"]])
    };

    scene.converge(config(r#"chart_version = "1.0"; values = "greeting: hi\nimage: {tag: null}""#));
    assert_eq!(seen(), json!(["1.0.0", 1, "deployed", "greeting: hi\nimage:\n  tag: null\n"]));
    let state = scene.state(WEB);
    assert_eq!(state["id"], format!("{cluster}.shop/{name}"));
    assert_eq!(state["notes"].as_str().unwrap().trim(), format!("{name} says hi."));
    assert_eq!(scene.state("rancherapps_catalog.stable")["id"], format!("{cluster}.{name}"));

    // Reformatting, and a range that the installed version satisfies, change nothing.
    scene
        .plan(config(r#"chart_version = "1.0"; values = jsonencode({image = {tag = null}, greeting = "hi"})"#))
        .unchanged();
    scene.converge(config(r#"chart_version = "< 3"; values = "{greeting: hi, image: {tag: ~}}"; wait = false"#));
    assert_eq!(seen()[1], 1);

    // Values that are taken away go away.
    scene.converge(config(r#"chart_version = "v2.0.0""#));
    assert_eq!(seen(), json!(["2.0.0+up0.3.0", 2, "deployed", "{}\n"]));
    if !live {
        let globals = json!({"systemDefaultRegistry": "", "cattle": {
            "clusterId": CLUSTER, "clusterName": "staging", "systemDefaultRegistry": "", "url": scene.url(),
            "systemProjectId": "p-system", "rkePathPrefix": "", "rkeWindowsPathPrefix": "",
        }});
        assert_eq!(scene.values(&name), json!({"global": globals}));
    }

    scene.tf.destroy().ok();
    scene.tf.run(&["import", WEB, &format!("{cluster}.shop/{name}")]).fails_with(&["Nothing to import"]);
    if !live {
        assert_eq!(scene.runs(), ["install", "upgrade", "uninstall"].map(|action| format!("{action} {name}")));
        assert_eq!((scene.release("shop", &name), scene.catalog(&name)), (None, None));
    }
}

#[test]
fn lifecycle_under_tofu_on_2_15() {
    lifecycle(Version::V2_15, Cli::Tofu);
}

#[test]
fn lifecycle_under_terraform_on_2_9() {
    lifecycle(Version::V2_9, Cli::Terraform);
}

#[test]
fn lifecycle_under_terraform_on_2_6() {
    lifecycle(Version::V2_6, Cli::Terraform);
}

/// A second sandbox plays the live server.
#[test]
fn live_mode_uses_the_server_that_it_is_given() {
    let server = sandbox::Sandbox::start(Version::V2_9);
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.args(["--exact", "portable::lifecycle_under_tofu_on_2_15"]).env("RANCHERAPPS_LIVE", "1");
    tests.env("RANCHER_URL", server.url()).env("RANCHER_TOKEN_KEY", server.token(sandbox::Token::Admin));
    let output = tests.env("RANCHER_CA_CERTS", server.ca_pem()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(server.helm_runs().len(), 3);
}
