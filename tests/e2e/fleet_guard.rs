//! Fleet is not told to uninstall a claim, or to go over someone else's release.

use sandbox::{Chart, Cli, Version};

use crate::data_kept::{CLAIM, STATEFUL_SET};

use crate::fleet::{BOTH, EDGE, PROD, fleet_app, helm_op, two_clusters};
use crate::scene::*;

const ONLY_PROD: &str = r#"targets = [{cluster_labels = {env = "prod"}}]"#;

#[test]
fn a_claim_is_uninstalled_only_when_that_is_allowed() {
    let scene = two_clusters(Version::V2_15, Cli::Tofu);
    let fleet = scene.start_fleet();
    scene.bind_all_claims();
    let store = |body: &str| fleet_app(&scene, "", &format!("chart_name = \"store\"; {body}"));
    scene.apply(store(BOTH)).ok();
    scene.tf.write(store(ONLY_PROD));
    let refusal = ["Fleet would delete data", "PersistentVolumeClaim default/web-data"];
    scene.tf.apply().fails_with(&refusal);
    scene.tf.destroy().fails_with(&refusal);
    scene.apply(store(&format!("{BOTH}; name = \"other\""))).fails_with(&refusal);
    scene.apply(store(&format!("{BOTH}; extra_spec = \"namespace: other\""))).fails_with(&refusal);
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
fn the_claims_of_a_stateful_set_count_and_keep_resources_only_once_it_has_arrived() {
    let scene = two_clusters(Version::V2_15, Cli::Tofu);
    let without_pods = STATEFUL_SET.replacen("spec: {", "spec: {replicas: 0,", 1);
    scene.repo("stable").publish(Chart::new("web", "1.0.0").named("set").file("templates/set.yaml", &without_pods));
    let fleet = scene.start_fleet();
    let set = |body: &str| fleet_app(&scene, "", &format!("chart_name = \"set\"; {ONLY_PROD}; {body}"));
    scene.apply(set("")).ok();
    scene.tf.run(&["plan", "-destroy"]).ok();
    let claim = serde_norway::from_str(&CLAIM.replace("db-data", "data-db-0")).unwrap();
    scene.kube().create("/api/v1/namespaces/default/persistentvolumeclaims", claim);
    scene.bind_claim("default", "data-db-0");
    let refusal = ["Fleet would delete data", "PersistentVolumeClaim default/data-db-0"];
    scene.tf.destroy().fails_with(&refusal);

    fleet.set_online(PROD, false);
    scene.apply(set("keep_resources = true; wait = false")).ok();
    scene.tf.destroy().fails_with(&refusal);
    fleet.set_online(PROD, true);
    scene.wait_until("the rollout", || {
        fleet.helm_runs(PROD, "web") == 2 && helm_op(&scene).unwrap()["status"]["summary"]["ready"] == 1
    });
    scene.tf.destroy().ok();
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
