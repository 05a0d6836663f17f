//! What it costs to follow an operation, and how soon its end is seen.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{CLUSTER, Fault, Sandbox, Version, Workspace};

use crate::meter::{Measured, measure, percentile};
use crate::{APPLY, Provider, Target, resource, row};

/// A real Rancher 2.15 took this long to answer an action, and its pod as long again to start Helm.
const REAL_DELAY: Duration = Duration::from_secs(2);
/// About what an install of a small chart takes on a real Rancher.
const USUAL_OPERATION: Duration = Duration::from_secs(10);
const LONG_OPERATION: Duration = Duration::from_secs(120);
const SAMPLES: usize = 20;

fn sandbox_with_catalog(version: Version) -> Sandbox {
    let sandbox = Sandbox::start(version);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    sandbox
}

/// Apps named `appN`, for the numbers in `numbers`.
fn apps(numbers: Range<usize>, rest: &str) -> String {
    let (count, name) = (numbers.len(), format!("app${{count.index + {}}}", numbers.start));
    let chart = r#"repo_name = "stable"; chart_name = "web"; chart_version = "1.0.0""#;
    let rest = rest.replace("NAME", &name);
    resource("app", "app", &format!("count = {count}; cluster_id = {CLUSTER:?}; name = \"{name}\"; {chart}; {rest}"))
}

/// All the requests of a first apply, plan included, of apps that each get a new namespace.
fn requests_of_apply(provider: Provider, sandbox: &Sandbox, numbers: Range<usize>, operation: Duration) -> f64 {
    sandbox.set_operation_time(operation);
    let workspace = provider.workspace(sandbox, &apps(numbers, "namespace = \"NAME\""));
    let before = sandbox.requests().len();
    workspace.run(&APPLY).ok();
    (sandbox.requests().len() - before) as f64
}

/// The requests of an install, an upgrade and a destroy of `count` apps, each with its plan and refresh.
fn requests_of_steps(provider: Provider, count: usize) -> [f64; 3] {
    let sandbox = sandbox_with_catalog(Version::V2_15);
    sandbox.set_operation_time(REAL_DELAY);
    sandbox.on_request(|request| request.is("POST", "action=").then_some(Fault::Delay(REAL_DELAY)));
    let config = apps(0..count, "namespace = \"NAME\"");
    let workspace = provider.workspace(&sandbox, &config);
    let requests_of = |command: &[&str]| {
        let before = sandbox.requests().len();
        workspace.run(command).ok();
        (sandbox.requests().len() - before) as f64
    };
    let install = requests_of(&APPLY);
    workspace.write(provider.spell(&config.replace("1.0.0", "1.1.0")));
    [install, requests_of(&APPLY), requests_of(&["destroy", "-auto-approve"])]
}

pub fn app_requests() {
    const MANY: usize = 30;
    let costs = Provider::each(|provider| {
        let (one, many) = (requests_of_steps(provider, 1), requests_of_steps(provider, MANY));
        [0, 1, 2].map(|step| (many[step] - one[step]) / (MANY - 1) as f64)
    });
    for (step, name) in ["install", "upgrade", "destroy"].into_iter().enumerate() {
        let figures = costs.iter().map(|costs| costs[step]);
        row(&format!("Requests to {name} one more app"), figures, 1, "", Target::AtMost(12.0));
    }
}

/// How many more requests an apply makes if its one operation is long.
fn requests_of_long_operation(provider: Provider) -> f64 {
    let sandbox = sandbox_with_catalog(Version::V2_15);
    let usual = requests_of_apply(provider, &sandbox, 0..1, USUAL_OPERATION);
    requests_of_apply(provider, &sandbox, 1..2, LONG_OPERATION) - usual
}

/// Installs that wait in a hook until they are let go.
struct HeldInstalls {
    sandbox: Sandbox,
    workspace: Workspace,
    count: usize,
}

