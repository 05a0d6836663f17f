//! `namespace_labels`, `namespace_annotations` and `description`.

use sandbox::{Fault, Rule};
use serde_json::{Value, json};

use crate::scene::*;

const SHOP: &str = "/api/v1/namespaces/shop";

/// The values of the labels `team`, `tier` and `theirs`, and of the annotation `note`.
fn keys(scene: &Scene) -> Value {
    let metadata = &scene.kube().get(SHOP).unwrap()["metadata"];
    let labels = &metadata["labels"];
    json!([labels["team"], labels["tier"], labels["theirs"], metadata["annotations"]["note"]])
}

#[test]
fn the_namespace_is_labelled_before_helm_and_no_later_change_runs_helm() {
    let scene = Scene::new();
    let all = r#"namespace_labels = { team = "shop", tier = "web" }; namespace_annotations = { note = "a b" }"#;
    // The reply is lost, so the operation has to be found by the marker in its description.
    scene.inject(Rule::on("POST", "action=install").then(Fault::LoseReply));
    scene.converge(web("", &format!(r#"{all}; description = "Rollback of\r\n$(it) --dry-run""#)));
    let position = |method, fragment| scene.requests().iter().position(|request| request.is(method, fragment)).unwrap();
    assert!(position("PATCH", SHOP) < position("POST", "action=install"));
    assert_eq!(keys(&scene), json!(["shop", "web", null, "a b"]));
    let history = scene.helm(&["history", "-n", "shop", "web"]).ok().text;
    assert!(history.contains("Rollback of $(it) --dry-run (rancherapps-"), "{history}");

    scene.kube().patch(SHOP, json!({"metadata": {"labels": {"team": "edited", "theirs": "1"}}}));
    let api = app("api", r#"namespace_labels = { tier = "web" }; depends_on = [rancherapps_app.web]"#);
    scene.apply(web("", &format!("{all}; description = \"Second\"")) + &api).ok().says(&[r#""edited" -> "shop""#]);
    assert_eq!(keys(&scene), json!(["shop", "web", "1", "a b"]));

    // The other app still wants `tier`.
    scene.converge(web("", "") + &api);
    assert_eq!(keys(&scene), json!([null, "web", "1", null]));
    assert_eq!(scene.runs(), ["install web", "install api"]);
    scene.plan(web("", r#"description = "a\u0000--dry-run""#)).fails_with(&["Invalid description"]);
}

#[test]
fn a_namespace_that_is_being_deleted_is_made_again_in_its_project() {
    let scene = Scene::new();
    scene.create_shop();
    let holder = "/api/v1/namespaces/shop/configmaps";
    scene.kube().create(holder, json!({"metadata": {"name": "last", "finalizers": ["example.com/hold"]}}));
    scene.kube().delete("/api/v1/namespaces/shop");
    let apply = scene.begin(web("", r#"project_id = "p-default""#));
    scene.until_it_says(&apply, "it is being deleted");
    scene.kube().patch(&format!("{holder}/last"), json!({"metadata": {"finalizers": null}}));
    apply.wait().ok().never_says(&["not moved"]);
}
