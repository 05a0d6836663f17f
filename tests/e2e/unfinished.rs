//! Work that an apply began and did not see end.

use sandbox::{Agent, CLUSTER, Child, Cli, Fault, PodFault, Rule, Version};

use crate::scene::*;

/// Cuts an apply of `wrong` short once `has_begun`, goes back to `web("")`, and checks that this is where it ends.
fn reverted(scene: &Scene, wrong: String, has_begun: impl Fn(&Child), cut: fn(&Child)) {
    scene.set_operation_time(seconds(8));
    let apply = scene.begin(wrong);
    has_begun(&apply);
    cut(&apply);
    apply.wait().never_says(&["To wait longer"]);
    let apply = scene.begin(web("", ""));
    scene.until_it_says(&apply, "Modifying...");
    scene.set_operation_time(seconds(0));
    apply.wait().ok();
    scene.wait_idle();
    assert_eq!(
        (scene.statuses("web").pop().unwrap().as_str(), scene.values("web").get("greeting")),
        ("deployed", None)
    );
    scene.tf.plan().unchanged().never_says(&["Warning"]);
}

#[test]
fn a_wrong_change_that_was_interrupted_and_reverted_does_not_stay() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let helm_runs = |apply: &Child| scene.until_it_says(apply, "Helm is running");
    reverted(&scene, web(r#"greeting = "bad""#, ""), helm_runs, Child::interrupt);
    reverted(&scene, provider(""), helm_runs, Child::interrupt);
    assert_eq!(scene.runs(), ["install web", "upgrade web", "upgrade web", "uninstall web", "install web"]);
}

#[test]
fn a_request_that_a_killed_run_left_in_flight_is_waited_for() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    scene.converge(web("", ""));
    scene.inject(Rule::on("POST", "action=upgrade").then(Fault::LoseRequestInFlight(seconds(6))));
    let is_sent = |_: &Child| scene.wait_until("the request", || scene.count("POST", "action=upgrade") == 1);
    reverted(&scene, web(r#"greeting = "bad""#, ""), is_sent, Child::kill);
    assert_eq!(scene.runs(), ["install web", "upgrade web", "upgrade web"]);
}

#[test]
fn a_pod_that_never_started_does_not_block_the_next_apply() {
    let scene = Scene::new();
    scene.next_pods(PodFault::Unschedulable, 1);
    let apply = scene.begin(web("", ""));
    scene.until_it_says(&apply, "`operation_tolerations` may help");
    apply.kill();
    apply.wait();
    let tolerant = r#"operation_tolerations = [{operator = "Exists"}]; timeouts { create = "40s" }"#;
    scene.apply(web("", tolerant)).ok().says(&["Operation cancelled"]);

    scene.next_pods(PodFault::ImagePull, 1);
    scene.apply(web("replicas = 2", r#"timeouts { update = "10s" }"#)).fails_with(&["cannot start: ImagePullBackOff"]);
    scene.controls().start_stuck_pods();
    scene.wait_idle();
    assert_eq!(scene.runs(), ["install web"]);
}

#[test]
fn a_deleted_record_is_put_back_after_an_interrupt() {
    let scene = Scene::new();
    scene.apply(web(r#"hooks = {post-install = {outcome = "fail"}}"#, "")).fails_with(&["untaint"]);
    scene.tf.run(&["untaint", WEB]).ok();
    scene.inject(Rule::on("POST", "action=install").then(Fault::TooManyRequests { retry_after: 600 }));
    let apply = scene.begin(web("", ""));
    scene.until_it_says(&apply, "HTTP 429");
    assert_eq!(scene.statuses("web"), [""; 0]);
    apply.interrupt();
    apply.wait().fails_with(&["Interrupted"]);
    assert_eq!(scene.statuses("web"), ["failed"]);
}

#[test]
fn atomic_says_so_when_an_interrupt_keeps_it_from_undoing() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.converge(web("", "atomic = true"));
    let apply = scene.begin(web(r#"hooks = {post-upgrade = {hold = "gate", outcome = "fail"}}"#, "atomic = true"));
    scene.until_status("web", "pending-upgrade");
    apply.interrupt();
    let says_helm_runs = apply.wait().fails_with(&["Rollback failed"]).flat().contains("Helm has not been stopped");
    assert_eq!(says_helm_runs, !is_local());
    scene.plan(web("", "atomic = true")).changed();
}

#[test]
fn helm_is_not_started_without_time_to_succeed() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.converge(web("", ""));
    let config = |timeout: &str| web("replicas = 2", &format!("timeouts {{ update = {timeout:?} }}"));
    scene.tf.write(config("20s")).run(&["plan", "-out=plan"]).ok();
    scene.set_agent(CLUSTER, Agent::Absent);
    let apply = scene.logged(&["apply", "plan"]);
    scene.until_it_says(&apply, "failed to find Session");
    scene.controls().after(seconds(16), |controls| controls.set_agent(CLUSTER, Agent::Ready));
    apply.wait().fails_with(&["Timed out", "`timeouts.update`"]);
    assert_eq!(scene.runs(), ["install web"]);

    scene.converge(config("3h"));
    assert!(scene.helm_runs().last().unwrap().args.contains(&"--timeout=55m0s".to_owned()));
}

#[test]
fn a_phrase_in_a_hooks_output_does_not_run_helm_again() {
    let scene = Scene::new();
    let hook = r#"hooks = {pre-install = {outcome = "fail", log = "migration failed: context canceled"}}"#;
    scene.apply(web(hook, "")).fails_with(&["Helm failed", "web-pre-install"]);
    let race = "another operation (install/upgrade/rollback) is in progress";
    scene.apply(app("other", &format!("values = \"fail: {race}\""))).fails_with(&["Helm failed"]);
    assert_eq!(scene.runs().iter().filter(|run| run.starts_with("install")).count(), 2);
}

#[test]
fn a_time_out_before_helms_says_what_helm_waits_for_and_keeps_track() {
    let scene = Scene::new();
    // Helm's own clock starts only when the pod runs it.
    scene.set_operation_time(seconds(7));
    let short = r#"timeouts { create = "20s" }"#;
    let hooked = app("hooked", &format!("values = \"hooks: {{pre-install: {{hold: gate}}}}\"; {short}"));
    scene.apply(web("deployment = true, ready = false", short) + &hooked).fails_with(&[
        "Helm is waiting for the hook Job hooked-pre-install",
        "Deployment shop/web",
        "`timeouts.create`",
    ]);
    assert!(scene.tf.is_tainted(WEB) && scene.tf.is_tainted("rancherapps_app.hooked"));
}

#[test]
fn a_failed_update_shows_in_the_state_without_a_refresh() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.converge(web("", ""));
    scene.apply(web(r#"hooks = {pre-upgrade = {outcome = "fail"}}"#, "")).fails_with(&["Helm failed"]);
    assert_eq!((&scene.state(WEB)["status"], &scene.state(WEB)["revision"]), (&"failed".into(), &2.into()));
    scene.tf.write(web("", "")).run(&["plan", "-detailed-exitcode", "-refresh=false"]).changed();
}

#[test]
fn the_end_of_an_operation_is_seen_behind_a_stalled_watch() {
    let scene = Scene::new();
    scene.set_operation_time(seconds(6));
    scene.inject(Rule::on("GET", "watch=true").times(100).then(Fault::StallWatch));
    scene.apply(web("", "")).ok();
    assert!(scene.count("GET", "helm-operation-") <= 6, "{:#?}", scene.requests());
}

on_local_helms!(
    atomic_says_so_when_an_interrupt_keeps_it_from_undoing,
    a_failed_update_shows_in_the_state_without_a_refresh
);
