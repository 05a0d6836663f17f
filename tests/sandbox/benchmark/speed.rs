//! How much time a provider adds to the server's own.

use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{Agent, CLUSTER, Sandbox, Version};

use crate::meter::{measure, percentile};
use crate::{APPLY, Provider, Target, resource, row};

const OPERATION_SECONDS: f64 = 2.0;
const ROUNDS: usize = 5;
const SAMPLES: usize = 20;

/// Two catalogs and four apps.
pub fn lifecycle() {
    let results = Provider::each(|provider| {
        let sandbox = Sandbox::start(Version::V2_9);
        let hcl = |version: &str| {
            let catalog = |n| {
                let url = sandbox.repo(&format!("repo{n}")).url();
                resource(
                    "catalog",
                    &format!("repo{n}"),
                    &format!("cluster_id = {CLUSTER:?}; name = \"repo{n}\"; url = {url:?}"),
                )
            };
            let app = |n: usize| {
                let place = format!("cluster_id = {CLUSTER:?}; name = \"app{n}\"; namespace = \"shop\"");
                let chart = format!("repo_name = rancherapps_catalog.repo{}.name; chart_name = \"web\"", n % 2);
                resource("app", &format!("app{n}"), &format!("{place}; {chart}; chart_version = {version:?}"))
            };
            (0..2).map(catalog).chain((0..4).map(app)).collect::<String>()
        };
        let workspace = provider.workspace(&sandbox, &hcl("1.0.0"));
        let round = |_| {
            let apply = |version| measure(workspace.write(provider.spell(&hcl(version))), &APPLY);
            [apply("1.0.0"), apply("1.1.0"), measure(&workspace, &["destroy", "-auto-approve"])]
        };
        let helm_time = |skipped: usize| {
            let runs = sandbox.helm_runs().into_iter().skip(skipped);
            percentile(runs.filter_map(|run| Some((run.ended? - run.started).as_secs_f64())), 50)
        };
        // Helm's own time depends on the machine. A round that does not count shows how much to add to it.
        sandbox.set_operation_time(Duration::from_secs_f64(OPERATION_SECONDS));
        round(0);
        let (padding, warm_up) = ((OPERATION_SECONDS - helm_time(0)).max(0.0), sandbox.helm_runs().len());
        sandbox.set_operation_time(Duration::from_secs_f64(padding));
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        (rounds, padding + helm_time(warm_up))
    });
    let operations = results.iter().map(|(_, operation)| *operation);
    row("An operation in the next three rows (median)", operations, 2, "s", Target::None);
    for (phase, name) in ["Apply", "Upgrade", "Destroy"].into_iter().enumerate() {
        let times = results.iter().map(|(rounds, _)| percentile(rounds.iter().map(|round| round[phase].seconds), 50));
        row(&format!("{name} 2 catalogs and 4 apps"), times, 2, "s", Target::ShareOfRancher2(0.45));
    }
    let peaks = results.iter().map(|(rounds, _)| percentile(rounds.iter().flatten().map(|run| run.peak_mib), 100));
    row("Peak memory in those", peaks, 1, "MiB", Target::AtMost(20.0));
}

/// Twenty clusters, whose agents come one by one over 45 seconds.
pub fn agent_ready() {
    // Both only wait, so neither slows the other.
    let delays = Provider::each_at_once(|provider| {
        let sandbox = Sandbox::start(Version::V2_9);
        let clusters: Vec<_> = (0..SAMPLES).map(|n| format!("c-late{n}")).collect();
        for cluster in &clusters {
            sandbox.add_cluster(cluster, cluster);
            sandbox.set_agent(cluster, Agent::Absent);
        }
        let url = sandbox.repo("stable").url();
        let catalog =
            |id: &String| resource("catalog", id, &format!("cluster_id = {id:?}; name = {id:?}; url = {url:?}"));
        let workspace = provider.workspace(&sandbox, &clusters.iter().map(catalog).collect::<String>());
        let apply = workspace.spawn(&["apply", "-auto-approve", "-parallelism=20"]);
        sandbox.wait_until("all to wait", || apply.text().matches(": Creating...").count() == SAMPLES);
        let make_ready = |cluster: &String| {
            sleep(Duration::from_millis(2270));
            sandbox.set_agent(cluster, Agent::Ready);
            Instant::now()
        };
        let ready: Vec<_> = clusters.iter().map(make_ready).collect();
        apply.wait().ok();
        let requests = sandbox.requests();
        let delay = |(cluster, ready): (&String, Instant)| {
            let write = requests.iter().find(|request| request.is("POST", &format!("/{cluster}/"))).expect("a write");
            (write.at - ready).as_secs_f64()
        };
        percentile(clusters.iter().zip(ready).map(delay), 95)
    });
    row("Agent ready to the first write (p95)", delays, 2, "s", Target::AtMost(1.2));
}
