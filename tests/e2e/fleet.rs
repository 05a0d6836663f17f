//! The Fleet resources, judged by what the stand-in's agents really have.

use sandbox::{Cli, Fault, Fleet, FleetStep, Rule, Version};
use serde_json::{Value, json};

use crate::manifests::manifest;
use crate::scene::*;

pub const APP: &str = "rancherapps_fleet_app.web";
pub const SITE: &str = "rancherapps_fleet_repo.site";
pub const WORKSPACE: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default";
pub const EDGE: &str = "c-m-edge";
pub const PROD: &str = "c-m-prod";
pub const BOTH: &str = r#"targets = [{cluster_id = "c-m-edge"}, {cluster_labels = {env = "prod"}}]"#;

pub fn two_clusters(version: Version, cli: Cli) -> Scene {
    let scene = Scene::bare(version, cli);
    scene.add_fleet_cluster(EDGE, "edge", "dev");
    scene.add_fleet_cluster(PROD, "prod", "prod");
    scene
}

/// The chart `web` with these values, given as the members of an HCL object.
pub fn fleet_app(scene: &Scene, values: &str, body: &str) -> String {
    let url = scene.repo("stable").url();
    let defaults = [("name", "web"), ("repo_url", &url), ("chart_name", "web"), ("chart_version", "1.0.0")];
    block("fleet_app", "web", &defaults, &format!("values = yamlencode({{{values}}}); {body}"))
}

fn greeting(fleet: &Fleet, cluster: &str) -> Value {
    fleet.installed(cluster, "web").map_or(Value::Null, |release| release.values["greeting"].clone())
}

pub fn helm_op(scene: &Scene) -> Option<Value> {
    scene.kube().get(&format!("{WORKSPACE}/helmops/web"))
}

pub fn config_map(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string()
}

pub fn secret_names(scene: &Scene) -> Vec<Value> {
    let secrets = scene.kube().get("/api/v1/namespaces/fleet-default/secrets").unwrap();
    secrets["items"].as_array().unwrap().iter().map(|secret| secret["metadata"]["name"].clone()).collect()
}

