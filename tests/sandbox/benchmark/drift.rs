//! What `repair_drift` adds to a plan. rancher2 has nothing like it.

use std::time::Duration;

use sandbox::{CLUSTER, Chart, Fault, Rule, Sandbox, Version, Workspace};

use crate::meter::{measure, percentile};
use crate::{Provider, Target, resource, row};

const APPS: usize = 50;
const OBJECTS_IN_APP: usize = 30;
const PLAN: [&str; 2] = ["plan", "-detailed-exitcode"];
const LATENCY: Duration = Duration::from_millis(200);

fn apps(repair_drift: bool) -> String {
    let place = format!("cluster_id = {CLUSTER:?}; namespace = \"shop\"; name = \"app${{count.index}}\"");
    let chart = r#"repo_name = "stable"; chart_name = "thirty-objects"; wait = false"#;
    resource("app", "app", &format!("count = {APPS}; {place}; {chart}; repair_drift = {repair_drift}"))
}

fn requests_in_plan(sandbox: &Sandbox, workspace: &Workspace) -> f64 {
    let before = sandbox.requests().len();
    measure(workspace, &PLAN);
    (sandbox.requests().len() - before) as f64
}

/// With every reply held back for `LATENCY`, the requests that arrive within that time are in flight together.
/// The limit is for one cluster, so the requests that Rancher answers itself do not count.
fn most_in_flight(sandbox: &Sandbox, workspace: &Workspace) -> usize {
    let before = sandbox.requests().len();
    for method in ["GET", "PATCH"] {
        sandbox.inject(Rule::on(method, "/").times(usize::MAX).then(Fault::Delay(LATENCY)));
    }
    measure(workspace, &PLAN);
    sandbox.clear_faults();
    let requests = sandbox.requests();
    let to_cluster = requests[before..].iter().filter(|request| request.target.starts_with("/k8s/clusters/"));
    let mut times: Vec<_> = to_cluster.map(|request| request.at).collect();
    times.sort();
    let together = |first: usize| times[first..].iter().take_while(|time| **time - times[first] < LATENCY).count();
    (0..times.len()).map(together).max().unwrap_or(0)
}

pub fn plan() {
    let sandbox = Sandbox::start(Version::V2_15);
    sandbox.repo("stable").publish(Chart::new("thirty-objects", "1.0.0"));
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    let workspace = Provider::Ours.workspace(&sandbox, &apps(false));
    workspace.apply().ok();
    let without = requests_in_plan(&sandbox, &workspace) / APPS as f64;

    workspace.write(apps(true)).apply().ok();
    let runs: Vec<_> = (0..3).map(|_| measure(&workspace, &PLAN)).collect();
    let seconds = percentile(runs.iter().map(|run| run.seconds), 50);
    row("Plan of 50 apps of 30 objects each, with `repair_drift`", [seconds], 2, "s", Target::None);
    let per_object = requests_in_plan(&sandbox, &workspace) / (APPS * OBJECTS_IN_APP) as f64;
    row("Requests in it, for each object", [per_object], 2, "", Target::AtMost(1.1));
    row(
        "Most requests in flight to the cluster",
        [most_in_flight(&sandbox, &workspace) as f64],
        0,
        "",
        Target::AtMost(8.0),
    );
    row("Peak memory in it", [percentile(runs.iter().map(|run| run.peak_mib), 50)], 1, "MiB", Target::AtMost(64.0));
    row("Requests in it without `repair_drift`, for each app", [without], 2, "", Target::AtMost(1.1));
}
