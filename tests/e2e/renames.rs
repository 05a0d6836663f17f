//! One plan that destroys an object under one address, and wants it under another.

use sandbox::{CLUSTER, Cli, Run, Version};
use serde_json::Value;

use crate::scene::*;

/// The app `shop/web` at the address `label`.
fn web_at(label: &str, values: &str) -> String {
    app(label, &format!("name = \"web\"; chart_version = \"1.0.0\"; values = yamlencode({{{values}}})"))
}

/// Applies. If the machine was so busy that the plan came to refuse the change, it plans again.
fn apply_rename(scene: &Scene, hcl: impl AsRef<str>) -> Run {
    scene.tf.write(hcl);
    let mut runs = std::iter::repeat_with(|| scene.tf.apply()).take(4);
    runs.find(|run| !run.text.contains("needs a `moved` block")).expect("a plan in which both halves met")
}

fn workloads(scene: &Scene, names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| scene.workload(name).unwrap_or_else(|| panic!("{name} is gone"))).collect()
}

#[test]
fn a_renamed_app_catalog_and_flag_are_kept() {
    for cli in Cli::ALL {
        let scene = Scene::bare(Version::V2_15, cli);
        let config = |label: &str| {
            let app = web_at(label, "").replace("\"stable\"", &format!("rancherapps_catalog.{label}.name"));
            let flag = feature("legacy", "value = true").replace("\"flag\"", &format!("{label:?}"));
            catalog_at(label, &scene.repo("stable").url(), r#"name = "stable""#) + &app + &flag
        };
        let uids = || (scene.workload("web"), scene.catalog("stable").map(|it| it["metadata"]["uid"].clone()));
        scene.converge(impatient() + &config("old"));
        let before = uids();
        apply_rename(&scene, config("new")).ok().says(&["renamed without `moved`"]);
        assert_eq!((uids(), scene.runs()), (before, vec!["install web".to_owned()]));
        assert_eq!(scene.feature("legacy").unwrap()["spec"]["value"], true);
        scene.tf.plan().unchanged().never_says(&["Warning"]);
        scene.tf.destroy().ok();
        assert_eq!((uids(), &scene.feature("legacy").unwrap()["spec"]["value"]), ((None, None), &Value::Null));
    }
}

#[test]
fn an_import_to_a_new_address_keeps_the_release() {
    let scene = Scene::on(Version::V2_15, Cli::Terraform);
    scene.converge(web_at("old", ""));
    let workload = scene.workload("web");
    let import = format!("import {{\nto = rancherapps_app.new\nid = \"{CLUSTER}.shop/web\"\n}}\n");
    apply_rename(&scene, web_at("new", "") + &import).ok();
    assert_eq!(scene.workload("web"), workload);

    // The command, which no plan sees, and a rename that changes a value too.
    scene.tf.write(web_at("newer", "")).run(&["import", "rancherapps_app.newer", &format!("{CLUSTER}.shop/web")]).ok();
    apply_rename(&scene, web_at("newer", "")).ok().says(&["renamed without `moved`"]);
    apply_rename(&scene, web_at("newest", "replicas = 2")).ok();
    assert_eq!((scene.workload("web"), scene.runs().len()), (workload, 2));
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn a_shift_in_count_keeps_the_other_releases() {
    for cli in Cli::ALL {
        let scene = Scene::on(Version::V2_9, cli);
        let list = |names: &[&str]| app("each", &format!("count = {}; name = {names:?}[count.index]", names.len()));
        scene.converge(list(&["a", "b", "c"]));
        let before = workloads(&scene, &["b", "c"]);
        apply_rename(&scene, list(&["b", "c"])).ok();
        assert_eq!((workloads(&scene, &["b", "c"]), scene.workload("a")), (before, None));
        scene.tf.plan().unchanged().never_says(&["Warning"]);
    }
}

#[test]
fn new_keys_that_the_apply_could_not_pair_fail_the_plan() {
    let scene = Scene::new();
    let keyed = |prefix: &str| {
        app(
            "each",
            &format!(
                "for_each = {{for name in [\"a\", \"b\", \"c\"] : \"{prefix}${{name}}\" => name}}; name = each.value"
            ),
        )
    };
    scene.converge(keyed("old-"));
    let before = workloads(&scene, &["a", "b", "c"]);
    // With one slot, a destroy that is planned first is over before its create is planned.
    let run = scene.tf.write(keyed("new-")).run(&["apply", "-auto-approve", "-parallelism=1"]);
    assert_eq!(workloads(&scene, &["a", "b", "c"]), before);
    if run.code != 0 {
        run.fails_with(&["Resource needs a `moved` block"]);
        let moved = |name| {
            format!(
                "moved {{\nfrom = rancherapps_app.each[\"old-{name}\"]\nto = rancherapps_app.each[\"new-{name}\"]\n}}\n"
            )
        };
        scene.apply(keyed("new-") + &["a", "b", "c"].map(moved).concat()).ok();
    }
    scene.tf.plan().unchanged().never_says(&["Warning"]);
    assert_eq!(scene.runs().len(), 3);
}

#[test]
fn a_replacement_for_an_unknown_argument_says_so() {
    let scene = Scene::new();
    let config = |generation: u8| {
        let source = format!(
            "resource \"terraform_data\" \"id\" {{\ninput = {CLUSTER:?}\ntriggers_replace = {generation}\n}}\n"
        );
        source + &web("", "cluster_id = terraform_data.id.output")
    };
    scene.converge(config(1));
    scene.plan(config(2)).changed().says(&["may be deleted and created again", "`cluster_id` is not known"]);
    scene.tf.run(&["apply", "-auto-approve", "-target=terraform_data.id"]).ok();
    scene.tf.plan().unchanged();
}

#[test]
fn create_before_destroy_replaces_a_tainted_app() {
    let scene = Scene::new();
    let config = |values: &str| web(values, "lifecycle { create_before_destroy = true }");
    scene.apply(config(r#"hooks = {post-install = {outcome = "fail"}}"#)).fails_with(&["tainted"]);
    scene.converge(config(""));
    let workload = scene.workload("web");
    scene.tf.run(&["apply", "-auto-approve", "-replace", WEB]).ok().never_says(&["renamed without"]);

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
