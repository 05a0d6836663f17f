//! `cargo demo`: one real `tofu apply` of `examples/one-apply` through the four races, then a failure that
//! explains itself, and a repaired object.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sandbox::{Agent, CLUSTER, Cli, Fault, Rule, Run, Sandbox, Version, Workspace};

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> =
        std::env::args().skip(1).flat_map(|word| word.split('=').map(String::from).collect::<Vec<_>>()).collect();
    let rancher2 = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["--provider", "rancherapps"] => false,
        ["--provider", "rancher2"] => true,
        _ => bail!("usage: cargo demo [--provider rancherapps|rancher2]"),
    };
    let provider = sandbox::build_provider()?;
    let example = std::fs::read_to_string(sandbox::checkout().join("examples/one-apply/main.tf"))?;
    println!("Starting a stand-in Rancher, with a real Kubernetes API server and real Helm behind it.");
    let sandbox = Sandbox::start(Version::V2_9);
    let workspace = sandbox.workspace(Cli::Tofu, &provider);
    let repositories = ["shop", "platform", "tools", "network"].map(|name| (name, sandbox.repo(name).url()));
    let repositories = serde_json::to_string(&std::collections::BTreeMap::from(repositories))?;
    workspace.env("TF_VAR_cluster_id", CLUSTER).env("TF_VAR_repositories", repositories);
    let variables = std::fs::read_to_string(sandbox::checkout().join("examples/one-apply/variables.tf"))?;
    workspace.write(variables + &if rancher2 { sandbox::as_rancher2(&example) } else { example });

    script_races(&sandbox);
    let apply = narrate(&workspace, "apply", !rancher2);
    sandbox.clear_faults();
    sandbox.set_agent(CLUSTER, Agent::Ready);
    if apply.code != 0 {
        println!("{}\nThe apply failed after {:.0?}.", errors(&apply), apply.elapsed);
        return Ok(ExitCode::FAILURE);
    }
    let runs: Vec<_> = sandbox.helm_runs().into_iter().map(|run| run.release).collect();
    println!("\nOne apply was enough. Helm ran once for each of: {}.\n\n$ tofu plan", runs.join(", "));
    let plan = workspace.plan().unchanged();
    println!("{}", plan.text.lines().find(|line| line.starts_with("No changes")).unwrap_or_default());
    narrate(&workspace, "destroy", false).ok();
    if !rancher2 {
        show_the_workload(&provider);
    }
    Ok(ExitCode::SUCCESS)
}

fn show_the_workload(provider: &Path) {
    println!("\nStarting another stand-in, with Kubernetes' own controllers and scheduler, so that pods exist.");
    let sandbox = Sandbox::start_with_pods(Version::V2_15);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    let workspace = sandbox.workspace(Cli::Tofu, provider);
    let app = |image: &str| {
        format!(
            r#"provider "rancherapps" {{
              progress = true
            }}
            resource "rancherapps_app" "web" {{
              cluster_id   = "{CLUSTER}"
              name         = "web"
              namespace    = "shop"
              repo_name    = "stable"
              chart_name   = "workload"
              values       = yamlencode({{ image = "{image}", replicas = 3 }})
              repair_drift = true
              fail_after   = "20s"
            }}"#
        )
    };

    println!(
        "\nAn app names an image that does not exist, and has `fail_after = \"20s\"`. On a terminal, the provider says so."
    );
    workspace.write(app("sandbox/missing:1.2"));
    let failed = narrate(&workspace, "apply", false).fails_with(&["ImagePullBackOff"]);
    println!("{}", errors(&failed));

    println!("\nThe image is corrected.");
    workspace.write(app("sandbox/run:1.2"));
    narrate(&workspace, "apply", false).ok();

    println!("\nSomeone deletes the Deployment by hand.\n\n$ tofu plan");
    let deployment = "/apis/apps/v1/namespaces/shop/deployments/web";
    sandbox.kube().delete(deployment);
    let plan = workspace.plan().changed();
    let change = plan.text.lines().skip_while(|line| !line.contains("will be updated in-place"));
    change.take_while(|line| !line.is_empty()).for_each(|line| println!("{line}"));
    let helm_runs = sandbox.helm_runs().len();
    narrate(&workspace, "apply", false).ok();
    let restored = sandbox.kube().get(deployment).unwrap_or_default();
    println!(
        "\nThe Deployment is back, with {} replicas available. Helm runs for the repair: {}.",
        restored["status"]["availableReplicas"],
        sandbox.helm_runs().len() - helm_runs
    );
}

fn errors(run: &Run) -> &str {
    run.text.find("\nError:").map_or(run.text.as_str(), |start| &run.text[start..])
}

fn script_races(sandbox: &Sandbox) {
    println!(
        "\nFour races are scripted:\n  1. The cluster is active, but its agent is not serving yet.\n  2. A catalog is \
         slow to appear, and an app names it by a literal string.\n  3. A catalog says Downloaded, but cannot serve \
         its chart yet.\n  4. The agent restarts in the middle of an install."
    );
    sandbox.set_operation_time(Duration::from_secs(2));
    sandbox.set_agent(CLUSTER, Agent::NotListening);
    sandbox.inject(Rule::on("POST", "/tools?action=install").times(3).then(Fault::ChartNotServed));
    let (controls, mut asked, mut restarted) = (sandbox.controls(), false, false);
    sandbox.on_request(move |request| {
        if request.is("GET", &format!("/{CLUSTER}/v1")) && !std::mem::replace(&mut asked, true) {
            controls.after(Duration::from_secs(4), |controls| controls.set_agent(CLUSTER, Agent::Ready));
        }
        if request.is("GET", "/helm-operation-") && !std::mem::replace(&mut restarted, true) {
            controls.set_agent(CLUSTER, Agent::NoSchemas);
            controls.after(Duration::from_secs(4), |controls| controls.set_agent(CLUSTER, Agent::Ready));
        }
        let creates_shop =
            request.is("POST", "clusterrepos") && request.body.contains("/shop") && !request.is("POST", "action=");
        creates_shop.then_some(Fault::Delay(Duration::from_secs(2)))
    });
}

/// Runs a command, printing as they come what the provider waits for and what is done.
fn narrate(workspace: &Workspace, command: &str, with_waits: bool) -> Run {
    println!("\n$ tofu {command}");
    let level = if with_waits { "INFO" } else { "OFF" };
    let (child, started, mut shown) =
        (workspace.env("TF_LOG_PROVIDER", level).spawn(&[command, "-auto-approve"]), Instant::now(), 0);
    loop {
        let (running, text) = (child.is_running(), child.text());
        let complete = text.rfind('\n').map_or(0, |end| end + 1);
        for line in text[shown..complete].lines() {
            let news = match line.split_once(concat!("_v", env!("CARGO_PKG_VERSION"), ": ")) {
                Some((_, message)) => {
                    let wait = message.split(": timestamp=").next().filter(|text| text.contains(": waiting for"));
                    wait.map(|wait| wait.replace(&format!("{CLUSTER}."), ""))
                }
                None => line.contains(" complete").then(|| line.to_owned()),
            };
            news.inspect(|news| println!("{:5.1}s  {news}", started.elapsed().as_secs_f32()));
        }
        shown = complete;
        if !running {
            return child.wait();
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
