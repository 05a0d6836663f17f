//! An object ends up as its text says, whatever another tool or an editor has done to it.

use sandbox::{CLUSTER, Chart, Cli, Version};
use serde_json::{Value, json};

use crate::manifests::{MAIN, config_map, data, manifest, path};
use crate::scene::*;

pub const WEB_PATH: &str = "/apis/apps/v1/namespaces/shop/deployments/web";

pub fn in_shop() -> Scene {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    scene
}

/// `spec` and `container` are more members, each with a comma after it.
pub fn deployment(spec: &str, container: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{{spec} selector: {{matchLabels: {{a: b}}}}, \
         template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{{container} name: app, image: app}}]}}}}}}}}\n"
    )
}

fn container(scene: &Scene) -> Value {
    scene.kube().get(WEB_PATH).unwrap()["spec"]["template"]["spec"]["containers"][0].take()
}

fn kubectl_apply(scene: &Scene, text: &str, flags: &[&str]) {
    let file = scene.tf.dir().join("by-hand.yaml");
    std::fs::write(&file, text).unwrap();
    let output =
        scene.kubectl(&[&["apply", "-n", "shop", "-f", file.to_str().unwrap()], flags].concat()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_field_that_leaves_the_text_leaves_an_adopted_or_imported_object() {
    let before = config_map("a", "CACHE: '1', DEBUG: '1'")
        + &deployment("", "env: [{name: CACHE}, {name: DEBUG}], securityContext: {privileged: true},");
    let after = config_map("a", "CACHE: '1'") + &deployment("", "env: [{name: CACHE}], securityContext: {},");
    let id = format!("{CLUSTER}.v1/ConfigMap/shop/a,apps/v1/Deployment/shop/web");
    for (flags, import, body) in
        [(&[][..], String::new(), "adopt_existing = true"), (&["--server-side"], import(MAIN, &id), "")]
    {
        let scene = in_shop();
        kubectl_apply(&scene, &before.replace("CACHE: '1'", "CACHE: '1', THEIRS: '1'"), flags);
        let takeover = scene.converge(import + &manifest("main", &before, body));
        takeover
            .says(&["Fields of an earlier tool stay", "ConfigMap shop/a: /data/THEIRS"])
            .never_says(&["shop/web: /"]);
        let generation = scene.kube().get(WEB_PATH).unwrap()["metadata"]["generation"].as_u64().unwrap();
        scene.converge(manifest("main", &after, body));
        assert_eq!(data(&scene, "a"), json!({"CACHE": "1", "THEIRS": "1"}));
        let container = container(&scene);
        assert_eq!(
            (&container["env"], &container["securityContext"]["privileged"]),
            (&json!([{"name": "CACHE"}]), &Value::Null)
        );
        assert_eq!(scene.kube().get(WEB_PATH).unwrap()["metadata"]["generation"], generation + 1, "one rollout");
    }
}

#[test]
fn a_generated_configuration_plans_nothing_and_loses_a_label_in_one_apply() {
    let scene = in_shop();
    let metadata =
        json!({"name": "a", "labels": {"old": "x"}, "annotations": {"lifecycle.cattle.io/create.x": "true"}});
    scene.kube().create("/api/v1/namespaces/shop/configmaps", json!({"metadata": metadata}));
    let import =
        format!("import {{\nto = {MAIN}\nprovider = rancherapps\nid = \"{CLUSTER}.v1/ConfigMap/shop/a\"\n}}\n");
    scene.tf.write(import).run(&["plan", "-generate-config-out=generated.tf"]).ok().never_says(&["cattle.io"]);
    scene
        .apply(crate::scene::import(MAIN, &format!("{CLUSTER}.v1/ConfigMap/shop/a")) + "# rancherapps")
        .ok()
        .says(&["1 imported, 0 added, 0 changed"]);
    let generated = scene.tf.dir().join("generated.tf");
    std::fs::write(&generated, std::fs::read_to_string(&generated).unwrap().replace("old", "new")).unwrap();
    scene.converge("# rancherapps");
    assert_eq!(scene.kube().get(&path("a")).unwrap()["metadata"]["labels"], json!({"new": "x"}));
}

#[test]
fn an_edit_that_excludes_the_text_is_undone_and_a_default_makes_way() {
    let scene = in_shop();
    let text = |strategy| {
        let fields = "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], livenessProbe: {httpGet: {port: 80}}, \
             ports: [{name: http, containerPort: 80}],";
        deployment(strategy, fields)
            + "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 8080}]}}\n"
    };
    scene.apply(manifest("main", &text(""), "")).ok();
    let (wanted, service) = (container(&scene), "/api/v1/namespaces/shop/services/web");
    let edited = json!({
        "name": "app", "image": "app", "env": [{"name": "A", "value": "plain"}], "livenessProbe": {"exec": {"command": ["x"]}},
        "ports": [{"name": "http", "containerPort": 90}],
    });
    scene.kube().patch(WEB_PATH, json!({"spec": {"template": {"spec": {"containers": [edited]}}}}));
    scene
        .kube()
        .patch(service, json!({"spec": {"ports": [{"name": "http", "port": 9090}, {"name": "theirs", "port": 1}]}}));
    scene.converge(manifest("main", &text(""), "")).says(&["Service shop/web differs"]);
    assert_eq!(container(&scene), wanted);
    let ports = scene.kube().get(service).unwrap()["spec"]["ports"].take();
    let mut numbers: Vec<_> = ports.as_array().unwrap().iter().map(|port| port["port"].as_u64().unwrap()).collect();
    numbers.sort();
    assert_eq!(numbers, [1, 8080]);

    scene.converge(manifest("main", &text("strategy: {type: Recreate},"), "")).never_says(&["Warning:"]);
    assert_eq!(scene.kube().get(WEB_PATH).unwrap()["spec"]["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn what_kubectl_takes_works_at_a_create_and_at_an_update() {
    let scene = in_shop();
    let text = |version: &str, value: &str| {
        let schema = |more| {
            format!(
                "{{openAPIV3Schema: {{type: object, properties: {{spec: {{type: object, properties: {{a: {{type: string}}, tuning: {{type: object}}{more}}}}}}}}}}}"
            )
        };
        let versions = format!(
            "[{{name: v1beta1, served: true, storage: false, schema: {}}}, {{name: v1, served: true, storage: true, schema: {}}}]",
            schema(""),
            schema(", policy: {type: string, default: x}")
        );
        deployment(
            "",
            &format!(
                "env: [{{name: A, value: '1'}}, {{name: A, value: {value}}}], ports: [{{containerPort: 80, protocol: ''}}],"
            ),
        ) + &format!(
            "---\n{{apiVersion: v1, kind: ConfigMapList, items: [{{metadata: {{name: a}}, data: {{empty: , key: {value}}}}}]}}\n\
                 ---\n{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, data: {{key: NDJ=}}}}\n\
                 ---\n{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: cogs.example.com}}, \
                 spec: {{group: example.com, scope: Namespaced, names: {{kind: Cog, plural: cogs}}, versions: {versions}}}}}\n\
                 ---\n{{apiVersion: example.com/{version}, kind: Cog, metadata: {{name: a}}, spec: {{a: {value}, tuning: }}}}\n"
        )
    };
    for (version, value) in [("v1beta1", "one"), ("v1", "two")] {
        scene.converge(manifest("main", &text(version, value), "wait = false\ntimeouts { update = \"40s\" }"));
        assert_eq!(data(&scene, "a"), json!({"key": value}));
        assert_eq!(container(&scene)["env"], json!([{"name": "A", "value": "1"}, {"name": "A", "value": value}]));
        let cog = scene.kube().get("/apis/example.com/v1/namespaces/shop/cogs/a").unwrap();
        assert_eq!(cog["spec"], json!({"a": value, "policy": "x"}));
    }
}

#[test]
fn a_field_of_a_killed_update_goes_and_an_autoscalers_replicas_stay() {
    let scene = Scene::with_pods(Version::V2_15);
    scene.create_shop();
    let scaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, \
         spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}\n";
    let sound = |keys| config_map("a", keys) + scaler;
    scene.apply(manifest("main", &(sound("key: '1', tuned: '1'") + &deployment("replicas: 3,", "")), "")).ok();
    let stuck = deployment("replicas: 3,", "").replace("image: app", "image: sandbox/missing");
    let apply = scene.begin(manifest("main", &(sound("key: '1', tuned: '1', debug: '1'") + &stuck), ""));
    scene.until_it_says(&apply, "Deployment shop/web: ");
    apply.kill();
    apply.wait();
    let revert = scene.converge(manifest(
        "main",
        &(sound("key: '1', tuned: '1'") + &deployment("replicas: 3,", "")),
        "wait = false",
    ));
    revert.says(&["ConfigMap shop/a differs in /data/debug"]);

    let ignoring = "wait = false\ndrift_ignore = [{kind = \"ConfigMap\", paths = [\"/data/tuned\"]}]";
    scene.converge(manifest("main", &(sound("key: '1'") + &deployment("", "")), ignoring));
    assert_eq!(data(&scene, "a"), json!({"key": "1", "tuned": "1"}));
    assert_eq!(scene.kube().get(WEB_PATH).unwrap()["spec"]["replicas"], 3);
}

#[test]
fn repair_drift_restores_what_only_helm_3_accepts() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let slips =
        deployment("replicas: 1, imagePullPolicy: Always,", "env: [{name: A, value: '1'}, {name: A, value: '2'}],");
    scene.repo("stable").publish(Chart::new("ingress", "9.0.0").file("templates/web.yaml", &slips));
    scene.create_catalog("stable", &scene.repo("stable").url());
    scene.converge(app("web", r#"chart_name = "ingress"; chart_version = "9.0.0"; repair_drift = true; wait = false"#));
    scene.kube().patch(WEB_PATH, json!({"spec": {"replicas": 5}}));
    scene.tf.apply().ok().says(&["differs in /spec/replicas"]).never_says(&["Drift not checked"]);
    assert_eq!(scene.kube().get(WEB_PATH).unwrap()["spec"]["replicas"], 1);
    scene.kube().delete(WEB_PATH);
    scene.tf.apply().ok();
    assert_eq!(container(&scene)["env"].as_array().unwrap().len(), 2);
    scene.tf.plan().unchanged();
}

#[test]
fn an_imported_catalog_loses_a_label_in_one_apply() {
    let scene = Scene::new();
    let stable = format!("{REPOS}/stable");
    scene.kube().patch(&stable, json!({"metadata": {"labels": {"a": "1", "b": "1", "theirs": "1"}}}));
    let config = |labels: &str| catalog_at("stable", &scene.repo("stable").url(), &format!("labels = {{{labels}}}"));
    scene.converge(import("rancherapps_catalog.stable", &format!("{CLUSTER}.stable")) + &config("a = 1, b = 1"));
    scene.converge(config("a = 1"));
    assert_eq!(scene.kube().get(&stable).unwrap()["metadata"]["labels"], json!({"a": "1", "theirs": "1"}));
}
