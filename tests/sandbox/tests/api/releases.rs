//! What happens around a release: its App, its record, its pod and its namespace.

use std::time::Duration;

use reqwest::Method;
use sandbox::Outcome::{Failed, Succeeded};
use sandbox::{Agent, CLUSTER, Chart, Fault, PodFault, Rule, Sandbox, Token, Version};
use serde_json::json;

use crate::client::{Client, assert_ends};

const APP: &str = "/apis/catalog.cattle.io/v1/namespaces/shop/apps/web";
const OPERATIONS: &str = "/apis/catalog.cattle.io/v1/namespaces/shop/operations";
const RECORD: &str = "/api/v1/namespaces/shop/secrets/sh.helm.release.v1";

#[test]
fn an_app_goes_with_its_secret_and_rights_go_with_their_namespace() {
    let sandbox = Sandbox::start(Version::V2_15);
    let (repo, member) = (sandbox.repo("stable"), Client::new(&sandbox, Token::Member));
    sandbox.create_catalog("stable", &repo.url());
    assert_ends(&member.install("stable", "web", "web", json!({})), Succeeded, "deployed");
    sandbox.helm(&["upgrade", "-n", "shop", "web", repo.archive("web", "1.1.0").to_str().unwrap()]).ok();
    sandbox.kube().delete(&format!("{RECORD}.web.v2"));
    sandbox.wait_until("the App to go", || sandbox.kube().get(APP).is_none());
    sandbox.wait_idle();
    assert_eq!(sandbox.kube().get(APP), None);
    sandbox.kube().patch(&format!("{RECORD}.web.v1"), json!({"metadata": {"annotations": {"a": "b"}}}));
    sandbox.wait_until("the App to return", || sandbox.kube().get(APP).is_some_and(|app| app["spec"]["version"] == 1));

    let hooks = json!({"hooks": {"pre-install": {"outcome": "fail", "log": "migration failed"}}});
    assert_ends(&member.install("stable", "web", "noisy", hooks), Failed, r#"level=INFO msg="migration failed""#);

    sandbox.delete_namespace("shop");
    assert_eq!(sandbox.revisions("shop", "web"), []);
    sandbox.wait_until("the rights to go", || member.get(APP).0 == 403);
    assert_eq!(member.get("/api/v1/namespaces/shop").0, 403);
}

#[test]
fn a_large_record_passes_the_proxy_only_as_protobuf() {
    let sandbox = Sandbox::start(Version::V2_15);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.repo("stable").publish(Chart::new("web", "1.0.0").named("big").with_record_size(820_000, 1));
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    assert_ends(&client.install("stable", "big", "big", json!({})), Succeeded, "deployed");
    let path = format!("{RECORD}.big.v1");
    let put_back_as = |media_type: &str| {
        let read = client.request(Method::GET, &path).header("accept", media_type);
        let body = client.runtime.block_on(async { read.send().await?.bytes().await }).unwrap();
        client.finish(client.request(Method::PUT, &path).header("content-type", media_type).body(body)).unwrap()
    };
    let refusal = "error trying to reach service: http: request body too large";
    assert_eq!(put_back_as("application/json"), (500, refusal.to_owned()));
    assert_eq!(put_back_as("application/vnd.kubernetes.protobuf").0, 200);
}

#[test]
fn a_stuck_pod_outlives_its_operation_and_runs_nothing_once_deleted() {
    let sandbox = Sandbox::start(Version::V2_9);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    sandbox.next_pods(PodFault::ImagePull, 2);
    let start = |release: &str| {
        client.start_install("stable", "web", release, json!({}));
        sandbox.wait_idle();
        let all = client.json(OPERATIONS);
        let operation = all["items"].as_array().unwrap().iter().find(|it| it["status"]["releaseName"] == release);
        operation.unwrap()["status"]["podName"].as_str().unwrap().to_owned()
    };
    let (cancelled, orphaned) = (start("cancelled"), start("orphaned"));
    let pod = format!("/api/v1/namespaces/cattle-system/pods/{cancelled}");
    let status = &client.json(&pod)["status"];
    assert_eq!(status["initContainerStatuses"][0]["state"]["waiting"]["reason"], "ImagePullBackOff");
    assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], "PodInitializing");

    sandbox.kube().delete(&pod);
    sandbox.kube().delete(&format!("{OPERATIONS}/{orphaned}"));
    sandbox.start_stuck_pods();
    sandbox.wait_until("both to end", || sandbox.operation_ends().len() == 2);
    assert_eq!(sandbox.helm_runs().iter().map(|run| &run.release).collect::<Vec<_>>(), ["orphaned"]);
    let operation = client.json(&format!("/v1/catalog.cattle.io.operations/shop/{cancelled}"));
    assert_eq!(operation["metadata"]["state"]["name"], "active");
    assert_eq!(operation["status"].get("podCreated"), None);
}

#[test]
fn a_stalled_watch_and_a_disconnected_agent_keep_the_client_waiting() {
    let sandbox = Sandbox::start(Version::V2_15);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.inject(Rule::on("GET", "watch=true").then(Fault::StallWatch));
    let lines = client.runtime.block_on(async {
        let mut reply = client.request(Method::GET, "/api/v1/namespaces?watch=true").send().await.unwrap();
        let mut bytes = reply.chunk().await.unwrap().unwrap().to_vec();
        while let Ok(chunk) = tokio::time::timeout(Duration::from_secs(1), reply.chunk()).await {
            bytes.extend(chunk.unwrap().expect("the stream stays open"));
        }
        String::from_utf8(bytes).unwrap().lines().count()
    });
    assert_eq!(lines, 1);

    sandbox.set_agent(CLUSTER, Agent::Disconnected);
    assert_eq!(client.json(&format!("/v3/clusters/{CLUSTER}"))["state"], "unavailable");
    let impatient = client.request(Method::GET, "/version").timeout(Duration::from_secs(1));
    assert!(client.finish(impatient).unwrap_err().is_timeout());
    sandbox.controls().after(Duration::from_millis(300), |controls| controls.set_agent(CLUSTER, Agent::Ready));
    assert_eq!(client.get("/version").0, 200);
    assert_eq!(client.json("/v3/features/fleet")["value"], true);
}
