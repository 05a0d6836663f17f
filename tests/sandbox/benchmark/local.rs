//! A chart from a folder: an install beside Helm itself and helm_release, and a plan of many.

use std::time::Instant;

use sandbox::{CLUSTER, LocalHelm, Sandbox, Token, Version, Workspace};

use crate::meter::{measure, percentile};
use crate::{APPLY, Provider, Target, resource, row};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sandbox/charts/web");
const VALUES: &str = "{deployment: true, hooks: {pre-install: {seconds: 2}}}";
const ROUNDS: usize = 5;
const APPS: usize = 200;

fn apps(helm: &LocalHelm, sandbox: &Sandbox, body: &str) -> Workspace {
    let body = format!("cluster_id = {CLUSTER:?}; namespace = \"default\"; chart_path = {CHART:?}; {body}");
    let workspace = Provider::Ours.workspace(sandbox, &resource("app", "app", &body));
    helm.offer_to(&workspace);
    workspace
}

/// A configuration with the helm provider. `;` separates the lines of `body`.
pub fn helm_release(sandbox: &Sandbox, body: &str) -> String {
    let (host, token) = (format!("{}/k8s/clusters/{CLUSTER}", sandbox.url()), sandbox.token(Token::Admin));
    format!(
        "provider \"helm\" {{\nkubernetes = {{host = {host:?}, token = \"{token}\", cluster_ca_certificate = {:?}}}\n}}\n\
         resource \"helm_release\" \"app\" {{\n{}\n}}\n",
        sandbox.ca_pem(),
        body.replace("; ", "\n")
    )
}

pub fn with_helm_provider(sandbox: &Sandbox) -> Workspace {
    let workspace = Provider::Ours.workspace(sandbox, "").with_helm_provider("3.1.2");
    workspace.write("").init().ok();
    workspace
}

fn bare_helm(sandbox: &Sandbox, name: &str) -> f64 {
    let home = tempfile::tempdir().unwrap();
    let (values, mut command) = (home.path().join("values.yaml"), sandbox.helm_through_proxy(home.path()));
    std::fs::write(&values, VALUES).unwrap();
    let started = Instant::now();
    let output = command.args(["install", name, CHART, "--wait", "--values"]).arg(values).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    started.elapsed().as_secs_f64()
}

pub fn install() {
    let (sandbox, helm) = (Sandbox::start(Version::V2_9), LocalHelm::new(Version::V2_9));
    let median = |time: &dyn Fn(usize) -> f64| percentile((0..ROUNDS).map(time), 50);
    let apply = |workspace: Workspace| measure(&workspace, &APPLY).seconds;
    let ours = median(&|round| apply(apps(&helm, &sandbox, &format!("name = \"ours{round}\"; values = {VALUES:?}"))));
    let theirs = median(&|round| {
        let workspace = with_helm_provider(&sandbox);
        workspace.write(helm_release(
            &sandbox,
            &format!("name = \"theirs{round}\"; chart = {CHART:?}; values = [{VALUES:?}]"),
        ));
        apply(workspace)
    });
    let bare = median(&|round| bare_helm(&sandbox, &format!("bare{round}")));
    let idle = "provider \"rancherapps\" {}\nresource \"terraform_data\" \"one\" {}\n";
    let cli = median(&|_| apply(Provider::Ours.workspace(&sandbox, idle)));
    row("Install of a local chart", [ours], 2, "s", Target::None);
    row("The same with helm_release", [theirs], 2, "s", Target::None);
    row("The same with `helm install`", [bare], 2, "s", Target::None);
    row("Ours as a multiple of that and the CLI's own time", [ours / (bare + cli)], 2, "", Target::AtMost(1.2));
}

pub fn plan() {
    let (sandbox, helm) = (Sandbox::start(Version::V2_9), LocalHelm::new(Version::V2_9));
    let workspace = apps(
        &helm,
        &sandbox,
        &format!("count = {APPS}; name = \"app${{count.index}}\"; disable_open_api_validation = true"),
    );
    workspace.apply().ok();
    let before = helm.starts().len();
    let plan = measure(&workspace, &["plan", "-detailed-exitcode"]);
    row("Plan of 200 unchanged apps with a local chart", [plan.seconds], 2, "s", Target::None);
    row("Starts of Helm in it", [(helm.starts().len() - before) as f64], 0, "", Target::AtMost(0.0));
}
