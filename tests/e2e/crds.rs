//! `upgrade_crds`, and upgrades that need it.

use sandbox::{Chart, Cli, Version};
use serde_json::json;

use crate::scene::*;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn definition(kind: &str, version: &str, description: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "description": description}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    definition.to_string()
}

fn upgrades_the_crds_folder(version: Version) {
    let scene = Scene::bare(version, Cli::Tofu);
    let repo = scene.repo("stable");
    let chart = |version, cog: String| Chart::new("web", version).named("gears").file("crds/cog.json", &cog);
    repo.publish(chart("1.0.0", definition("Cog", "v1", "old")).file("crds/pin.json", &definition("Pin", "v1", "")));
    repo.publish(
        chart("2.0.0", definition("Cog", "v1", "new"))
            .file("charts/axles/Chart.yaml", "{apiVersion: v2, name: axles, version: 1.0.0}")
            .file("charts/axles/crds/axle.yaml", &definition("Axle", "v1", ""))
            .file("templates/axle.yaml", "apiVersion: example.com/v1\nkind: Axle\nmetadata: {name: front}"),
    );
    repo.publish(chart("3.0.0", definition("Cog", "v2", "without the stored version")));
    scene.create_catalog("stable", &repo.url());
    let gears =
        |version: &str, body: &str| app("web", &format!("chart_name = \"gears\"; chart_version = {version:?}; {body}"));
    let description = || {
        let cogs = scene.kube().get(&format!("{DEFINITIONS}/cogs.example.com")).unwrap();
        cogs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"].clone()
    };

    scene.apply(gears("1.0.0", "")).ok();
    scene.apply(gears("2.0.0", "")).fails_with(&[
        "Upgrade needs a new CRD",
        "axles.example.com",
        "upgrade_crds = true",
    ]);
    assert_eq!((description(), scene.runs().len()), (json!("old"), 2));

    scene.converge(gears("2.0.0", "upgrade_crds = true"));
    assert_eq!((description(), scene.runs().len()), (json!("new"), 3));
    assert!(scene.kube().get("/apis/example.com/v1/namespaces/shop/axles/front").is_some());
    assert!(scene.kube().get(&format!("{DEFINITIONS}/pins.example.com")).is_some(), "no definition is deleted");

    scene.apply(gears("3.0.0", "upgrade_crds = true")).fails_with(&[
        "CRD not applied",
        "cogs.example.com",
        "storedVersions",
    ]);
    assert_eq!(scene.runs().len(), 3);
}

#[test]
fn with_helm_3() {
    upgrades_the_crds_folder(Version::V2_9);
}

#[test]
fn with_helm_4() {
    upgrades_the_crds_folder(Version::V2_15);
}
