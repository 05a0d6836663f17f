//! What the bundles of vendors need from a manifest: order, Jobs, namespaces, and errors that blame the right object.

use std::sync::atomic::{AtomicBool, Ordering};

use sandbox::{Cli, Fault, Rule, Token, Version};
use serde_json::{Value, json};

use crate::manifest_fields::{WEB_PATH, deployment, in_shop};
use crate::manifests::{COGS, SHOP, config_map, data, manifest};
use crate::scene::*;

fn job(image: &str, annotations: &str) -> String {
    format!(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: setup, annotations: {{{annotations}}}}}, \
         spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: {image}}}]}}}}}}}}\n"
    )
}

fn unready() -> String {
    deployment("", "").replace("{name: web}", "{name: web, annotations: {sandbox/ready: 'false'}}")
}

#[test]
fn old_objects_go_after_the_rest_is_healthy_unless_they_are_in_the_way() {
    let scene = in_shop();
    let service = |name| {
        format!(
            "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{type: NodePort, ports: [{{port: 80, nodePort: 30080}}]}}}}\n"
        )
    };
    scene.apply(manifest("main", &(config_map("settings-1", "") + &service("old")), "")).ok();
    let next = config_map("settings-2", "") + &service("new");
    let failure = scene.apply(manifest("main", &(next.clone() + &unready()), "timeouts { update = \"6s\" }"));
    failure.fails_with(&[
        "Timed out",
        "Deployment shop/web",
        "deleted when the rest is healthy",
        "ConfigMap shop/settings-1",
    ]);
    assert!(scene.workload("settings-1").is_some() && scene.uid("services/new").is_some());
    scene.converge(manifest("main", &next, ""));
    assert_eq!((scene.workload("settings-1"), scene.uid("services/old")), (None, None));
}

#[test]
fn custom_resources_and_webhooks_go_before_their_server() {
    let scene = in_shop();
    let cog = "/apis/example.com/v1/cogs/cog";
    let text = [
        COGS,
        "---\n{apiVersion: example.com/v1, kind: Cog, metadata: {name: cog, finalizers: [example.com/operator]}}\n",
        "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: checks}}\n",
        &deployment("", ""),
    ];
    scene.apply(manifest("main", &text.concat(), "wait = false\ntimeouts { delete = \"30s\" }")).ok();
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let is_going = || scene.kube().get(cog).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_string());
            scene.wait_until("the deletion", || is_going() || has_ended.load(Ordering::Relaxed));
            if scene.kube().get(WEB_PATH).is_some() {
                scene.kube().patch(cog, json!({"metadata": {"finalizers": null}}));
            }
        });
        let destroy = scene.tf.destroy();
        has_ended.store(true, Ordering::Relaxed);
        destroy.ok();
    });
    let deletions = scene.requests().into_iter().filter(|request| request.is("DELETE", ""));
    let deleted: Vec<_> = deletions.map(|request| request.target.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(deleted, ["cog", "checks", "web", "cogs.example.com"]);
}

#[test]
fn a_changed_job_runs_again_and_any_other_fixed_field_changes_nothing() {
    let scene = in_shop();
    let text = |version: &str, middle: &str| {
        manifest("main", &(config_map("a", version) + middle + &config_map("b", version)), "")
    };
    let uid = || scene.kube().get("/apis/batch/v1/namespaces/shop/jobs/setup").unwrap()["metadata"]["uid"].take();
    scene.apply(text("v: '1'", &(job("one", "") + &deployment("", "")))).ok();
    let first = uid();
    scene
        .apply(text("v: '2'", &(job("two", "sandbox/outcome: fail") + &deployment("", ""))))
        .fails_with(&["Job will run again", "it failed"]);
    let second = uid();
    scene.converge(text("v: '2'", &(job("three", "") + &deployment("", ""))));
    assert!(first != second && second != uid());

    let other_selector = job("four", "") + &deployment("", "").replace("a: b", "a: c");
    let third = uid();
    scene.apply(text("v: '3'", &other_selector)).fails_with(&[
        "Object not applied",
        "Deployment shop/web",
        "spec.selector",
    ]);
    let invalid_job = job("four", "").replace("Never", "Always") + &deployment("", "");
    scene.apply(text("v: '3'", &invalid_job)).fails_with(&["Job shop/setup", "restartPolicy"]);
    assert_eq!([data(&scene, "a"), data(&scene, "b"), uid()], [json!({"v": "2"}), json!({"v": "2"}), third]);
}

#[test]
fn the_default_account_of_its_namespace_and_a_claim_without_a_pod_need_no_argument() {
    let scene = Scene::with_pods(Version::V2_15);
    let text = "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: example.com/none, \
         volumeBindingMode: WaitForFirstConsumer}\n\
         ---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
         spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n\
         ---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}\n";
    scene.inject(Rule::on("PATCH", "serviceaccounts/default").then(Fault::Delay(seconds(2))));
    scene
        .converge(manifest("main", &(SHOP.to_owned() + text), "timeouts { create = \"40s\" }"))
        .never_says(&["Warning:"]);
    let account = scene.kube().get("/api/v1/namespaces/shop/serviceaccounts/default").unwrap();
    assert_eq!(account["imagePullSecrets"], json!([{"name": "registry"}]));
}

