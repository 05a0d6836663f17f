//! `rancherapps_manifest`: waiting, drift, failures and secrets.

use sandbox::{Agent, CLUSTER, Cli, Fault, Rule, Version};
use serde_json::{Value, json};

use crate::scene::*;

pub const MAIN: &str = "rancherapps_manifest.main";
pub const SHOP: &str = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n";
pub const COGS: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cogs.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Cog, plural: cogs}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// A manifest whose objects go into the namespace `shop`. `body` has one argument on each line.
pub fn manifest(label: &str, yaml: &str, body: &str) -> String {
    let cluster = if body.contains("cluster_id") { String::new() } else { format!("cluster_id = {CLUSTER:?}") };
    format!(
        "resource \"rancherapps_manifest\" \"{label}\" {{\n{cluster}\nnamespace = \"shop\"\n{body}\nyaml = <<EOT\n{yaml}EOT\n}}\n"
    )
}

pub fn config_map(name: &str, data: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}}}}\n")
}

pub fn path(name: &str) -> String {
    format!("/api/v1/namespaces/shop/configmaps/{name}")
}

pub fn data(scene: &Scene, name: &str) -> Value {
    scene.kube().get(&path(name)).unwrap_or_default()["data"].take()
}

fn names(scene: &Scene) -> Vec<String> {
    let objects = scene.state(MAIN)["objects"].as_array().unwrap().clone();
    objects.iter().map(|object| object["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_apply_waits_for_everything_and_a_destroy_goes_backwards() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let kube = scene.kube();
    let webhook = scene.webhook();
    scene.set_agent(CLUSTER, Agent::Absent);
    let others = "---\n{apiVersion: example.com/v1, kind: Cog, metadata: {name: cog}, status: {}}\n\
        ---\n{apiVersion: late.example.com/v1, kind: Gear, metadata: {name: gear}}\n\
        ---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: away, namespace: late}}\n\
        ---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: checked, labels: {sandbox/webhook: 'true'}}}\n";
    let config = |maps: &str, body: &str| {
        let cluster = format!("resource \"terraform_data\" \"cluster\" {{ input = {CLUSTER:?} }}\n");
        let body = format!("cluster_id = terraform_data.cluster.output\n{body}");
        cluster + &manifest("main", &format!("{others}{maps}{COGS}{SHOP}"), &body)
    };
    let maps = config_map("a", "kept: '1', tuned: '1', dropped: '1'") + &config_map("b", "key: '1'");
    let apply = scene.begin(config(&maps, ""));
    scene.until_it_says(&apply, "waiting for the agent");
    scene.set_agent(CLUSTER, Agent::Ready);
    for reason in ["does not serve the kind Gear", "namespaces \"late\" not found", "failed calling webhook"] {
        scene.until_it_says(&apply, reason);
    }
    scene.wait_until("the objects after those that wait", || !data(&scene, "b").is_null());
    scene.install_crd("late.example.com/v1", "Gear", true);
    kube.create("/api/v1/namespaces", json!({"metadata": {"name": "late"}}));
    webhook.start();
    apply.wait().ok().never_says(&["Warning:"]);
    assert_eq!(names(&scene), ["shop", "cogs.example.com", "cog", "gear", "away", "checked", "a", "b"]);
    let objects = &scene.state(MAIN)["objects"];
    assert_eq!([&objects[2]["namespace"], &objects[3]["namespace"]], [&Value::Null, &json!("shop")]);

    let respelled =
        config_map("b", "\"key\": \"1\"") + "# note\n" + &config_map("a", "dropped: '1', tuned: '1', kept: '1'");
    scene.plan(config(&respelled, "")).unchanged().never_says(&["Warning:"]);

    // Drift is restored, and what has left the text is removed, in one apply.
    kube.patch(&path("a"), json!({"data": {"kept": "by-hand", "tuned": "9", "added": "9"}}));
    kube.delete(&path("checked"));
    let ignoring = r#"drift_ignore = [{kind = "ConfigMap", paths = ["/data/tuned"]}]
        timeouts { delete = "8s" }"#;
    let repair = scene.converge(config(&config_map("a", "kept: '1', tuned: '1'"), ignoring));
    repair
        .says(&["ConfigMap shop/a differs in /data/kept", "ConfigMap shop/checked is missing"])
        .never_says(&["by-hand"]);
    assert_eq!(data(&scene, "a"), json!({"kept": "1", "tuned": "9", "added": "9"}));
    assert!(kube.get(&path("checked")).is_some() && kube.get(&path("b")).is_none());

    kube.patch(&path("a"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let before = scene.requests().len();
    scene.tf.destroy().fails_with(&["the deletion of ConfigMap shop/a", "waits for the finalizer example.com/hold"]);
    assert!(kube.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/cogs.example.com").is_some());
    kube.patch(&path("a"), json!({"metadata": {"finalizers": null}}));
    scene.tf.destroy().ok();
    let deletions = scene.requests().split_off(before).into_iter().filter(|request| request.is("DELETE", ""));
    let deleted: Vec<_> = deletions.map(|request| request.target.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!([&deleted[..2], &deleted[5..]].concat(), ["gear", "cog", "cogs.example.com", "shop"]);
}

fn a_failure_loses_and_deletes_nothing(cli: Cli) {
    let scene = Scene::bare(Version::V2_15, cli);
    let five = |third: &str| {
        [SHOP, &config_map("second", ""), third, &config_map("fourth", ""), &config_map("fifth", "")].concat()
    };
    let config = |yaml: &str| manifest("main", yaml, "");
    let mistyped = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: third}, dta: {}}\n";
    scene.inject(Rule::on("PATCH", "configmaps/second?fieldManager").then(Fault::LoseReply));
    scene.inject(Rule::on("PATCH", "configmaps/third").times(2).then(Fault::Delay(seconds(2))));
    let failure = scene.apply(config(&five(mistyped)));
    failure.fails_with(&["Object not applied", "ConfigMap shop/third", ".dta: field not declared"]);
    assert_eq!(names(&scene), ["shop", "second", "fourth", "fifth"]);
    let strict = scene.plan(provider("strict_plan = true") + &config(&five(mistyped)));
    strict.fails_with(&["Object will be refused: ConfigMap shop/third"]);
    let second = scene.workload("second").unwrap();

    // An object that never becomes healthy says why, and Ctrl-C keeps track of all five.
    let unready = "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: third, annotations: {sandbox/ready: 'false'}}, \
        spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}\n";
    let apply = scene.begin(config(&five(unready)));
    scene.until_it_says(&apply, "Deployment shop/third: 0 of 1 replicas are available");
    apply.interrupt();
    apply.wait().fails_with(&["Manifest was applied in part", "Interrupted", "0 of 1 replicas are available"]);
    assert_eq!(names(&scene).len(), 5);

    let never_met = "wait_for { apps = [\"shop/none\"] }\ntimeouts { create = \"1s\" }";
    scene.apply(manifest("main", &five(unready), never_met)).fails_with(&["Timed out"]);
    assert_eq!(names(&scene).len(), 5, "a failure before the first write loses nothing either");

    let sound = five(&config_map("third", "key: one"));
    scene.converge(config(&sound));
    assert_eq!(scene.workload("second").unwrap(), second);
    assert_eq!(scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/third"), None);

    // Going back after a failed update undoes all that it did.
    let failing = five(&config_map("third", "key: one, more: two"))
        + &config_map("added", "")
        + &unready.replace("third", "Wrong");
    scene.apply(config(&failing)).fails_with(&["Object not applied", "Deployment shop/Wrong"]);
    assert_eq!(names(&scene).last().unwrap(), "added");
    scene.converge(config(&sound));
    assert_eq!((data(&scene, "third"), scene.workload("added")), (json!({"key": "one"}), None));

    let namespace = scene.kube().get("/api/v1/namespaces/shop").unwrap();
    scene.tf.run(&["apply", "-auto-approve", &format!("-replace={MAIN}")]).ok();
    assert_ne!(scene.workload("second").unwrap(), second, "a replacement that is asked for is real");
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop").unwrap()["metadata"]["uid"], namespace["metadata"]["uid"]);
}

#[test]
fn a_failure_loses_and_deletes_nothing_under_tofu() {
    a_failure_loses_and_deletes_nothing(Cli::Tofu);
}

#[test]
fn a_failure_loses_and_deletes_nothing_under_terraform() {
    a_failure_loses_and_deletes_nothing(Cli::Terraform);
}

#[test]
fn a_secret_stays_out_of_the_state_and_of_all_output() {
    const SECRET: &str = "/api/v1/namespaces/shop/secrets/login";
    const HIDDEN: [&str; 4] = ["hunter-one", "aHVudGVyLW9uZQ", "hunter-two", "aHVudGVyLXR3bw"];
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.tf.env("TF_LOG_PROVIDER", "DEBUG").env("TF_VAR_password", HIDDEN[0]);
    let secret = |fields: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, {fields}}}");
    let config = |yaml: &str, fields: &str, version: u8| {
        let body = format!("yaml_wo = {:?}\nyaml_wo_version = {version}", secret(fields));
        "variable \"password\" { ephemeral = true }\n".to_owned() + &manifest("main", yaml, &body)
    };
    let login = "stringData: {password: ${var.password}}";
    let password = || scene.kube().get(SECRET).unwrap()["data"]["password"].as_str().unwrap().replace('=', "");

    let in_the_open = manifest("main", &(secret("stringData: {a: b}") + "\n"), "");
    scene.plan(in_the_open).changed().says(&["Secret in `yaml`", "Move each Secret to `yaml_wo`"]);
    let broken = scene.plan(config(SHOP, "data: {password: ${var.password}}", 1));
    broken.fails_with(&["Invalid yaml_wo", "document 1, line 1", "is not in base64"]).never_says(&HIDDEN);
    let cut = scene.plan(config(SHOP, "stringData: {password: a,${var.password}}", 1));
    cut.fails_with(&["Invalid yaml_wo", "has no value"]).never_says(&HIDDEN);
    let refused = scene.apply(config(SHOP, &format!("{login}, type: kubernetes.io/tls"), 1));
    refused.fails_with(&["Secret shop/login", "data[tls.crt]: Required value"]).never_says(&HIDDEN);
    scene.apply(config(SHOP, login, 1)).ok().never_says(&HIDDEN);

    // Another change does not send it again, but a new version or drift does.
    scene.tf.env("TF_VAR_password", HIDDEN[2]);
    let more = SHOP.to_owned() + &config_map("a", "");
    let blank = "stringData: {password: }";
    scene.converge(config(&more, blank, 1));
    scene.apply(config(&more, blank, 2)).fails_with(&["Invalid yaml_wo", "has no value"]);
    scene.converge(config(&(more.clone() + &config_map("b", "")), login, 1));
    assert_eq!(password(), HIDDEN[1]);
    scene.apply(config(&more, login, 2)).ok().never_says(&HIDDEN);
    assert_eq!(password(), HIDDEN[3]);
    scene.kube().patch(SECRET, json!({"stringData": {"password": HIDDEN[0]}}));
    let repair = scene.converge(config(&more, login, 2));
    repair.says(&["Secret shop/login differs in /data/password"]).never_says(&HIDDEN);
    assert_eq!(password(), HIDDEN[3]);
    let state = scene.tf.state().to_string();
    assert!(state.contains("login") && !HIDDEN.iter().any(|hidden| state.contains(hidden)), "{state}");
}

#[test]
fn an_abandoned_write_only_secret_passes_to_another_manifest() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let config = |label: &str, password: &str| {
        let secret =
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{key: {password}}}}}");
        let body = format!("yaml_wo = {secret:?}\nyaml_wo_version = 1\ndeletion_policy = \"abandon\"");
        manifest(label, &config_map("a", ""), &body)
    };
    let login = || scene.kube().get("/api/v1/namespaces/shop/secrets/login").unwrap();
    scene.apply(config("first", "hunter-one")).ok();
    let before = login();
    scene.converge(config("second", "hunter-one"));
    assert_eq!((&login()["data"], &login()["metadata"]["uid"]), (&before["data"], &before["metadata"]["uid"]));
}
