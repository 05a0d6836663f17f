//! What Helm itself gets wrong: it leaves what a failed revision has added, and deletes a claim that is a hook.

use sandbox::{Chart, Cli, Fault, Rule, Token, Version};
use serde_json::{Value, json};

use crate::data_kept::CLAIM;
use crate::scene::*;

on_local_helms!(
    atomic_replaces_the_stuck_pod_of_a_stateful_set,
    the_next_upgrade_removes_what_a_failed_one_has_added,
    a_claim_that_becomes_a_hook_is_not_deleted,
    a_kept_claim_survives_a_new_install_that_has_it_as_a_hook,
    a_claim_of_an_install_hook_survives_when_it_becomes_an_upgrade_hook,
    a_claim_that_an_upgrade_has_dropped_survives_when_it_returns_as_a_hook,
    a_claim_with_a_computed_name_survives_when_its_template_moves,
    a_temporary_claim_of_a_hook_holds_nothing_up,
    atomic_goes_back_to_a_claim_that_the_failed_upgrade_has_dropped,
    a_claim_that_is_a_hook_survives_an_upgrade_and_a_new_install
);

const CLAIM_PATH: &str = "/api/v1/namespaces/shop/persistentvolumeclaims/db-data";
const OBJECTS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: extra}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec:
      containers: [{name: a, image: sandbox/run}]
      {{- if .Values.slip }}
      nodeSelector: {pool: mistyped}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: debug}}
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: extra, namespace: {{ if .Values.slip }}shpo{{ else }}shop{{ end }}}
"#;

