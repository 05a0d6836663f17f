//! Chart annotations: fixed names and `auto-install`.

use sandbox::{Cli, Fault, Rule, Version};
use serde_json::json;

use crate::scene::*;

fn gadgets(label: &str, version: &str, body: &str) -> String {
    app(label, &format!("chart_name = \"gadgets\"; chart_version = {version:?}; {body}"))
}

#[test]
fn a_certified_chart_gets_its_names_and_its_companion() {
    let scene = Scene::new();
    let config = |name: &str| {
        app("web", &format!("chart_name = \"widgets\"; name = {name:?}; values = \"global: {{zone: a}}\""))
    };
    scene.converge(config("mine")).says(&["forces its own name or namespace"]);
    let state = scene.state(WEB);
    let names = json!([state["name"], state["namespace"], state["release_name"], state["id"]]);
    assert_eq!(names, json!(["mine", "shop", "widgets", "c-m-sandbox1.widgets-system/widgets"]));
    let global = |name| scene.release("widgets-system", name).unwrap().values["global"].clone();
    assert_eq!((global("widgets-crd"), &global("widgets")["zone"]), (global("widgets"), &json!("a")));

    scene.converge(config("other")).says(&["0 added, 1 changed, 0 destroyed"]);
    scene.tf.destroy().ok();
    assert_eq!(scene.runs(), ["install widgets-crd", "install widgets", "uninstall widgets"]);
}

#[test]
fn apps_share_one_companion_that_never_goes_down() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    let spread = |a, b| {
        gadgets("a", a, r#"namespace = "one""#) + &gadgets("b", b, r#"namespace = "two""#) + &gadgets("c", "1.0.0", "")
    };
    let companions = || -> Vec<_> {
        let found = ["one", "two", "shop"].into_iter().filter_map(|namespace| scene.release(namespace, "widgets-crd"));
        found.map(|release| (release.version, release.number)).collect()
    };
    scene.converge(spread("1.0.0", "1.0.0"));
    assert_eq!(companions(), [("1.0.0".to_owned(), 1)]);
    scene.converge(spread("2.0.0", "2.0.0"));
    scene.converge(spread("1.0.0", "2.0.0"));
    assert_eq!(companions(), [("2.0.0".to_owned(), 2)]);
    assert!(scene.helm_runs().iter().all(|run| run.outcome == sandbox::Outcome::Succeeded));
}

#[test]
fn a_companion_may_also_be_a_resource() {
    let scene = Scene::new();
    let own = app("widgets-crd", r#"chart_name = "widgets-crd"; chart_version = "1.0.0"; values = "mine: true""#);
    let user = app("widgets", r#"chart_name = "widgets"; chart_version = "1.0.0"; delete_crd_charts = true"#);
    scene.converge(&user);
    scene.converge(own.clone() + &user);
    scene.converge(own).says(&["a resource of its own manages it"]);
    assert_eq!(scene.release("widgets-system", "widgets-crd").unwrap().values["mine"], true);
}

#[test]
fn crd_charts_go_only_when_nothing_needs_them() {
    let scene = Scene::new();
    let tidy = |label| gadgets(label, "1.0.0", "delete_crd_charts = true");
    scene.converge(tidy("a") + &tidy("b"));
    scene.converge(tidy("a")).says(&["the release shop/a needs it"]);
    let widgets = "/apis/example.com/v1/namespaces/default/widgets";
    scene
        .kube()
        .create(widgets, json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "precious"}}));
    scene.tf.destroy().ok().says(&["Widget default/precious would be deleted with it"]);
    assert_eq!(scene.statuses("widgets-crd"), ["deployed"]);

    scene.kube().delete(&format!("{widgets}/precious"));
    scene.converge(tidy("a") + &tidy("b"));
    scene.tf.destroy().ok();
    assert_eq!(scene.release("shop", "widgets-crd"), None);
}

#[test]
fn a_crd_chart_that_something_else_installed_is_upgraded_but_never_deleted() {
    let scene = Scene::new();
    let archive = scene.repo("stable").archive("widgets-crd", "1.0.0");
    scene.helm(&["install", "-n", "default", "widgets-crd", archive.to_str().unwrap(), "--set", "theirs=1"]).ok();
    scene.converge(gadgets("a", "2.0.0", "delete_crd_charts = true"));
    scene.tf.destroy().ok().says(&["did not install it as the CRD chart of an app"]);
    let release = scene.release("default", "widgets-crd").unwrap();
    assert_eq!((release.version.as_str(), &release.values["theirs"]), ("2.0.0", &json!(1)));
}

#[test]
fn a_crd_chart_stays_for_an_app_that_the_same_run_installs() {
    let scene = Scene::new();
    scene.converge(gadgets("old", "1.0.0", "delete_crd_charts = true"));
    let crd = || scene.kube().get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com");
    let uid = crd().unwrap()["metadata"]["uid"].clone();
    // The new app has found the CRD chart, but has no release yet, when the old one is gone.
    scene.inject(Rule::on("POST", "action=uninstall").then(Fault::Delay(seconds(2))));
    scene.inject(Rule::on("POST", "action=install").then(Fault::Delay(seconds(8))));
    scene.apply(gadgets("new", "1.0.0", "")).ok();
    assert_eq!(crd().map(|crd| crd["metadata"]["uid"].clone()), Some(uid));
}

#[test]
fn a_crd_chart_may_be_in_another_catalog_or_already_installed() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::bare(version, Cli::Tofu);
        let (alone, other) = (scene.repo("alone"), scene.repo("other"));
        alone.withdraw("widgets-crd", "1.0.0");
        scene.create_catalog("stable", &alone.url());
        scene.create_catalog("other", &other.url());
        scene.apply(gadgets("a", "1.0.0", "")).ok();
        scene.kube().delete(&format!("{REPOS}/other"));
        scene.converge(gadgets("a", "1.0.0", "") + &gadgets("b", "1.0.0", r#"namespace = "two""#));
        assert_eq!(scene.runs(), ["install widgets-crd", "install a", "install b"]);
    }
}

on_local_helms!(a_certified_chart_gets_its_names_and_its_companion);
