//! One plan that destroys an object under one address, and wants it under another.

use sandbox::{CLUSTER, Cli, Version};

use crate::scene::*;

/// The app `shop/web` at the address `label`.
fn web_at(label: &str, values: &str) -> String {
    app(label, &format!("name = \"web\"; chart_version = \"1.0.0\"; values = yamlencode({{{values}}})"))
}

const NEEDS_MOVED: &str = "Resource needs a `moved` block";

fn moved(from: &str, to: &str) -> String {
    format!("moved {{\nfrom = {from}\nto = {to}\n}}\n")
}

#[test]
fn a_rename_fails_the_plan_until_it_has_a_moved_block() {
    for cli in Cli::ALL {
        let scene = Scene::on(Version::V2_15, cli);
        let config = |label: &str| {
            let flag = feature("legacy", "value = true").replace("\"flag\"", &format!("{label:?}"));
            catalog_at(label, &scene.repo("stable").url(), r#"name = "mine""#) + &web_at(label, "") + &flag
        };
        scene.apply(config("old")).ok();
        for parallelism in ["-parallelism=1", "-parallelism=10"] {
            scene.tf.write(config("new")).run(&["plan", parallelism]).fails_with(&[
                NEEDS_MOVED,
                &format!("release {CLUSTER}.shop/web"),
                &format!("catalog {CLUSTER}.mine"),
                "feature flag legacy",
                "moved { from = rancherapps_app.OLD to = rancherapps_app.NEW }",
            ]);
        }
        let blocks = ["app", "catalog", "feature"]
            .map(|kind| moved(&format!("rancherapps_{kind}.old"), &format!("rancherapps_{kind}.new")));
        scene.converge(config("new") + &blocks.concat()).says(&["0 added, 0 changed, 0 destroyed"]);
    }
}

#[test]
fn an_import_at_a_new_address_and_a_shift_in_count_fail_the_plan() {
    let scene = Scene::on(Version::V2_15, Cli::Terraform);
    let list = |names: &[&str]| app("each", &format!("count = {}; name = {names:?}[count.index]", names.len()));
    scene.apply(web_at("old", "") + &list(&["a", "b"])).ok();
    let imported = web_at("new", "") + &import("rancherapps_app.new", &format!("{CLUSTER}.shop/web"));
    scene.plan(imported + &list(&["a", "b"])).fails_with(&[NEEDS_MOVED, "shop/web"]);
    scene.plan(web_at("old", "") + &list(&["b"])).fails_with(&[NEEDS_MOVED, "shop/b", "`for_each`", "`state mv`"]);
}

#[test]
fn an_abandoned_release_passes_to_an_equal_resource() {
    let scene = Scene::new();
    let abandoning = web_at("old", "").replace("\nname =", "\ndeletion_policy = \"abandon\"\nname =");
    scene.apply(abandoning).ok();
    scene.plan(web_at("new", "replicas = 2")).fails_with(&[NEEDS_MOVED]);
    scene.converge(web_at("new", ""));
    scene.tf.destroy().ok();
    assert_eq!(scene.runs(), ["install web", "uninstall web"]);
}

#[test]
fn a_replacement_for_an_unknown_argument_says_so() {
    let scene = Scene::new();
    let config = |generation| late(CLUSTER, generation) + &web("", "cluster_id = terraform_data.late.output");
    scene.converge(config(1));
    scene.plan(config(2)).changed().says(&["may be deleted and created again", "`cluster_id` is not known"]);
    scene.tf.run(&["apply", "-auto-approve", "-target=terraform_data.late"]).ok();
    scene.tf.plan().unchanged();
}

#[test]
fn create_before_destroy_replaces_a_tainted_app() {
    let scene = Scene::new();
    let config = |values: &str| web(values, "lifecycle { create_before_destroy = true }");
    for _ in 0..2 {
        scene.apply(config(r#"hooks = {post-install = {outcome = "fail"}}"#)).fails_with(&["tainted"]);
    }
    scene.converge(config(""));
    let workload = scene.workload("web");
    scene.tf.run(&["apply", "-auto-approve", "-replace", WEB]).ok();

    // A release that has worked cannot be told from another state's.
    scene.tf.run(&["taint", WEB]).ok();
    scene.apply(config("replicas = 2")).fails_with(&["Release already exists", "`untaint` it and apply again"]);
    scene.tf.run(&["untaint", WEB]).ok();
    scene.converge(config("replicas = 2"));
    assert_eq!(scene.workload("web"), workload);
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn a_catalog_replaced_with_create_before_destroy_is_still_destroyed() {
    let scene = Scene::bare(Version::V2_9, Cli::Terraform);
    scene.converge(catalog_at("mine", &scene.repo("stable").url(), "lifecycle { create_before_destroy = true }"));
    scene.tf.run(&["apply", "-auto-approve", "-replace", "rancherapps_catalog.mine"]).ok();
    scene.tf.plan().unchanged().never_says(&["Warning"]);
    scene.tf.destroy().ok();
    assert_eq!(scene.catalog("mine"), None);
}
