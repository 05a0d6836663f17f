//! Work is shared within a run. These count requests; times are the benchmark's business.

use sandbox::{Agent, CLUSTER, Fault, Rule};

use crate::scene::*;

fn apps(count: usize, body: &str) -> String {
    (0..count).map(|n| app(&format!("app{n}"), body)).collect()
}

#[test]
fn apps_share_lookups_and_keep_to_the_operation_limit() {
    let scene = Scene::new();
    scene.tf.write(provider("max_operations_per_cluster = 2") + &apps(8, "")).run(&["plan", "-out=plan"]).ok();
    let shared = ["link=index", "settings/server-version", "settings/system-default-registry", "/projects"];
    let before = shared.map(|fragment| scene.count("GET", fragment));
    scene.tf.run(&["apply", "plan"]).ok();
    for (fragment, before) in shared.into_iter().zip(before) {
        assert_eq!(scene.count("GET", fragment) - before, 1, "{fragment}");
    }
    let runs = scene.helm_runs();
    let at_once = |time| runs.iter().filter(|run| run.started <= time && time < run.ended.unwrap()).count();
    assert!(runs.len() == 8 && runs.iter().all(|run| at_once(run.started) <= 2));

    let before = scene.requests().len();
    scene.tf.plan().unchanged();
    let sent = scene.requests().split_off(before);
    // On a busy machine a slow reply makes the provider check that the cluster answers.
    let is_health_check =
        |request: &&sandbox::Request| request.is("GET", "clusterrepos") || request.is("GET", "/v3/clusters/");
    let (checks, reads): (Vec<_>, Vec<_>) = sent.iter().partition(is_health_check);
    assert_eq!(reads.len(), 1 + 8, "one request for the server's identity, and one for each app");
    assert!(checks.len() < reads.len(), "the apps share their checks");
}

#[test]
fn a_slow_cluster_delays_no_other() {
    let scene = Scene::new();
    scene.add_cluster("c-well", "well");
    scene.set_agent(CLUSTER, Agent::Hung);
    let apply = scene
        .begin(provider("max_operations_per_cluster = 1") + &apps(5, "") + &app("web", r#"cluster_id = "c-well""#));
    scene.until_it_says(&apply, "rancherapps_app.web: Creation complete");
    assert_eq!(scene.runs(), ["install web"]);
}

#[test]
fn retry_after_is_honoured_and_watches_are_optional() {
    let scene = Scene::new();
    scene.set_operation_time(seconds(1));
    scene.inject(Rule::on("POST", "action=install").then(Fault::TooManyRequests { retry_after: 3 }));
    scene.inject(Rule::on("GET", "watch=true").times(100).then(Fault::Forbidden));
    scene.converge(web("", "")).never_says(&["Warning"]);
    let posts: Vec<_> = scene.requests().into_iter().filter(|request| request.is("POST", "action=install")).collect();
    assert!(posts.len() == 2 && posts[1].at - posts[0].at >= seconds(3));
    assert_eq!(scene.count("GET", "watch=true"), 1);
}
