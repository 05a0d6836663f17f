//! No field of a chart's object is dropped in silence, under Helm 3 or Helm 4.

use sandbox::{Chart, Cli, Version};
use serde_json::{Value, json};

use crate::scene::*;

const HELMS: [Version; 2] = [Version::V2_9, Version::V2_15];
const TYPO: &str = "securityContext = {readOnlyRootFileSystem = true}";
const RIGHT: &str = "securityContext = {readOnlyRootFilesystem = true}";

fn security_context(scene: &Scene) -> Value {
    let deployment = scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/web").unwrap();
    deployment["spec"]["template"]["spec"]["containers"][0]["securityContext"].clone()
}

#[test]
fn a_misspelt_key_fails_stays_in_the_plan_and_is_undone_by_atomic() {
    for version in HELMS {
        let scene = Scene::on(version, Cli::Tofu);
        let named = [
            "Cluster does not know a field",
            "Deployment web: spec.template.spec.containers[0].securityContext.readOnlyRootFileSystem",
        ];
        scene.apply(workload("web", TYPO, "")).fails_with(&named);
        scene.apply(workload("web", RIGHT, "")).ok();

        scene.apply(workload("web", TYPO, "atomic = true")).fails_with(&named).says(&["was rolled back"]);
        assert_eq!(security_context(&scene), json!({"readOnlyRootFilesystem": true}));
        scene.apply(workload("web", TYPO, "")).fails_with(&named);
        scene.apply(workload("web", TYPO, "atomic = true")).fails_with(&named);
        assert_eq!(security_context(&scene), json!({"readOnlyRootFilesystem": true}));
        scene.apply(workload("web", TYPO, "")).fails_with(&named);
        scene.tf.apply().fails_with(&named);
        scene.converge(workload("web", RIGHT, ""));
        assert_eq!(security_context(&scene), json!({"readOnlyRootFilesystem": true}));
    }
}

#[test]
fn an_interrupt_does_not_hide_it() {
    let scene = Scene::new();
    scene.apply(workload("web", RIGHT, "")).ok();
    let apply = scene.begin(workload("web", &format!(r#"{TYPO}, hooks = {{pre-upgrade = {{hold = "hook"}}}}"#), ""));
    scene.until_status("web", "pending-upgrade");
    apply.interrupt();
    apply.wait().fails_with(&["Interrupted"]);
    scene.release_hold("hook");
    scene.until_status("web", "deployed");
    scene.tf.apply().fails_with(&["readOnlyRootFileSystem"]);
}

#[test]
fn a_slip_of_the_chart_is_a_warning() {
    for version in HELMS {
        let scene = Scene::on(version, Cli::Tofu);
        let slip = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: slip}\nautomount: true\n";
        scene.repo("stable").publish(Chart::new("web", "1.2.0").file("templates/slip.yaml", slip));
        scene
            .converge(app("web", r#"chart_version = "1.2.0""#))
            .says(&["Chart sets an unknown field", "ServiceAccount slip: automount"]);
    }
}

fn cog_chart(version: &str, fields: &[&str]) -> Chart {
    let properties: serde_json::Map<_, _> =
        fields.iter().map(|field| (field.to_string(), json!({"type": "string"}))).collect();
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "cogs.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Cog", "plural": "cogs"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let spec: String = fields.iter().map(|field| format!("  {field}: set\n")).collect();
    let cog = format!("apiVersion: example.com/v1\nkind: Cog\nmetadata: {{name: cog}}\nspec:\n{spec}");
    Chart::new("web", version).named("cog").file("crds/cog.yaml", &crd.to_string()).file("templates/cog.yaml", &cog)
}

fn cog_scene(version: Version) -> Scene {
    let scene = Scene::on(version, Cli::Tofu);
    scene.repo("stable").publish(cog_chart("1.0.0", &["size"]));
    scene.repo("stable").publish(cog_chart("2.0.0", &["size", "colour"]));
    scene
}

fn cog(version: &str, body: &str) -> String {
    app("web", &format!("chart_name = \"cog\"; chart_version = {version:?}; {body}"))
}

fn colour(scene: &Scene) -> Value {
    scene.kube().get("/apis/example.com/v1/namespaces/shop/cogs/cog").unwrap()["spec"]["colour"].take()
}

#[test]
fn a_field_of_a_newer_crd_fails_until_upgrade_crds_brings_it_back() {
    for version in HELMS {
        let scene = cog_scene(version);
        scene.apply(cog("1.0.0", "")).ok();
        let named = ["Cluster does not know a field", "Cog cog: spec.colour", "upgrade_crds = true"];
        scene.apply(cog("2.0.0", "")).fails_with(&named);
        scene.tf.apply().fails_with(&named);
        scene.converge(cog("2.0.0", "upgrade_crds = true"));
        assert_eq!(colour(&scene), "set");
    }
}

#[test]
fn upgrade_crds_alone_brings_back_what_an_earlier_upgrade_dropped() {
    let scene = cog_scene(Version::V2_9);
    scene.apply(cog("1.0.0", "")).ok();
    let archive = scene.repo("stable").archive("cog", "2.0.0");
    scene.helm(&["upgrade", "-n", "shop", "web", archive.to_str().unwrap()]).ok();
    scene.apply(cog("2.0.0", "")).ok();
    let runs = scene.runs();
    scene.converge(cog("2.0.0", "upgrade_crds = true"));
    assert_eq!((colour(&scene), scene.runs()), (json!("set"), runs));
}
