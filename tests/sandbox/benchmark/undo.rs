//! How long a mistyped image stays in the cluster.

use std::time::Instant;

use sandbox::{CLUSTER, Sandbox, Version, Workspace};

use crate::local::{helm_release, with_helm_provider};
use crate::{APPLY, Provider, Target, resource, row};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sandbox/charts/workload");

fn app(image: &str, body: &str) -> String {
    let chart = r#"name = "web"; namespace = "shop"; repo_name = "stable"; chart_name = "workload""#;
    resource("app", "web", &format!("cluster_id = {CLUSTER:?}; {chart}; values = \"image: {image}\"; {body}"))
}

fn seconds(workspace: &Workspace, hcl: String, code: i32) -> f64 {
    let (workspace, started) = (workspace.write(hcl), Instant::now());
    let run = workspace.run(&APPLY);
    assert_eq!(run.code, code, "{}", run.text);
    started.elapsed().as_secs_f64()
}

fn installed() -> (Sandbox, Workspace) {
    let sandbox = Sandbox::start_with_pods(Version::V2_15);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    sandbox.set_operation_time(std::time::Duration::from_secs(2));
    let workspace = Provider::Ours.workspace(&sandbox, &app("sandbox/run", ""));
    workspace.apply().ok();
    (sandbox, workspace)
}

pub fn bad_image() {
    let (sandbox, workspace) = installed();
    let ours = seconds(&workspace, app("sandbox/missing", r#"fail_after = "20s"; atomic = true"#), 1);
    assert_eq!(sandbox.release("shop", "web").unwrap().values["image"], "sandbox/run");
    row("A bad image is undone, with `fail_after = \"20s\"` and `atomic`", [ours], 1, "s", Target::AtMost(45.0));

    let theirs = with_helm_provider(&sandbox);
    let release = |image| {
        helm_release(
            &sandbox,
            &format!("name = \"theirs\"; chart = {CHART:?}; atomic = true; values = [\"image: {image}\"]"),
        )
    };
    seconds(&theirs, release("sandbox/run"), 0);
    row(
        "The same with helm_release and `atomic`",
        [seconds(&theirs, release("sandbox/missing"), 1)],
        1,
        "s",
        Target::None,
    );
}

pub fn revert() {
    let (sandbox, workspace) = installed();
    let ordinary = seconds(&workspace, app("other", ""), 0);
    let apply = workspace.write(app("sandbox/missing", "")).spawn(&APPLY);
    let is_stuck =
        || sandbox.kube().get("/api/v1/namespaces/shop/pods").unwrap().to_string().contains("ImagePullBackOff");
    sandbox.wait_until("a stuck pod", is_stuck);
    apply.interrupt();
    apply.wait();
    let extra = seconds(&workspace, app("other", ""), 0) - ordinary;
    row("What a revert after Ctrl-C takes beyond an ordinary upgrade", [extra], 1, "s", Target::AtMost(10.0));
}
