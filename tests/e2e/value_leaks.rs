//! Logins in addresses, Fleet's values, imported objects and the keys of secret values stay out of plans and states.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{CLUSTER, Cli, Version, Workspace};
use serde_json::json;

use crate::manifests::{config_map, manifest};
use crate::scene::*;

const SECRET: &str = "marker-7c1e9d";

fn with_login(address: &str, login: &str) -> String {
    address.replace("://", &format!("://{login}@"))
}

#[track_caller]
fn assert_not_stored(tf: &Workspace) {
    let state = tf.state();
    let mut stored = state.to_string();
    for resource in state["resources"].as_array().unwrap() {
        let private = resource["instances"][0]["private"].as_str().unwrap_or_default();
        stored += &String::from_utf8_lossy(&BASE64_STANDARD.decode(private).unwrap());
    }
    assert!(!stored.contains(SECRET), "{stored}");
}

#[test]
fn a_login_that_is_added_to_a_catalog_is_neither_shown_nor_stored() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let url = scene.repo("stable").url();
    let config = catalog_at("mine", &url, "");
    scene.apply(&config).ok();
    let private = with_login(&url, SECRET);
    let edit = json!({"metadata": {"annotations": {"example.com/source": private}}, "spec": {"url": private}});
    scene.kube().patch(&format!("{REPOS}/mine"), edit);
    let lookup = format!("data \"rancherapps_catalog\" \"mine\" {{\ncluster_id = {CLUSTER:?}\nname = \"mine\"\n}}\n");
    scene.tf.write(config + &lookup).run(&["apply", "-auto-approve", "-refresh-only"]).ok().never_says(&[SECRET]);
    assert_not_stored(&scene.tf);
    scene.tf.plan().changed().says(&["kept-as-installed@"]).never_says(&[SECRET]);
}

#[test]
fn fleets_values_and_login_are_hidden_and_written_back() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let _fleet = scene.start_fleet();
    let (url, helm_ops) =
        (scene.repo("stable").url(), "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default/helmops");
    let values = json!({"password": SECRET});
    let helm = json!({"repo": with_login(&url, SECRET), "chart": "web", "version": "1.0.0", "values": values});
    let spec = json!({"helm": helm, "targets": [{"clusterName": "edge", "helm": {"values": values}}]});
    let object =
        json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp", "metadata": {"name": "web"}, "spec": spec});
    scene.kube().create(helm_ops, object);
    let config = |name: &str| {
        let url = with_login(&url, "kept-as-installed");
        let defaults = [("name", name), ("repo_url", &url), ("chart_name", "web"), ("chart_version", "1.1.0")];
        let body = r#"wait = false; values = "password: (kept as installed)"; targets = [{cluster_labels = {a = "b"}}]
            extra_spec = "targets: [{clusterName: edge, helm: {values: {password: (kept as installed)}}}]""#;
        block("fleet_app", "web", &defaults, body)
    };
    scene.converge(import("rancherapps_fleet_app.web", "fleet-default/web") + &config("web")).never_says(&[SECRET]);
    assert_not_stored(&scene.tf);
    let live = scene.kube().get(&format!("{helm_ops}/web")).unwrap()["spec"].clone();
    assert_eq!((&live["helm"]["repo"], &live["helm"]["values"]), (&helm["repo"], &values));
    assert_eq!((&live["helm"]["version"], &live["targets"][0]["helm"]["values"]), (&json!("1.1.0"), &values));

    scene.kube().patch(&format!("{helm_ops}/web"), json!({"spec": {"helm": {"values": {"added": SECRET}}}}));
    scene.tf.plan().changed().says(&["(changed outside Terraform)"]).never_says(&[SECRET]);
    scene.plan(config("other")).fails_with(&["No installed value to keep"]);
}

