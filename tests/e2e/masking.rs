//! Secrets as real Helm prints them, and messages that they must not touch.

use sandbox::Chart;

use crate::scene::*;

const LABEL: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: labelled\n  labels:\n    key: {{ .Values.password | default \"none\" | quote }}\n";
const EVERY_FORM: &str = r#"{{ $p := .Values.password }}{{ fail (printf "forms: %q | %s | %s | %s | %s | %s | %v | %s | end" (quote $p) (html $p) (js $p) (urlquery $p) (toJson (toJson $p)) (upper $p) .Values.pin (toYaml .Values.phrase)) }}"#;

#[test]
fn a_secret_is_masked_in_every_form_that_helm_prints() {
    let scene = Scene::bare(sandbox::Version::V2_15, sandbox::Cli::Tofu);
    let repo = scene.repo("stable");
    repo.publish(Chart::new("web", "5.0.0").file("templates/label.yaml", LABEL));
    repo.publish(Chart::new("web", "6.0.0").file("templates/forms.yaml", EVERY_FORM));
    scene.create_catalog("stable", &repo.url());
    let secrets =
        serde_json::json!({"password": r#"Zq7\hunter2"<'&>Xw9"#, "pin": 987_654_321, "phrase": "Zq7 ".repeat(40)});
    scene.tf.env("TF_VAR_secrets", secrets.to_string());
    let config = |version: &str| {
        let body = format!("chart_version = {version:?}; sensitive_values = var.secrets");
        "variable \"secrets\" { sensitive = true }\n".to_owned() + &app("web", &body)
    };
    scene.apply(app("web", r#"chart_version = "5.0.0""#)).ok();
    let pieces = ["Zq7", "ZQ7", "hunter2", "HUNTER2", "Xw9", "87654321"];
    for (version, phrase) in [("5.0.0", "Invalid value: (not shown)"), ("6.0.0", "(sensitive)")] {
        scene.apply(config(version)).fails_with(&[phrase]).never_says(&pieces);
        assert!(scene.helm_runs().pop().unwrap().log.contains("hunter2"), "Helm did print it");
    }
}

#[test]
fn one_apps_secret_does_not_garble_the_error_of_another() {
    let scene = Scene::new();
    let secretive = app("first", r#"sensitive_values = yamlencode({word = "purpose"})"#);
    let failing = web(r#"fail = "on purpose""#, "depends_on = [rancherapps_app.first]");
    scene.apply(secretive + &failing).fails_with(&["on purpose (password: none)"]);
}
