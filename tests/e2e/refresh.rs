//! Nothing is forgotten unless its absence is proven.

use sandbox::{Agent, CLUSTER, Cli, Fault, Rule, Token, Version};

use crate::scene::*;

#[test]
fn passing_errors_forget_nothing_and_proof_does() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    scene.converge(catalog_at("stable", &scene.repo("stable").url(), "") + &web("", ""));
    let traefik = Fault::Reply { status: 404, content_type: "text/plain".into(), body: "404 page not found\n".into() };
    for fault in [Fault::EmptyNotFound, Fault::Forbidden, Fault::IngressHtml(404), traefik] {
        scene.inject(Rule::on("GET", "/secrets").times(2).then(fault.clone()));
        scene.inject(Rule::on("GET", "clusterrepos/stable").times(2).then(fault));
        scene.tf.plan().unchanged().never_says(&["Warning"]);
    }
    scene.helm(&["uninstall", "-n", "shop", "web"]).ok();
    scene.kube().delete(&format!("{REPOS}/stable"));
    scene.tf.plan().changed().says(&["2 to add"]);
}

#[test]
fn a_dead_cluster_costs_one_wait_and_keeps_its_state() {
    let scene = Scene::new();
    scene.add_cluster("c-well", "well");
    let apps: String = (0..8).map(|n| app(&format!("app{n}"), "")).collect();
    let apps = apps + &app("web", r#"cluster_id = "c-well""#);
    scene.converge(&apps);
    scene.by_hand("web", "1.0.0", &["--set", "replicas=9"]);

    scene.set_agent(CLUSTER, Agent::Hung);
    let reads = || scene.count("GET", &format!("{CLUSTER}/api/v1/namespaces/shop/secrets"));
    let before = reads();
    let plan = scene.tf.run(&["plan", "-detailed-exitcode", "-parallelism=2"]);
    plan.changed().says(&["Could not refresh; the state is kept", "0 to add, 1 to change, 0 to destroy"]);
    assert!((2..8).contains(&(reads() - before)), "not each of the eight apps has waited for itself");

    scene.set_agent(CLUSTER, Agent::Absent);
    scene.plan(provider("strict_refresh = true") + &apps).fails_with(&["strict_refresh", "agent is not connected"]);
    scene.tf.env("RANCHER_TOKEN_KEY", "token-expired:long-ago");
    scene.plan(&apps).fails_with(&["Token refused"]);
}

#[test]
fn one_hung_request_is_sent_again_and_hides_no_drift() {
    let scene = Scene::new();
    let apps = app("a", "") + &app("b", "") + &app("c", "");
    scene.converge(&apps);
    for name in ["a", "b", "c"] {
        scene.helm(&["uninstall", "-n", "shop", name]).ok();
    }
    scene.inject(Rule::on("GET", "/secrets").then(Fault::Hang));
    let plan = scene.tf.run(&["plan", "-detailed-exitcode", "-parallelism=1"]);
    plan.changed().says(&["3 to add"]).never_says(&["Could not refresh"]);
}

#[test]
fn a_disconnected_cluster_is_named_and_a_slow_one_can_be_given_time() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    scene.set_agent(CLUSTER, Agent::Disconnected);
    let plan = scene.tf.plan().unchanged().says(&["the state is kept", "Cluster agent is not connected"]);
    plan.never_says(&["Waited 10s"]);

    scene.set_agent(CLUSTER, Agent::Ready);
    scene.helm(&["uninstall", "-n", "shop", "web"]).ok();
    scene.inject(Rule::on("GET", "/secrets").times(100).then(Fault::Delay(seconds(2))));
    let within = |limit: &str| provider(&format!("refresh_timeout = {limit:?}")) + &web("", "");
    scene.plan(within("1s")).unchanged().says(&["increase the provider's `refresh_timeout`"]);
    scene.plan(within("1m")).changed().says(&["1 to add"]);
    scene.plan(within("soon")).fails_with(&["refresh_timeout"]);
}

#[test]
fn destroys_on_a_dead_cluster_share_one_timeout() {
    let scene = Scene::new();
    let apps: String = ["a", "b", "c"].map(|name| app(name, r#"timeouts { delete = "4s" }"#)).concat();
    scene.converge(&apps);
    scene.set_agent(CLUSTER, Agent::Hung);
    let before = scene.requests().len();
    let destroy = scene.tf.run(&["destroy", "-auto-approve", "-refresh=false", "-parallelism=1"]);
    destroy.fails_with(&["Timed out", "state rm"]);
    let probes = scene.requests().split_off(before).iter().filter(|sent| sent.is("GET", "/v1/catalog")).count();
    assert!(probes < 3, "each of the three waited for itself");
}

#[test]
fn a_deleted_cluster_takes_its_resources_along() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    scene.converge(catalog_at("stable", &scene.repo("stable").url(), "") + &web("", "") + &sync(""));
    scene.delete_cluster(CLUSTER);

    // A member gets a 403, which proves nothing.
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Member)).env("RANCHER_TIMEOUT", "2s");
    scene.tf.plan().unchanged().says(&["the state is kept", "state rm"]);
    scene.tf.run(&["destroy", "-auto-approve", "-refresh=false"]).fails_with(&["state rm"]);

    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Admin));
    scene.tf.plan().changed().says(&["3 to add"]);
    scene.tf.run(&["destroy", "-auto-approve", "-refresh=false"]).ok().says(&["2 destroyed"]);
    assert_eq!(scene.runs(), ["install web"]);
}

#[test]
fn an_unknown_provider_configuration_plans_without_the_network() {
    let scene = Scene::on(Version::V2_9, Cli::Terraform);
    let config = |generation: u8| {
        let source = format!(
            "resource \"terraform_data\" \"url\" {{\ninput = {:?}\ntriggers_replace = {generation}\n}}\n",
            scene.url()
        );
        source + &provider("api_url = terraform_data.url.output") + &web("", "")
    };
    scene.plan(config(1)).changed();
    assert_eq!(scene.requests().len(), 0);
    scene.converge(config(1));
    let before = scene.requests().len();
    scene.plan(config(2)).changed().says(&["1 to add, 0 to change, 1 to destroy"]);
    assert_eq!(scene.requests().len(), before);
}
