//! Tests without injected faults, which also run against a real Rancher. `CONTRIBUTING.md` lists the variables.
//!
//! A new one starts a [`Target`], and judges through the provider's own state and data sources. It goes here, or into
//! a module `portable` of another file, so that `cargo test portable` finds it.

mod target;

use sandbox::{CLUSTER, Chart, Cli, Version};
use serde_json::json;
pub use target::Target;

use crate::scene::WEB;

const SEEN: &str = r#"data "rancherapps_app" "seen" {
    cluster_id = rancherapps_app.web.cluster_id
    name       = rancherapps_app.web.release_name
    namespace  = rancherapps_app.web.release_namespace
}"#;

fn lifecycle(version: Version, cli: Cli) {
    let target = Target::start(version, cli);
    let (cluster, name) = (&target.cluster, &target.name);
    let config = |body: &str| target.web(body) + SEEN;
    let seen = || {
        let seen = target.state("data.rancherapps_app.seen");
        json!([seen["chart_version"], seen["revision"], seen["status"], seen["values"]])
    };

    target.converge(config(r#"chart_version = "1.0"; values = "greeting: hi\nimage: {tag: null}""#));
    assert_eq!(seen(), json!(["1.0.0", 1, "deployed", "greeting: hi\nimage:\n  tag: null\n"]));
    let state = target.state(WEB);
    assert_eq!(state["id"], format!("{cluster}.shop/{name}"));
    assert_eq!(state["notes"].as_str().unwrap().trim(), format!("{name} says hi."));
    assert_eq!(target.state("rancherapps_catalog.stable")["id"], format!("{cluster}.{name}"));

    // Reformatting, and a range that the installed version satisfies, change nothing.
    let reformatted = config(r#"chart_version = "1.0"; values = jsonencode({image = {tag = null}, greeting = "hi"})"#);
    target.tf.write(reformatted).plan().unchanged();
    target.converge(config(r#"chart_version = "< 3"; values = "{greeting: hi, image: {tag: ~}}"; wait = false"#));
    assert_eq!(seen()[1], 1);

    // Values that are taken away go away.
    target.converge(config(r#"chart_version = "v2.0.0""#));
    assert_eq!(seen(), json!(["2.0.0+up0.3.0", 2, "deployed", "{}\n"]));
    if let Some(sandbox) = target.sandbox() {
        let globals = json!({"systemDefaultRegistry": "", "cattle": {
            "clusterId": CLUSTER, "clusterName": "staging", "systemDefaultRegistry": "", "url": sandbox.url(),
            "systemProjectId": "p-system", "rkePathPrefix": "", "rkeWindowsPathPrefix": "",
        }});
        assert_eq!(sandbox.release("shop", name).unwrap().values, json!({"global": globals}));
    }

    target.tf.destroy().ok();
    target.tf.run(&["import", WEB, &format!("{cluster}.shop/{name}")]).fails_with(&["Nothing to import"]);
    if let Some(sandbox) = target.sandbox() {
        let actions: Vec<_> = sandbox.helm_runs().into_iter().map(|run| run.action).collect();
        assert_eq!(actions, ["install", "upgrade", "uninstall"]);
        assert_eq!((sandbox.release("shop", name), sandbox.catalog(name)), (None, None));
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

#[test]
fn a_version_published_after_the_download_is_found() {
    let target = Target::start(Version::V2_15, Cli::Tofu);
    target.converge(target.catalog());
    target.repo.publish(Chart::new("web", "4.0.0"));
    target.converge(target.web(r#"chart_version = "4.0.0""#));
    assert_eq!(target.state(WEB)["resolved_version"], "4.0.0");
}
