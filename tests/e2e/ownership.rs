//! A create changes, and a destroy removes, only what no one else holds.

use sandbox::{Cli, Fault, Rule, Token, Version};
use serde_json::json;

use crate::scene::*;

const FAILING_UPGRADE: &str = r#"hooks = {pre-upgrade = {outcome = "fail"}}"#;

#[test]
fn a_copy_shares_the_release_and_can_neither_change_nor_remove_it() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let (workload, other) = (scene.workload("web"), scene.workspace(Cli::Terraform, PROVIDER));
    other.write(web("", "")).apply().ok();
    other.destroy().ok();
    assert_eq!(scene.workload("web"), workload);
    scene.tf.plan().unchanged().never_says(&["Warning"]);

    other.apply().ok().says(&["Release is shared"]);
    scene.tf.plan().unchanged().never_says(&["Warning"]);
    other.write(web("replicas = 2", "")).apply().fails_with(&["Release is held by another resource", "adopt_existing"]);
    assert_eq!(scene.runs(), ["install web"]);

    // The holders outlast every revision that this provider made.
    for _ in 0..2 {
        assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--history-max", "1"]));
    }
    scene.tf.destroy().ok().says(&["Release left in place", "now belongs to another resource"]);
    other.apply().ok().never_says(&["Warning"]);
    assert_eq!((scene.workload("web"), &scene.values("web")["replicas"]), (workload, &json!(2)));
    other.destroy().ok();
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop/secrets").unwrap()["items"], json!([]));
}

#[test]
fn a_create_takes_another_states_failed_release_only_by_adoption() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.converge(web("", ""));
    scene.apply(web(FAILING_UPGRADE, "")).fails_with(&["Helm failed"]);
    let (runs, other) = (scene.runs(), scene.workspace(Cli::Tofu, PROVIDER));
    other.write(app("web", r#"chart_name = "ingress""#)).apply().fails_with(&["Release already exists"]);
    other.write(web("", "")).apply().fails_with(&["Another resource holds it", "adopt_existing"]);
    assert_eq!(scene.runs(), runs);

    other.write(web("replicas = 3", "adopt_existing = true")).apply().ok();
    scene.apply(web("", "")).fails_with(&["Release is no longer held", "Release is held by another resource"]);
    assert_eq!(scene.values("web")["replicas"], 3);
    scene.converge(web("", "adopt_existing = true"));
    other.destroy().ok().says(&["Release left in place"]);
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn a_token_that_cannot_read_values_overwrites_nothing() {
    let scene = Scene::with_service_account("shop");
    scene.converge(web("replicas = 2", ""));
    let other = scene.workspace(Cli::Tofu, PROVIDER);
    other.env("RANCHER_TOKEN_KEY", scene.token(Token::MemberWithoutSecrets));
    other.write(web("", "")).apply().fails_with(&["Release already exists"]);
    assert_eq!(scene.runs(), ["install web"]);

    other.write(web("", "adopt_existing = true")).apply().ok();
    scene.tf.destroy().ok().says(&["Release left in place"]);
    assert!(scene.workload("web").is_some());
}

#[test]
fn a_create_waits_for_another_states_destroy() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let other = scene.workspace(Cli::Tofu, PROVIDER);
    other.write(web("", "")).run(&["plan", "-out=plan"]).ok();
    scene.inject(Rule::on("POST", "action=uninstall").then(Fault::Delay(seconds(6))));
    let destroy = scene.tf.spawn(&["destroy", "-auto-approve"]);
    scene.wait_until("the request", || scene.count("POST", "action=uninstall") == 1);
    other.run(&["apply", "plan"]).ok();
    destroy.wait().ok();
    assert_eq!(scene.statuses("web"), ["deployed"]);
    other.plan().unchanged().never_says(&["Warning"]);
}

#[test]
fn a_failed_adoption_of_a_release_that_appeared_meanwhile_removes_nothing() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.set_operation_time(seconds(600));
    let apply = scene.begin(web(FAILING_UPGRADE, "adopt_existing = true; atomic = true"));
    scene.until_it_says(&apply, "Helm is running");
    assert!(scene.by_hand("web", "1.0.0", &[]));
    let workload = scene.workload("web");
    scene.set_operation_time(seconds(0));
    scene.delete_running_pods();
    apply.wait().fails_with(&["Helm failed"]);
    assert_eq!((scene.workload("web"), scene.tf.attributes(WEB)), (workload, None));
}

