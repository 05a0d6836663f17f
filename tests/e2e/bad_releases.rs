//! A bad release is seen, stopped and undone.

use std::process::{Command, Stdio};

use sandbox::{Agent, CLUSTER, Chart, Cli, Version, Workspace};
use serde_json::{Value, json};

use crate::scene::*;

on_local_helms!(a_stuck_pod_ends_the_upgrade_early_but_never_a_hook);

const GOOD: &str = r#"image = "sandbox/run""#;
const BAD: &str = r#"image = "sandbox/missing""#;

fn deployment(scene: &Scene) -> Value {
    scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/web").unwrap()
}

fn image(scene: &Scene) -> Value {
    deployment(scene)["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

/// What the CLI and the provider write to a pseudo-terminal.
fn on_terminal(tf: &Workspace, flags: &str) -> String {
    let cli = tf.command(&[]);
    let line = format!("{:?} apply -auto-approve -parallelism=20 {flags}", cli.get_program());
    let mut script = Command::new("script");
    script.args(["-qec", &line, "/dev/null"]).current_dir(tf.dir()).stdin(Stdio::null()).env_clear();
    script
        .envs(cli.get_envs().filter_map(|(name, value)| Some((name, value?))).filter(|it| it.0 != "TF_IN_AUTOMATION"));
    String::from_utf8_lossy(&script.output().expect("`script` from util-linux runs").stdout).into_owned()
}

#[test]
fn a_terminal_shows_what_a_long_wait_is_for() {
    let scene = Scene::with_pods(Version::V2_15);
    scene.add_cluster("c-late", "late");
    scene.set_agent("c-late", Agent::Absent);
    let late =
        app("late", r#"count = 12; name = "a${count.index}"; cluster_id = "c-late"; timeouts {; create = "20s"; }"#);
    let run = |cli, name: &str, variable: &str, flags: &str| {
        let tf = scene.workspace(cli, PROVIDER);
        tf.env(variable, "1").write(late.clone() + &workload(name, BAD, "timeouts {; create = \"30s\"; }"));
        on_terminal(&tf, flags)
    };
    let cases = [
        (Cli::Tofu, "a", "X", ""),
        (Cli::Terraform, "b", "X", ""),
        (Cli::Tofu, "c", "CI", ""),
        (Cli::Tofu, "d", "X", "-json"),
    ];
    let texts = std::thread::scope(|threads| {
        cases
            .map(|(cli, name, variable, flags)| threads.spawn(move || run(cli, name, variable, flags)))
            .map(|it| it.join().unwrap())
    });
    let lines = |text: &str, phrase: &str| {
        text.lines().filter(|it| it.starts_with("rancherapps: ") && it.contains(phrase)).count()
    };
    for text in &texts[..2] {
        assert_eq!(
            (lines(text, "c-late"), lines(text, "the image sandbox/missing cannot be pulled")),
            (1, 1),
            "{text}"
        );
    }
    for text in &texts[2..] {
        assert!(lines(text, "") == 0 && text.contains("Timed out"), "{text}");
    }
}

#[test]
fn a_stuck_pod_ends_the_upgrade_early_but_never_a_hook() {
    let scene = Scene::with_pods(Version::V2_15);
    let early = |values: &str, body: &str| workload("web", values, &format!("fail_after = \"3s\"; {body}"));
    scene.apply(early(GOOD, "")).ok();
    scene.apply(early(BAD, "atomic = true")).fails_with(&[
        "`fail_after` has stopped Helm",
        "sandbox/missing",
        "was rolled back",
    ]);
    assert_eq!(scene.statuses("web"), ["superseded", "failed", "deployed"]);
    scene.apply(early(BAD, "")).fails_with(&["`fail_after` has stopped Helm"]);
    scene.tf.apply().fails_with(&["`fail_after` has stopped Helm"]);
    assert_eq!(scene.statuses("web").last().unwrap(), "failed");

    // The old pod is still stuck, and the hook takes longer than `fail_after`.
    scene.converge(early(&format!("{GOOD}, hooks = {{pre-upgrade = {{seconds = 7}}}}"), ""));
    assert_eq!(image(&scene), "sandbox/run");
}

#[test]
fn a_newer_change_stops_the_resources_own_run_unless_that_is_in_a_hook() {
    let scene = Scene::with_pods(Version::V2_15);
    let leave = |values: &str, phrase: &str| {
        let apply = scene.begin(workload("web", values, ""));
        scene.until_it_says(&apply, phrase);
        apply.interrupt();
        apply.wait().fails_with(&["Interrupted"]);
    };
    // First a create, which leaves no state, and then an update.
    for _ in 0..2 {
        leave(BAD, "sandbox/missing cannot be pulled");
        scene.converge(workload("web", GOOD, "")).says(&["Earlier Helm run stopped"]);
    }
    leave(&format!("{BAD}, hooks = {{pre-upgrade = {{hold = \"gate\"}}}}"), "Helm is running");
    scene.wait_until("the hook", || scene.kube().get("/apis/batch/v1/namespaces/shop/jobs/web-pre-upgrade").is_some());
    let revert = scene.begin(workload("web", GOOD, ""));
    scene.until_it_says(&revert, "the earlier operation");
    assert_eq!(scene.statuses("web").last().unwrap(), "pending-upgrade");
    scene.release_hold("gate");
    revert.wait().ok();
    assert_eq!(image(&scene), "sandbox/run");
}

#[test]
fn going_back_needs_no_catalog() {
    with_local_helm(Version::V2_9, || {
        let scene = Scene::new();
        let at =
            |version: &str, body: &str| app("web", &format!("local_helm = false; chart_version = {version:?}; {body}"));
        scene.apply(at("1.0.0", "")).ok();
        scene.repo("stable").withdraw("web", "1.0.0");
        let catalog = scene.kube().patch(&format!("{REPOS}/stable"), json!({"spec": {"refreshInterval": 900}}));
        scene.wait_until("Rancher to download the index again", || {
            scene.catalog("stable").unwrap()["status"]["observedGeneration"] == catalog["metadata"]["generation"]
        });
        let failing = r#"atomic = true; values = "hooks: {post-upgrade: {outcome: fail}}""#;
        scene.apply(at("1.1.0", failing)).fails_with(&["Helm failed", "was rolled back"]);
        scene.apply(at("1.1.0", "")).ok();
        scene.converge(provider("strict_plan = true") + &at("1.0.0", "")).says(&["Rollback instead of an upgrade"]);
        assert_eq!(scene.release("shop", "web").unwrap().version, "1.0.0");
        assert_eq!(scene.runs()[..2], ["rollback web", "rollback web"]);

        let without_helm = provider(r#"helm_binary = "absent""#) + &at("1.1.0", failing);
        scene.apply(without_helm).fails_with(&["Rollback failed", "only a local Helm can go back"]);
    });
}

#[test]
fn a_failed_test_shows_its_log_stays_in_the_plan_and_is_undone() {
    with_local_helm(Version::V2_15, || {
        let scene = Scene::with_pods(Version::V2_15);
        let tested = |image: &str, body: &str| {
            let hooks = format!(r#"hooks = {{test = {{image = {image:?}, log = "no answer for hunter-two"}}}}"#);
            workload(
                "web",
                &hooks,
                &format!(r#"local_helm = false; run_tests = true; sensitive_values = "a: hunter-two"; {body}"#),
            )
        };
        scene.converge(tested("sandbox/exit", ""));
        let failed = scene.apply(tested("sandbox/crash", "")).fails_with(&["Test failed", "no answer for"]);
        assert!(!failed.text[failed.text.find("Error:").unwrap()..].contains("hunter-two"));
        scene.tf.plan().changed();
        scene.apply(tested("sandbox/crash", "atomic = true")).fails_with(&["Test failed", "was rolled back"]);
        assert_eq!(scene.values("web")["hooks"]["test"]["image"], "sandbox/exit");
    });
}

#[test]
fn a_change_of_restart_on_restarts_once_with_or_without_helm() {
    let scene = Scene::with_pods(Version::V2_15);
    let rollouts = |values: &str, key: u8| {
        scene.converge(workload("web", values, &format!("repair_drift = true; restart_on = {{key = {key}}}")));
        deployment(&scene)["metadata"]["annotations"]["deployment.kubernetes.io/revision"].take()
    };
    assert_eq!([rollouts("", 1), rollouts("", 2)], ["1", "2"]);
    assert_eq!(scene.runs(), ["install web"]);
    assert_eq!(rollouts(r#"image = "other""#, 3), "3");
    assert_eq!(rollouts(r#"image = "other", service = "ClusterIP""#, 4), "4");

    scene.kube().patch("/apis/apps/v1/namespaces/shop/deployments/web", json!({"spec": {"paused": true}}));
    let paused = workload("web", r#"image = "other", service = "ClusterIP""#, "restart_on = {key = 5}");
    scene.apply(paused).ok().says(&["Pods were not restarted"]);
}

#[test]
fn the_preview_shows_the_number_that_the_revision_will_have() {
    for helm in [Version::V2_9, Version::V2_15] {
        let scene = Scene::bare(Version::V2_15, Cli::Tofu);
        let template =
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {n: 'number-{{ .Release.Revision }}'}}";
        scene.repo("stable").publish(Chart::new("web", "1.0.0").named("counted").file("templates/b.yaml", template));
        scene.create_catalog("stable", &scene.repo("stable").url());
        let preview = provider(&format!("preview = true; helm_binary = {:?}", sandbox::tools::helm(helm)));
        let config =
            |replicas: u8| preview.clone() + &web(&format!("replicas = {replicas}"), r#"chart_name = "counted""#);
        scene.apply(config(1)).ok();
        scene.plan(config(2)).says(&[r#""number-1" -> "number-2""#, CLUSTER]);
    }
}
