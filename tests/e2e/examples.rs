//! Everything under `examples/` is formatted and valid, and the larger ones run.

use std::fs;
use std::path::{Path, PathBuf};

use sandbox::{CLUSTER, Cli, Version, Workspace};
use serde_json::json;

use crate::scene::*;

pub fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.')).collect()
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in entries(from) {
        let target = to.join(path.file_name().unwrap());
        if path.is_dir() { copy(&path, &target) } else { fs::copy(&path, target).map(drop).unwrap() }
    }
}

/// Puts an example in place of the workspace's own files, with both providers in the mirror.
pub fn load(tf: &Workspace, example: &str) {
    tf.write("# required_providers: rancherapps and rancher2");
    copy(&examples().join(example), tf.dir());
    tf.init().ok();
}

fn modules(folder: &Path) -> Vec<PathBuf> {
    let own = entries(folder).iter().any(|path| path.extension().is_some_and(|extension| extension == "tf"));
    let below = entries(folder).into_iter().filter(|path| path.is_dir()).flat_map(|path| modules(&path));
    below.chain(own.then(|| folder.to_owned())).collect()
}

#[test]
fn every_example_is_formatted_and_valid() {
    for cli in Cli::ALL {
        let tf = Workspace::new(cli, PROVIDER);
        tf.write("# rancherapps and rancher2");
        copy(&examples(), &tf.dir().join("examples"));
        tf.run(&["fmt", "-check", "-diff", "-recursive", "examples"]).ok();
        let modules = modules(&tf.dir().join("examples"));
        assert!(modules.len() >= 14);
        for module in modules {
            let folder = format!("-chdir={}", module.display());
            tf.run(&[&folder, "init"]).ok();
            tf.run(&[&folder, "validate"]).ok().never_says(&["Warning"]);
        }
    }
}

fn the_modules_own_tests_pass(cli: Cli, parallelism: &str) {
    let scene = Scene::bare(Version::V2_15, cli);
    load(&scene.tf, "terraform-rancherapps-apps");
    let catalogs = json!({"stable": {"url": scene.repo("stable").url()}}).to_string();
    scene.tf.env("TF_VAR_cluster_id", CLUSTER).env("TF_VAR_catalogs", catalogs);
    scene.tf.run(&["test"]).ok().says(&["4 passed, 0 failed"]);
    assert_eq!(scene.runs().iter().filter(|run| run.starts_with("install app")).count(), 15);
    assert_eq!((scene.release("shop", "app14"), scene.catalog("stable")), (None, None));

    let app = json!({"repo_name": "stable", "namespace": "shop", "chart_name": "web"});
    scene.tf.env("TF_VAR_apps", json!({"a": app, "b": app}).to_string()).env("RANCHER_TIMEOUT", "5s");
    scene.tf.run(&["apply", "-auto-approve", parallelism]).ok();
}

#[test]
fn the_modules_own_tests_pass_under_tofu() {
    the_modules_own_tests_pass(Cli::Tofu, "-parallelism=1");
}

#[test]
fn the_modules_own_tests_pass_under_terraform() {
    the_modules_own_tests_pass(Cli::Terraform, "-parallelism=2");
}

#[test]
fn the_turtles_example_applies() {
    let scene = Scene::bare(Version::V2_9, Cli::Terraform);
    load(&scene.tf, "turtles");
    scene.tf.env("TF_VAR_repository", scene.repo("turtles").url()).env("TF_VAR_chart_version", "1.0.0");
    scene.tf.apply().ok();
    scene.tf.plan().unchanged();
    assert_eq!((scene.runs(), scene.restarts()), (vec!["install rancher-turtles".to_owned()], 1));
}

#[test]
fn the_staged_fleet_example_stops_at_a_failure_in_dev() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let stages = ["dev", "staging", "prod"];
    let _clusters = stages.map(|stage| scene.add_separate_fleet_cluster(&format!("c-m-{stage}"), stage, stage));
    let fleet = scene.start_fleet();
    load(&scene.tf, "staged-fleet");
    let apply = |version: &str, values: &str| {
        let chart =
            json!({"repository": scene.repo("stable").url(), "name": "web", "version": version, "values": values});
        scene.tf.env("TF_VAR_chart", chart.to_string()).apply()
    };
    let on_each_stage = || {
        stages.map(|stage| {
            let (cluster, bundle) = (format!("c-m-{stage}"), format!("web-{stage}"));
            format!(
                "{} after {}",
                fleet.installed(&cluster, &bundle).unwrap().version,
                fleet.helm_runs(&cluster, &bundle)
            )
        })
    };
    apply("1.0.0", "").ok();
    apply("1.1.0", "fail: broken").fails_with(&["Rollout failed", "dev-prov", "execution error"]);
    assert_eq!(on_each_stage(), ["1.0.0 after 2", "1.0.0 after 1", "1.0.0 after 1"]);
    apply("1.1.0", "").ok();
    assert_eq!(on_each_stage(), ["1.1.0 after 3", "1.1.0 after 2", "1.1.0 after 2"]);
    scene.tf.plan().unchanged();
}

#[test]
fn the_new_cluster_example_applies_with_rancher2_mocked() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    load(&scene.tf, "new-cluster");
    scene.add_node("one", true);
    scene.tf.env(
        "TF_VAR_chart",
        json!({"repository": scene.repo("stable").url(), "name": "web", "values": ""}).to_string(),
    );
    scene.tf.run(&["test"]).ok().says(&["1 passed, 0 failed"]);
    assert_eq!(scene.runs(), ["install web", "uninstall web"]);
}
