//! `wait_for`, kinds and webhooks that nobody declared, and the cluster sync.

use sandbox::{Agent, CLUSTER, Cli, Version};
use serde_json::json;

use crate::scene::*;

const GATE: &str = "rancherapps_cluster_sync.gate";

/// The chart's pre-install hook needs the kind Feature, and then restarts Rancher.
fn turtles_while_rancher_starts(body: &str, waits_for: &str) -> Scene {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.remove_feature_crd();
    let apply =
        scene.begin(app("turtles", &format!("cluster_id = \"local\"; chart_name = \"rancher-turtles\"; {body}")));
    scene.until_it_says(&apply, &format!("{waits_for}: API management.cattle.io/v3/Feature is not served"));
    scene.install_feature_crd();
    apply.wait().ok();
    assert_eq!((scene.statuses("turtles"), scene.restarts()), (vec!["deployed".to_owned()], 1));
    assert_eq!(scene.feature("embedded-cluster-api").unwrap()["spec"]["value"], false, "the install hook ran");
    scene.tf.plan().unchanged();
    scene
}

#[test]
fn turtles_with_its_kind_declared() {
    let declared = r#"wait_for { api_resources = ["management.cattle.io/v3/Feature"] }"#;
    assert_eq!(turtles_while_rancher_starts(declared, "the `wait_for` block names").runs(), ["install turtles"]);
}

#[test]
fn turtles_with_nothing_declared() {
    assert_eq!(turtles_while_rancher_starts("", "Helm could not find").runs(), ["install turtles"; 2]);
}

#[test]
fn wait_for_lists_exactly_what_is_unmet_and_then_passes() {
    let scene = Scene::new();
    let needs = r#"wait_for {; api_resources = ["v1/Pod", "late.example/v1"]; apps = ["shop/first"]; deployments = ["shop/first"]; features = { legacy = true, fleet = true }; }"#;
    scene.apply(app("web", &format!("{needs}; timeouts {{ create = \"3s\" }}"))).fails_with(&[
        "Last seen: API late.example/v1 is not served; app shop/first is not installed; deployment shop/first does not \
         exist; feature legacy is false To wait longer, increase `timeouts.create`",
    ]);
    scene.install_crd("late.example/v1", "Late", true);
    scene.converge(
        app("web", needs) + &app("first", r#"values = "deployment: true""#) + &feature("legacy", "value = true"),
    );
    assert_eq!(scene.runs(), ["install first", "install web"]);
}

#[test]
fn kinds_that_a_chart_needs_are_waited_for_on_the_providers_timeout() {
    let scene = Scene::new();
    let required = app("needy", r#"chart_name = "needs-widgets""#);
    let undeclared = web(r#"object = {apiVersion = "example.com/v1", kind = "Widget"}"#, "");
    scene.apply(impatient() + &required + &undeclared).fails_with(&[
        "the kinds that chart needs-widgets requires",
        "API example.com/v1/Widget is not served",
        "`wait_for`",
        "provider's `timeout`",
    ]);
    assert_eq!(scene.runs(), ["install web"]);
    let apply = scene.begin(required + &undeclared);
    scene.until_it_says(&apply, "Helm could not find");
    scene.install_crd("example.com/v1", "Widget", true);
    apply.wait().ok();
    assert_eq!([scene.statuses("web"), scene.statuses("needy")], [["deployed"], ["deployed"]]);
}

#[test]
fn a_webhook_that_is_not_answering_yet_is_waited_for() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    let webhook = scene.webhook();
    scene.apply(impatient() + &web("webhook = true", "")).fails_with(&[
        "the admission webhook",
        "`wait_for`",
        "connection refused",
    ]);
    let apply = scene.begin(web("webhook = true", ""));
    scene.until_it_says(&apply, "waiting for the admission webhook");
    webhook.start();
    apply.wait().ok();
    assert_eq!(scene.statuses("web"), ["deployed"]);
}

#[test]
fn charts_are_checked_against_the_real_cluster() {
    let scene = Scene::on(Version::V2_6, Cli::Tofu);
    scene.converge(app("ingress", r#"chart_name = "ingress""#)).never_says(&["Warning"]);
    let classes = scene.kube().get("/apis/networking.k8s.io/v1/ingressclasses").unwrap();
    assert_eq!(classes["items"].as_array().unwrap().len(), 1);
}

/// Fleet's status has node counts on Rancher 2.6, and none on 2.15.
#[test]
fn a_sync_counts_nodes_itself_and_reads_fleet_in_both_shapes() {
    for version in [Version::V2_6, Version::V2_15] {
        let scene = Scene::on(version, Cli::Tofu);
        scene.set_agent(CLUSTER, Agent::NoSchemas);
        scene.add_node("one", true);
        scene.add_node("two", false);
        scene.set_fleet_agent(CLUSTER, false);
        let apply = scene.begin(sync("wait_catalogs = true; wait_fleet_agent = true; min_ready_nodes = 2"));
        scene.until_it_says(&apply, "an empty 404");
        scene.set_agent(CLUSTER, Agent::Ready);
        scene.until_it_says(&apply, "Fleet's agent has not checked in; nodes ready: 1 of 2");
        scene.set_fleet_agent(CLUSTER, true);
        scene.add_node("two", true);
        apply.wait().ok();
        let state = scene.state(GATE);
        let outputs =
            ["id", "synced", "ready_nodes", "kubernetes_version", "system_project_id"].map(|name| state[name].clone());
        assert_eq!(json!(outputs), json!([CLUSTER, true, 2, "v1.30.3", "c-m-sandbox1:p-system"]));
        scene.tf.plan().unchanged();
    }
}

#[test]
fn a_sync_waits_for_catalogs_and_replacing_it_reinstalls_nothing() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    let slow = scene.repo("slow");
    slow.set_broken(true);
    let object = json!({"apiVersion": "catalog.cattle.io/v1", "kind": "ClusterRepo", "metadata": {"name": "slow"}, "spec": {"url": slow.url()}});
    scene.kube().create(REPOS, object);
    let behind = app("web", &format!("cluster_id = {GATE}.id; project_id = {GATE}.default_project_id"));
    let apply = scene.begin(sync("wait_catalogs = true; state_confirm = 2") + &behind);
    scene.until_it_says(&apply, "the download of slow fails");
    slow.set_broken(false);
    apply.wait().ok().says(&["ready 1 of 2 times in a row"]);
    scene.tf.write(sync("") + &behind).run(&["apply", "-auto-approve", "-replace", GATE]).ok();
    scene.tf.plan().unchanged();
    assert_eq!(scene.runs(), ["install web"]);
}

on_local_helms!(a_webhook_that_is_not_answering_yet_is_waited_for);
