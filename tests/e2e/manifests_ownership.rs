//! Who holds the objects of a `rancherapps_manifest`, and how they pass from one resource to another.

use std::time::Duration;

use sandbox::{CLUSTER, Cli, Fault, Rule, Version};
use serde_json::json;

use crate::manifests::{SHOP, config_map, data, manifest, path};
use crate::scene::*;

#[test]
fn objects_of_others_are_refused_shared_adopted_or_imported() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let kube = scene.kube();
    kube.create("/api/v1/namespaces", json!({"metadata": {"name": "shop"}}));
    for name in ["theirs", "imported"] {
        kube.create("/api/v1/namespaces/shop/configmaps", json!({"metadata": {"name": name}, "data": {"by": "hand"}}));
    }
    let id = |name| format!("{CLUSTER}.v1/ConfigMap/shop/{name}");
    let ours = config_map("ours", "by: us");

    let over_theirs = ours.clone() + &config_map("theirs", "by: us");
    let refusal = scene.apply(manifest("main", &over_theirs, ""));
    refusal.fails_with(&["Object already exists", "/data/by", "Nothing was changed", &id("theirs")]);
    assert_eq!((data(&scene, "theirs"), scene.workload("ours")), (json!({"by": "hand"}), None));

    let import = format!("import {{\nto = rancherapps_manifest.import\nid = {:?}\n}}\n", id("imported"));
    let imported = import + &manifest("import", &config_map("imported", "by: hand, and: us"), "");
    let config = imported + &manifest("guest", SHOP, "") + &manifest("main", &over_theirs, "adopt_existing = true");
    scene.converge(config).says(&["1 imported", "a destroy will leave it in place"]);
    assert_eq!(
        (data(&scene, "theirs"), data(&scene, "imported")),
        (json!({"by": "us"}), json!({"by": "hand", "and": "us"}))
    );

    let other = scene.workspace(Cli::Tofu, PROVIDER);
    other.write(manifest("copy", &ours, "")).apply().ok().says(&["Object is shared"]);
    let change = other.write(manifest("copy", &config_map("ours", "by: copy"), "")).apply();
    change.fails_with(&["Object is held by another resource"]);

    scene.tf.destroy().ok().says(&["Object left in place"]);
    assert_eq!((scene.workload("theirs").is_some(), scene.workload("imported")), (true, None));
    assert_eq!(data(&scene, "ours"), json!({"by": "us"}));
    other.destroy().ok();
    assert_eq!(kube.get(&path("ours")), None);
    assert_eq!(kube.get("/api/v1/namespaces/shop").unwrap()["status"]["phase"], "Active");
}

#[test]
fn an_object_moves_between_manifests_in_two_applies() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let [stays, moves] = ["stays", "moves"].map(|name| config_map(name, ""));
    let uids = || ["stays", "moves"].map(|name| scene.workload(name).unwrap());
    let all = [SHOP, &stays, &moves].concat();
    scene.apply(manifest("main", &all, "")).ok();
    let before = uids();
    scene.plan(manifest("renamed", &all, "")).fails_with(&["needs a `moved` block", "from = rancherapps_manifest.OLD"]);

    let (rest, split) = (manifest("main", &[SHOP, &stays].concat(), ""), manifest("split", &moves, ""));
    scene.plan(rest.clone() + &split).fails_with(&["ConfigMap/shop/moves", "first add it to the new one unchanged"]);
    scene.apply(manifest("main", &all, "") + &split).ok().says(&["Object is shared"]);
    scene.apply(rest + &split).ok().never_says(&["replace"]);
    scene.tf.plan().unchanged().never_says(&["Warning:"]);

    scene.apply(manifest("main", &stays, "") + &split).ok().says(&["Data was kept: Namespace shop"]);
    assert_eq!(uids(), before);
    scene.tf.destroy().ok();
    assert_eq!((scene.workload("stays"), scene.workload("moves")), (None, None));
}

#[test]
fn of_two_holders_that_leave_at_once_the_last_deletes_the_object() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let config = manifest("main", &config_map("ours", ""), "");
    scene.apply(&config).ok();
    let holders = scene.kube().get(&path("ours")).unwrap()["metadata"]["annotations"].clone();
    scene.workspace(Cli::Tofu, PROVIDER).write(&config).apply().ok().says(&["Object is shared"]);
    scene.tf.run(&["plan", "-destroy", "-out=plan"]).ok();

    let earlier = scene.requests().len();
    scene.inject(Rule::on("PATCH", "/configmaps/ours").times(usize::MAX).then(Fault::Reset));
    let destroy = scene.tf.spawn(&["apply", "plan"]);
    scene.wait_until("the write", || scene.requests()[earlier..].iter().any(|it| it.is("PATCH", "/configmaps/ours")));
    scene.kube().patch(&path("ours"), json!({"metadata": {"annotations": holders}}));
    scene.clear_faults();
    destroy.wait().ok().never_says(&["left in place"]);
    assert_eq!(scene.workload("ours"), None);
}

#[test]
fn an_object_that_is_made_again_during_its_deletion_is_not_reported_as_left() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    scene.apply(manifest("main", &config_map("ours", ""), "")).ok();
    scene.inject(Rule::on("DELETE", "/configmaps/ours").then(Fault::LoseReply));
    scene.inject(Rule::on("DELETE", "/configmaps/ours").times(usize::MAX).then(Fault::Reset));
    let destroy = scene.tf.spawn(&["destroy", "-auto-approve"]);
    scene.wait_until("the deletion", || scene.workload("ours").is_none());
    scene.kube().create("/api/v1/namespaces/shop/configmaps", json!({"metadata": {"name": "ours"}}));
    scene.clear_faults();
    destroy.wait().ok().never_says(&["Warning"]);
    assert!(scene.workload("ours").is_some());
}

#[test]
fn an_object_that_is_deleted_during_its_comparison_is_created() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let config = manifest("main", &config_map("ours", "by: us"), "");
    scene.workspace(Cli::Tofu, PROVIDER).write(&config).apply().ok();
    scene.tf.write(&config).run(&["plan", "-out=plan"]).ok();

    let earlier = scene.requests().len();
    // The CLI plans again before it applies, so the first dry run is the plan's.
    scene.inject(Rule::on("PATCH", "dryRun").skip(1).then(Fault::Delay(Duration::from_secs(2))));
    let apply = scene.tf.spawn(&["apply", "plan"]);
    let dry_runs = || scene.requests()[earlier..].iter().filter(|it| it.is("PATCH", "dryRun")).count();
    scene.wait_until("the apply's dry run", || dry_runs() >= 2);
    scene.kube().delete(&path("ours"));
    apply.wait().ok();
    assert_eq!(data(&scene, "ours"), json!({"by": "us"}));
}
