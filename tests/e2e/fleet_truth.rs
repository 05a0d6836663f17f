//! After a successful Fleet apply, every selected cluster runs exactly the configuration.

use sandbox::{Agent, CLUSTER, Chart, Cli, Fault, Fleet, FleetStep, FleetVersion, Rule, Token, Version};
use serde_json::{Value, json};

use crate::fleet::{APP, SITE, WORKSPACE, config_map, fleet_app, helm_op, secret_names};
use crate::scene::*;

pub const STAGING: &str = r#"targets = [{cluster_id = "c-m-sandbox1"}]"#;
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";

pub fn one_cluster(version: FleetVersion) -> (Scene, Fleet) {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let fleet = scene.start_fleet_at(version);
    (scene, fleet)
}

/// A Fleet app on the cluster that every sandbox has.
pub fn staged(scene: &Scene, values: &str, body: &str) -> String {
    fleet_app(scene, values, &format!("{STAGING}; {body}"))
}

pub fn site(url: &str, body: &str) -> String {
    block("fleet_repo", "site", &[("name", "site"), ("git_repo", url)], &format!("{STAGING}; paths = [\"a\"]; {body}"))
}

fn live_greeting(scene: &Scene) -> Value {
    let object = scene.kube().get("/api/v1/namespaces/default/configmaps/web").unwrap();
    serde_json::from_str::<Value>(object["data"]["values"].as_str().unwrap()).unwrap()["greeting"].take()
}

pub fn until_bundle_says(scene: &Scene, name: &str, phrase: &str) {
    let bundle = || scene.kube().get(&format!("{WORKSPACE}/bundles/{name}")).unwrap_or_default();
    scene.wait_until(phrase, || bundle()["status"].to_string().contains(phrase));
}

