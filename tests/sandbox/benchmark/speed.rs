//! How much time a provider adds to the server's own.

use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{Agent, CLUSTER, Sandbox, Version};

use crate::meter::{measure, percentile};
use crate::{Provider, resource, row};

const OPERATION_SECONDS: f64 = 2.0;
const ROUNDS: usize = 5;
const SAMPLES: usize = 20;
const APPLY: [&str; 2] = ["apply", "-auto-approve"];

/// Two catalogs and four apps.
pub fn lifecycle() {
    let results = Provider::BOTH.map(|provider| {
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
    row(
        "An operation in the next three rows (median)",
        results.each_ref().map(|(_, operation)| *operation),
        2,
        "s",
        None,
    );
    for (phase, name) in ["Apply", "Upgrade", "Destroy"].into_iter().enumerate() {
        let times =
            results.each_ref().map(|(rounds, _)| percentile(rounds.iter().map(|round| round[phase].seconds), 50));
        let ratio = times[0] / times[1];
        row(
            &format!("{name} 2 catalogs and 4 apps"),
            times,
            2,
            "s",
            Some((&format!("0.45 of rancher2; is {ratio:.2}"), ratio <= 0.45)),
        );
    }
    let peaks = results.each_ref().map(|(rounds, _)| percentile(rounds.iter().flatten().map(|run| run.peak_mib), 100));
    row("Peak memory in those", peaks, 1, "MiB", Some(("20 MiB", peaks[0] <= 20.0)));
}

/// Half of the installs are held for a few seconds, and half for two minutes. Both providers wait side by side and
/// take turns to finish.
pub fn operation_end() {
    let stages = Provider::BOTH.map(|provider| {
        let sandbox = Sandbox::start(Version::V2_9);
        sandbox.create_catalog("stable", &sandbox.repo("stable").url());
        let body = format!(
            "count = {}; cluster_id = {CLUSTER:?}; name = \"app${{count.index}}\"; namespace = \"shop\"; repo_name = \"stable\"; \
             chart_name = \"web\"; values = \"hooks: {{post-install: {{hold: app${{count.index}}}}}}\"",
            2 * SAMPLES
        );
        let settings = if provider == Provider::Ours { "provider \"rancherapps\" { max_operations_per_cluster = 40 }\n" } else { "" };
        let workspace = provider.workspace(&sandbox, &(resource("app", "app", &body) + settings));
        (sandbox, workspace)
    });
    let applies = std::thread::scope(|threads| {
        let applies = stages
            .each_ref()
            .map(|(_, workspace)| threads.spawn(|| measure(workspace, &["apply", "-auto-approve", "-parallelism=40"])));
        for (sandbox, _) in &stages {
            let jobs = || {
                sandbox
                    .kube()
                    .get("/apis/batch/v1/namespaces/shop/jobs")
                    .and_then(|list| Some(list["items"].as_array()?.len()))
            };
            sandbox.wait_until("every install to be held", || jobs() == Some(2 * SAMPLES));
        }
        let held = Instant::now();
        for app in 0..2 * SAMPLES {
            if app == SAMPLES {
                sleep(Duration::from_secs(120).saturating_sub(held.elapsed()));
            }
            for (sandbox, _) in &stages {
                sandbox.release_hold(&format!("app{app}"));
                sleep(Duration::from_millis(330));
            }
        }
        applies.map(|apply| apply.join().expect("the apply succeeds"))
    });
    for (name, apps) in [("short install", 0..SAMPLES), ("2-minute install", SAMPLES..2 * SAMPLES)] {
        let delays = [0, 1].map(|side| {
            let (runs, ends) = (stages[side].0.helm_runs(), stages[side].0.operation_ends());
            let delay = |app| {
                let run = runs.iter().find(|run| run.release == format!("app{app}")).expect("a run");
                let done = format!(".app[{app}]: Creation complete");
                let (returned, _) = applies[side].lines.iter().find(|(_, line)| line.contains(&done)).expect("a line");
                returned.saturating_duration_since(ends[&run.operation]).as_secs_f64() * 1000.0
            };
            percentile(apps.clone().map(delay), 95)
        });
        row(
            &format!("End of a {name} to the resource returning (p95)"),
            delays,
            0,
            "ms",
            Some(("250 ms", delays[0] <= 250.0)),
        );
    }
}

/// Twenty clusters, whose agents come one by one over 45 seconds.
pub fn agent_ready() {
    let delays = Provider::BOTH.map(|provider| {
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
    row("Agent ready to the first write (p95)", delays, 2, "s", Some(("1.2 s", delays[0] <= 1.2)));
}
