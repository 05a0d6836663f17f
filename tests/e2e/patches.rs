//! `rancherapps_patch`.

use sandbox::{CLUSTER, Cli, Version};
use serde_json::{Value, json};

use crate::manifest_fields::{WEB_PATH, in_shop};
use crate::manifests::{config_map, data, manifest, path};
use crate::scene::*;

const MAPS: &str = "/api/v1/namespaces/shop/configmaps";

fn patch(label: &str, yaml: &str, body: &str) -> String {
    manifest(label, yaml, body).replace("rancherapps_manifest", "rancherapps_patch")
}

fn create(scene: &Scene, data: Value) {
    scene.kube().create(MAPS, json!({"metadata": {"name": "dns"}, "data": data}));
}

#[test]
fn it_waits_follows_the_owner_and_puts_back_what_was_there() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    scene.create_shop();
    let config = |keys| patch("main", &config_map("dns", keys), "");
    let apply = scene.begin(config("a: ours, b: ours, c: null, new: ours"));
    scene.until_it_says(&apply, "it does not exist");
    create(&scene, json!({"a": "1", "b": "1", "c": "1", "other": "1"}));
    apply.wait().ok();
    scene.tf.plan().unchanged();
    assert_eq!(data(&scene, "dns"), json!({"a": "ours", "b": "ours", "new": "ours", "other": "1"}));

    scene.kube().patch(&format!("{}?fieldManager=upgrader", path("dns")), json!({"data": {"a": "2"}}));
    scene
        .converge(config("a: ours, new: ours"))
        .says(&["ConfigMap shop/dns differs in /data/a, overwritten by upgrader"]);
    assert_eq!(data(&scene, "dns"), json!({"a": "ours", "b": "1", "c": "1", "new": "ours", "other": "1"}));
    scene.tf.destroy().ok();
    assert_eq!(data(&scene, "dns"), json!({"a": "2", "b": "1", "c": "1", "other": "1"}));
    assert_eq!(scene.kube().get(&path("dns")).unwrap()["metadata"]["annotations"], Value::Null);

    scene.apply(config("a: ours")).ok();
    scene.kube().delete(&path("dns"));
    create(&scene, json!({"a": "3"}));
    scene.converge(config("a: ours, b: ours")).says(&["probably replaced"]);
    scene.kube().patch(&path("dns"), json!({"data": {"b": "edited"}}));
    scene.tf.destroy().ok().says(&["Changed fields were not put back", "/data/b"]);
    assert_eq!(data(&scene, "dns"), json!({"a": "3", "b": "edited"}));
    assert_eq!(scene.count("DELETE", "") + scene.count("POST", "configmaps"), 0);
}

#[test]
fn items_of_lists_are_merged_by_name() {
    let scene = in_shop();
    let pod = json!({"containers": [{"name": "app", "image": "app", "env": [{"name": "A", "value": "1"}]}]});
    let spec =
        json!({"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}});
    let before = scene
        .kube()
        .create("/apis/apps/v1/namespaces/shop/deployments", json!({"metadata": {"name": "web"}, "spec": spec}));
    let text = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {tolerations: [{operator: Exists}], \
         containers: [{name: app, env: [{name: B, value: '2'}], resources: {limits: {cpu: 1000m}}, livenessProbe: {httpGet: {port: 80}}}, \
         {name: side, image: side}]}}}}\n";
    scene
        .apply(patch("main", &text.replace("tolerations", "toleration"), ""))
        .fails_with(&["Object not patched", "toleration"]);
    scene.apply(patch("main", &text.replace("Deployment", "deployment"), "")).fails_with(&["Did you mean Deployment?"]);
    scene.apply(patch("main", &text.replace("[{name: B, value: '2'}]", ""), "")).fails_with(&["this key has no value"]);
    scene.converge(patch("main", text, ""));
    let containers = scene.kube().get(WEB_PATH).unwrap()["spec"]["template"]["spec"]["containers"].take();
    assert_eq!((containers[0]["env"].as_array().unwrap().len(), &containers[1]["name"]), (2, &json!("side")));
    scene.tf.destroy().ok();
    assert_eq!(scene.kube().get(WEB_PATH).unwrap()["spec"], before["spec"]);
}

#[test]
fn two_patches_may_share_an_object_but_no_field() {
    let scene = in_shop();
    create(&scene, json!({"a": "1", "b": "1"}));
    let first = patch("first", &config_map("dns", "a: first"), "");
    scene
        .plan(first.clone() + &patch("second", &config_map("dns", "a: first"), ""))
        .fails_with(&["Field is patched twice", "/data/a"]);
    scene.converge(first.clone() + &patch("second", &config_map("dns", "b: second"), ""));
    scene.plan(first.replace("\"first\"", "\"renamed\"")).fails_with(&["needs a `moved` block"]);

    let other = scene.workspace(Cli::Tofu, PROVIDER);
    other
        .write(patch("third", &config_map("dns", "a: third"), ""))
        .apply()
        .fails_with(&["Error: Field is patched twice"]);
    other
        .write(patch("third", &config_map("dns", "a: third"), "adopt_existing = true"))
        .apply()
        .ok()
        .says(&["Patch taken over"]);
    scene.tf.write(first).destroy().ok();
    assert_eq!(data(&scene, "dns"), json!({"a": "third", "b": "1"}));
    other.destroy().ok();
    assert_eq!(data(&scene, "dns"), json!({"a": "1", "b": "1"}));
}

#[test]
fn the_values_of_a_secret_stay_in_secrets() {
    const HIDDEN: [&str; 4] = ["hunter-old", "aHVudGVyLW9sZA", "hunter-new", "aHVudGVyLW5ldw"];
    let (scene, secrets) = (in_shop(), "/api/v1/namespaces/shop/secrets");
    scene.kube().create(secrets, json!({"metadata": {"name": "login"}, "stringData": {"password": HIDDEN[0]}}));
    scene.tf.env("TF_LOG_PROVIDER", "DEBUG").env("TF_VAR_password", HIDDEN[2]);
    let config = |version: u8| {
        let text = "yamlencode({apiVersion = \"v1\", kind = \"Secret\", metadata = {name = \"login\"}, stringData = {password = var.password}})";
        let body = format!("yaml_wo = {text}; yaml_wo_version = {version}");
        "variable \"password\" { ephemeral = true }\n".to_owned()
            + &block("patch", "main", &[("cluster_id", CLUSTER), ("namespace", "shop")], &body)
    };
    let login = || scene.kube().get(&format!("{secrets}/login")).unwrap();
    let count = || scene.kube().get(secrets).unwrap()["items"].as_array().unwrap().len();
    for version in [1, 2] {
        scene.converge(config(version)).never_says(&HIDDEN);
        assert_eq!((&login()["data"]["password"], count()), (&json!("aHVudGVyLW5ldw=="), 2));
    }
    let in_the_open = login()["metadata"].to_string() + &scene.tf.state().to_string();
    assert!(!HIDDEN.iter().any(|hidden| in_the_open.contains(hidden)), "{in_the_open}");
    let blank = |version: u8| {
        let text = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: }}";
        let body = format!("yaml_wo = {text:?}; yaml_wo_version = {version}");
        block("patch", "main", &[("cluster_id", CLUSTER), ("namespace", "shop")], &body)
    };
    scene.apply(blank(3)).fails_with(&["Invalid yaml_wo", "this key has no value"]);
    scene.plan(blank(2)).unchanged();
    scene.tf.destroy().ok().never_says(&HIDDEN);
    assert_eq!((&login()["data"]["password"], count()), (&json!("aHVudGVyLW9sZA=="), 1));
}
