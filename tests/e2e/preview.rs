//! `preview` with the real Helm 3 and 4.

use sandbox::{CLUSTER, Chart, Cli, Version, tools};

use crate::plan_checks::scene_with;
use crate::scene::*;

const OBJECTS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-random}
data: {id: {{ randAlphaNum 20 | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-cluster}
data:
  minor: {{ .Capabilities.KubeVersion.Minor | quote }}
  catalogs: {{ .Capabilities.APIVersions.Has "catalog.cattle.io/v1/ClusterRepo" | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-derived}
data: {hash: {{ .Values.password | default "" | sha1sum | quote }}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {motto: {{ .Values.greeting | quote }}}
"#;

fn previewing(helm: Version, more: &str) -> String {
    provider(&format!("preview = true; helm_binary = {:?}; {more}", tools::helm(helm)))
}

#[test]
fn each_app_shows_its_changes_and_no_secret() {
    for (helm, cli) in [(Version::V2_15, Cli::Tofu), (Version::V2_9, Cli::Terraform)] {
        let chart = Chart::new("web", "1.0.0").named("shown").file("templates/configmap.yaml", OBJECTS);
        let scene = scene_with(Version::V2_15, cli, [chart]);
        let shown = |values: &str, password: &str| {
            let secret = format!("values_wo = \"password: {password}\"; values_wo_version = {}", password.len());
            previewing(helm, "strict_plan = true")
                + &web(&format!("deployment = true, {values}"), &format!("chart_name = \"shown\"; {secret}"))
        };
        scene.converge(shown("", "hunter2")).says(&["5 to add", "+ Deployment web"]);

        let hcl = shown(r#"image = {tag = "next"}, greeting = "motto-two""#, "hunter-three") + &app("other", "");
        scene
            .plan(&hcl)
            .changed()
            .says(&[&format!("Preview: {CLUSTER}.shop/web"), &format!("Preview: {CLUSTER}.shop/other")])
            .says(&["0 to add, 3 to change, 0 to remove", "~ Deployment web (restarts pods)"])
            .says(&[r#"containers[web].image: "example/web:stable" -> "example/web:next""#])
            .says(&["~ data.hash: (sensitive)", "~ Secret web ~ data.motto: (sensitive)", "? ConfigMap web-random"])
            .never_says(&["web-cluster", "hunter", "bW90dG8tdHdv"]);
        scene.converge(hcl);
    }
}

#[test]
fn a_template_error_or_a_missing_helm_shows_in_the_plan() {
    let scene = Scene::new();
    let broken = web(r#"fail = "no licence""#, r#"sensitive_values = "password: hunter2""#);
    let said = ["Chart does not render", "no licence (password: (sensitive))"];
    scene.plan(previewing(Version::V2_15, r#"refresh_timeout = "5m""#) + &broken).changed().says(&said);
    scene.plan(previewing(Version::V2_15, "strict_plan = true") + &broken).fails_with(&said);
    let absent = scene.tf.dir().join("helm");
    let hcl = provider(&format!("preview = true; strict_plan = true; helm_binary = {absent:?}")) + &web("", "");
    scene.plan(hcl).changed().says(&["No preview without Helm", "https://helm.sh/docs/intro/install/"]);
}

#[cfg(unix)]
#[test]
fn helm_gets_secrets_only_on_its_standard_input_and_no_credentials() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let scene = Scene::new();
    let (wrapper, log) = (scene.tf.dir().join("helm"), scene.tf.dir().join("helm.log"));
    let helm = tools::helm(Version::V2_15);
    let record = r#"echo "$@"; env; cat "$KUBECONFIG" "$(dirname "$KUBECONFIG")"/*"#;
    fs::write(&wrapper, format!("#!/bin/sh\n({record}) >>{log:?} 2>&1\nexec {helm:?} \"$@\"\n")).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    scene.tf.env("KUBECONFIG", scene.kubeconfig().display().to_string());
    let hcl = provider(&format!("preview = true; strict_plan = true; helm_binary = {wrapper:?}"))
        + &web("", r#"sensitive_values = "password: hunter2""#);
    scene.plan(hcl).changed().says(&["+ ConfigMap web"]);
    let seen = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
    assert!(seen.contains("--values=-"), "{seen}");
    for hidden in ["hunter2", "RANCHER_", "clusters:", "\"clusters\""] {
        assert!(!seen.contains(hidden), "{hidden}");
    }
}
