//! Faults, restarts and pods.

use std::time::Duration;

use sandbox::{Certificate, Chart, Fault, Outcome, PodFault, Rule, Sandbox, Token, Version};
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;

use crate::client::Client;

const SETTING: &str = "/v3/settings/server-version";

#[test]
fn faults_break_the_connection_as_often_as_told() {
    let sandbox = Sandbox::start(Version::V2_6);
    let client = Client::new(&sandbox, Token::Admin);
    for fault in [Fault::Reset, Fault::CutBody, Fault::LoseReply, Fault::LoseRequestInFlight(Duration::from_millis(10))]
    {
        sandbox.inject(Rule::on("GET", SETTING).skip(1).then(fault.clone()));
        assert_eq!([(); 3].map(|()| client.send(SETTING, None).is_ok()), [true, false, true], "{fault:?}");
    }
    sandbox.inject(Rule::on("GET", "watch=true").then(Fault::DropWatch));
    assert!(!client.send("/api/v1/namespaces?watch=true", None).unwrap_err().is_timeout());

    sandbox.set_certificate(Certificate::IngressDefault);
    assert!(client.send(SETTING, None).is_err());
    sandbox.set_certificate(Certificate::Rancher);
    sandbox.stop_server();
    assert!(client.send(SETTING, None).is_err());
    sandbox.start_server();
    assert!(client.get(SETTING).1.contains("v2.6.11"));
}

#[test]
fn a_deleted_pod_looks_like_success_and_leaves_the_release_pending() {
    let sandbox = Sandbox::start(Version::V2_9);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    let state = |operation: &str| {
        let (_, body) = client.get(&format!("/v1/catalog.cattle.io.operations/shop/{operation}"));
        serde_json::from_str::<Value>(&body).unwrap()["metadata"]["state"]["name"].clone()
    };

    sandbox.next_pods(PodFault::NeverReachesHelm, 1);
    client.start_install("stable", "web", "web", json!({}));
    sandbox.wait_idle();
    let (operation, _) = sandbox.operation_ends().pop_first().unwrap();
    assert_eq!(state(&operation), "error");
    let (_, log) = client.get(&format!("/v1/catalog.cattle.io.operations/shop/{operation}/logs"));
    assert!(log.ends_with("Timeout waiting for kubernetes\r\n"), "{log}");

    client.start_install("stable", "web", "web", json!({"hooks": {"pre-install": {"hold": "never"}}}));
    sandbox.wait_until("the release", || sandbox.release("shop", "web").is_some());
    sandbox.delete_running_pods();
    let run = client.last_run();
    assert_eq!((run.outcome, state(&run.operation)), (Outcome::Killed, json!("active")));
    assert_eq!(sandbox.release("shop", "web").unwrap().status, "pending-install");
}

#[test]
fn rancher_stays_down_without_cluster_api() {
    let sandbox = Sandbox::start(Version::V2_9);
    sandbox.add_node("worker", true);
    let feature = json!({
        "apiVersion": "management.cattle.io/v3", "kind": "Feature",
        "metadata": {"name": "embedded-cluster-api"}, "spec": {"value": false},
    });
    sandbox.kube().create("/apis/management.cattle.io/v3/features", feature);
    sandbox.wait_until("the restart", || sandbox.restarts() == 1);
    std::thread::sleep(Duration::from_secs(3));
    assert!(!sandbox.is_serving());
}

#[test]
fn a_failed_download_keeps_the_old_index_until_it_is_nudged() {
    for version in Version::ALL {
        let sandbox = Sandbox::start(version);
        let client = Client::new(&sandbox, Token::Admin);
        let repo = sandbox.repo("stable");
        sandbox.create_catalog("stable", &repo.url());
        let index = || client.get("/v1/catalog.cattle.io.clusterrepos/stable?link=index").1;
        let nudge = || {
            // Rancher 2.6 wants a time after the last download, and both count in whole seconds.
            std::thread::sleep(Duration::from_millis(1100));
            let now = time::OffsetDateTime::now_utc().replace_nanosecond(0).unwrap();
            let patch = json!({"spec": {"forceUpdate": now.format(&Rfc3339).unwrap()}});
            sandbox.kube().patch("/apis/catalog.cattle.io/v1/clusterrepos/stable", patch);
        };

        repo.publish(Chart::new("web", "9.0.0"));
        repo.set_broken(true);
        nudge();
        sandbox
            .wait_until("the failure", || sandbox.catalog("stable").unwrap().to_string().contains("failed to parse"));
        assert!(index().contains("1.1.0") && !index().contains("9.0.0"));
        repo.set_broken(false);
        nudge();
        sandbox.wait_until("the new index", || index().contains("9.0.0"));
    }
}
