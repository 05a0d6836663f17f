//! Arguments that are known only during the apply never make the CLI's two plans disagree.

use sandbox::{CLUSTER, Cli, Version};

use crate::scene::*;

/// A catalog and an app whose arguments come from `from`, an object.
fn configuration(url: &str, from: &str) -> String {
    let labels = format!("labels = {{ team = {from}.team }}");
    let body = format!(
        "chart_name = {from}.chart; chart_version = \"~1.0.0\"; system_default_registry = \"\"; \
         values = {from}.values; annotations = {{ team = {from}.team }}"
    );
    catalog_at("stable", url, &labels) + &app("web", &body)
}

#[test]
fn unknown_arguments_that_turn_out_unchanged_after_an_import() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let url = scene.repo("stable").url();
    let labels = r#"labels = { team = "shop", other = "theirs" }"#;
    let first = r#"repo_name = rancherapps_catalog.stable.name; annotations = { team = "shop" }"#;
    scene.set_setting("system-default-registry", "registry.example");
    scene.apply(catalog_at("stable", &url, labels) + &web("replicas = 2", first)).ok();

    let inputs = r#"{ team = "shop", chart = "web", values = "replicas: 2" }"#;
    let imports = [("catalog.stable", "stable"), ("app.web", "shop/web")]
        .map(|(to, id)| format!("import {{\nto = rancherapps_{to}\nid = \"{CLUSTER}.{id}\"\n}}\n"))
        .concat();
    let late = format!("resource \"terraform_data\" \"late\" {{\ninput = {inputs}\n}}\n");
    for cli in Cli::ALL {
        let tf = scene.workspace(cli, PROVIDER);
        tf.write(format!("{late}{imports}{}", configuration(&url, "terraform_data.late.output")));
        tf.apply().ok().says(&["2 to import, 1 to add, 2 to change, 0 to destroy"]);
        tf.plan().unchanged();
    }
    assert_eq!(scene.runs(), ["install web"]);
    assert_eq!(scene.catalog("stable").unwrap()["metadata"]["labels"]["other"], "theirs");
}
