//! How much time a provider adds to the server's own.

use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{Agent, CLUSTER, Fault, Rule, Sandbox, Version, Workspace};

use crate::meter::{Measured, measure, percentile};
use crate::{APPLY, Provider, Target, resource, row};

/// What a real Rancher takes before it answers a request to run Helm, and what the pod then takes at the least.
const ACTION: Duration = Duration::from_millis(2200);
const POD: Duration = Duration::from_millis(2000);
const DESTROY: [&str; 2] = ["destroy", "-auto-approve"];
const ROUNDS: usize = 5;
const SAMPLES: usize = 20;
const APPS: usize = 4;
const CATALOGS: usize = 2;

fn small_configuration(sandbox: &Sandbox, version: &str) -> String {
    let catalog = |n| {
        let (name, url) = (format!("repo{n}"), sandbox.repo(&format!("repo{n}")).url());
        resource("catalog", &name, &format!("cluster_id = {CLUSTER:?}; name = {name:?}; url = {url:?}"))
    };
    let app = |n: usize| {
        let place = format!("cluster_id = {CLUSTER:?}; name = \"app{n}\"; namespace = \"shop\"");
        let chart = format!("repo_name = rancherapps_catalog.repo{}.name; chart_name = \"web\"", n % CATALOGS);
        resource("app", &format!("app{n}"), &format!("{place}; {chart}; chart_version = {version:?}"))
    };
    (0..CATALOGS).map(catalog).chain((0..APPS).map(app)).collect()
}

struct Timed {
    run: Measured,
    /// From the first request to run Helm to the end of the last operation.
    operation_seconds: f64,
}

fn timed(sandbox: &Sandbox, workspace: &Workspace, command: &[&str]) -> Timed {
    let before = sandbox.requests().len();
    let run = measure(workspace, command);
    let first = sandbox.requests()[before..].iter().find(|request| request.is("POST", "action=")).map(|first| first.at);
    let last = sandbox.operation_ends().into_values().max();
    Timed { run, operation_seconds: (last.expect("an operation") - first.expect("an action")).as_secs_f64() }
}

/// What the CLI takes to apply, change and destroy as many resources of its own, with the provider installed.
fn cli_seconds(provider: Provider, sandbox: &Sandbox) -> [f64; 3] {
    let hcl = |input: u8| {
        let resources =
            format!("resource \"terraform_data\" \"own\" {{\ncount = {}\ninput = {input}\n}}", APPS + CATALOGS);
        provider.spell(&format!("provider \"rancherapps\" {{}}\n{resources}"))
    };
    let workspace = provider.workspace(sandbox, &hcl(0));
    let apply = |input| measure(workspace.write(hcl(input)), &APPLY).seconds;
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [apply(1), apply(2), measure(&workspace, &DESTROY).seconds]).collect();
    [0, 1, 2].map(|phase| percentile(rounds.iter().map(|round| round[phase]), 50))
}

struct Lifecycles {
    /// Each has an apply, an upgrade and a destroy.
    rounds: Vec<[Timed; 3]>,
    cli_seconds: [f64; 3],
}

pub fn lifecycle() {
    let results = Provider::each(|provider| {
        let sandbox = Sandbox::start(Version::V2_9);
        sandbox.inject(Rule::on("POST", "action=").times(usize::MAX).then(Fault::Delay(ACTION)));
        sandbox.set_operation_time(POD);
        let workspace = provider.workspace(&sandbox, &small_configuration(&sandbox, "1.0.0"));
        let apply =
            |version| timed(&sandbox, workspace.write(provider.spell(&small_configuration(&sandbox, version))), &APPLY);
        let round = |_| [apply("1.0.0"), apply("1.1.0"), timed(&sandbox, &workspace, &DESTROY)];
        Lifecycles { rounds: (0..ROUNDS).map(round).collect(), cli_seconds: cli_seconds(provider, &sandbox) }
    });
    for (phase, name) in ["Apply", "Upgrade", "Destroy"].into_iter().enumerate() {
        let median = |result: &Lifecycles, figure: fn(&Timed) -> f64| {
            percentile(result.rounds.iter().map(|round| figure(&round[phase])), 50)
        };
        let whole = results.iter().map(|result| median(result, |timed| timed.run.seconds));
        row(&format!("{name} of 2 catalogs and 4 apps"), whole, 2, "s", Target::None);
        let alone = results.iter().map(|result| result.cli_seconds[phase]);
        row(&format!("{name}: the CLI alone, with 6 resources of its own"), alone, 2, "s", Target::None);
        let added = results.iter().map(|result| {
            median(result, |timed| timed.run.seconds - timed.operation_seconds) - result.cli_seconds[phase]
        });
        row(&format!("{name}: time beyond Rancher's operations and the CLI"), added, 2, "s", Target::AtMost(0.5));
    }
    let peak = |result: &Lifecycles| percentile(result.rounds.iter().flatten().map(|timed| timed.run.peak_mib), 100);
    row("Peak memory in those applies and destroys", results.iter().map(peak), 1, "MiB", Target::AtMost(20.0));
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
