//! The later recordings of a downstream cluster: quotas, rights, warnings, and what Helm 4 prints and stores.

use rancherapps::helm::fields::unknown_in_log;
use rancherapps::helm::record::{self, Record};
use sandbox::Token;
use serde_json::{Value, json};

use crate::recording::{self, Request};
use crate::replay::Replay;

const CLUSTER: &str = "c-c8cwx";
const QUOTA: &str = "field.cattle.io/resourceQuota";

pub fn replay(replay: &mut Replay) {
    replay.sandbox.add_cluster(CLUSTER, "later");
    settings(replay);
    errors(replay);
    warning(replay);
    quotas(replay);
    helm(replay);
}

fn settings(replay: &mut Replay) {
    replay.settle("more/setting-install-uuid", |setting| json!([setting["id"], setting["value"], setting["default"]]));
    let admin = std::mem::replace(&mut replay.token, replay.sandbox.token(Token::ClusterScoped));
    replay.check("more/setting-install-uuid-scoped");
    replay.token = admin;
}

fn errors(replay: &mut Replay) {
    let admin = std::mem::replace(&mut replay.token, replay.sandbox.token(Token::Member));
    // The message names the user.
    replay.settle("more/error-member-get-absent-namespace", |status| {
        let refusal = status["message"].as_str().and_then(|message| message.split_once(" cannot "));
        json!([status["reason"], status["details"], refusal.map(|(_, what)| what)])
    });
    replay.token = admin;

    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    let spec = json!({
        "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": true,
    });
    replay.sandbox.kube().create(services, json!({"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec}));
    replay.settle("more/error-dead-aggregated-api", Value::clone);
    replay.check("more/error-dead-aggregated-api");
    replay.sandbox.kube().delete(&format!("{services}/v1beta1.metrics.k8s.io"));
}

/// The sandbox's Kubernetes is older, and has deprecated other kinds than Endpoints.
fn warning(replay: &mut Replay) {
    let name = "more/apply-with-warning-header";
    let request = recording::load(name).request;
    replay.sandbox.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "ap-u12"}}));
    let apply =
        replay.request(&Request { body: None, ..request }).header("content-type", "application/apply-patch+yaml");
    let mut played = replay
        .send(apply.body(json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "e"}}).to_string()));

    let path = format!("/k8s/clusters/{CLUSTER}/api/v1/componentstatuses/absent");
    let warning =
        replay.send(replay.request(&Request { method: "GET".into(), path, body: None })).headers.remove("warning");
    let in_recorded_words = |text: String| {
        text.replace("ComponentStatus", "Endpoints").replace("v1.19+", "v1.33+; use discovery.k8s.io/v1 EndpointSlice")
    };
    played.headers.extend(warning.map(|text| ("warning".to_owned(), in_recorded_words(text))));
    replay.compare(name, &played, &[]);
}

fn quotas(replay: &mut Replay) {
    let project = json!({"secrets": "20", "configMaps": "100", "limitsCpu": "2"});
    let in_project = |name: &str, limit: Value| {
        let mut annotations = json!({"field.cattle.io/projectId": format!("{CLUSTER}:p-default")});
        if limit.is_object() {
            annotations[QUOTA] = json!(json!({"limit": limit}).to_string());
        }
        json!({"metadata": {"name": name, "annotations": annotations}})
    };
    let essence = |namespace: &Value| {
        let annotations = &namespace["metadata"]["annotations"];
        let status: Value = serde_json::from_str(annotations["cattle.io/status"].as_str().unwrap_or("{}")).unwrap();
        let mut conditions = status["Conditions"].as_array().into_iter().flatten();
        let validated = conditions.find(|condition| condition["Type"] == "ResourceQuotaValidated");
        let has_project =
            annotations["field.cattle.io/resourceQuotaProjectId"] == annotations["field.cattle.io/projectId"];
        json!([annotations[QUOTA], has_project, validated.map(|it| [&it["Status"], &it["Message"]])])
    };
    let kube_create =
        |replay: &Replay, namespace: Value| drop(replay.sandbox.kube().create("/api/v1/namespaces", namespace));
    let until_counted = |replay: &Replay, name: &str| {
        let read = || replay.sandbox.kube().get(&format!("/api/v1/namespaces/{name}")).unwrap();
        replay.sandbox.wait_until(name, || essence(&read())[2][0] == "True");
    };
    let default = json!({"secrets": "5", "configMaps": "5", "limitsCpu": "1000m"});
    replay.sandbox.set_project_quota(project, default.clone());
    kube_create(replay, in_project("first", json!({"secrets": "14"})));
    until_counted(replay, "first");
    kube_create(replay, in_project("ap-qc", json!({"configMaps": "3", "limitsCpu": "500m", "secrets": "900"})));
    replay.settle("more/namespace-quota-rewritten", essence);

    // It would fit into the larger quota, and take the room of the next one.
    let leaves_project = json!({"metadata": {"annotations": {"field.cattle.io/projectId": null}}});
    replay.sandbox.kube().patch("/api/v1/namespaces/ap-qc", leaves_project);
    replay.sandbox.set_project_quota(json!({"secrets": "930", "configMaps": "100", "limitsCpu": "5"}), default);
    kube_create(replay, in_project("second", json!({"secrets": "915", "limitsCpu": "4"})));
    until_counted(replay, "second");
    kube_create(replay, in_project("ap-qfull", Value::Null));
    replay.settle("more/namespace-quota-does-not-fit", essence);
}

fn helm(replay: &mut Replay) {
    replay.sandbox.create_catalog("ap-stable", &replay.sandbox.repo("public").url());
    let act = |replay: &Replay, verb: &str, namespace: &str, release: &str, values: Value| {
        let chart = json!({"chartName": "workload", "version": "1.0.0", "releaseName": release, "values": values});
        let body =
            json!({"namespace": namespace, "wait": true, "timeout": "60s", "serverSide": false, "charts": [chart]});
        assert_eq!(
            replay.post(&format!("/v1/catalog.cattle.io.clusterrepos/ap-stable?action={verb}"), body).status,
            201
        );
    };
    let ended = |replay: &Replay, count: usize| {
        replay.sandbox.wait_until("Helm", || replay.sandbox.operation_ends().len() == count);
    };
    act(replay, "install", "ap-typo", "t", json!({}));
    ended(replay, 1);
    act(replay, "upgrade", "ap-typo", "t", json!({"securityContext": {"readOnlyRootFileSystem": true}}));
    ended(replay, 2);
    let name = "more/log-upgrade-unknown-field-dropped";
    let recorded = unknown_in_log(&recording::load(name).reply.body_text);
    assert_eq!((recorded.len(), &recorded), (1, &unknown_in_log(&replay.sandbox.helm_runs()[1].log)));
    replay.compared.insert(name.into());

    // No controller makes a StatefulSet ready here, so Helm goes on waiting after its hook.
    let pending = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "set"}, "spec": {
        "selector": {"matchLabels": {"a": "b"}},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}},
    }});
    act(replay, "install", "ap-l4", "l4", json!({"hooks": {"pre-install": {}}, "extraObjects": [pending]}));
    replay.sandbox.wait_until("the hook to end", || {
        replay.sandbox.kube().get("/api/v1/namespaces/ap-l4/configmaps/l4").is_some()
    });
    replay.settle("more/record-after-hook-finished", |secret| {
        let record: Record = record::decode(secret["data"]["release"].as_str().unwrap()).unwrap();
        json!([
            record.info.status.as_str(),
            Vec::from_iter(record.hooks.iter().map(|hook| format!("{:?}", hook.last_run.phase)))
        ])
    });
}
