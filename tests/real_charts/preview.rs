//! The preview of a version bump names exactly the objects that the apply then changes.

use std::collections::{BTreeMap, BTreeSet};

use rancherapps::helm::manifest::{self, RELEASE_LIMITS};
use sandbox::{CLUSTER, Chart, Cli, Sandbox, Version, tools};
use serde_json::Value;

const NAMESPACE: &str = "real";

/// The release's objects as the cluster has them, by `KIND NAME`, without what the server keeps for itself.
fn live_objects(sandbox: &Sandbox, release: &str) -> BTreeMap<String, Value> {
    let text = sandbox.helm(&["get", "manifest", "-n", NAMESPACE, release]).ok().text;
    let read = |declared: rancherapps::object::Declared| {
        let (object, api_version) = (declared.reference, declared.body["apiVersion"].as_str().unwrap());
        let api = if api_version == "v1" { "/api/v1".to_owned() } else { format!("/apis/{api_version}") };
        let served = sandbox.kube().get(&api).unwrap();
        let kind = served["resources"].as_array().unwrap().iter().find(|kind| kind["kind"] == *object.kind).unwrap();
        let place = format!("/namespaces/{}", object.or_in(NAMESPACE).namespace);
        let place = if kind["namespaced"] == true { place.as_str() } else { "" };
        let path = format!("{api}{place}/{}/{}", kind["name"].as_str().unwrap(), object.name);
        let mut live = sandbox.kube().get(&path).unwrap();
        live["status"].take();
        live["metadata"]["managedFields"].take();
        live["metadata"]["resourceVersion"].take();
        (format!("{} {}", object.kind, object.name), live)
    };
    manifest::read(&text, RELEASE_LIMITS).unwrap().into_iter().map(read).collect()
}

/// The objects in a preview, as `KIND NAME`.
fn previewed(plan: &str) -> BTreeSet<String> {
    let (_, preview) = plan.split_once("Objects: ").expect(plan);
    let object = |line: &str| {
        let mut words = ["  + ", "  ~ ", "  - "].iter().find_map(|mark| line.strip_prefix(mark))?.split(' ');
        Some(format!("{} {}", words.next()?, words.next()?.rsplit('/').next()?))
    };
    preview.lines().filter_map(object).collect()
}

#[test]
fn each_chart_that_is_there_in_two_versions_changes_as_previewed() {
    let sandbox = Sandbox::start(Version::V2_15);
    let mut versions: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for path in crate::charts() {
        let described = sandbox.helm(&["show", "chart", path.to_str().unwrap()]).ok().text;
        let described: Value = serde_norway::from_str(&described).unwrap();
        let field = |name: &str| described[name].as_str().unwrap().to_owned();
        versions.entry(field("name")).or_default().push(field("version"));
        sandbox.repo("real").publish(Chart::load(path));
    }
    sandbox.create_catalog("real", &sandbox.repo("real").url());
    versions.retain(|_, versions| versions.len() > 1);
    assert!(!versions.is_empty(), "REAL_CHARTS holds no chart in two versions");
    for (chart, versions) in versions {
        let workspace = sandbox.workspace(Cli::Tofu, env!("CARGO_BIN_EXE_terraform-provider-rancherapps"));
        let at = |version: &str| {
            format!(
                r#"provider "rancherapps" {{
                  strict_plan = true
                  preview     = true
                  helm_binary = {:?}
                }}
                resource "rancherapps_app" "real" {{
                  cluster_id     = {CLUSTER:?}
                  name           = {chart:?}
                  namespace      = {NAMESPACE:?}
                  repo_name      = "real"
                  chart_name     = {chart:?}
                  chart_version  = {version:?}
                  inject_globals = false
                  disable_hooks  = true
                  wait           = false
                }}"#,
                tools::helm(Version::V2_15)
            )
        };
        workspace.write(at(&versions[0])).apply().ok();
        let before = live_objects(&sandbox, &chart);
        let plan = workspace.write(at(&versions[1])).run(&["plan", "-out=plan"]).ok();
        workspace.run(&["apply", "plan"]).ok();
        let after = live_objects(&sandbox, &chart);
        let all = before.keys().chain(after.keys());
        let changed: BTreeSet<_> = all.filter(|name| before.get(*name) != after.get(*name)).cloned().collect();
        println!("{}\n{chart} {versions:?}: {} of {} objects changed", plan.text, changed.len(), after.len());
        assert_eq!(previewed(&plan.text), changed);
        workspace.destroy().ok();
    }
}
