//! A replacement deletes nothing until the provider has checked, just before, that the new thing can be made.

use sandbox::{Cli, Fault, Rule, Version};

use crate::manifests::{config_map, manifest};
use crate::scene::*;

const NOTHING_DELETED: &str = "So nothing was deleted";

#[test]
fn a_manifest_and_a_catalog_stay_if_their_replacements_cannot_be_made() {
    let scene = Scene::on(Version::V2_15, Cli::Terraform);
    scene.create_shop();
    let config = |cluster: &str, catalog: &str| {
        manifest("main", &config_map("map", ""), &format!("cluster_id = {cluster:?}"))
            + &catalog_at("mine", &scene.repo("other").url(), &format!("name = {catalog:?}"))
    };
    scene.apply(config("c-m-sandbox1", "mine")).ok();
    let run = scene.apply(config("c-m-sandbxo1", "stable"));
    run.fails_with(&["Unknown cluster", "Catalog already exists", NOTHING_DELETED]);
    scene.plan(config("c-m-sandbox1", "mine")).unchanged();
}

#[test]
fn an_app_stays_whatever_its_plan_could_check() {
    let scene = Scene::new();
    scene.apply(web("", "")).ok();
    scene.tf.write(web("", r#"name = "taken""#)).run(&["plan", "-out=plan"]).ok();
    assert!(scene.by_hand("taken", "1.0.0", &[]));
    scene.tf.run(&["apply", "plan"]).fails_with(&["Release already exists", NOTHING_DELETED]);

    scene.inject(Rule::on("GET", "link=index").times(usize::MAX).then(Fault::Hang));
    let mistyped = web("", r#"name = "new"; chart_name = "wbe""#);
    scene.tf.write(mistyped).run(&["plan", "-out=plan"]).ok().says(&["Plan not fully checked"]);
    scene.clear_faults();
    scene.tf.run(&["apply", "plan"]).fails_with(&["Chart not found", NOTHING_DELETED]);
    assert_eq!(scene.runs(), ["install web"]);
    scene.plan(web("", "")).unchanged();
}
