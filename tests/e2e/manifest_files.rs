//! `files` and `kustomize`.

use std::fs;

use sandbox::{CLUSTER, Cli, Version, tools};
use serde_json::json;

use crate::manifest_fields::{deployment, in_shop};
use crate::manifests::{MAIN, config_map, data, manifest};
use crate::scene::*;

fn from(body: &str) -> String {
    block("manifest", "main", &[("cluster_id", CLUSTER), ("namespace", "shop")], body)
}

fn save(scene: &Scene, name: &str, text: impl AsRef<[u8]>) {
    let path = scene.tf.dir().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn the_plan_names_changed_fields_and_the_state_has_no_text() {
    for cli in Cli::ALL {
        let scene = Scene::bare(Version::V2_15, cli);
        scene.create_shop();
        let secret = |value| {
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{password: {value}}}}}")
        };
        save(
            &scene,
            "app/a.yaml",
            config_map("a", "key: first-value, old: x") + &config_map("b", "") + &deployment("", ""),
        );
        save(&scene, "app/login.yml", secret("hunter-one"));
        let config = from(r#"files = ["app"]"#);
        scene.converge(&config).never_says(&["first-value", "hunter-one", "Warning:"]);
        let digests = scene.state(MAIN)["object_digests"].clone();
        assert!(!scene.tf.state().to_string().contains("first-value"));

        save(&scene, "app/login.yml", secret("hunter-two"));
        scene
            .converge(&config)
            .says(&["Secret shop/login differs in /data/password"])
            .never_says(&["hunter", "aHVudGVy"]);
        assert_eq!(
            scene.kube().get("/api/v1/namespaces/shop/secrets/login").unwrap()["data"]["password"],
            "aHVudGVyLXR3bw=="
        );
        assert_eq!(scene.state(MAIN)["object_digests"], digests);

        scene.kube().patch("/api/v1/namespaces/shop/configmaps/a", json!({"data": {"old": "by hand"}}));
        save(&scene, "app/a.yaml", config_map("a", "key: second-value") + &deployment("", ""));
        let change = scene.converge(&config).says(&["Objects will change", "ConfigMap a: /data/key, /data/old"]);
        change.never_says(&["second-value", "Deployment web:"]);
        assert_eq!((data(&scene, "a"), scene.workload("b")), (json!({"key": "second-value"}), None));

        scene.plan(from(r#"files = ["ap"]"#)).fails_with(&["Invalid files", "\"ap\" cannot be read"]);
        scene.plan(from("files = []")).fails_with(&["Invalid files", "would delete them all"]);
        scene.tf.write(&config).destroy().ok();
        assert_eq!(scene.workload("a"), None);
    }
}

#[test]
fn a_large_change_is_refused_and_moving_the_text_changes_no_object() {
    let scene = in_shop();
    let text =
        |value: &str| "# a line\n".repeat(8001) + &config_map("a", &format!("key: {value}")) + &deployment("", "");
    let writes = || scene.requests().iter().filter(|it| it.method != "GET" && !it.target.contains("dryRun")).count();
    save(&scene, "install.yaml", text("one"));
    scene.apply(from(r#"yaml = file("install.yaml")"#)).ok();
    save(&scene, "install.yaml", text("two"));
    scene.tf.plan().fails_with(&["Invalid yaml", "files = [\"${path.module}/install.yaml\"]"]);
    save(&scene, "install.yaml", text("one"));
    let before = writes();
    scene.converge(from(r#"files = ["install.yaml"]"#));
    scene.converge(manifest("main", &(config_map("a", "key: one") + &deployment("", "")), ""));
    assert_eq!(writes(), before);
}

#[test]
fn a_saved_plan_applies_no_other_text_than_it_showed() {
    let scene = in_shop();
    save(&scene, "a.yaml", config_map("a", "key: reviewed"));
    scene.tf.write(from(r#"files = ["a.yaml"]"#)).run(&["plan", "-out=saved"]).ok();
    save(&scene, "a.yaml", config_map("a", "key: other"));
    scene.tf.run(&["apply", "saved"]).fails_with(&["object_digests"]);
    assert_eq!(scene.workload("a"), None);
}

#[test]
fn kustomize_runs_the_real_program() {
    let scene = in_shop();
    let kustomization = |value| {
        format!("configMapGenerator: [{{name: a, literals: [key={value}], options: {{disableNameSuffixHash: true}}}}]")
    };
    save(&scene, "overlay/kustomization.yaml", kustomization("one"));
    scene.tf.env("PATH", "");
    scene.plan(from(r#"kustomize = "overlay""#)).fails_with(&["Invalid kustomize", "neither is on the PATH"]);
    scene.plan(from(r#"files = ["overlay"]"#)).fails_with(&["Invalid files", "argument `kustomize`"]);
    scene.tf.env("PATH", tools::kubectl().parent().unwrap().to_str().unwrap());
    for value in ["one", "two"] {
        save(&scene, "overlay/kustomization.yaml", kustomization(value));
        scene.converge(from(r#"kustomize = "overlay""#));
        assert_eq!(data(&scene, "a"), json!({"key": value}));
    }
    save(&scene, "overlay/kustomization.yaml", "secretGenerator: [{name: a, literals: [hunter2]}]");
    scene.tf.plan().fails_with(&["Invalid kustomize", "`kubectl` has failed"]).never_says(&["hunter2"]);
}

#[test]
fn nested_aliases_are_refused_before_they_are_expanded() {
    let scene = in_shop();
    let levels: String = (1..6).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let text =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\na0: &a0 [{}]\n{levels}", "{a: b},".repeat(9));
    scene.plan(manifest("main", &text, "")).fails_with(&["Invalid yaml", "the aliases"]);
}
