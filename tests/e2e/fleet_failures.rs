//! Fleet's failures end the apply soon, and say why.

use sandbox::{Fault, FleetStep, FleetVersion, Rule};
use serde_json::json;

use crate::fleet::{WORKSPACE, config_map};
use crate::fleet_truth::{one_cluster, site, staged};
use crate::scene::*;

const PATIENT: &str = "timeouts {; create = \"60s\"; update = \"60s\"; }";

#[test]
fn a_job_that_failed_earlier_holds_nothing_up() {
    for version in [FleetVersion::V0_13, FleetVersion::V0_16] {
        let (scene, _fleet) = one_cluster(version);
        let git = scene.git_repo("site");
        git.commit_files(&[("a/app.yaml", &config_map("a"))], "v1");
        git.commit_files(&[("a/fleet.yaml", "[")], "bad");
        git.commit_files(&[("a/fleet.yaml", "{}")], "v2");
        let at = |url: &str, tag: &str| site(url, &format!("git_revision = {tag:?}; {PATIENT}"));
        scene.apply(at(&git.url(), "v1")).ok();
        scene.apply(at(&git.url().replace("site", "stie"), "v1")).fails_with(&["Fleet cannot find the source"]);
        scene.apply(at(&git.url(), "bad")).fails_with(&["Fleet cannot read the repository", "fleet.yaml"]);
        scene.converge(at(&git.url(), "v2"));
        assert_ne!(scene.kube().get("/apis/batch/v1/namespaces/fleet-default/jobs").unwrap()["items"], json!([]));
    }
}

#[test]
fn a_clone_that_met_an_outage_is_tried_again() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    let git = scene.git_repo("site");
    git.commit_files(&[("a/app.yaml", &config_map("a"))], "v1");
    fleet.hold(FleetStep::Job);
    let apply = scene.begin(site(&git.url(), PATIENT));
    scene.until_it_says(&apply, "Job is reading the repository");
    git.set_broken(true);
    fleet.release(FleetStep::Job);
    scene.until_it_says(&apply, "failed to clone repo");
    git.set_broken(false);
    apply.wait().ok();
}

#[test]
fn permanent_errors_fail_at_once_and_others_after_the_providers_timeout() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    let apply = |values: &str, body: &str| {
        scene.apply(provider(r#"timeout = "5s""#) + &staged(&scene, values, &format!("{body}; {PATIENT}")))
    };
    let https = format!("repo_url = {:?}", scene.repo("stable").https_url());
    apply("", &https).fails_with(&["Fleet does not trust the repository", "x509", "cacerts"]);
    apply("", "").ok();
    apply("", r#"extra_spec = "rolloutStrategy: {maxUnavailable: abc}""#)
        .fails_with(&["Fleet refused the settings", "abc"]);
    apply("deployment = true, replicas = -1", "").fails_with(&["Rollout failed", "must be greater than or equal to 0"]);
    apply("", r#"extra_spec = "helm: {valuesFrom: [{secretKeyRef: {name: absent}}]}""#).fails_with(&[
        "Rollout failed",
        "\"absent\" not found",
        "has stayed the same",
    ]);

    let restriction = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepoRestriction", "metadata": {"name": "only"},
        "allowedTargetNamespaces": ["shop"],
    });
    scene.kube().create(&format!("{WORKSPACE}/gitreporestrictions"), restriction);
    scene
        .apply(site(&scene.git_repo("site").url(), PATIENT))
        .fails_with(&["Fleet refused the settings", "empty targetNamespace"]);
}

#[test]
fn a_sync_waits_while_fleets_agent_is_down() {
    let scene = Scene::new();
    let agent = "/apis/apps/v1/namespaces/cattle-fleet-system/deployments/fleet-agent";
    scene.kube().patch(agent, json!({"spec": {"replicas": 0}}));
    let apply = scene.begin(sync("wait_fleet_agent = true"));
    scene.until_it_says(&apply, "fleet-agent has no ready pod");
    scene.kube().patch(agent, json!({"spec": {"replicas": 1}}));
    apply.wait().ok();
}

#[test]
fn a_status_that_changes_faster_than_a_write_is_prepared_does_not_block_it() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    scene.apply(staged(&scene, r#"greeting = "one""#, "")).ok();
    scene.inject(Rule::on("GET", "/bundles").times(usize::MAX).then(Fault::Delay(seconds(3))));
    let apply = scene.begin(staged(&scene, r#"greeting = "two""#, ""));
    let (path, mut count) = (format!("{WORKSPACE}/helmops/web"), 1);
    scene.wait_until("the new spec", || {
        count += 1;
        std::thread::sleep(seconds(1));
        let helm_op = scene.kube().patch(&format!("{path}/status"), json!({"status": {"readyClusters": count}}));
        helm_op["spec"]["helm"]["values"]["greeting"] == "two"
    });
    scene.clear_faults();
    apply.wait().ok();
}
