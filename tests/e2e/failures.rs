//! What cannot work fails fast, and the error names the cause and the fix.

use sandbox::{Agent, CLUSTER, Certificate, Chart, Cli, Fault, PodFault, Rule, Version};

use crate::scene::*;

/// Both clocks are at an hour, so a test that ends at all has failed on proof.
fn patient() -> String {
    provider(r#"timeout = "1h""#)
}

#[test]
fn a_bad_token_certificate_or_cluster_fails_within_seconds() {
    let scene = Scene::new();
    let fails = |body: &str, phrases: &[&str]| {
        let run = scene.apply(patient() + &app("web", body)).fails_with(phrases);
        assert!(run.elapsed < seconds(60), "{:?}", run.elapsed);
    };
    fails(r#"cluster_id = "c-m-nowhere""#, &["no cluster with the id \"c-m-nowhere\""]);
    for name in ["staging", "staging-prov"] {
        fails(&format!("cluster_id = {name:?}"), &[&format!("Use cluster_id = \"{CLUSTER}\"")]);
    }
    scene.tf.env("RANCHER_TOKEN_KEY", "token-wrong:not-the-secret");
    fails("", &["Token refused", "token_key"]);
    scene.set_certificate(Certificate::Untrusted);
    fails("", &["Certificate not trusted", "ca_certs"]);
    assert_eq!(scene.count("POST", ""), 0);
}

fn charts_that_cannot_be_had(version: Version) {
    let scene = Scene::on(version, Cli::Tofu);
    let (repo, rancher) = (scene.repo("stable"), version.tag());
    let before = repo.downloads();
    let two_typos = app("a", r#"chart_name = "wbe""#) + &app("b", r#"chart_version = "1.7""#);
    scene.apply(patient() + &two_typos).fails_with(&[
        "has no chart \"wbe\" in its freshly downloaded index. Similar names: web",
        "nothing that matches \"1.7\"",
        "2.0.0+up0.3.0, 1.1.0, 1.0.0",
    ]);
    assert_eq!(repo.downloads(), before + 1, "one forced refresh serves both");

    repo.publish(Chart::new("web", "5.0.0").annotate("catalog.cattle.io/rancher-version", "< 2.5.0-0"));
    scene
        .apply(patient() + &app("a", r#"chart_name = "future""#) + &app("b", r#"chart_version = "5.0.0""#))
        .fails_with(&[
            "needs Kubernetes >= 1.99.0-0, and the cluster runs v1.30.3",
            &format!("needs Rancher < 2.5.0-0, and the server runs {rancher}"),
        ]);
    assert_eq!(scene.count("POST", "action="), 0);

    // A version published since the last download is found, and one for another Rancher is passed over.
    repo.publish(Chart::new("web", "4.0.0"));
    scene.converge(app("web", r#"chart_version = ">= 4""#));
    assert_eq!(scene.release("shop", "web").unwrap().version, "4.0.0");
}

#[test]
fn mistyped_and_incompatible_charts_on_2_15() {
    charts_that_cannot_be_had(Version::V2_15);
}

#[test]
fn mistyped_and_incompatible_charts_on_2_6() {
    charts_that_cannot_be_had(Version::V2_6);
}

#[test]
fn time_outs_say_where_what_and_which_setting() {
    let scene = Scene::new();
    let absent = app("web", r#"repo_name = "absent""#);
    scene.apply(impatient() + &absent).fails_with(&[
        "for catalog absent",
        "rancherapps_catalog.NAME.name",
        "provider's `timeout`",
    ]);

    let short = r#"timeouts { create = "4s" }"#;
    scene.next_pods(PodFault::ImagePull, 1);
    scene.next_pods(PodFault::Unschedulable, 1);
    scene.apply(app("a", short) + &app("b", short)).fails_with(&[
        "ImagePullBackOff",
        "cannot be scheduled",
        "`timeouts.create`",
    ]);

    scene.set_agent(CLUSTER, Agent::Absent);
    scene
        .apply(app("web", short))
        .fails_with(&[&format!("Waited 4s for the agent of cluster {CLUSTER}"), "failed to find Session"]);
    scene.stop_server();
    scene.apply(impatient() + &app("web", "")).fails_with(&[
        "for the Rancher server",
        "api_url",
        "provider's `timeout`",
    ]);
    assert_eq!(scene.tf.state()["resources"], serde_json::json!([]));
}

#[test]
fn a_failed_create_taints_only_a_release_that_it_left() {
    let scene = Scene::new();
    scene.apply(web(r#"fail = "no such thing""#, "")).fails_with(&["Helm failed", "no such thing"]);
    assert_eq!(scene.tf.attributes(WEB), None);
    scene.apply(web(r#"hooks = {post-install = {outcome = "fail"}}"#, "")).fails_with(&["post-install", "untaint"]);
    assert!(scene.tf.is_tainted(WEB));
    scene.converge(web("", ""));
    assert_eq!(scene.runs(), ["install web", "install web", "uninstall web", "install web"]);
}

#[test]
fn a_failed_update_stays_in_the_plan() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    scene.converge(web("", ""));
    for broken in [r#"fail = "broken""#, r#"hooks = {pre-upgrade = {outcome = "fail"}}"#] {
        scene.apply(web(broken, "")).fails_with(&["UPGRADE FAILED"]);
        scene.tf.plan().changed();
        scene.tf.run(&["plan", "-detailed-exitcode", "-refresh=false"]).changed();
    }
    scene.converge(web("", ""));
    assert_eq!(scene.statuses("web"), ["superseded", "failed", "deployed"]);
}

#[test]
fn helms_time_ends_before_the_resources() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    let never_ready = web("deployment = true, ready = false", r#"timeouts { create = "10s" }"#);
    // Which time ends first depends on how soon Helm starts. Both errors name the object.
    scene.apply(never_ready).fails_with(&["Deployment shop/web: 0 of 1 replicas are available"]);
    scene.converge(web("", ""));
    let runs = scene.helm_runs();
    assert!(runs[0].args.contains(&"--timeout=7s".to_owned()), "{:?}", runs[0].args);
    assert!(runs.last().unwrap().args.contains(&"--timeout=10m0s".to_owned()));
}

#[test]
fn oversized_replies_are_refused() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let body = " ".repeat(33 << 20);
    scene.inject(Rule::on("GET", "/secrets").then(Fault::Reply { status: 200, content_type: String::new(), body }));
    scene.tf.plan().fails_with(&["larger than the limit of 32 MiB"]);
    assert_eq!(scene.state(WEB)["revision"], 1);
}

on_local_helms!(a_failed_create_taints_only_a_release_that_it_left, a_failed_update_stays_in_the_plan);
