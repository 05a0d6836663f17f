//! A plan finds the mistakes that would fail the apply: as warnings, or under `strict_plan` as errors.

use std::time::Duration;

use sandbox::{Agent, CLUSTER, Chart, Cli, Fault, Rule, Run, Version};

use crate::manifests::{SHOP, config_map, manifest};
use crate::scene::*;

const SCHEMA: &str = r#"{"additionalProperties": false, "properties": {
    "replicas": {"type": "integer"}, "greeting": {}, "image": {}, "global": {}}}"#;

pub fn strict() -> String {
    provider("strict_plan = true")
}

/// Plans without `strict_plan`, and with so much time for each check that a busy machine makes no difference.
fn checked(scene: &Scene, hcl: impl AsRef<str>, command: &[&str]) -> Run {
    let patient = provider(r#"refresh_timeout = "5m""#);
    scene.tf.write(patient + hcl.as_ref()).run(command).never_says(&["Plan not fully checked"])
}

pub fn checked_plan(scene: &Scene, hcl: impl AsRef<str>) -> Run {
    checked(scene, hcl, &["plan", "-detailed-exitcode"])
}

fn typed_chart() -> Chart {
    Chart::new("web", "1.0.0").named("typed").file("values.schema.json", SCHEMA)
}

/// A scene whose catalog `stable` also has `charts`.
pub fn scene_with(version: Version, cli: Cli, charts: impl IntoIterator<Item = Chart>) -> Scene {
    let scene = Scene::bare(version, cli);
    charts.into_iter().for_each(|chart| scene.repo("stable").publish(chart));
    scene.create_catalog("stable", &scene.repo("stable").url());
    scene
}

/// Publishes `web` at `version`, and has Rancher index it.
fn publish(scene: &Scene, version: &str) {
    scene.repo("stable").publish(Chart::new("web", version));
    let lookup = format!(
        "data \"rancherapps_chart\" \"new\" {{\ncluster_id = {CLUSTER:?}\nrepo_name = \"stable\"\nchart_name = \"web\"\n\
         chart_version = {version:?}\n}}"
    );
    scene.workspace(Cli::Tofu, PROVIDER).write(lookup).apply().ok();
}

#[test]
fn each_mistake_is_a_warning_or_under_strict_plan_an_error() {
    let scene = scene_with(Version::V2_15, Cli::Tofu, [typed_chart()]);
    assert!(scene.by_hand("taken", "1.0.0", &[]));
    let faults = [
        ("chart", r#"chart_name = "wbe""#, "Chart not found", "Similar names: web"),
        ("version", r#"chart_version = "1.2.0""#, "Chart version not found", "1.1.0, 1.0.0"),
        ("future", r#"chart_name = "future""#, "Chart does not fit this cluster", "needs"),
        ("catalog", r#"repo_name = "stabel""#, "Catalog not found", "Similar names: stable"),
        (
            "key",
            r#"chart_name = "typed"; values = "replcas: 2""#,
            "Values do not match the chart's schema",
            "replcas: the schema does not allow",
        ),
        (
            "type",
            r#"chart_name = "typed"; sensitive_values = "replicas: hunter2""#,
            "Values do not match the chart's schema",
            "replicas: must be of type integer",
        ),
        ("taken", "", "Release already exists", "web 1.0.0, deployed"),
    ];
    let hints = app("slip", r#"values = "greting: hi""#) + &app("many", r#"values = "replicas: many""#);
    let hcl = faults.iter().map(|(name, body, ..)| app(name, body)).collect::<String>()
        + &app("cluster", r#"cluster_id = "c-m-sandbxo1""#)
        + &hints;
    let before = scene.requests().len();
    let plans =
        [("Warning", checked_plan(&scene, &hcl).changed()), ("Error", scene.plan(strict() + &hcl).fails_with(&[]))];
    for (severity, plan) in plans {
        for (name, _, summary, detail) in faults {
            plan.clone().says(&[&format!("{severity}: {summary}: {CLUSTER}.shop/{name}"), detail]);
        }
        plan.says(&[&format!("{severity}: Unknown cluster"), &format!("Similar ids: {CLUSTER}")])
            .says(&[&format!("Warning: Possible typo in values: {CLUSTER}.shop/slip"), "Did you mean greeting?"])
            .says(&[&format!("Warning: Possible typo in values: {CLUSTER}.shop/many"), "default is a number"])
            .never_says(&["hunter2"]);
    }
    assert!(scene.requests()[before..].iter().all(|request| request.is("GET", "")), "a plan writes nothing");
    scene.plan(strict() + &hints).changed();
}

#[test]
fn a_check_that_gets_no_prompt_answer_is_reported_once_or_under_strict_plan_waited_for() {
    let scene = Scene::new();
    scene.inject(Rule::on("GET", "link=index").times(100).then(Fault::Delay(Duration::from_millis(2500))));
    let hcl = app("one", r#"chart_name = "wbe""#) + &app("two", "");
    let plan = scene.plan(&hcl).changed().never_says(&["Chart not found", "more similar"]);
    assert_eq!(plan.flat().matches(&format!("Plan not fully checked for cluster {CLUSTER}")).count(), 1);
    scene.plan(strict() + &hcl).fails_with(&["Chart not found"]).never_says(&["not fully checked"]);
    for agent in [Agent::Absent, Agent::Hung] {
        scene.set_agent(CLUSTER, agent);
        scene.plan(&hcl).changed().says(&["Plan not fully checked"]).never_says(&["Chart not found"]);
    }
}

#[test]
fn a_strict_plan_fails_if_it_could_not_check_and_says_what_it_could_not_confirm() {
    let scene = Scene::new();
    let objects = |yaml: &str| strict() + &manifest("main", &format!("{yaml}\n"), "");
    let typo = scene.plan(objects("{apiVersion: v1, kind: Configmap, metadata: {name: a}}"));
    typo.fails_with(&["Unknown kind", "Did you mean ConfigMap?"]);
    let plan = scene.plan(objects(&config_map("a", "")));
    plan.changed().says(&["Objects not confirmed", "namespaces \"shop\" not found"]);

    scene.set_agent(CLUSTER, Agent::Absent);
    let both = provider(r#"strict_plan = true; timeout = "2s""#) + &web("", "") + &manifest("main", SHOP, "");
    scene.plan(both).fails_with(&["Error: App not checked", "Error: Manifest not checked"]);
}

#[test]
fn what_this_run_creates_replaces_or_renames_raises_no_alarm() {
    let scene = Scene::bare(Version::V2_9, Cli::Terraform);
    let catalog = |repo: &str| strict() + &catalog_at("stable", &scene.repo(repo).url(), "");
    let first = catalog("stable") + &web("", "");
    scene.plan(&first).changed().says(&["this run creates or changes its catalog"]).never_says(&["not found"]);
    scene.converge(&first);

    scene.repo("other").publish(Chart::new("web", "9.0.0"));
    scene.plan(catalog("other") + &app("web", r#"chart_version = "9.0.0""#)).changed().never_says(&["not found"]);

    let repo = r#"{apiVersion: catalog.cattle.io/v1, kind: ClusterRepo, metadata: {name: raw}, spec: {}}"#;
    let raw = format!("resource \"rancherapps_manifest\" \"raw\" {{\ncluster_id = {CLUSTER:?}\nyaml = {repo:?}\n}}\n");
    let uses_raw = app("next", r#"repo_name = "raw"; depends_on = [rancherapps_manifest.raw]"#);
    scene.plan(first.clone() + &raw + &uses_raw).changed().never_says(&["not found"]);

    let changed = catalog("stable") + &web("replicas = 2", "");
    scene.tf.write(&changed).run(&["plan", &format!("-replace={WEB}")]).ok().never_says(&["Warning"]);
    let renamed = app("renamed", r#"name = "web"; values = "replicas: 3""#);
    scene.plan(catalog("stable") + &renamed).fails_with(&["needs a `moved` block"]).never_says(&["already exists"]);
    scene.plan(first + &renamed).fails_with(&["Release already exists", "Another resource holds it"]);

    scene.tf.write(&changed).run(&["taint", WEB]).ok();
    scene.converge(&changed).never_says(&["Warning"]);
}

#[test]
fn a_saved_strict_plan_installs_the_version_that_it_names_or_nothing() {
    for cli in [Cli::Tofu, Cli::Terraform] {
        let scene = Scene::on(Version::V2_15, cli);
        let save = |body: &str| scene.tf.write(strict() + &app("web", body)).run(&["plan", "-out=plan"]).ok();
        let apply = || scene.tf.run(&["apply", "plan"]);
        save(r#"chart_version = "~1.0.0""#).says(&[r#"resolved_version = "1.0.0""#, r#"app_version = "v1.0.0""#]);
        apply().ok().never_says(&["Warning"]);

        save(r#"chart_version = ">= 1.1, < 2""#)
            .says(&[r#"resolved_version = "1.0.0" -> "1.1.0""#])
            .never_says(&["Warning"]);
        publish(&scene, "1.2.0");
        apply().fails_with(&["Catalog changed since the plan", "now selects 1.2.0", "Plan again"]);

        save(r#"name = "moved"; chart_version = "~1.2""#).says(&["must be replaced"]);
        publish(&scene, "1.2.1");
        apply().fails_with(&["The plan named web 1.2.0", "nothing was deleted", "Plan again"]);
        assert_eq!(scene.runs(), ["install web"]);

        scene.converge(strict() + &app("web", r#"name = "moved"; chart_version = "~1.2""#));
        assert_eq!(scene.state(WEB)["resolved_version"], "1.2.1");
    }
}

#[test]
fn a_replacement_that_cannot_be_installed_uninstalls_nothing() {
    let scene = scene_with(Version::V2_15, Cli::Tofu, [typed_chart()]);
    scene.converge(web("", ""));
    let mistakes = [
        (r#"cluster_id = "c-m-sandbxo1""#, "Unknown cluster"),
        (r#"name = "new"; chart_name = "typed"; values = "replcas: 2""#, "Values do not match the chart's schema"),
        (r#"name = "new"; values = "replicas: (kept as installed)""#, "No installed value to keep"),
        (r#"name = "new"; force_upgrade = true; take_ownership = true"#, "Conflicting options"),
    ];
    for (body, summary) in mistakes {
        checked(&scene, app("web", body), &["plan", "-out=plan"]).ok().says(&["must be replaced", summary]);
        scene.tf.run(&["apply", "plan"]).fails_with(&[summary, "nothing was deleted"]);
    }
    // The values that were to be kept would go with the release.
    let keeping = app("web", r#"values = "replicas: (kept as installed)""#);
    let forced = scene.tf.write(keeping).run(&["apply", "-auto-approve", &format!("-replace={WEB}")]);
    forced.fails_with(&["No installed value to keep", "nothing was deleted"]);
    assert_eq!(scene.runs(), ["install web"]);
}
