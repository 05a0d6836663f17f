//! How a provider bears many resources, many clusters and a large index.

use std::io::{Read, Write};
use std::time::Duration;

use base64::prelude::*;
use sandbox::{Agent, CLUSTER, Cli, Sandbox, Version, Workspace};
use serde_json::{Value, json};

use crate::meter::{Measured, measure, percentile};
use crate::{APPLY, OPTIONS, Provider, Target, resource, row};

pub const CLUSTERS: usize = 50;
const APPS: usize = 500;

fn apps(count: usize, place: &str, version: &str) -> String {
    let chart =
        format!(r#"repo_name = "stable"; chart_name = "web"; chart_version = "{version}"; values = "replicas: 2""#);
    resource("app", "app", &format!("count = {count}; name = \"bench-app${{count.index}}\"; {place}; {chart}"))
}

fn on_one_cluster(count: usize) -> String {
    apps(count, &format!("cluster_id = {CLUSTER:?}; namespace = \"shop\""), "1.0.0")
}

/// Apps dealt out over all clusters.
pub fn spread(count: usize, version: &str) -> String {
    let number = format!("${{count.index % {CLUSTERS}}}");
    apps(count, &format!("cluster_id = \"c-bench{number}\"; namespace = \"bench{number}\""), version)
}

pub fn absent_agent() {
    const WINDOW: Duration = Duration::from_secs(20);
    let rates = Provider::each_at_once(|provider| {
        let sandbox = Sandbox::start(Version::V2_9);
        sandbox.set_agent(CLUSTER, Agent::Absent);
        let workspace = provider.workspace(&sandbox, &on_one_cluster(100));
        let apply = workspace.spawn(&["apply", "-auto-approve", "-parallelism=100"]);
        sandbox.wait_until("all to wait", || apply.text().matches(": Creating...").count() == 100);
        let before = sandbox.requests().len();
        std::thread::sleep(WINDOW);
        (sandbox.requests().len() - before) as f64 / WINDOW.as_secs_f64()
    });
    row("Requests while 100 resources wait on one absent agent", rates, 2, "/s", Target::AtMost(2.0));
}

/// `text` about the first app, rewritten for another.
fn renamed(text: &str, app: usize) -> String {
    let cluster = app % CLUSTERS;
    text.replace("bench-app0", &format!("bench-app{app}")).replace("bench0", &format!("bench{cluster}"))
}

/// Copies the release that was really installed into the other clusters' namespaces.
pub fn seed_releases(sandbox: &Sandbox, count: usize) {
    let mut secret =
        sandbox.kube().get("/api/v1/namespaces/bench0/secrets/sh.helm.release.v1.bench-app0.v1").expect("a release");
    let packed = BASE64_STANDARD
        .decode(BASE64_STANDARD.decode(secret["data"]["release"].take().as_str().unwrap()).unwrap())
        .unwrap();
    let mut record = String::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut record).unwrap();
    let template = json!({"metadata": {"name": secret["metadata"]["name"], "labels": secret["metadata"]["labels"]}, "type": secret["type"]});
    for app in 1..count {
        if app < CLUSTERS {
            sandbox.kube().create("/api/v1/namespaces", json!({"metadata": {"name": format!("bench{app}")}}));
        }
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        packer.write_all(renamed(&record, app).as_bytes()).unwrap();
        let mut copy: Value = serde_json::from_str(&renamed(&template.to_string(), app)).unwrap();
        copy["stringData"] = json!({"release": BASE64_STANDARD.encode(packer.finish().unwrap())});
        sandbox.kube().create(&format!("/api/v1/namespaces/bench{}/secrets", app % CLUSTERS), copy);
    }
    sandbox.wait_idle();
}

/// Copies the state that the provider really wrote for the first app.
pub fn seed_state(workspace: &Workspace, count: usize) {
    let mut state = workspace.state();
    let first = state["resources"][0]["instances"][0].to_string();
    let instance = |app| {
        let mut instance: Value = serde_json::from_str(&renamed(&first, app)).unwrap();
        instance["index_key"] = json!(app);
        instance
    };
    state["resources"][0]["instances"] = (0..count).map(instance).collect();
    std::fs::write(workspace.dir().join("terraform.tfstate"), state.to_string()).unwrap();
}