impl HeldInstalls {
    fn prepare(provider: Provider, count: usize) -> Self {
        let sandbox = sandbox_with_catalog(Version::V2_9);
        let mut hcl = apps(0..count, r#"namespace = "shop"; values = "hooks: {post-install: {hold: NAME}}""#);
        if provider == Provider::Ours {
            hcl += &format!("provider \"rancherapps\" {{ max_operations_per_cluster = {count} }}\n");
        }
        Self { workspace: provider.workspace(&sandbox, &hcl), sandbox, count }
    }

    fn apply(&self) -> Measured {
        measure(&self.workspace, &["apply", "-auto-approve", &format!("-parallelism={}", self.count)])
    }

    fn wait_until_held(&self) {
        let jobs = || Some(self.sandbox.kube().get("/apis/batch/v1/namespaces/shop/jobs")?["items"].as_array()?.len());
        self.sandbox.wait_until("every install to be held", || jobs() == Some(self.count));
    }

    /// Seconds from the end of each operation to the CLI reporting its app.
    fn delays(&self, apply: &Measured) -> Vec<f64> {
        let (runs, ends) = (self.sandbox.helm_runs(), self.sandbox.operation_ends());
        let delay = |app| {
            let run = runs.iter().find(|run| run.release == format!("app{app}")).expect("a run");
            let done = format!(".app[{app}]: Creation complete");
            let (returned, _) = apply.lines.iter().find(|(_, line)| line.contains(&done)).expect("a line");
            returned.saturating_duration_since(ends[&run.operation]).as_secs_f64()
        };
        (0..self.count).map(delay).collect()
    }
}

/// The longest delay, in seconds, when every watch goes silent after its first event.
fn delay_with_stalled_watches(provider: Provider) -> f64 {
    let installs = HeldInstalls::prepare(provider, 4);
    installs.sandbox.on_request(|request| request.is("GET", "watch=true").then_some(Fault::StallWatch));
    let apply = std::thread::scope(|threads| {
        let apply = threads.spawn(|| installs.apply());
        installs.wait_until_held();
        for app in 0..installs.count {
            // Uneven, so that the ends fall at different places between two polls.
            sleep(Duration::from_millis(13_700));
            installs.sandbox.release_hold(&format!("app{app}"));
        }
        apply.join().expect("the apply succeeds")
    });
    let has_stalled = installs.sandbox.requests().iter().any(|request| request.fault.is_some());
    assert!(has_stalled || provider == Provider::Rancher2, "no watch was stalled");
    percentile(installs.delays(&apply), 100)
}

/// Half of the installs are held for a few seconds, and half for two minutes. The providers wait side by side and take
/// turns to finish. The other long measurements fill the wait, and never overlap with an end that is timed.
pub fn operation_end() {
    let sides = Provider::each(|provider| HeldInstalls::prepare(provider, 2 * SAMPLES));
    let let_go = |apps: Range<usize>| {
        for app in apps {
            for side in &sides {
                side.sandbox.release_hold(&format!("app{app}"));
                sleep(Duration::from_millis(330));
            }
        }
    };
    let (delays, requests, stalled) = std::thread::scope(|threads| {
        let applies: Vec<_> = sides.iter().map(|side| threads.spawn(|| side.delays(&side.apply()))).collect();
        sides.iter().for_each(HeldInstalls::wait_until_held);
        let held = Instant::now();
        let_go(0..SAMPLES);
        // The last of them must have been seen before the machine gets busy.
        sleep(Duration::from_secs(5));
        let stalled = threads.spawn(|| Provider::each_at_once(delay_with_stalled_watches));
        let requests = Provider::each_at_once(requests_of_long_operation);
        let stalled = stalled.join().expect("the scenario ends");
        sleep(LONG_OPERATION.saturating_sub(held.elapsed()));
        let_go(SAMPLES..2 * SAMPLES);
        let delays: Vec<_> = applies.into_iter().map(|apply| apply.join().expect("the apply succeeds")).collect();
        (delays, requests, stalled)
    });
    row("Further requests for an operation of 2 minutes", requests, 0, "", Target::AtMost(15.0));
    for (name, apps) in [("short install", 0..SAMPLES), ("2-minute install", SAMPLES..2 * SAMPLES)] {
        let millis = delays.iter().map(|delays| 1000.0 * percentile(delays[apps.clone()].iter().copied(), 95));
        row(&format!("End of a {name} to the resource returning (p95)"), millis, 0, "ms", Target::AtMost(250.0));
    }
    row("The same when a proxy silently stalls every watch (longest of 4)", stalled, 1, "s", Target::None);
}
