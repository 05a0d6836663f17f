//! Ctrl-C, a cancelled job and `kill -9`: nothing is lost, and the next apply needs no manual step.

use sandbox::{Agent, CLUSTER, Child, Cli, Fault, Rule, Version};

use crate::scene::*;

fn interrupted(cli: Cli, signal: fn(&Child)) {
    let scene = Scene::on(Version::V2_15, cli);
    scene.add_cluster("c-late", "late");
    scene.set_agent("c-late", Agent::Hung);
    let held = web(r#"hooks = {pre-install = {hold = "gate"}}"#, "");
    let config = held + &app("done", "") + &app("late", r#"cluster_id = "c-late""#);
    let apply = scene.begin(&config);
    scene.until_it_says(&apply, "install of web: Helm is running");
    scene.until_it_says(&apply, "rancherapps_app.done: Creation complete");
    signal(&apply);
    // Neither wait could end by itself.
    apply.wait().fails_with(&[
        "Interrupted",
        "for the install of web",
        "the next apply has taken the release into the state",
    ]);
    assert_eq!(scene.tf.attributes(WEB), None);
    assert_eq!(scene.state("rancherapps_app.done")["status"], "deployed");

    scene.set_agent("c-late", Agent::Ready);
    let apply = scene.begin(&config);
    scene.until_it_says(&apply, "the earlier operation");
    scene.release_hold("gate");
    apply.wait().ok().says(&["Release taken into the state"]);
    assert_eq!(scene.runs().iter().filter(|run| run.ends_with(" web")).count(), 1);
    scene.tf.destroy().ok();
    assert_eq!(scene.release("shop", "web"), None);
}

#[test]
fn ctrl_c_under_tofu() {
    interrupted(Cli::Tofu, Child::interrupt);
}

#[test]
fn sigterm_under_terraform() {
    interrupted(Cli::Terraform, Child::terminate);
}

#[test]
fn a_copy_that_is_interrupted_after_its_last_write_holds_nothing() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let (other, before) = (scene.workspace(Cli::Tofu, PROVIDER), scene.requests().len());
    scene.inject(Rule::on("PATCH", "marks.v1.web").times(1).then(Fault::LoseReply));
    // The second is the write that takes the id off again.
    scene.inject(Rule::on("PATCH", "marks.v1.web").times(2).then(Fault::Hang));
    let apply = other.write(web("", "")).spawn(&["apply", "-auto-approve"]);
    let writes = || scene.requests()[before..].iter().filter(|request| request.is("PATCH", "marks.v1.web")).count();
    scene.wait_until("the second try of the write", || writes() == 2);
    apply.interrupt();
    apply.wait().fails_with(&["Interrupted"]);

    scene.tf.destroy().ok();
    assert_eq!(scene.release("shop", "web"), None);
}

#[test]
fn a_catalog_whose_id_cannot_be_taken_back_stays_in_the_state() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.inject(Rule::on("PATCH", "clusterrepos/own").times(1).then(Fault::LoseReply));
    scene.inject(Rule::on("PATCH", "clusterrepos/own").times(usize::MAX).then(Fault::Hang));
    let apply = scene.begin(catalog_at("own", &scene.repo("stable").url(), ""));
    scene.wait_until("the second try of the write", || scene.count("PATCH", "clusterrepos/own") == 2);
    apply.interrupt();
    apply.wait().fails_with(&["Interrupted"]);

    scene.clear_faults();
    scene.tf.destroy().ok();
    assert_eq!(scene.kube().get(&format!("{REPOS}/own")), None);
}

#[test]
fn an_import_asks_again_when_a_request_hangs() {
    let scene = Scene::new();
    assert!(scene.by_hand("web", "1.0.0", &[]));
    scene.inject(Rule::on("GET", "shop/secrets").then(Fault::Hang));
    let id = format!("{}.shop/web", sandbox::CLUSTER);
    scene.tf.write(provider(r#"timeout = "20s""#) + &web("", "")).run(&["import", WEB, &id]).ok();
}

/// Kills the CLI at several points of a create, an update and a destroy. `cargo chaos` covers the points between.
#[test]
fn kill_9_at_several_points() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    let config = |replicas: usize| web(&format!("replicas = {replicas}"), "");
    let cut = |hcl: String, after: usize| {
        let before = scene.requests().len();
        let child = scene.tf.write(&hcl).spawn(&["apply", "-auto-approve"]);
        // Counted from the look at earlier operations, before which nothing is written.
        let sent = || scene.requests().split_off(before).iter().skip_while(|r| !r.is("GET", "/operations")).count();
        scene.wait_until("the moment", || sent() > after || !child.is_running());
        child.kill();
        child.wait();
        // Killed after the create had returned but before the state was saved, it leaves a holder that does not exist.
        if scene.tf.apply().ok().text.contains("Release is shared") {
            scene.apply(hcl.replacen('{', "{\nadopt_existing = true", 1)).ok();
            scene.tf.plan().unchanged().never_says(&["Warning"]);
        }
    };
    for after in [0, 2, 4, 5, 7, 10] {
        let runs = scene.runs().len();
        cut(config(1), after);
        cut(config(2), after);
        assert_eq!(
            (scene.statuses("web"), &scene.values("web")["replicas"]),
            (vec!["superseded".into(), "deployed".into()], &2.into())
        );
        cut(provider(""), after);
        scene.wait_idle();
        assert_eq!(scene.runs()[runs..], ["install web", "upgrade web", "uninstall web"], "after request {after}");
    }
}

#[test]
fn kill_9_in_a_destroy_and_then_an_apply() {
    let scene = Scene::new();
    let config = web(r#"hooks = {pre-delete = {hold = "gate"}}"#, "");
    scene.converge(&config);
    let destroy = scene.tf.spawn(&["destroy", "-auto-approve"]);
    scene.wait_until("the hook", || scene.kube().get("/apis/batch/v1/namespaces/shop/jobs/web-pre-delete").is_some());
    destroy.kill();
    destroy.wait();
    scene.release_hold("gate");
    scene.wait_idle();
    scene.converge(&config);
    assert_eq!(scene.runs(), ["install web", "uninstall web", "install web"]);
}

#[test]
fn the_provider_ends_when_the_cli_is_killed() {
    let scene = Scene::new();
    scene.set_agent(CLUSTER, Agent::Absent);
    let apply = scene.begin(web("", ""));
    scene.until_it_says(&apply, "waiting for the agent");
    let asked = scene.requests().len();
    scene.wait_until("the provider to ask again", || scene.requests().len() > asked);
    apply.kill_cli_only();
    // A live provider asks about once a second.
    scene.wait_until("the requests to stop", || scene.requests().last().unwrap().at.elapsed() > seconds(4));
}

on_local_helms!(
    a_copy_that_is_interrupted_after_its_last_write_holds_nothing,
    the_provider_ends_when_the_cli_is_killed
);