#[test]
fn the_next_upgrade_removes_what_a_failed_one_has_added() {
    let scene = Scene::with_pods(Version::V2_9);
    let repository = scene.repo("own");
    repository.publish(Chart::new("web", "1.0.0").file("templates/extra.yaml", OBJECTS));
    scene.create_catalog("own", &repository.url());
    let config = |values: &str| web(values, r#"repo_name = "own"; fail_after = "15s""#);
    let selector = || -> Value {
        let deployment = scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/extra");
        deployment.unwrap()["spec"]["template"]["spec"]["nodeSelector"].take()
    };
    scene.apply(config("")).ok();
    scene.apply(config("slip = true")).fails_with(&["didn't match"]);
    assert!(selector() == json!({"pool": "mistyped"}) && scene.uid("configmaps/debug").is_some());

    scene.converge(config("")).never_says(&["Warning"]);
    assert_eq!((selector(), scene.uid("configmaps/debug")), (Value::Null, None));
    assert!(scene.kube().get("/apis/rbac.authorization.k8s.io/v1/clusterroles/extra").is_some());
}

#[test]
fn atomic_replaces_the_stuck_pod_of_a_stateful_set() {
    let scene = Scene::with_pods(Version::V2_15);
    let config = |values: &str| {
        workload("web", &format!(r#"kind = "StatefulSet", {values}"#), r#"fail_after = "3s"; atomic = true"#)
    };
    scene.apply(config("")).ok();
    scene.apply(config(r#"image = "sandbox/missing", service = "ClusterIP""#)).fails_with(&["Upgrade was rolled back"]);
    let pod = scene.kube().get("/api/v1/namespaces/shop/pods/web-0").unwrap();
    assert_eq!((&pod["status"]["phase"], scene.uid("services/web")), (&json!("Running"), None));
}

fn claim_template(annotations: &str) -> String {
    let spec = &CLAIM[CLAIM.find("spec:").unwrap()..CLAIM.rfind('}').unwrap()];
    format!(
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: db-data\n  annotations: {annotations}\n{spec}\n"
    )
}

/// With a version of the chart for each of `annotations`, starting at 1.0.0. Its claim is in a subchart with an alias.
fn with_claim(annotations: &[&str]) -> Scene {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let repository = scene.repo("own");
    for (major, annotations) in (1..).zip(annotations) {
        let chart = Chart::new("web", &format!("{major}.0.0"))
            .file("requirements.yaml", "dependencies: [{name: store, version: 1.0.0, alias: db}]")
            .file("charts/store/Chart.yaml", "{apiVersion: v2, name: store, version: 1.0.0}")
            .file("charts/store/templates/claim.yaml", &claim_template(annotations));
        repository.publish(chart);
    }
    scene.create_catalog("stable", &repository.url());
    scene.bind_all_claims();
    scene
}

fn at(version: &str) -> String {
    app("web", &format!("chart_version = {version:?}"))
}

#[track_caller]
fn assert_is_refused(scene: &Scene, config: &str) {
    let before = scene.kube().get(CLAIM_PATH).unwrap()["metadata"]["uid"].take();
    scene.apply(config).fails_with(&["db-data has data", "helm.sh/hook"]).never_says(&["Data was kept"]);
    let after = scene.kube().get(CLAIM_PATH).unwrap()["metadata"].take();
    assert_eq!((&after["uid"], &after["deletionTimestamp"]), (&before, &Value::Null));
}

#[test]
fn a_claim_that_becomes_a_hook_is_not_deleted() {
    let scene = with_claim(&["{{ toJson .Values.notes }}", r#"{helm.sh/hook: "pre-install,pre-upgrade"}"#]);
    scene.apply(at("1.0.0")).ok();
    assert_is_refused(&scene, &at("2.0.0"));
    let by_values = r#"db = {notes = {"helm.sh/hook" = "pre-upgrade"}}"#;
    assert_is_refused(&scene, &web(by_values, ""));
    scene.converge(at("1.0.0"));
}

#[test]
fn a_claim_that_is_a_hook_survives_an_upgrade_and_a_new_install() {
    let hook = r#"{helm.sh/resource-policy: keep, helm.sh/hook: "pre-install,{{ print "pre-" "upgrade" }}"}"#;
    let scene = with_claim(&[hook, hook]);
    scene.apply(at("1.0.0")).ok();
    assert_is_refused(&scene, &at("2.0.0"));
    if !is_local() {
        let replace = scene.tf.write(at("1.0.0")).run(&["apply", "-auto-approve", &format!("-replace={WEB}")]);
        replace.fails_with(&["db-data has data", "nothing was deleted"]);
    }
    scene.tf.destroy().ok();
    assert_is_refused(&scene, &at("1.0.0"));
    scene.converge(app("web", r#"chart_version = "1.0.0"; disable_hooks = true"#));
}

#[test]
fn a_kept_claim_survives_a_new_install_that_has_it_as_a_hook() {
    let scene = with_claim(&["{}", "{helm.sh/hook: pre-install}"]);
    scene.apply(at("1.0.0")).ok();
    scene.tf.destroy().ok();
    assert_is_refused(&scene, &at("2.0.0"));
    assert_is_refused(&scene, &app("web", r#"chart_version = "2.0.0"; take_ownership = true"#));
}

#[test]
fn a_claim_of_an_install_hook_survives_when_it_becomes_an_upgrade_hook() {
    let commented = "{helm.sh/hook: pre-install}\n  # helm.sh/hook-delete-policy: hook-succeeded";
    let scene = with_claim(&[commented, commented, r#"{helm.sh/hook: "pre-install,pre-upgrade"}"#]);
    scene.apply(at("1.0.0")).ok();
    scene.apply(at("2.0.0")).ok().never_says(&["Data was kept"]);
    assert_is_refused(&scene, &at("3.0.0"));
}

#[test]
fn atomic_undoes_an_upgrade_that_has_added_a_claim_as_a_hook() {
    let scene = with_claim(&[]);
    let claim = CLAIM.replace("name: db-data", "name: db-data, annotations: {helm.sh/hook: pre-upgrade}");
    let refused = "{apiVersion: v1, kind: Service, metadata: {name: bad}, spec: {ports: [{port: 70000}]}}";
    let repository = scene.repo("second");
    repository.publish(Chart::new("web", "1.0.0"));
    repository.publish(Chart::new("web", "2.0.0").file("templates/a.yaml", &claim).file("templates/b.yaml", refused));
    scene.create_catalog("second", &repository.url());
    let at =
        |version: &str| app("web", &format!(r#"repo_name = "second"; chart_version = {version:?}; atomic = true"#));
    scene.apply(at("1.0.0")).ok();
    scene.apply(at("2.0.0")).fails_with(&["Upgrade was rolled back"]);
    assert!(scene.kube().get(CLAIM_PATH).is_some());
}

#[test]
fn a_temporary_claim_of_a_hook_holds_nothing_up() {
    let hook = r#"{helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}"#;
    let scene = with_claim(&[hook, hook]);
    scene.create_shop();
    // An interrupted run has left it.
    let mut left: Value = serde_norway::from_str(CLAIM).unwrap();
    left["metadata"]["annotations"] = serde_norway::from_str(hook).unwrap();
    left["spec"]["volumeName"] = "scratch".into();
    scene.kube().create(CLAIM_PATH.trim_end_matches("/db-data"), left);
    scene.apply(at("1.0.0")).ok();
    scene.apply(at("2.0.0")).ok();
}

#[test]
fn atomic_goes_back_to_a_claim_that_the_failed_upgrade_has_dropped() {
    let scene = with_claim(&["{}"]);
    let at = |version: &str, body: &str| app("web", &format!("chart_version = {version:?}; atomic = true; {body}"));
    scene.apply(at("1.0.0", "")).ok();
    let uid = scene.uid("persistentvolumeclaims/db-data").unwrap();
    let failing = at("1.1.0", r#"values = "hooks: {post-upgrade: {outcome: fail}}""#);
    scene.apply(failing).fails_with(&["Upgrade was rolled back"]);
    assert_eq!(scene.uid("persistentvolumeclaims/db-data"), Some(uid));
    scene.converge(at("1.0.0", ""));
}

#[test]
fn a_claim_that_an_upgrade_has_dropped_survives_when_it_returns_as_a_hook() {
    let scene = with_claim(&["{}", "{helm.sh/hook: pre-upgrade}"]);
    scene.apply(at("1.0.0")).ok();
    scene.apply(at("1.1.0")).ok().says(&["Data was kept"]);
    assert_is_refused(&scene, &at("2.0.0"));
}

#[test]
fn a_claim_with_a_computed_name_survives_when_its_template_moves() {
    let scene = with_claim(&[]);
    let claim = |name: &str, annotations: &str| {
        claim_template(annotations).replace("db-data", &format!(r#"{{{{ print "db-" {name:?} }}}}"#))
    };
    let (plain, hook) = ("{}", "{helm.sh/hook: pre-upgrade}");
    let repository = scene.repo("second");
    let with_data = |version| Chart::new("web", version).file("templates/claim.yaml", &claim("data", plain));
    repository.publish(with_data("1.0.0"));
    repository
        .publish(with_data("2.0.0").file("templates/cache.yaml", &claim("cache", "{helm.sh/hook: post-upgrade}")));
    repository.publish(Chart::new("web", "3.0.0").file("templates/hooks/claim.yaml", &claim("data", hook)));
    scene.create_catalog("second", &repository.url());
    let at = |version: &str| app("web", &format!(r#"repo_name = "second"; chart_version = {version:?}"#));
    scene.apply(at("1.0.0")).ok();
    assert_is_refused(&scene, &at("3.0.0"));
    scene.apply(at("2.0.0")).ok();
}

#[test]
fn an_outage_of_the_repository_does_not_end_the_check_for_hooks() {
    let scene = with_claim(&["{}", "{helm.sh/hook: pre-upgrade}"]);
    scene.apply(at("1.0.0")).ok();
    scene.tf.write(at("2.0.0")).run(&["plan", "-out=plan"]).ok();
    // The plan that the CLI repeats during the apply gives up after its first refusal.
    scene.inject(Rule::on("GET", "link=chart").then(Fault::Forbidden));
    scene.inject(Rule::on("GET", "link=chart").times(3).then(Fault::ServerError));
    scene.tf.run(&["apply", "plan"]).fails_with(&["db-data has data"]);
    assert_eq!(scene.runs(), ["install web"]);
}

#[test]
fn a_claim_that_is_a_hook_survives_with_a_token_that_sees_only_the_app() {
    let scene = Scene::with_service_account("shop");
    let claim = claim_template(r#"{helm.sh/hook: "pre-install,pre-upgrade"}"#);
    for version in ["7.0.0", "8.0.0"] {
        scene.repo("stable").publish(Chart::new("web", version).file("templates/claim.yaml", &claim));
    }
    scene.bind_all_claims();
    scene.apply(at("7.0.0")).ok();
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::MemberWithoutSecrets));
    assert_is_refused(&scene, &at("8.0.0"));
}
