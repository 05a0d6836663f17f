//! Moving over from rancher2 without reinstalling.

use sandbox::{Cli, Version, as_rancher2};

use crate::scene::*;

fn configuration(scene: &Scene) -> String {
    let git = catalog("git", &format!("git_repo = {:?}", scene.git_repo("charts").url()));
    let stable = catalog_at("stable", &scene.repo("stable").url(), r#"labels = { team = "shop" }"#);
    let from_stable = "repo_name = rancherapps_catalog.stable.name";
    let web = web(
        "replicas = 2",
        &format!("{from_stable}; project_id = \"c-m-sandbox1:p-default\"; timeouts {{ create = \"5m\" }}"),
    );
    let widgets = app(
        "widgets",
        &format!("{from_stable}; chart_name = \"widgets\"; namespace = \"widgets-system\"; wait = false"),
    );
    [git, stable, web, widgets].concat()
}

fn moved(version: Version, cli: Cli) {
    let scene = Scene::bare(version, cli);
    let ours = configuration(&scene);
    scene.apply(as_rancher2(&ours)).ok();
    let runs = scene.runs();
    let addresses =
        ["catalog.git", "catalog.stable", "app.web", "app.widgets"].map(|name| format!("rancherapps_{name}"));
    let moves = addresses.map(|to| format!("moved {{\nfrom = {}\nto = {to}\n}}\n", as_rancher2(&to))).concat();
    // The one update records which label of `stable` is the configuration's.
    scene
        .converge(ours.clone() + &moves)
        .says(&["0 to add, 1 to change, 0 to destroy", "catalog.stable will be updated"]);
    assert_eq!(scene.runs(), runs);
    assert_eq!(scene.state(WEB)["revision"], 1);

    scene.converge(ours.replace("replicas = 2", "replicas = 3"));
    scene.tf.destroy().ok();
    assert_eq!((scene.release("shop", "web"), scene.catalog("stable")), (None, None));
}

#[test]
fn moved_under_tofu() {
    moved(Version::V2_9, Cli::Tofu);
}

#[test]
fn moved_under_terraform() {
    moved(Version::V2_15, Cli::Terraform);
}

fn imported(version: Version, cli: Cli) {
    let scene = Scene::bare(version, cli);
    let stable = catalog_at("stable", &scene.repo("stable").url(), r#"labels = { team = "shop" }"#);
    let ours =
        stable + &web("replicas = 2", r#"repo_name = rancherapps_catalog.stable.name; annotations = { a = "b" }"#);
    scene.workspace(cli, PROVIDER).write(as_rancher2(&ours)).apply().ok();
    let imports = [("catalog.stable", "stable"), ("app.web", "shop/web")]
        .map(|(to, id)| format!("import {{\nto = rancherapps_{to}\nid = \"c-m-sandbox1.{id}\"\n}}\n"));
    let unlabelled = ours.replace(r#"labels = { team = "shop" }"#, "").replace(r#"annotations = { a = "b" }"#, "");
    scene.plan(unlabelled + &imports.concat()).says(&["2 to import, 0 to add, 0 to change"]);
    scene.converge(ours + &imports.concat()).says(&["2 to import, 0 to add, 2 to change"]);
    let state = scene.state(WEB);
    assert_eq!([&state["repo_name"], &state["chart_version"], &state["values"]], ["stable", "1.0.0", "replicas: 2\n"]);
    assert_eq!(scene.runs(), ["install web"]);
    scene.tf.destroy().ok();
    assert_eq!((scene.release("shop", "web"), scene.catalog("stable")), (None, None));
    scene.tf.run(&["import", WEB, "shop/web"]).fails_with(&["CLUSTER.NAMESPACE/NAME"]);
}

#[test]
fn imported_under_tofu_where_the_release_names_no_repository() {
    imported(Version::V2_6, Cli::Tofu);
}

#[test]
fn imported_under_terraform() {
    imported(Version::V2_15, Cli::Terraform);
}
