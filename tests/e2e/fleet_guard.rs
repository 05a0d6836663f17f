//! Fleet is not told to uninstall a claim, or to go over someone else's release.

use sandbox::{Cli, Version};

use crate::fleet::{BOTH, EDGE, PROD, fleet_app, helm_op, two_clusters};
use crate::scene::*;

const ONLY_PROD: &str = r#"targets = [{cluster_labels = {env = "prod"}}]"#;

#[test]
fn a_claim_is_uninstalled_only_when_that_is_allowed() {
    let scene = two_clusters(Version::V2_15, Cli::Tofu);
    let fleet = scene.start_fleet();
    let store = |body: &str| fleet_app(&scene, "", &format!("chart_name = \"store\"; {body}"));
    scene.apply(store(BOTH)).ok();
    scene.tf.write(store(ONLY_PROD));
    let refusal = ["Fleet would delete data", "PersistentVolumeClaim default/web-data"];
    scene.tf.apply().fails_with(&refusal);
    scene.tf.destroy().fails_with(&refusal);
    scene.apply(store(&format!("{BOTH}; name = \"other\""))).fails_with(&refusal);
    // The plan cannot know these targets, so the apply has to refuse them.
    let typo = "targets = [{cluster_labels = {env = terraform_data.late.output}}]";
    scene.apply(late("pord", 1) + &store(typo)).fails_with(&refusal);
    assert_eq!([EDGE, PROD].map(|cluster| fleet.uninstalls(cluster, "web")), [0, 0]);

    scene.apply(store(&format!("{ONLY_PROD}; deletion_policy = \"delete\""))).ok().says(&["Data will be deleted"]);
    scene.wait_until("the uninstall", || fleet.uninstalls(EDGE, "web") == 1);
    scene.apply(store(&format!("{ONLY_PROD}; deletion_policy = \"abandon\""))).ok();
    scene.tf.destroy().ok().says(&["HelmOp left in place"]);
    assert!(helm_op(&scene).is_some() && fleet.installed(PROD, "web").is_some());
}

#[test]
fn a_release_of_another_tool_is_taken_over_only_by_adoption_and_a_replacement_is_checked() {
    let scene = two_clusters(Version::V2_15, Cli::Terraform);
    let _fleet = scene.start_fleet();
    assert!(scene.by_hand("web", "1.0.0", &[]));
    let config =
        |body: &str| impatient() + &fleet_app(&scene, "", &format!("{ONLY_PROD}; namespace = \"shop\"; {body}"));
    scene.apply(config("")).fails_with(&["Fleet would overwrite a release", "shop/web", PROD, "adopt_existing"]);
    assert_eq!(helm_op(&scene), None);

    scene.apply(config("adopt_existing = true")).ok();
    let mistyped = config(r#"adopt_existing = true; workspace = "fleet-defualt""#);
    scene.apply(mistyped).fails_with(&["the workspace fleet-defualt does not exist", "So nothing was deleted"]);
    scene.plan(config("adopt_existing = true")).unchanged();
}