#[test]
fn an_app_waits_for_fleet_for_a_new_cluster_and_for_each_step_that_looks_ready() {
    let scene = two_clusters(Version::V2_15, Cli::Tofu);
    scene.add_unbuilt_cluster("c-m-new", "new");
    let targets = r#"targets = [{cluster_id = "c-m-new"}, {cluster_labels = {env = "prod"}}]"#;
    let apply = scene.begin(fleet_app(&scene, r#"greeting = "$${HOME}""#, targets));
    scene.until_it_says(&apply, "waiting for Fleet to be installed");
    let fleet = scene.start_fleet();
    scene.until_it_says(&apply, "have not joined Fleet");
    scene.finish_cluster("c-m-new");
    apply.wait().ok();
    assert_eq!([greeting(&fleet, "c-m-new"), greeting(&fleet, PROD)], ["${HOME}", "${HOME}"]);
    let state = scene.state(APP);
    assert_eq!(
        json!([state["ready_clusters"], state["desired_clusters"], state["resolved_version"]]),
        json!([2, 2, "1.0.0"])
    );

    let steps = [
        (FleetStep::Source, "has not passed this change on"),
        (FleetStep::Rollout, "hash mismatch"),
        (FleetStep::Helm, "has not applied this change"),
    ];
    steps.iter().for_each(|(step, _)| fleet.hold(*step));
    scene.inject(Rule::on("PUT", "/helmops/").then(Fault::LoseReply));
    let apply = scene.begin(fleet_app(&scene, r#"greeting = "two""#, targets));
    for (step, phrase) in steps {
        scene.until_it_says(&apply, phrase);
        fleet.release(step);
    }
    apply.wait().ok();
    assert_eq!((greeting(&fleet, PROD), fleet.helm_runs(PROD, "web")), (json!("two"), 2));

    let removal = "Removed: new-prov (c-m-new). Fleet uninstalls there.";
    scene.apply(fleet_app(&scene, r#"greeting = "two""#, BOTH)).ok().says(&["Added: edge (c-m-edge).", removal]);
    assert_eq!((greeting(&fleet, EDGE), fleet.helm_runs(PROD, "web")), (json!("two"), 2));
    scene.tf.plan().unchanged();

    fleet.hold(FleetStep::Deletion);
    let destroy = scene.logged(&["destroy", "-auto-approve"]);
    scene.until_it_says(&destroy, "a Bundle is still there");
    fleet.release(FleetStep::Deletion);
    destroy.wait().ok();
    assert_eq!(scene.release("default", "web"), None);
}

#[test]
fn a_failed_rollout_is_never_tainted_and_going_back_runs_helm() {
    let scene = two_clusters(Version::V2_15, Cli::Terraform);
    let fleet = scene.start_fleet();
    let apply = |values: &str, body: &str| scene.apply(fleet_app(&scene, values, &format!("{BOTH}; {body}")));
    apply("", r#"chart_name = "wab""#).fails_with(&["Fleet cannot find the source", "no chart name found"]);
    scene.wait_until("the refused HelmOp to go", || helm_op(&scene).is_none());
    apply("", r#"extra_spec = "pausd: true""#).fails_with(&["Fleet refused the settings", "pausd"]);
    scene.apply(fleet_app(&scene, "", r#"targets = [{cluster_id = "local"}]"#)).fails_with(&["workspace fleet-local"]);

    let failing = |event: &str| format!(r#"greeting = "bad", hooks = {{{event} = {{outcome = "fail"}}}}"#);
    apply(&failing("post-install"), "").fails_with(&["Rollout failed", "failed post-install", "not in the state yet"]);
    let uid = helm_op(&scene).unwrap()["metadata"]["uid"].clone();
    assert_eq!(scene.tf.attributes(APP), None);
    apply(r#"greeting = "good""#, "").ok();
    assert_eq!(helm_op(&scene).unwrap()["metadata"]["uid"], uid);

    apply(&failing("post-upgrade"), "").fails_with(&["Rollout failed", "post-upgrade hooks failed"]);
    assert!(!scene.tf.is_tainted(APP));
    scene.tf.plan().changed().never_says(&["replace"]);
    assert_eq!(greeting(&fleet, PROD), "bad");
    apply(r#"greeting = "good""#, "").ok();
    assert_eq!([greeting(&fleet, EDGE), greeting(&fleet, PROD)], ["good", "good"]);
    scene.tf.plan().unchanged();
}

#[test]
fn a_time_out_names_every_lagging_cluster_by_cause_and_a_late_success_ends_the_change() {
    let scene = two_clusters(Version::V2_15, Cli::Tofu);
    let fleet = scene.start_fleet();
    let shops: Vec<_> = (10..22).map(|number| format!("shop{number}")).collect();
    shops.iter().for_each(|shop| scene.add_fleet_cluster(&format!("c-m-{shop}"), shop, "prod"));
    scene.apply(fleet_app(&scene, "", &format!("{BOTH}; min_clusters = 14"))).ok();

    shops.iter().for_each(|shop| fleet.set_online(&format!("c-m-{shop}"), false));
    let change = |body: &str| fleet_app(&scene, r#"greeting = "two""#, &format!("{BOTH}; {body}"));
    scene.apply(change("wait = false")).ok();
    scene.wait_until("prod", || {
        helm_op(&scene).unwrap()["status"]["summary"]["waitApplied"] == 12 && greeting(&fleet, PROD) == "two"
    });

    let offline = shops.iter().map(|shop| format!("{shop}-prov")).collect::<Vec<_>>().join(", ");
    let impatient = change("timeouts {; update = \"10s\"; }");
    scene.begin(&impatient).wait().fails_with(&[
        "Timed out",
        "2 of 14 clusters are ready",
        &format!("- {offline}: Its Fleet agent has not"),
    ]);
    assert_eq!(fleet.helm_runs(PROD, "web"), 2, "only waiting again must not run Helm");

    let apply = scene.begin(change(r#"extra_spec = "helm: {force: true}""#));
    scene.until_it_says(&apply, "2 of 14 clusters are ready");
    apply.interrupt();
    apply.wait().fails_with(&["Interrupted"]);
    shops.iter().for_each(|shop| fleet.set_online(&format!("c-m-{shop}"), true));
    let bundle = || scene.kube().get(&format!("{WORKSPACE}/bundles/web")).unwrap();
    scene.wait_until("the rollout", || bundle()["status"]["summary"]["ready"] == 14);
    scene.plan(change(r#"extra_spec = "helm: {force: true}"; wait = false"#)).unchanged();
}

#[test]
fn a_repo_waits_for_its_job_and_commit_on_an_older_fleet() {
    let scene = two_clusters(Version::V2_9, Cli::Tofu);
    let (fleet, git) = (scene.start_fleet(), scene.git_repo("site"));
    let first = git.commit_files(&[("a/app.yaml", &config_map("one")), ("b/app.yaml", &config_map("other"))], "v1");
    let second = git.commit_files(&[("a/app.yaml", &config_map("two"))], "v2");
    git.require_auth("robot", "right-password");
    let site = |password: &str, body: &str| {
        let login = format!("username = \"robot\"; password_wo = {password:?}");
        block("fleet_repo", "site", &[("name", "site"), ("git_repo", &git.url())], &format!("{BOTH}; {login}; {body}"))
    };
    let running = |bundle| fleet.installed(PROD, bundle).map(|release| release.objects[0]["metadata"]["name"].clone());

    scene
        .apply(site("wrong-password", "") + &fleet_app(&scene, "", BOTH))
        .fails_with(&["Fleet's credentials refused", "Fleet has no HelmOps"])
        .never_says(&["wrong-password"]);
    assert_eq!(secret_names(&scene).len(), 0);
    scene.converge(site("right-password", r#"git_revision = "v1"; paths = ["a", "b"]"#));
    assert_eq!((running("site-b"), &scene.state(SITE)["commit"]), (Some(json!("other")), &json!(first)));
    assert!(!scene.tf.state().to_string().contains("right-password"));

    let steps = [
        (FleetStep::Job, "Job is reading the repository"),
        (FleetStep::Helm, "0 of 2 clusters are ready"),
        (FleetStep::Poll, "still names the previous commit"),
    ];
    steps.iter().for_each(|(step, _)| fleet.hold(*step));
    let apply = scene.begin(site("right-password", r#"git_revision = "v2"; paths = ["a"]"#));
    for (step, phrase) in steps {
        scene.until_it_says(&apply, phrase);
        fleet.release(step);
    }
    apply.wait().ok().says(&["Paths are removed", "no longer lists \"b\"", "uninstalls there"]);
    assert_eq!((running("site-a"), scene.release("default", "site-b")), (Some(json!("two")), None));
    assert_eq!(scene.state(SITE)["commit"], second);

    // The old password is revoked, and a poll with it fails, after the provider has looked and before it has written.
    let rotated = |body| site("next-password", &format!("credentials_wo_version = 2; {body}"));
    let writes = scene.count("PUT", "/gitrepos/site");
    scene.inject(Rule::on("PUT", "/gitrepos/site").times(usize::MAX).then(Fault::TooManyRequests { retry_after: 1 }));
    let apply = scene.begin(rotated(r#"git_revision = "v2"; paths = ["a"]"#));
    scene.wait_until("the write", || scene.count("PUT", "/gitrepos/site") > writes);
    git.require_auth("robot", "next-password");
    let status = || scene.kube().get(&format!("{WORKSPACE}/gitrepos/site")).unwrap()["status"].to_string();
    scene.wait_until("the failed poll", || status().contains("authentication required"));
    fleet.hold(FleetStep::Poll);
    scene.clear_faults();
    scene.until_it_says(&apply, "It reports: authentication required");
    fleet.release(FleetStep::Poll);
    apply.wait().ok();
    assert_eq!(secret_names(&scene).len(), 1);
    scene.apply(rotated(r#"git_branch = "nope"; paths = ["a"]"#)).fails_with(&["commit not found for branch: nope"]);
    scene.tf.destroy().ok();
    assert_eq!((scene.kube().get(&format!("{WORKSPACE}/gitrepos/site")), secret_names(&scene).len()), (None, 0));
}

#[test]
fn a_repo_becomes_ready_on_a_fleet_that_passes_no_labels_on() {
    let scene = two_clusters(Version::V2_6, Cli::Tofu);
    let (fleet, git) = (scene.start_fleet(), scene.git_repo("site"));
    git.commit_files(&[("a/app.yaml", &config_map("a"))], "v1");
    let body = format!(r#"{BOTH}; paths = ["a"]"#);
    scene.converge(block("fleet_repo", "site", &[("name", "site"), ("git_repo", &git.url())], &body));
    assert_eq!([EDGE, PROD].map(|cluster| fleet.helm_runs(cluster, "site-a")), [1, 1]);
}

#[test]
fn an_app_that_was_made_by_hand_is_refused_then_imported_and_its_drift_is_shown() {
    let scene = two_clusters(Version::V2_15, Cli::Terraform);
    let fleet = scene.start_fleet();
    let helm = json!({
        "repo": scene.repo("stable").url(), "chart": "web", "version": "1.0.0", "disablePreProcess": true,
        "values": {"greeting": "one", "image": {"tag": null}},
    });
    let targets = json!([{"clusterSelector": {"matchLabels": {"env": "prod"}}}]);
    let spec = json!({"helm": helm, "targets": targets, "pollingInterval": "1m", "paused": false});
    let object =
        json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp", "metadata": {"name": "web"}, "spec": spec});
    scene.kube().create(&format!("{WORKSPACE}/helmops"), object);
    scene.wait_until("the install", || greeting(&fleet, PROD) == "one");
    let config = |greeting: &str, body: &str| {
        let rest = r#"targets = [{cluster_labels = {env = "prod"}}]; extra_spec = "pollingInterval: 60s""#;
        fleet_app(&scene, &format!("greeting = {greeting:?}, image = {{tag = null}}"), &format!("{rest}; {body}"))
    };
    scene.apply(config("two", "")).fails_with(&["HelmOp already exists", "`spec.helm.values`"]);
    scene.tf.write(config("one", "")).run(&["import", APP, "fleet-default/web"]).ok();
    scene.converge(config("one", "")).says(&["(kept as installed)"]);
    assert_eq!(fleet.helm_runs(PROD, "web"), 1);

    let edit = json!({"spec": {"paused": true, "helm": {"version": "1.1.0"}, "forceSyncGeneration": 7}});
    scene.kube().patch(&format!("{WORKSPACE}/helmops/web"), edit);
    scene.tf.apply().ok().says(&[r#""1.1.0" -> "1.0.0""#, "paused"]).never_says(&["forceSyncGeneration"]);
    let restored = helm_op(&scene).unwrap()["spec"].clone();
    assert_eq!((&restored["paused"], &restored["helm"]), (&Value::Null, &helm));

    scene.converge(config("one", r#"namespace = "shop""#)).says(&["must be replaced"]).never_says(&["Warning"]);
    assert_eq!(helm_op(&scene).unwrap()["spec"]["defaultNamespace"], "shop");
}

#[test]
fn a_helm_op_in_a_manifest_is_waited_for_by_the_same_rule() {
    let scene = two_clusters(Version::V2_15, Cli::Tofu);
    let fleet = scene.start_fleet();
    let config = |values: Value| {
        let helm = json!({"repo": scene.repo("stable").url(), "chart": "web", "version": "1.0.0", "values": values});
        let helm_op = json!({
            "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp",
            "metadata": {"name": "web", "namespace": "fleet-default"},
            "spec": {"helm": helm, "targets": [{"clusterSelector": {"matchLabels": {"env": "prod"}}}]},
        });
        manifest("web", &format!("{helm_op}\n"), r#"cluster_id = "local""#)
    };
    scene.apply(config(json!({"greeting": "one"}))).ok();
    assert_eq!(greeting(&fleet, PROD), "one");

    fleet.hold(FleetStep::Source);
    let apply = scene.begin(config(json!({"fail": "broken"})));
    scene.until_it_says(&apply, "has not passed this change on");
    fleet.release(FleetStep::Source);
    apply.wait().fails_with(&["It failed on prod-prov", "execution error"]);
}
