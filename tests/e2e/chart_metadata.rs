//! A chart's metadata comes from the chart, and is looked up once for all apps of a run.

use sandbox::{CLUSTER, Chart, Cli, Version};
use serde_json::json;

use crate::scene::*;

#[test]
fn an_older_oci_tag_keeps_its_crd_chart_names_and_constraints() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::bare(version, Cli::Tofu);
        let registry = scene.oci_repo();
        let too_new = |version| Chart::new("widgets", version).kube_version(">= 9.0.0");
        for chart in
            [Chart::new("widgets-crd", "1.0.0"), Chart::new("widgets", "1.0.0"), too_new("1.5.0"), too_new("2.0.0")]
        {
            registry.publish(chart);
        }
        scene.add_basic_auth_secret("default", "login", &registry.username, &registry.password);
        let secret = json!({"name": "login", "namespace": "default"});
        scene.create_catalog_with(
            "stable",
            json!({"url": registry.url(), "insecurePlainHttp": true, "clientSecret": secret}),
        );
        let widgets = |version: &str| app("web", &format!("chart_name = \"widgets\"; chart_version = {version:?}"));
        scene.apply(widgets("1.5.0")).fails_with(&["Chart does not fit this cluster", "needs Kubernetes >= 9.0.0"]);
        scene.converge(widgets("1"));
        assert_eq!(scene.runs(), ["install widgets-crd", "install widgets"]);
        assert_eq!(scene.release("widgets-system", "widgets").unwrap().version, "1.0.0");
    }
}

#[test]
fn an_archive_that_disagrees_with_the_index_is_refused_and_an_untyped_one_is_read() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let repo = scene.repo("stable");
    repo.publish(
        Chart::new("web", "1.2.0").field("appVersion", json!(1.16)).field("annotations", json!({"beta": true})),
    );
    let entry = |listed, packed| json!({"apiVersion": "v2", "name": "web", "version": listed, "urls": [format!("assets/web-{packed}.tgz")]});
    let entries = json!({"web": [entry("2.0.0", "1.0.0"), entry("1.2.0", "1.2.0")]});
    repo.replace_index(&json!({"apiVersion": "v1", "entries": entries}).to_string());
    scene.create_catalog("stable", &repo.url());

    let failed = scene.apply(app("web", r#"chart_version = "2.0.0""#));
    failed.fails_with(&["lists web 2.0.0", "says web 1.0.0", "Choose another `chart_version`"]);
    assert_eq!(scene.runs(), [""; 0]);
    let lookup = format!(
        "data \"rancherapps_chart\" \"web\" {{\ncluster_id = {CLUSTER:?}\nrepo_name = \"stable\"\nchart_name = \"web\"\nchart_version = \"1\"\n}}\n"
    );
    scene.converge(lookup + &app("web", r#"chart_version = "1.2.0""#));
    let state = scene.state("data.rancherapps_chart.web");
    assert_eq!((&state["app_version"], &state["annotations"]["beta"]), (&json!("1.16"), &json!("true")));
}

#[test]
fn the_apps_of_one_run_share_their_lookups() {
    let scene = Scene::new();
    let apps: String = (0..6).map(|number| app(&format!("app{number}"), "")).collect();
    scene.tf.write(apps).run(&["plan", "-out=plan"]).ok();
    let before = scene.requests().len();
    scene.tf.run(&["apply", "plan"]).ok();
    let sent = scene.requests().split_off(before);
    let count = |ending: &str| sent.iter().filter(|sent| sent.method == "GET" && sent.target.contains(ending)).count();
    assert_eq!(count("link=info"), 1);
    // On a slow machine a plan's check can give up a request that the create then repeats.
    assert!(count("link=index") <= 2 && count("/v1/clusterrepos/stable") <= 3, "{sent:#?}");
}
