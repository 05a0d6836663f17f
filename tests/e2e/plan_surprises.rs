//! A plan points out what a reviewer would not expect, and nothing else.

use sandbox::{CLUSTER, Chart, Cli, Version};
use serde_json::json;

use crate::plan_checks::{checked_plan, scene_with, strict};
use crate::scene::*;

#[test]
fn versions_secrets_and_adoptions_are_pointed_out() {
    let retired = Chart::new("web", "1.0.0").named("retired").field("deprecated", json!(true));
    let scene = scene_with(Version::V2_15, Cli::Tofu, [retired]);
    let at = |version: &str, body: &str| {
        app(
            "web",
            &format!(
                "chart_version = {version:?}; sensitive_values = \"{{greeting: alice-a, password: hunter2}}\"; {body}"
            ),
        )
    };
    scene.converge(at("1.1.0", ""));
    let ordinary = at("2.0.0", r#"values = "replicas: 2""#) + &app("new", "");
    checked_plan(&scene, ordinary).changed().never_says(&["Warning"]);
    checked_plan(&scene, at("1.0.0", "")).says(&["Warning: Downgrade", "from version 1.1.0 down to 1.0.0"]);
    checked_plan(&scene, at(">= 1.5", "")).says(&["Warning: New major version", "1.1.0 to 2.0.0+up0.3.0"]);

    assert!(scene.by_hand("found", "1.1.0", &["--set=replicas=6,greeting=hunter3"]));
    let hcl = app("web", r#"chart_version = "1.1.0"; sensitive_values = "{password: hunter4, pin: hunter5}""#)
        + &app("old", r#"chart_name = "retired""#)
        + &app("found", r#"chart_version = "1.0.0"; values = "replicas: 2"; adopt_existing = true"#);
    scene
        .plan(strict() + &hcl)
        .changed()
        .says(&["- greeting (dropped) ~ (hidden key) (changed) + (hidden key) (added)"])
        .says(&[&format!("Chart is deprecated: {CLUSTER}.shop/old")])
        .says(&["takes over revision 1", "web 1.1.0 -> web 1.0.0 - greeting (dropped) ~ replicas (changed)"])
        .never_says(&["hunter", "alice"]);
}

#[test]
fn the_registry_is_planned_as_it_was_and_corrected_if_it_has_changed() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    checked_plan(&scene, web("replicas = 2", "")).changed().never_says(&["system_default_registry", "Warning"]);
    let bump = app("web", r#"chart_version = "1.1.0"; values = "{}""#);
    checked_plan(&scene, &bump).changed().never_says(&["deployment_values", "system_default_registry"]);
    scene.set_setting("system-default-registry", "mirror.example");
    checked_plan(&scene, &bump).says(&["Default registry changes", "mirror.example"]);
    scene.converge(bump);
    assert!(scene.state(WEB)["deployment_values"].as_str().unwrap().contains("mirror.example"));
    assert_eq!(scene.state(WEB)["system_default_registry"], "mirror.example");
    assert_eq!(scene.values("web")["global"]["systemDefaultRegistry"], "mirror.example");
}
