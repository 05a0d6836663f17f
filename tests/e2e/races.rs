//! What is merely not ready is waited for, and Helm runs once.

use sandbox::{Agent, CLUSTER, Certificate, Cli, Fault, Outcome, PodFault, Rule, Version};

use crate::scene::*;

const HELD: &str = r#"hooks = {pre-install = {hold = "gate"}}"#;

/// The four errors that rancher2 fails with, one after the other in one apply.
fn all_four_races(version: Version, cli: Cli) {
    let scene = Scene::bare(version, cli);
    scene.set_agent(CLUSTER, Agent::NotListening);
    scene.inject(Rule::on("POST", "v1/clusterrepos").then(Fault::Delay(seconds(2))));
    scene.inject(Rule::on("POST", "action=install").times(2).then(Fault::ChartNotServed));
    let apply = scene.begin(catalog_at("stable", &scene.repo("stable").url(), "") + &web(HELD, ""));
    scene.until_it_says(&apply, "dial tcp 127.0.0.1:6080");
    scene.set_agent(CLUSTER, Agent::Ready);

    scene.until_status("web", "pending-install");
    scene.set_agent(CLUSTER, Agent::Absent);
    scene.until_it_says(&apply, "failed to find Session");
    scene.set_agent(CLUSTER, Agent::NoSchemas);
    scene.until_it_says(&apply, "an empty 404");
    scene.release_hold("gate");
    scene.set_agent(CLUSTER, Agent::Ready);

    let run = apply.wait().ok().says(&["waiting for catalog stable: it does not exist"]);
    assert_eq!(run.text.contains("failed to find chartName"), !is_local(), "only the pod is started by a request");
    assert_eq!(
        run.text.matches("shop/web: waiting for catalog stable: it does not exist").count(),
        1,
        "one line a reason"
    );
    assert_eq!(scene.runs(), ["install web"]);
    assert_eq!(scene.statuses("web"), ["deployed"]);
    scene.tf.plan().unchanged();
}

#[test]
fn all_four_races_under_tofu() {
    all_four_races(Version::V2_9, Cli::Tofu);
}

#[test]
fn all_four_races_under_terraform() {
    all_four_races(Version::V2_15, Cli::Terraform);
}

#[test]
fn all_four_races_under_the_oldest_terraform() {
    all_four_races(Version::V2_15, Cli::OldestTerraform);
}

#[test]
fn a_server_and_a_cluster_that_are_still_coming_up() {
    let scene = Scene::new();
    scene.stop_server();
    scene.set_certificate(Certificate::IngressDefault);
    scene.set_provisioned(CLUSTER, false);
    let apply = scene.begin(web("", ""));
    scene.until_it_says(&apply, "waiting for the Rancher server");
    scene.start_server();
    scene.until_it_says(&apply, "default certificate");
    scene.set_certificate(Certificate::Rancher);
    scene.until_it_says(&apply, "still provisioning");
    scene.set_provisioned(CLUSTER, true);
    apply.wait().ok();
    assert_eq!(scene.runs(), ["install web"]);
}

#[test]
fn a_rancher_restart_during_an_install_outlasts_the_providers_timeout() {
    let scene = Scene::new();
    let apply = scene.begin(impatient() + &web(HELD, ""));
    scene.until_it_says(&apply, "Helm is running");
    scene.restart_server(seconds(4));
    scene.release_hold("gate");
    apply.wait().ok().says(&["waiting for the Rancher server"]);
    assert_eq!(scene.runs(), ["install web"]);
    assert_eq!(scene.state(WEB)["status"], "deployed");
}

#[test]
fn a_catalog_that_this_run_is_creating_outlasts_the_providers_timeout() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    scene.inject(Rule::on("POST", "v1/clusterrepos").times(1).then(Fault::Hang));
    scene.apply(impatient() + &catalog_at("stable", &scene.repo("stable").url(), "") + &web("", "")).ok();
    assert_eq!(scene.runs(), ["install web"]);
}

#[test]
fn a_lost_reply_never_starts_a_second_run() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let stable = catalog_at("stable", &scene.repo("stable").url(), "");
    scene.inject(Rule::on("POST", "v1/clusterrepos").then(Fault::LoseReply));
    scene.inject(Rule::on("POST", "action=install").then(Fault::LoseReply));
    scene.inject(Rule::on("POST", "action=upgrade").then(Fault::LoseRequestInFlight(seconds(2))));
    scene.inject(Rule::on("POST", "action=uninstall").then(Fault::CutBody));
    scene.converge(stable.clone() + &web("", ""));
    scene.converge(stable + &web("replicas = 2", ""));
    scene.tf.destroy().ok();
    assert_eq!(scene.runs(), ["install web", "upgrade web", "uninstall web"]);
    assert_eq!((scene.count("POST", "action="), scene.catalog("stable")), (3, None));
}

#[test]
fn a_request_that_never_arrived_is_sent_again() {
    let scene = Scene::new();
    scene.inject(Rule::on("POST", "action=install").then(Fault::Reset));
    scene.converge(impatient() + &web("", ""));
    assert_eq!((scene.count("POST", "action=install"), scene.runs().len()), (2, 1));
}

#[test]
fn a_deleted_pod_is_not_taken_for_success() {
    let scene = Scene::new();
    let apply = scene.begin(web(HELD, ""));
    scene.until_status("web", "pending-install");
    scene.delete_running_pods();
    scene.release_hold("gate");
    apply.wait().ok();
    assert_eq!(scene.statuses("web"), ["deployed"]);

    let apply = scene.begin(web(r#"hooks = {pre-upgrade = {hold = "second"}}"#, ""));
    scene.until_status("web", "pending-upgrade");
    scene.delete_running_pods();
    scene.release_hold("second");
    apply.wait().ok().says(&["It was marked failed"]);
    assert_eq!(scene.statuses("web"), ["superseded", "failed", "deployed"]);
    let outcomes: Vec<_> = scene.helm_runs().iter().map(|run| run.outcome).collect();
    assert_eq!(outcomes, [Outcome::Killed, Outcome::Succeeded, Outcome::Killed, Outcome::Succeeded]);
}

#[test]
fn an_operation_that_never_reached_helm_is_retried() {
    let scene = Scene::new();
    scene.next_pods(PodFault::NeverReachesHelm, 2);
    scene.converge(web("", ""));
    assert_eq!((scene.count("POST", "action=install"), scene.runs().len()), (3, 1));
}

#[test]
fn a_stale_app_misleads_neither_install_nor_destroy() {
    let scene = Scene::new();
    scene.set_app_lag(seconds(3));
    scene.converge(web("", ""));
    scene.tf.run(&["apply", "-auto-approve", "-replace", WEB]).ok();
    assert_eq!(scene.runs(), ["install web", "uninstall web", "install web"]);
}

on_local_helms!(
    all_four_races_under_tofu,
    a_server_and_a_cluster_that_are_still_coming_up,
    a_rancher_restart_during_an_install_outlasts_the_providers_timeout
);