#[test]
fn an_imported_manifest_shows_no_login_no_copy_and_nothing_write_only() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let (maps, url) = ("/api/v1/namespaces/shop/configmaps", with_login("https://git.example/a", SECRET));
    scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "shop"}}));
    scene.kube().create(maps, json!({"metadata": {"name": "link"}, "data": {"url": url}}));
    let metadata = json!({"name": "copied", "annotations": {"kapp.k14s.io/original": SECRET}});
    scene.kube().create("/api/v1/namespaces/shop/secrets", json!({"metadata": metadata}));
    let write_only = format!("yaml_wo = {:?}", config_map("token", &format!("token: {SECRET}")));
    scene.converge(manifest("all", "", &write_only));

    let other = scene.workspace(Cli::Tofu, PROVIDER);
    let link = |name| config_map(name, "url: 'https://kept-as-installed@git.example/a', new: key");
    let config = |name| {
        let yaml = link(name) + "---\n{apiVersion: v1, kind: Secret, metadata: {name: copied}}\n";
        manifest("all", &yaml, &write_only)
    };
    let id = format!("{CLUSTER}.v1/ConfigMap/shop/link,v1/Secret/shop/copied,v1/ConfigMap/shop/token");
    other.write(config("link")).run(&["import", "rancherapps_manifest.all", &id]).ok();
    assert_not_stored(&other);
    other.apply().ok();
    other.plan().unchanged();
    assert_eq!(scene.kube().get(&format!("{maps}/link")).unwrap()["data"], json!({"url": url, "new": "key"}));
    assert_eq!(scene.kube().get(&format!("{maps}/token")).unwrap()["data"]["token"], SECRET);
    other.write(config("elsewhere")).apply().fails_with(&["stands for the user and password"]);
    assert_eq!(scene.kube().get(&format!("{maps}/elsewhere")), None);
}

#[test]
fn a_key_that_the_chart_does_not_define_is_neither_recorded_nor_printed() {
    let scene = Scene::new();
    let config = web("greeting = \"a\"", &format!("values_wo = \"image: {{{SECRET}: admin}}\""));
    scene.converge(&config);
    assert_not_stored(&scene.tf);
    let app = scene.kube().get("/apis/catalog.cattle.io/v1/namespaces/shop/apps/web").unwrap();
    assert!(!app.to_string().contains(SECRET), "{app}");

    let edits = format!("image.{SECRET}=guest,greeting=db://{SECRET}@host");
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--set", &edits]));
    scene.tf.plan().changed().says(&["(hidden key): (changed outside Terraform)"]).never_says(&[SECRET]);
    let sensitive = web("", &format!("sensitive_values = \"image: {{{SECRET}: admin}}\""));
    scene.plan(sensitive).changed().says(&["(hidden key) (added)"]).never_says(&[SECRET]);

    let other = scene.workspace(Cli::Tofu, PROVIDER);
    let kept = web("image = {\"(hidden key)\" = \"(kept as installed)\"}", "");
    other.write(import(WEB, &format!("{CLUSTER}.shop/web")) + &kept).apply().ok().never_says(&[SECRET]);
    other.plan().unchanged();
    assert_not_stored(&other);
    assert_eq!(scene.values("web")["image"], json!({SECRET: "guest"}));
}

#[test]
fn write_only_values_change_only_with_their_version() {
    let scene = Scene::new();
    let config = |replicas: u8, text: &str, version: &str| {
        web(&format!("replicas = {replicas}"), &format!("values_wo = {text}; values_wo_version = {version}"))
    };
    let password_after = |config: String| {
        scene.converge(config);
        scene.values("web")["password"].clone()
    };
    assert_eq!(password_after(config(1, "\"password: first\"", "1")), "first");
    assert_eq!(password_after(config(2, "\"password: second\"", "1")), "first");
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--set", "password=by-hand"]));
    assert_eq!(password_after(config(3, "null", "1")), "first");

    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--history-max", "1"]));
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--history-max", "1"]));
    scene.apply(config(4, "null", "1")).fails_with(&["Write-only values cannot be kept"]);
    assert_eq!(password_after(config(4, "null", "2")), json!(null));
}
