//! Changes made outside Terraform show in the plan, and apply repairs them.

use sandbox::{Cli, Version};
use serde_json::json;

use crate::scene::*;

const VALUES: &str = "values = <<-YAML\n# how many\nreplicas: 2\ngreeting: hi\nYAML";

#[test]
fn edited_values_show_as_a_readable_diff() {
    let scene = Scene::new();
    scene.converge(app("web", &format!("chart_version = \"1.0.0\"; {VALUES}")));
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--set", "replicas=5,extra.key=hush-hush"]));
    let plan = scene.tf.plan().changed().says(&["- replicas: 5", "+ replicas: 2", "key: (changed outside Terraform)"]);
    let plan = plan.never_says(&["hush-hush", "clusterId", "+ # how many", "+ greeting"]);
    for known in ["id", "release_name", "release_namespace", "resolved_version", "app_version", "status"] {
        assert!(!plan.flat().contains(&format!("~ {known} =")), "{known} must stay known:\n{}", plan.text);
    }
    scene.tf.run(&["apply", "-auto-approve", "-refresh-only"]).ok();
    scene.tf.apply().ok().never_says(&["hush-hush"]);
    scene.tf.plan().unchanged();
    assert_eq!((&scene.values("web")["replicas"], scene.values("web").get("extra")), (&json!(2), None));

    // A revision that changes nothing is no drift.
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values"]));
    scene.tf.plan().unchanged();
}

#[test]
fn another_version_chart_or_status_is_repaired() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    let config = app("web", r#"chart_version = "~1.0""#);
    let repaired = || {
        scene.converge(&config);
        let release = scene.release("shop", "web").unwrap();
        assert_eq!([release.chart, release.version, release.status], ["web", "1.0.0", "deployed"]);
    };
    repaired();
    assert!(scene.by_hand("web", "1.1.0", &[]));
    scene.tf.plan().changed().says(&[r#"chart_version = "1.1.0" -> "~1.0""#]);
    repaired();
    let other = scene.repo("stable").archive("gadgets", "1.0.0");
    scene.helm(&["upgrade", "-n", "shop", "web", other.to_str().unwrap()]).ok();
    scene.tf.plan().changed().says(&[r#"chart_name = "gadgets" -> "web""#]);
    repaired();
    assert!(!scene.by_hand("web", "1.0.0", &["--set", "hooks.pre-upgrade.outcome=fail"]));
    scene.tf.plan().changed().says(&[r#"status = "failed" -> "deployed""#]);
    repaired();
    scene.helm(&["uninstall", "--keep-history", "-n", "shop", "web"]).ok();
    scene.tf.plan().changed().says(&["1 to add"]);
    repaired();
}

#[test]
fn settings_run_no_helm_and_a_new_version_is_no_surprise() {
    let scene = Scene::new();
    scene.converge(app("web", ""));
    assert_eq!(scene.state(WEB)["chart_version"], "2.0.0+up0.3.0");
    scene.repo("stable").publish(sandbox::Chart::new("web", "2.1.0"));
    scene.converge(app("other", r#"chart_version = "2.1.0""#) + &app("web", ""));
    let settings = r#"wait = false; atomic = true; max_history = 2; values = "{}"; timeouts { update = "1m" }"#;
    scene.converge(app("web", settings)).never_says(&["~ revision"]);
    assert_eq!(scene.statuses("web"), ["deployed"]);
    for replicas in 2..5 {
        scene.converge(app("web", &format!("max_history = 2; values = \"replicas: {replicas}\"")));
    }
    assert_eq!(scene.statuses("web"), ["superseded", "deployed"]);
    assert_eq!(scene.release("shop", "web").unwrap().version, "2.0.0+up0.3.0");
}

#[test]
fn ignored_changes_are_kept_through_an_upgrade() {
    let scene = Scene::new();
    let config = |version| {
        app("web", &format!("chart_version = {version:?}; {VALUES}; lifecycle {{ ignore_changes = [values] }}"))
    };
    scene.converge(config("1.0.0"));
    assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--set", "replicas=5,extra=by-hand"]));
    scene.converge(config("1.1.0"));
    assert_eq!((&scene.values("web")["replicas"], &scene.values("web")["extra"]), (&json!(5), &json!("by-hand")));
}

#[test]
fn registry_annotations_and_flags_reach_helm() {
    let scene = Scene::new();
    scene.set_setting("system-default-registry", "mirror.example");
    let registry = || scene.values("web")["global"]["cattle"]["systemDefaultRegistry"].clone();
    let flags = r#"annotations = { team = "shop" }; disable_hooks = true; disable_open_api_validation = true; skip_schema_validation = true; cleanup_on_fail = true; force_upgrade = true; operation_tolerations = [{ key = "edge", operator = "Exists" }]"#;
    scene.converge(web(r#"global = {cattle = {url = "https://mine"}}"#, ""));
    assert_eq!(
        (registry(), &scene.values("web")["global"]["cattle"]["url"]),
        (json!("mirror.example"), &json!("https://mine"))
    );

    scene.converge(web("", &format!("system_default_registry = \"own.example\"; {flags}"))).never_says(&["ignored"]);
    assert_eq!(
        (registry(), scene.release("shop", "web").unwrap().annotations["team"].as_str()),
        (json!("own.example"), "shop")
    );
    let run = scene.helm_runs().pop().unwrap();
    for flag in ["no-hooks", "disable-openapi-validation", "skip-schema-validation", "cleanup-on-fail", "force-replace"]
    {
        assert!(run.args.contains(&format!("--{flag}=true")), "{flag} in {:?}", run.args);
    }
    let pod = scene.kube().get(&format!("/api/v1/namespaces/cattle-system/pods/{}", run.operation)).unwrap();
    assert!(pod["spec"]["tolerations"].as_array().unwrap().contains(&json!({"key": "edge", "operator": "Exists"})));

    scene.converge(web("", ""));
    assert_eq!(
        (registry(), scene.release("shop", "web").unwrap().annotations.get("team")),
        (json!("mirror.example"), None)
    );
}

#[test]
fn options_that_an_old_server_ignores_give_a_warning() {
    let scene = Scene::bare(Version::V2_6, Cli::Tofu);
    let stable = catalog_at("stable", &scene.repo("stable").url(), "refresh_interval = 60");
    let options = r#"skip_schema_validation = true; operation_tolerations = [{ operator = "Exists" }]"#;
    scene.tf.write(stable + &web("", options));
    scene.tf.run(&["apply", "-auto-approve", "-json"]).ok().says(&[
        "`refresh_interval` needs Rancher 2.10.0",
        "`skip_schema_validation` needs Rancher 2.15.0",
        "`operation_tolerations` needs Rancher 2.10.0",
    ]);
    scene.tf.plan().unchanged();
}

/// Rancher 2.15 adds these to charts of `rancher-charts`. The sandbox does not, so Helm is run by hand.
#[test]
fn pull_secrets_that_rancher_adds_are_no_drift() {
    let scene = Scene::new();
    scene.create_catalog("rancher-charts", &scene.repo("stable").url());
    scene.converge(web("", r#"repo_name = "rancher-charts""#) + &app("other", r#"chart_version = "1.0.0""#));
    for name in ["web", "other"] {
        assert!(scene.by_hand(
            name,
            "1.0.0",
            &["--reuse-values", "--set", "imagePullSecrets={a},global.imagePullSecrets={a}"]
        ));
    }
    scene.tf.plan().changed().says(&["rancherapps_app.other will be updated", "1 to change"]);
}