#[test]
fn a_time_out_blames_only_what_is_at_fault() {
    let scene = in_shop();
    scene.install_crd("example.com/v1", "Gear", true);
    let gear = "---\n{apiVersion: example.com/v1, kind: Gear, metadata: {name: gear}}\n";
    let late = scene.apply(manifest("main", &(gear.to_owned() + &unready()), "timeouts { create = \"4s\" }"));
    late.fails_with(&["Last seen: Deployment shop/web"]);

    scene.tf.destroy().ok();
    let many: String = (0..60).map(|number| config_map(&format!("part-{number}"), "")).collect();
    scene.inject(Rule::on("PATCH", "configmaps/part").times(usize::MAX).then(Fault::Delay(seconds(2))));
    let slow = scene.apply(manifest("main", &many, "timeouts { create = \"6s\" }"));
    slow.fails_with(&["Waited 6s for its objects to be applied", "of 60 objects are applied"])
        .never_says(&["no reply yet"]);
}

#[test]
fn a_mistyped_kind_fails_without_a_wait_and_names_the_right_one() {
    let scene = in_shop();
    scene.install_crd("example.com/v1", "Gearbox", true);
    for (api_version, kind, right) in [
        ("v1", "CONFIGMAP", "ConfigMap"),
        ("apps/v1beta1", "Deployment", "`apiVersion: apps/v1`"),
        ("example.com/v1", "GearBox", "Gearbox"),
    ] {
        let text =
            config_map("a", "") + &format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: b}}}}\n");
        let run = scene.apply(provider("timeout = \"1h\"") + &manifest("main", &text, "timeouts { create = \"40s\" }"));
        run.fails_with(&["Error: Unknown kind", &format!("Did you mean {right}?")]);
    }
    assert_eq!(scene.workload("a"), None);
}

#[test]
fn warnings_and_refusals_of_the_cluster_reach_the_user() {
    let scene = Scene::with_pods(Version::V2_15);
    let strict = SHOP.replace("{name: shop}", "{name: shop, labels: {pod-security.kubernetes.io/warn: restricted}}");
    let text = strict + &deployment("", "");
    scene
        .apply(manifest("main", &text, ""))
        .ok()
        .says(&["Warning from Kubernetes: Deployment shop/web", "would violate PodSecurity"]);

    let large = "yaml_wo = yamlencode({apiVersion = \"v1\", kind = \"Secret\", metadata = {name = \"a\"}, \
         stringData = {key = format(\"hush%0850000d\", 1)}})";
    let refused = scene.apply(manifest("main", &text, large));
    refused.fails_with(&["Secret shop/a", "1 MiB"]).never_says(&["hush0", "not shown in full"]);
}

#[test]
fn a_dead_aggregated_api_hides_only_its_own_objects() {
    let scene = in_shop();
    scene.install_crd("example.com/v1", "Gear", true);
    let text =
        "---\n{apiVersion: example.com/v1, kind: Gear, metadata: {name: gear}}\n".to_owned() + &config_map("a", "");
    scene.apply(manifest("main", &text, "wait = false")).ok();
    scene.kube().delete("/api/v1/namespaces/shop/configmaps/a");
    scene.kube().delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gears.example.com");
    let service = "/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com";
    scene.wait_until("the API to go", || scene.kube().get(service).is_none());
    let spec = json!({
        "group": "example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true,
        "service": {"namespace": "shop", "name": "absent"},
    });
    scene.kube().create(
        "/apis/apiregistration.k8s.io/v1/apiservices",
        json!({"metadata": {"name": "v1.example.com"}, "spec": spec}),
    );
    scene.tf.plan().changed().says(&["ConfigMap shop/a is missing", "Gear shop/gear: the server of its API is down"]);
}

fn in_project(annotations: Value) -> String {
    let mut namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": annotations}});
    namespace["metadata"]["annotations"]["field.cattle.io/projectId"] = json!("c-m-sandbox1:p-default");
    format!("---\n{namespace}\n")
}

#[test]
fn a_project_member_creates_a_namespace() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Member));
    let text = in_project(json!({})) + &config_map("a", "key: one");
    scene
        .plan(manifest("main", &text.replace("c-m-sandbox1:", ""), ""))
        .fails_with(&["Invalid yaml", "CLUSTER:PROJECT"]);
    scene.converge(provider("timeout = \"20s\"") + &manifest("main", &text, ""));
    assert_eq!(data(&scene, "a"), json!({"key": "one"}));
}

#[test]
fn a_quota_that_rancher_rewrites_is_no_drift_and_one_that_it_rejects_fails() {
    let scene = Scene::new();
    scene.set_project_quota(json!({"secrets": "20", "pods": "10"}), json!({"secrets": "15", "pods": "5"}));
    let quota =
        |secrets: &str| json!({"field.cattle.io/resourceQuota": json!({"limit": {"secrets": secrets}}).to_string()});
    let rejection = ["Quota does not fit the project", "c-m-sandbox1:p-default", "exceeds project limit"];
    scene.converge(manifest("main", &in_project(quota("10")), ""));
    scene.apply(manifest("main", &in_project(quota("900")), "")).fails_with(&rejection);
    scene.tf.apply().fails_with(&rejection);
    let shop = manifest("main", &in_project(quota("10")), "");
    scene.converge(&shop);

    let app =
        |body: &str| shop.clone() + &app("web", &format!("namespace = \"other\"; project_id = \"p-default\"; {body}"));
    scene.apply(app("")).fails_with(&rejection);
    scene.converge(app(&format!("namespace_annotations = {}", quota("9"))));
}
