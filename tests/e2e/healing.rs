//! Stuck releases, failing hooks and `atomic`.

use sandbox::{Cli, Version};

use crate::scene::*;

/// The install fails in a hook, and the pre-delete hook can never pass.
const DOOMED: &str = r#"hooks = {pre-install = {outcome = "fail"}, pre-delete = {outcome = "fail"}}"#;
const GUARDED: &str = r#"hooks = {pre-delete = {outcome = "fail"}}"#;

fn stuck_in_uninstalling(version: Version) {
    let scene = Scene::on(version, Cli::Tofu);
    for tainted in [true, false] {
        scene.apply(web(DOOMED, "")).fails_with(&["pre-install"]);
        assert!(!scene.helm(&["uninstall", "-n", "shop", "web"]).success);
        assert_eq!(scene.statuses("web"), ["uninstalling"]);
        if !tainted {
            scene.tf.run(&["state", "rm", WEB]).ok();
        }
        scene.converge(web("hooks = {pre-install = {}}", "")).says(&[if tainted {
            "Hooks skipped"
        } else {
            "could be installed again"
        }]);
        assert_eq!(scene.statuses("web"), ["deployed"]);
        assert_eq!(scene.helm_runs().pop().unwrap().args[0], "install", "so that install hooks run");
        scene.tf.destroy().ok();
    }
    // Our own destroy meets the hook first. One that cannot even be built leaves the release `failed`.
    let unbuildable = r#"hooks = {pre-install = {outcome = "fail"}}, hookObject = {pre-delete = {apiVersion = "a.example/v1", kind = "A"}}"#;
    for doomed in [DOOMED, unbuildable] {
        scene.apply(web(doomed, "")).fails_with(&["pre-install"]);
        scene.converge(web("", "")).says(&["Hooks skipped"]);
        scene.tf.destroy().ok();
    }
}

#[test]
fn a_first_install_stuck_in_uninstalling_heals_under_helm_3() {
    stuck_in_uninstalling(Version::V2_6);
}

#[test]
fn a_first_install_stuck_in_uninstalling_heals_under_helm_4() {
    stuck_in_uninstalling(Version::V2_15);
}

#[test]
fn a_hook_that_guards_a_workload_is_skipped_only_by_force() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    scene.converge(web(GUARDED, ""));
    let workload = scene.workload("web");
    for _ in 0..2 {
        scene.tf.destroy().fails_with(&["web-pre-delete failed", "force_destroy"]);
    }
    scene.tf.apply().fails_with(&["stuck in `uninstalling`", "force_destroy"]);
    scene.converge(web(GUARDED, "force_destroy = true"));
    assert_eq!(scene.workload("web"), workload);
    scene.tf.destroy().ok().says(&["Hooks skipped"]);
    assert_eq!((scene.workload("web"), scene.release("shop", "web")), (None, None));
}

#[test]
fn someone_elses_helm_run_is_waited_for() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.converge(web("", ""));
    std::thread::scope(|threads| {
        let by_hand = threads.spawn(|| scene.by_hand("web", "1.1.0", &["--set", "hooks.pre-upgrade.hold=gate"]));
        scene.until_status("web", "pending-upgrade");
        let apply = scene.begin(web("", ""));
        scene.until_it_says(&apply, "a Helm run that this provider did not start");
        scene.release_hold("gate");
        apply.wait().ok();
        assert!(by_hand.join().unwrap());
    });
    assert_eq!(scene.statuses("web"), ["superseded", "superseded", "deployed"]);
    assert_eq!(scene.release("shop", "web").unwrap().version, "1.0.0");
}

#[test]
fn atomic_undoes_a_failure_and_still_fails() {
    let scene = Scene::new();
    let failing = r#"hooks = {post-install = {outcome = "fail"}, post-upgrade = {outcome = "fail"}}"#;
    scene.apply(web(failing, "atomic = true")).fails_with(&["Helm failed", "was removed"]);
    assert_eq!((scene.release("shop", "web"), scene.workload("web"), scene.tf.attributes(WEB)), (None, None, None));

    scene.converge(web("replicas = 2", "atomic = true"));
    let good = scene.values("web");
    scene.apply(web(failing, "atomic = true").replace("1.0.0", "1.1.0")).fails_with(&["Helm failed", "rolled back"]);
    let release = scene.release("shop", "web").unwrap();
    assert_eq!((release.status.as_str(), release.version.as_str(), release.values), ("deployed", "1.0.0", good));
    scene.tf.plan().changed();
    scene.plan(web("replicas = 2", "atomic = true")).unchanged();
}

#[test]
fn a_reinstall_that_stores_nothing_keeps_the_workload_on_record() {
    let scene = Scene::new();
    scene.apply(web(r#"hooks = {post-install = {outcome = "fail"}}"#, "")).fails_with(&["untaint"]);
    scene.tf.run(&["untaint", WEB]).ok();
    let workload = scene.workload("web");
    scene.apply(web(r#"fail = "typo""#, "")).fails_with(&["typo"]);
    assert_eq!(scene.statuses("web"), ["failed"]);
    scene.converge(web("", "")).says(&["0 added, 1 changed"]);
    assert_eq!(scene.workload("web"), workload);
}

#[test]
fn force_destroy_can_be_set_on_a_release_that_cannot_be_upgraded() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    let broken = r#"hooks = {pre-upgrade = {outcome = "fail"}, pre-delete = {outcome = "fail"}}"#;
    scene.converge(web("", ""));
    scene.apply(web(broken, "")).fails_with(&["pre-upgrade"]);
    scene.apply(web(broken, "force_destroy = true")).fails_with(&["pre-upgrade"]);
    scene.tf.destroy().ok().says(&["Hooks skipped"]);
}

on_local_helms!(
    a_hook_that_guards_a_workload_is_skipped_only_by_force,
    someone_elses_helm_run_is_waited_for,
    atomic_undoes_a_failure_and_still_fails,
    a_reinstall_that_stores_nothing_keeps_the_workload_on_record
);

#[test]
fn an_uninstall_whose_pod_has_ended_half_way_is_undone_by_an_apply() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    let config = web(r#"hooks = {post-delete = {hold = "gate"}}"#, "");
    // With only one revision and no objects, the release would simply be installed again.
    scene.apply(web("", "")).ok();
    scene.apply(&config).ok();
    let destroy = scene.logged(&["destroy", "-auto-approve"]);
    scene.wait_until("the hook", || scene.kube().get("/apis/batch/v1/namespaces/shop/jobs/web-post-delete").is_some());
    destroy.kill();
    destroy.wait();
    scene.delete_running_pods();
    assert_eq!(scene.statuses("web"), ["superseded", "uninstalling"]);
    assert_eq!(scene.workload("web"), None);

    scene.converge(&config).says(&["Release repaired"]);
    assert!(scene.workload("web").is_some());
}
