//! The real rancher2 provider keeps the sandbox honest: it works on it, and fails on it as it does on Rancher.

use sandbox::{Agent, CLUSTER, Cli, Fault, Outcome, Rule, Sandbox, Version, Workspace};

const PROVIDER: &str = r#"provider "rancher2" { timeout = "2s" }"#;

fn workspace(sandbox: &Sandbox, cli: Cli) -> Workspace {
    sandbox.workspace(cli, "rancherapps-is-not-used")
}

fn catalog(sandbox: &Sandbox) -> String {
    let url = sandbox.repo("stable").url();
    format!(
        r#"
        resource "rancher2_catalog_v2" "stable" {{
          cluster_id = "{CLUSTER}"
          name       = "stable"
          url        = "{url}"
        }}"#
    )
}

fn app(repo: &str, version: &str) -> String {
    format!(
        r#"
        resource "rancher2_app_v2" "web" {{
          cluster_id    = "{CLUSTER}"
          name          = "web"
          namespace     = "shop"
          repo_name     = {repo}
          chart_name    = "web"
          chart_version = "{version}"
          values        = "greeting: hi\n"
        }}"#
    )
}

fn lifecycle(version: Version, cli: Cli) {
    let sandbox = Sandbox::start(version);
    let workspace = workspace(&sandbox, cli);
    for chart_version in ["1.0.0", "2.0.0+up0.3.0"] {
        workspace.write(catalog(&sandbox) + &app("rancher2_catalog_v2.stable.name", chart_version)).apply().ok();
        let release = sandbox.release("shop", "web").expect("a release");
        assert_eq!((release.status.as_str(), release.version.as_str()), ("deployed", chart_version));
        assert_eq!(release.values["greeting"], "hi");
        assert_eq!(workspace.attributes("rancher2_app_v2.web").expect("state")["chart_version"], chart_version);
    }
    workspace.destroy().ok();
    sandbox.wait_idle();
    assert_eq!(sandbox.release("shop", "web"), None);
    assert_eq!(sandbox.catalog("stable"), None);
    let runs: Vec<_> = sandbox.helm_runs().into_iter().map(|run| (run.action, run.outcome)).collect();
    assert_eq!(runs, ["install", "upgrade", "uninstall"].map(|action| (action.to_owned(), Outcome::Succeeded)));
}

#[test]
fn applies_upgrades_and_destroys_on_2_6() {
    lifecycle(Version::V2_6, Cli::Tofu);
}

#[test]
fn applies_upgrades_and_destroys_on_2_9() {
    lifecycle(Version::V2_9, Cli::Terraform);
}

#[test]
fn applies_upgrades_and_destroys_on_2_15() {
    lifecycle(Version::V2_15, Cli::Tofu);
}

/// Applies one app whose catalog is named by a literal string.
fn apply_app(sandbox: &Sandbox) -> sandbox::Run {
    workspace(sandbox, Cli::Tofu).write(PROVIDER.to_owned() + &app(r#""stable""#, "1.0.0")).apply()
}

#[test]
fn fails_while_the_agent_is_not_listening() {
    let sandbox = Sandbox::start(Version::V2_9);
    sandbox.set_agent(CLUSTER, Agent::NotListening);
    apply_app(&sandbox).fails_with(&["500", "dial tcp 127.0.0.1:6080: connect: connection refused"]);
}

#[test]
fn fails_when_the_app_starts_before_its_catalog() {
    let sandbox = Sandbox::start(Version::V2_9);
    apply_app(&sandbox).fails_with(&["404", "clusterrepos/stable"]);
}

#[test]
fn fails_when_the_chart_is_not_served_yet() {
    let sandbox = Sandbox::start(Version::V2_9);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    sandbox.inject(Rule::on("POST", "action=install").then(Fault::ChartNotServed));
    apply_app(&sandbox).fails_with(&["500", "failed to find chartName web version 1.0.0: NotFound 404"]);
    assert!(sandbox.helm_runs().is_empty());
}

#[test]
fn fails_when_the_agent_restarts_during_the_install() {
    let sandbox = Sandbox::start(Version::V2_9);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    let controls = sandbox.controls();
    sandbox.on_request(move |request| {
        if request.is("GET", "catalog.cattle.io.operations") {
            controls.set_agent(CLUSTER, Agent::NoSchemas);
        }
        None
    });
    apply_app(&sandbox).fails_with(&["404", "Body: []", "helm-operation-"]);
    sandbox.wait_idle();
    assert_eq!(sandbox.release("shop", "web").expect("Helm ran all the same").status, "deployed");
}