#[test]
fn removed_values_are_gone_and_a_closed_schema_gets_a_cure() {
    for version in [FleetVersion::V0_13, FleetVersion::V0_16] {
        let (scene, _fleet) = one_cluster(version);
        scene.apply(staged(&scene, r#"greeting = "one""#, "")).ok();
        scene.converge(staged(&scene, "", ""));
        assert_eq!(live_greeting(&scene), "hello");

        let schema = r#"{"additionalProperties": false, "properties": {"greeting": {}, "replicas": {}, "image": {}}}"#;
        scene.repo("stable").publish(Chart::new("web", "1.2.0").file("values.schema.json", schema));
        let closed = |values: &str| staged(&scene, values, r#"chart_version = "1.2.0""#);
        scene.apply(closed(r#"greeting = "two""#)).ok();
        scene.apply(closed("")).fails_with(&["Old values are still in use", "even if only to its default"]);
        scene.converge(closed("replicas = 1"));
        assert_eq!(live_greeting(&scene), "hello");
    }
}

#[test]
fn values_that_something_else_removed_or_left_are_dropped_too() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    assert!(scene.by_hand("web", "1.0.0", &["-n", "default", "--set", "greeting=theirs"]));
    scene.converge(staged(&scene, "", "adopt_existing = true"));
    assert_eq!(live_greeting(&scene), "hello");

    for (runs, values) in [(2, json!({"global": null, "greeting": "edited"})), (3, Value::Null)] {
        scene.kube().patch(&format!("{WORKSPACE}/helmops/web"), json!({"spec": {"helm": {"values": values}}}));
        scene.wait_until("Helm", || fleet.helm_runs(CLUSTER, "web") == runs);
    }
    assert_eq!(live_greeting(&scene), "edited");
    scene.tf.apply().ok().says(&["Clusters do not run the configuration", "values that were removed"]);
    assert_eq!(live_greeting(&scene), "hello");
    scene.tf.plan().unchanged();
}

#[test]
fn values_that_a_commit_removes_fail_the_apply_until_it_has_one() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    let git = scene.git_repo("site");
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: '{{ .Values.a }}'}";
    let chart = [("a/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("a/templates/a.yaml", template)];
    git.commit_files(&chart, "v0");
    for (tag, options) in [("v1", "helm: {values: {a: old}}"), ("v2", "{}"), ("v3", "helm: {values: {global: {}}}")] {
        git.commit_files(&[("a/fleet.yaml", options)], tag);
    }
    let at = |tag: &str| site(&git.url(), &format!("git_revision = {tag:?}"));
    scene.apply(at("v1")).ok();
    scene.apply(at("v2")).fails_with(&["Old values are still in use", "site-a", "fleet.yaml"]);
    scene.tf.plan().changed();
    scene.converge(at("v3"));
    assert_eq!(scene.kube().get("/api/v1/namespaces/default/configmaps/a").unwrap()["data"]["a"], "");

    scene.apply(at("v1")).ok();
    scene.kube().patch(&format!("{WORKSPACE}/gitrepos/site"), json!({"spec": {"revision": "v2"}}));
    let bundle = || scene.kube().get(&format!("{WORKSPACE}/bundles/site-a")).unwrap();
    scene.wait_until("Fleet to go first", || bundle()["spec"]["helm"]["values"].is_null());
    scene.apply(at("v2")).fails_with(&["Old values are still in use"]);
}

#[test]
fn a_commit_without_a_folder_keeps_its_claim_unless_deleting_is_allowed() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    scene.bind_all_claims();
    let git = scene.git_repo("site");
    let claim = |name: &str| {
        let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        format!("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\nspec: {spec}\n")
    };
    let is_there = |name: &str| {
        let found = scene.kube().get(&format!("/api/v1/namespaces/default/persistentvolumeclaims/{name}"));
        found.is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null())
    };
    git.commit_files(&[("a/claim.yaml", &claim("a"))], "without");
    git.commit_files(&[("b/claim.yaml", &claim("b"))], "with");
    let at = |tag: &str, body: &str| {
        site(&git.url(), &format!("git_revision = {tag:?}; {body}")).replace(r#"["a"]"#, r#"["a", "b"]"#)
    };
    scene.apply(at("with", "")).ok();
    scene.apply(at("without", "")).ok().says(&["PersistentVolumeClaim default/b"]);
    scene.apply(at("without", r#"deletion_policy = "delete""#)).ok();
    scene.tf.destroy().ok();
    assert_eq!([is_there("a"), is_there("b")], [false, true]);
}

#[test]
fn an_upgrade_by_hand_is_a_change_in_the_plan() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    scene.apply(staged(&scene, "", "")).ok();
    assert!(scene.by_hand("web", "1.0.0", &["-n", "default", "--set", "greeting=theirs"]));
    until_bundle_says(&scene, "web", "modified");
    scene.converge(staged(&scene, "", "")).says(&["without Fleet"]);
    assert_eq!(live_greeting(&scene), "hello");
}

#[test]
fn a_job_is_waited_for_and_one_that_fails_fails_the_apply_with_its_log() {
    let scene = Scene::with_pods(Version::V2_15);
    let _fleet = scene.start_fleet();
    let with_job = |job: &str| staged(&scene, &format!("job = {{{job}}}"), r#"chart_name = "workload""#);
    let apply = scene.begin(with_job(r#"image = "sandbox/crash", hold = "job", log = "no database""#));
    scene.until_it_says(&apply, "waiting for its objects to be ready: Job default/web-job");
    scene.release_hold("job");
    apply.wait().fails_with(&["Rollout failed", "Job default/web-job", "no database", "delete the Job"]);

    scene.kube().delete("/apis/batch/v1/namespaces/default/jobs/web-job?propagationPolicy=Background");
    let unchanged = with_job(r#"image = "sandbox/crash", hold = "job", log = "no database""#);
    scene.apply(unchanged).fails_with(&["Rollout failed", "no database"]);

    let mended = with_job(r#"image = "sandbox/exit""#);
    scene.apply(&mended).fails_with(&["field is immutable", "delete it on each cluster"]);
    scene.kube().delete("/apis/batch/v1/namespaces/default/jobs/web-job?propagationPolicy=Background");
    scene.converge(&mended);

    let missing =
        staged(&scene, r#"image = "sandbox/missing""#, "chart_name = \"workload\"; timeouts {; update = \"20s\"; }");
    scene.apply(missing).fails_with(&["Timed out", "container app", "sandbox/missing"]);
}

#[test]
fn new_credentials_are_proved_before_the_old_ones_go() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    let config = |password: &str, version: u8, body: &str| {
        staged(
            &scene,
            "",
            &format!("username = \"robot\"; password_wo = {password:?}; credentials_wo_version = {version}; {body}"),
        )
    };
    scene.repo("stable").require_auth("robot", "right-password");
    scene.apply(config("right-password", 1, "")).ok();
    let working = secret_names(&scene);
    let secret =
        scene.kube().get(&format!("/api/v1/namespaces/fleet-default/secrets/{}", working[0].as_str().unwrap()));
    assert_eq!(secret.unwrap()["metadata"]["labels"]["resources.cattle.io/backup"], "true");

    scene
        .apply(config("wrong-password", 2, ""))
        .fails_with(&["Fleet's credentials refused", "Earlier credentials restored"]);
    assert_eq!((&secret_names(&scene), &helm_op(&scene).unwrap()["spec"]["helmSecretName"]), (&working, &working[0]));

    scene.repo("stable").require_auth("robot", "next-password");
    scene.apply(config("next-password", 3, "wait = false")).ok();
    assert_eq!(secret_names(&scene).len(), 2);
    scene.apply(config("wrong-password", 4, "")).fails_with(&["Fleet's credentials refused"]);
    assert!(secret_names(&scene).contains(&working[0]));
    scene.converge(config("next-password", 3, ""));
    assert_eq!(secret_names(&scene), [helm_op(&scene).unwrap()["spec"]["helmSecretName"].clone()]);
}

#[test]
fn adopting_a_release_keeps_a_claim_that_the_new_values_drop() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    scene.bind_all_claims();
    let archive = scene.repo("stable").archive("store", "1.0.0");
    assert!(scene.helm(&["install", "web", archive.to_str().unwrap(), "-n", "default"]).success);
    let claim = || scene.kube().get("/api/v1/namespaces/default/persistentvolumeclaims/web-data");
    scene.wait_until("a bound claim", || claim().unwrap()["status"]["phase"] == "Bound");
    scene.apply(staged(&scene, "persistence = false", r#"chart_name = "store"; adopt_existing = true"#)).ok();
    assert!(claim().unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn an_update_gets_past_a_hand_edit_and_keeps_a_claim_that_it_drops() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    scene.bind_all_claims();
    let store = |values: &str| staged(&scene, values, r#"chart_name = "store"; timeouts {; update = "60s"; }"#);
    let claim = || {
        scene
            .kube()
            .get("/api/v1/namespaces/default/persistentvolumeclaims/web-data")
            .map(|it| it["metadata"]["uid"].clone())
    };
    scene.apply(store(r#"label = "one""#)).ok();
    let uid = claim();
    scene.kube().patch(&format!("{DEPLOYMENT}?fieldManager=kubectl"), json!({"spec": {"replicas": 3}}));
    until_bundle_says(&scene, "web", "modified");
    scene.converge(store(r#"label = "two""#)).never_says(&["Warning"]);
    assert_eq!(scene.kube().get(DEPLOYMENT).unwrap()["spec"]["replicas"], 1);

    scene.apply(store("persistence = false")).ok().says(&["kubectl delete", "web-data"]);
    assert!(uid.is_some() && claim() == uid && scene.kube().get("/api/v1/namespaces/default/secrets/web").is_some());
}

#[test]
fn an_edit_that_fleet_does_not_report_is_found_when_the_rollout_stalls() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    let config = |replicas: u8| {
        staged(&scene, &format!("deployment = true, replicas = {replicas}"), "timeouts {; update = \"60s\"; }")
    };
    scene.apply(config(1)).ok();
    for replicas in [3, 1] {
        scene.kube().patch(&format!("{DEPLOYMENT}?fieldManager=kubectl"), json!({"spec": {"replicas": replicas}}));
    }
    scene.converge(config(2));
    assert_eq!(scene.kube().get(DEPLOYMENT).unwrap()["spec"]["replicas"], 2);
}

#[test]
fn a_token_without_rights_on_the_cluster_is_told_how_to_get_past_an_edit() {
    let (scene, _fleet) = one_cluster(FleetVersion::V0_16);
    scene.allow_members_in_fleet();
    let config = |greeting: &str| {
        staged(
            &scene,
            &format!("deployment = true, greeting = {greeting:?}"),
            "namespace = \"shop\"; timeouts {; update = \"90s\"; }",
        )
    };
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Member));
    scene.apply(config("one")).ok();
    let deployment = "/apis/apps/v1/namespaces/shop/deployments/web?fieldManager=kubectl";
    scene.kube().patch(deployment, json!({"spec": {"replicas": 3}}));
    until_bundle_says(&scene, "web", "modified");
    scene.apply(config("two")).fails_with(&["An edit blocks the rollout", "Deployment shop/web", "cluster owner"]);

    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Admin));
    scene.converge(config("two"));
    assert_eq!(scene.values("web")["greeting"], "two");
}

#[test]
fn what_has_vanished_is_a_change_and_comes_back() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    let git = scene.git_repo("site");
    git.commit_files(&[("a/app.yaml", &config_map("a"))], "v1");
    scene.apply(staged(&scene, "deployment = true", "") + &site(&git.url(), "")).ok();

    scene.kube().delete(DEPLOYMENT);
    until_bundle_says(&scene, "web", "missing");
    scene.tf.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    assert_eq!(scene.state(APP)["ready_clusters"], 0);
    scene.tf.apply().ok().says(&["Deployment default/web (missing)", "1 changed"]);
    assert!(scene.kube().get(DEPLOYMENT).is_some());

    for bundle in ["web", "site-a"] {
        scene.kube().delete(&format!("{WORKSPACE}/bundles/{bundle}"));
        scene.wait_until("the uninstall", || fleet.installed(CLUSTER, bundle).is_none());
    }
    scene.tf.apply().ok().says(&["These Bundles are gone", "2 changed"]);
    assert!(["web", "site-a"].iter().all(|bundle| scene.release("default", bundle).is_some()));
    scene.tf.plan().unchanged();
}

#[test]
fn commit_is_the_one_that_runs() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    let git = scene.git_repo("site");
    git.commit_files(&[("a/app.yaml", &config_map("one"))], "v1");
    scene.apply(site(&git.url(), "")).ok();

    fleet.hold(FleetStep::Poll);
    let pushed = git.commit_files(&[("a/app.yaml", &config_map("two"))], "v2");
    let apply = scene.begin(site(&git.url(), "keep_resources = true"));
    scene.until_it_says(&apply, "has yet to poll");
    fleet.release(FleetStep::Poll);
    apply.wait().ok();
    assert_eq!(scene.state(SITE)["commit"], pushed);

    git.commit_files(&[("a/fleet.yaml", "[")], "bad");
    let status = || scene.kube().get(&format!("{WORKSPACE}/gitrepos/site")).unwrap()["status"].take();
    scene.wait_until("the Job to fail", || status()["gitJobStatus"] == "Failed");
    scene.tf.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    assert_eq!(scene.state(SITE)["commit"], pushed);
}

#[test]
fn a_destroy_waits_for_the_connected_clusters_and_names_the_others() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    let _away = scene.add_separate_fleet_cluster("c-m-away", "away", "edge");
    scene.apply(fleet_app(&scene, "", r#"targets = [{cluster_id = "c-m-sandbox1"}, {cluster_id = "c-m-away"}]"#)).ok();
    scene.set_agent("c-m-away", Agent::Disconnected);
    fleet.set_online("c-m-away", false);

    fleet.hold(FleetStep::Uninstall);
    let destroy = scene.logged(&["destroy", "-auto-approve"]);
    scene.until_it_says(&destroy, "the release is still on c-m-sandbox1");
    fleet.release(FleetStep::Uninstall);
    destroy.wait().ok().says(&["Clusters may not have uninstalled yet", "their releases: c-m-away."]);
    assert_eq!(scene.kube().get("/api/v1/namespaces/default/configmaps/web"), None);
}

#[test]
fn a_destroy_waits_for_the_uninstall_although_the_reply_to_its_deletion_is_lost() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    let git = scene.git_repo("site");
    git.commit_files(&[("a/app.yaml", &config_map("one"))], "v1");
    scene.apply(site(&git.url(), "")).ok();

    fleet.hold(FleetStep::Deletion);
    fleet.hold(FleetStep::Uninstall);
    scene.inject(Rule::on("DELETE", "gitrepos/site").then(Fault::LoseReply));
    let destroy = scene.logged(&["destroy", "-auto-approve"]);
    scene.until_it_says(&destroy, "it is being deleted");
    fleet.release(FleetStep::Deletion);
    scene.until_it_says(&destroy, "the release is still on c-m-sandbox1");
    fleet.release(FleetStep::Uninstall);
    destroy.wait().ok();
    assert!(scene.release("default", "site-a").is_none());
}

#[test]
fn a_killed_update_stays_in_the_plan_until_the_clusters_run_it() {
    let (scene, fleet) = one_cluster(FleetVersion::V0_16);
    scene.apply(staged(&scene, r#"greeting = "one""#, "")).ok();
    let changed = staged(&scene, r#"greeting = "two""#, "");
    fleet.hold(FleetStep::Helm);
    let killed = scene.begin(&changed);
    scene.until_it_says(&killed, "has not applied this change");
    killed.kill();
    killed.wait();

    scene.plan(&changed).changed();
    let apply = scene.begin(&changed);
    scene.until_it_says(&apply, "has not applied this change");
    fleet.release(FleetStep::Helm);
    apply.wait().ok();
    assert_eq!(live_greeting(&scene), "two");
    scene.tf.plan().unchanged();
}