#[test]
fn catalogs_and_flags_follow_the_same_rules() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let config = |repo: &str, flag: bool, body: &str| {
        catalog_at("mine", &scene.repo(repo).url(), body) + &feature("legacy", &format!("value = {flag}; {body}"))
    };
    let live = || {
        (
            scene.catalog("mine").map(|it| it["spec"]["url"].clone()),
            scene.feature("legacy").unwrap()["spec"]["value"].clone(),
        )
    };
    scene.converge(config("first", true, ""));
    let (before, other) = (live(), scene.workspace(Cli::Terraform, PROVIDER));
    other
        .write(config("second", false, ""))
        .apply()
        .fails_with(&["Catalog already exists", "Feature flag already exists"]);
    other.write(config("first", true, "")).apply().ok().says(&["Catalog is shared", "Feature flag is shared"]);
    let held = ["Catalog is held by another resource", "Feature flag is held by another resource"];
    other.write(config("second", false, "")).apply().fails_with(&held);
    other.destroy().ok().says(&["Catalog left in place", "Feature flag left in place"]);
    assert_eq!(live(), before);

    other.write(config("second", false, "adopt_existing = true")).apply().ok();
    scene.tf.plan().says(&["Catalog is no longer held", "Feature flag is no longer held"]);
    scene.tf.destroy().ok().says(&["Catalog left in place", "Feature flag left in place"]);
    assert_eq!(live(), (Some(json!(scene.repo("second").url())), json!(false)));
    other.destroy().ok();
    assert_eq!(live(), (None, json!(null)));
}

#[test]
fn a_strangers_release_survives_refusal_and_a_failed_adoption() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    assert!(scene.by_hand("web", "1.0.0", &[]));
    assert!(!scene.by_hand("broken", "1.0.0", &["--set", "hooks.post-install.outcome=fail"]));
    let workloads = || ["web", "broken"].map(|name| scene.workload(name).unwrap());
    let before = workloads();
    let both = |body: &str| app("web", body) + &app("broken", body);
    scene.apply(both("")).fails_with(&["c-m-sandbox1.shop/web", "c-m-sandbox1.shop/broken", "adopt_existing"]);
    assert_eq!(scene.runs(), [""; 0]);

    let failing =
        r#"values = yamlencode({hooks = {post-install = {outcome = "fail"}, post-upgrade = {outcome = "fail"}}})"#;
    scene.apply(both(&format!("adopt_existing = true; {failing}"))).fails_with(&["Helm failed"]);
    assert_eq!(scene.tf.state()["resources"], json!([]));
    scene.converge(both("adopt_existing = true"));
    assert_eq!(workloads(), before);
    assert_eq!(scene.release("shop", "web").unwrap().version, "1.0.0", "an installed version stays");
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

#[test]
fn take_ownership_adopts_objects_and_a_failure_spares_them() {
    for version in [Version::V2_6, Version::V2_15] {
        let scene = Scene::on(version, Cli::Tofu);
        scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "shop"}}));
        scene.kube().create("/api/v1/namespaces/shop/configmaps", json!({"metadata": {"name": "web"}}));
        let workload = scene.workload("web");
        scene.apply(web("", "")).fails_with(&["invalid ownership metadata"]);
        let failing = r#"hooks = {post-install = {outcome = "fail"}}"#;
        scene.apply(web(failing, "take_ownership = true; atomic = true")).fails_with(&["Helm failed"]);
        let fresh = app("fresh", r#"take_ownership = true; namespace = "new"; project_id = "p-default""#);
        scene.converge(web("", "take_ownership = true") + &fresh);
        assert_eq!(scene.workload("web"), workload);
        let namespace = scene.kube().get("/api/v1/namespaces/new").unwrap();
        assert_eq!(namespace["metadata"]["annotations"]["field.cattle.io/projectId"], "c-m-sandbox1:p-default");
    }
}

on_local_helms!(
    a_copy_shares_the_release_and_can_neither_change_nor_remove_it,
    a_create_takes_another_states_failed_release_only_by_adoption,
    a_strangers_release_survives_refusal_and_a_failed_adoption,
    take_ownership_adopts_objects_and_a_failure_spares_them
);
