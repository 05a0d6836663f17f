//! `terraform query`, and the resource identity that it rests on.

use std::fs;

use sandbox::{CLUSTER, Chart, Cli, Run, Version, Workspace};
use serde_json::{Value, json};

use crate::scene::*;

const EXAMPLES: [&str; 2] = [
    include_str!("../../examples/list-resources/rancherapps_app/list-resource.tfquery.hcl"),
    include_str!("../../examples/list-resources/rancherapps_catalog/list-resource.tfquery.hcl"),
];
const SECRETS: [&str; 4] = ["sensitive-hunter2", "write-only-hunter2", "by-hand-hunter2", "address-hunter2"];

fn query(tf: &Workspace, lists: &str, flags: &[&str]) -> Run {
    fs::write(tf.dir().join("main.tfquery.hcl"), lists).unwrap();
    tf.run(&[&["query", "-no-color"], flags].concat())
}

/// A `list` block with `options`, and with `config` added to its `config` block.
fn list(kind: &str, options: &str, config: &str) -> String {
    let config = format!("config {{\ncluster_id = {CLUSTER:?}\n{config}\n}}");
    format!("list \"rancherapps_{kind}\" \"all\" {{\nprovider = rancherapps\n{options}\n{config}\n}}\n")
}

fn identity(tf: &Workspace, kind: &str) -> Value {
    let state = tf.state();
    let mut resources = state["resources"].as_array().unwrap().iter();
    resources.find(|resource| resource["type"] == format!("rancherapps_{kind}")).unwrap()["instances"][0]["identity"]
        .clone()
}

/// Three releases by this provider and seventeen by Helm, beside two that Rancher and Fleet manage.
fn install_twenty(scene: &Scene) {
    let apps = [
        web("replicas = 2", r#"sensitive_values = "password: sensitive-hunter2""#),
        app("api", r#"values_wo = "password: write-only-hunter2""#),
        app("plain", r#"namespace = "other"; inject_globals = false"#),
    ];
    scene.workspace(Cli::Tofu, PROVIDER).write(apps.concat()).apply().ok();
    for number in 0..17 {
        let values = if number % 2 == 0 { "password=by-hand-hunter2,replicas=3" } else { "" };
        assert!(scene.by_hand(&format!("manual{number:02}"), "1.0.0", &["--set", values]));
    }
    assert!(scene.by_hand("fleet-crd", "1.0.0", &["-n", "cattle-fleet-system"]));
    scene.repo("stable").publish(Chart::new("web", "0.9.0").annotate("fleet.cattle.io/bundle-id", "bundled"));
    assert!(scene.by_hand("bundled", "0.9.0", &[]));
}

#[test]
fn twenty_releases_go_from_a_query_to_an_empty_plan_without_helm() {
    let scene = Scene::on(Version::V2_15, Cli::Terraform);
    scene.repo("turtles").clear();
    scene.repo("turtles").publish(Chart::new("rancher-turtles", "1.0.0"));
    scene.create_catalog("rancher-charts", &scene.repo("turtles").url());
    install_twenty(&scene);
    let (tf, runs) = (scene.tf.write(provider("")), scene.runs());
    let earlier = scene.requests().len();

    let examples = EXAMPLES.concat().replace("c-m-abcdefgh", CLUSTER);
    let found = query(tf, &examples, &["-generate-config-out=generated.tf"]).ok();
    let found = found.says(&["shop/web (web 1.0.0, deployed)"]).never_says(&["fleet-crd", "bundled", "rancher-charts"]);
    let generated = fs::read_to_string(tf.dir().join("generated.tf")).unwrap();
    assert!(SECRETS.iter().all(|secret| !generated.contains(secret)), "{generated}");
    found.never_says(&SECRETS);
    assert!(scene.requests()[earlier..].iter().all(|request| request.method == "GET"));

    // The three that another state holds are taken over.
    tf.apply().ok().says(&["21 imported, 0 added, 3 changed, 0 destroyed"]).never_says(&SECRETS);
    tf.plan().unchanged();
    assert_eq!(scene.runs(), runs);
    fs::remove_file(tf.dir().join("generated.tf")).unwrap();

    let address = scene.repo("stable").url().replace("://", "://ci:address-hunter2@");
    scene.create_catalog("private", &address);
    let everything = ["app", "catalog"].map(|kind| list(kind, "include_resource = true", "include_system = true"));
    let as_json = query(tf, &everything.concat(), &["-json"]).ok().never_says(&SECRETS);
    as_json.says(&["resource_object", "fleet-crd", "bundled", "rancher-charts", "://kept-as-installed@"]);
    query(tf, &list("app", "limit = 2", r#"namespace = "shop""#), &[])
        .ok()
        .says(&["shop/api", "shop/manual00", "Only 2 of 19 results"])
        .never_says(&["manual01"]);
    query(tf, &list("app", "", r#"namespace = "default""#), &[]).ok().never_says(&["Error", "shop/"]);
    query(tf, &list("app", "", "").replace(CLUSTER, "staging"), &[]).fails_with(&["is a cluster's name, not its id"]);
}

#[test]
fn the_identity_follows_the_real_release_and_imports_it() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let config = |body: &str| {
        let app = app("web", &format!("repo_name = rancherapps_catalog.stable.name; {body}"));
        catalog_at("stable", &scene.repo("stable").url(), "") + &app
    };
    scene.apply(config(r#"name = "first""#)).ok();
    assert_eq!(identity(&scene.tf, "catalog"), json!({"cluster_id": CLUSTER, "name": "stable"}));
    assert_eq!(identity(&scene.tf, "app"), json!({"cluster_id": CLUSTER, "namespace": "shop", "name": "first"}));
    // This chart forces its own names.
    let widgets = config(r#"chart_name = "widgets""#);
    scene.converge(&widgets).says(&["1 added, 0 changed, 1 destroyed"]);
    let real = json!({"cluster_id": CLUSTER, "namespace": "widgets-system", "name": "widgets"});
    assert_eq!(identity(&scene.tf, "app"), real);

    let (runs, other) = (scene.runs(), scene.workspace(Cli::Terraform, PROVIDER));
    let import = |identity: &Value| {
        let app = app("web", r#"chart_name = "widgets"; name = "widgets"; namespace = "widgets-system""#);
        other.write(format!("{app}import {{\nto = {WEB}\nidentity = {identity}\n}}\n")).apply()
    };
    import(&json!({"cluster_id": CLUSTER, "namespace": "shop", "name": "first"})).fails_with(&["Nothing to import"]);
    import(&real).ok().says(&["Release will be taken over", "1 imported, 0 added, 1 changed"]);
    assert_eq!((identity(&other, "app"), scene.runs()), (real, runs));
}