fn with_many_clusters() -> Sandbox {
    let sandbox = Sandbox::start(Version::V2_15);
    (0..CLUSTERS).for_each(|n| sandbox.add_cluster(&format!("c-bench{n}"), &format!("bench{n}")));
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    sandbox
}

/// The two binaries take turns, so that a change in the machine's speed hits both.
pub fn plan_beside_earlier() {
    const ROUNDS: usize = 7;
    let Some(earlier) = &OPTIONS.earlier else {
        return println!("| Plan beside an earlier release: not measured without `--earlier PATH` | | | | |");
    };
    let estates = [&OPTIONS.binary, earlier].map(|binary| {
        let sandbox = with_many_clusters();
        let workspace = sandbox.workspace(Cli::Tofu, binary).with_real_binaries();
        workspace.write(spread(1, "1.0.0")).apply().ok();
        seed_releases(&sandbox, APPS);
        seed_state(workspace.write(spread(APPS, "1.0.0")), APPS);
        (sandbox, workspace)
    });
    let round = |_| estates.each_ref().map(|(_, workspace)| measure(workspace, &["plan", "-detailed-exitcode"]));
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let medians = |of: fn(&Measured) -> f64| [0, 1].map(|side| percentile(rounds.iter().map(|it| of(&it[side])), 50));
    let [now, before] = medians(|run| run.seconds);
    row("Plan of 500 unchanged apps, this build and the earlier one", [now, before], 2, "s", Target::None);
    row("Provider CPU in those", medians(|run| run.cpu_seconds), 2, "s", Target::None);
    row("OpenTofu's own CPU in those", medians(|run| run.cli_cpu_seconds), 2, "s", Target::None);
    row("This build's time over the earlier one's", [now / before], 2, "times", Target::AtMost(1.0));
}

pub fn plan() {
    let results = Provider::each(|provider| {
        let sandbox = with_many_clusters();
        let workspace = provider.workspace(&sandbox, &spread(1, "1.0.0"));
        workspace.apply().ok();
        seed_releases(&sandbox, APPS);
        [APPS / 10, APPS].map(|count| {
            seed_state(workspace.write(provider.spell(&spread(count, "1.0.0"))), count);
            let before = sandbox.requests().len();
            let runs: Vec<_> = (0..3).map(|_| measure(&workspace, &["plan", "-detailed-exitcode"])).collect();
            (runs, (sandbox.requests().len() - before) as f64 / 3.0)
        })
    });
    let median = |size: usize, of: fn(&Measured) -> f64| {
        results.iter().map(move |sizes| percentile(sizes[size].0.iter().map(of), 50))
    };
    let times = median(1, |run| run.seconds);
    row("Plan of 500 unchanged apps on 50 clusters", times, 2, "s", Target::ShareOfRancher2(1.0));
    row("Requests in it", results.iter().map(|sizes| sizes[1].1), 0, "", Target::AtMost(750.0));
    row("Peak memory in it", median(1, |run| run.peak_mib), 1, "MiB", Target::AtMost(64.0));
    let cpu = |size| median(size, |run| run.cpu_seconds);
    row("Provider CPU in it", cpu(1), 2, "s", Target::None);
    let growth = cpu(1).zip(cpu(0)).map(|(many, few)| many / few);
    row("That CPU over a plan of 50 apps", growth, 1, "times", Target::AtMost(12.0));
}

pub fn large_index() {
    let peaks = Provider::each(|provider| {
        let sandbox = Sandbox::start(Version::V2_9);
        sandbox.repo("stable").pad_index(30_000_000);
        sandbox.create_catalog("stable", &sandbox.repo("stable").url());
        measure(&provider.workspace(&sandbox, &on_one_cluster(4)), &APPLY).peak_mib
    });
    row("Peak memory with a 30 MB index (rancher2 never reads it)", peaks, 1, "MiB", Target::AtMost(128.0));
}
