//! Secrets that the provider was never told about: in a pod's log, and in a refusal by the cluster.

use sandbox::{Chart, Cli, Fault, Rule, Version};
use serde_json::json;

use crate::manifests::manifest;
use crate::scene::*;

const TOKEN: &str = "Zq7-hunter2";

#[test]
fn a_log_is_shown_only_with_the_secrets_of_its_pod_masked() {
    let scene = Scene::with_pods(Version::V2_15);
    scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "shop"}}));
    let secret = json!({"metadata": {"name": "login"}, "stringData": {"password": TOKEN, "retries": "1"}});
    scene.kube().create("/api/v1/namespaces/shop/secrets", secret);
    scene.tf.env("TF_VAR_log", format!("starting with {TOKEN}"));
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0, template: {
        metadata: {annotations: {sandbox/log: ${var.log}}}, spec: {restartPolicy: Never,
        containers: [{name: a, image: sandbox/crash, envFrom: [{secretRef: {name: login}}]}]}}}}\n";
    let config = "variable \"log\" { sensitive = true }\n".to_owned() + &manifest("main", job, "");
    scene.apply(&config).fails_with(&["it exited with code 1 | starting with (sensitive)"]).never_says(&[TOKEN]);

    scene.inject(Rule::on("GET", "/secrets/login").times(usize::MAX).then(Fault::Forbidden));
    let run = scene.apply(&config).fails_with(&["Job shop/migrate", "the pod's Secret login cannot be read"]);
    run.never_says(&[TOKEN, "starting with"]);
}

#[test]
fn the_log_of_a_hook_is_not_shown_through_helms_own() {
    let scene = Scene::new();
    scene.tf.env("TF_VAR_log", TOKEN);
    let failing = web(r#"hooks = {pre-install = {outcome = "fail", log = var.log}}"#, "");
    let run = scene.apply("variable \"log\" { sensitive = true }\n".to_owned() + &failing);
    assert!(scene.helm_runs()[0].log.contains(TOKEN), "Helm did print it");
    run.never_says(&[TOKEN]).fails_with(&["earlier output is left out", "failed pre-install"]);
}

#[test]
fn a_refusal_names_the_field_and_the_rule_but_not_the_value() {
    const GENERATED: &str = "{apiVersion: v1, kind: Secret, metadata: {name: generated}, \
        data: {password: WnE3LWh1bnRlcjIh, copy: {{ .Values.copy | default \"YQ==\" | quote }} }}";
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let repo = scene.repo("stable");
    repo.publish(Chart::new("web", "5.0.0").file("templates/generated.yaml", &format!("# A Secret.\n{GENERATED}")));
    scene.create_catalog("stable", &repo.url());
    let release = |values: &str| app("web", &format!("chart_version = \"5.0.0\"; values = {values:?}"));
    scene.apply(release("{}")).ok();
    let run = scene.apply(release("copy: not base64")).never_says(&["WnE3LWh1bnRlcjIh"]);
    run.fails_with(&["\"generated\" with kind Secret", "illegal base64 data"]);

    scene.tf.env("TF_VAR_label", format!("{TOKEN}!"));
    let map = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {key: '${var.label}'}}}\n";
    let run = scene.apply("variable \"label\" { sensitive = true }\n".to_owned() + &manifest("main", map, ""));
    run.never_says(&[TOKEN]).fails_with(&[
        "Object will be refused: ConfigMap shop/a",
        "Object not applied",
        "metadata.labels: Invalid value: (not shown): a valid label must",
    ]);
}
