//! The data sources.

use sandbox::{CLUSTER, Chart, Cli, Version};
use serde_json::{Value, json};

use crate::scene::*;

fn data(kind: &str, label: &str, body: &str) -> String {
    format!("data \"rancherapps_{kind}\" \"{label}\" {{\n{}\n}}\n", body.replace("; ", "\n"))
}

fn pick(state: Value, names: &[&str]) -> Value {
    names.iter().map(|name| state[name].clone()).collect()
}

#[test]
fn a_cluster_by_id_or_either_name() {
    let scene = Scene::bare(Version::V2_9, Cli::Terraform);
    scene.add_node("one", true);
    let ways =
        [("id", "cluster_id", CLUSTER), ("display", "name", "staging"), ("provisioning", "name", "staging-prov")];
    scene.apply(ways.map(|(label, key, value)| data("cluster", label, &format!("{key} = {value:?}"))).concat()).ok();
    for (label, ..) in ways {
        let state = scene.state(&format!("data.rancherapps_cluster.{label}"));
        assert!(state["api_versions"].as_array().unwrap().contains(&json!("networking.k8s.io/v1")));
        assert_eq!(pick(state["fleet"].clone(), &["ready", "ready_bundles", "state"]), json!([true, 1, null]));
        assert_eq!(state["project_ids"]["Default"], state["default_project_id"]);
        let facts = pick(
            state,
            &["id", "display_name", "kubernetes_version", "rancher_version", "ready_nodes", "system_project_id"],
        );
        assert_eq!(facts, json!([CLUSTER, "staging", "v1.30.3", "v2.9.3", 1, "c-m-sandbox1:p-system"]));
    }
    scene.plan(data("cluster", "x", r#"name = "nowhere""#)).fails_with(&["sees no cluster"]);
    scene.plan(data("cluster", "x", "")).fails_with(&["exactly one of"]);
    scene
        .plan(data("catalog", "x", r#"cluster_id = "staging"; name = "x""#))
        .fails_with(&[&format!("Use cluster_id = {CLUSTER:?}")]);
}

#[test]
fn a_chart_with_its_excluded_versions_and_a_catalog() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.repo("stable").publish(Chart::new("web", "1.5.0").kube_version("< 1.20.0"));
    scene.repo("stable").publish(Chart::new("web", "1.2.0").annotate("team", "shop"));
    scene.create_catalog("stable", &scene.repo("stable").url());
    let chart = data(
        "chart",
        "web",
        r#"cluster_id = "c-m-sandbox1"; repo_name = "stable"; chart_name = "web"; chart_version = "1""#,
    );
    let catalog = data("catalog", "stable", r#"cluster_id = "c-m-sandbox1"; name = "stable""#);
    scene.converge(chart + &catalog + &app("web", "chart_version = data.rancherapps_chart.web.resolved_version"));
    assert_eq!(scene.release("shop", "web").unwrap().version, "1.2.0");
    let state = scene.state("data.rancherapps_chart.web");
    assert_eq!(state["annotations"]["team"], "shop");
    assert!(state["default_values"].as_str().unwrap().contains("greeting: hello\n"));
    let excluded = pick(state["versions"][2].clone(), &["version", "compatible", "excluded_because"]);
    assert_eq!(excluded, json!(["1.5.0", false, "needs Kubernetes < 1.20.0, and the cluster runs v1.30.3"]));
    assert_eq!(scene.state("data.rancherapps_catalog.stable")["url"], scene.repo("stable").url());
}
