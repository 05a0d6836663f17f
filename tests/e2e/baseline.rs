//! `examples/baseline`, with stand-ins for the cluster's provisioning and for cert-manager.

use std::fs;

use sandbox::{Agent, CLUSTER, Chart, Cli, Version};
use serde_json::json;

use crate::examples::load;
use crate::scene::*;

const PASSWORD: &str = "marker-of-the-database";
const ISSUER: &str = "/apis/cert-manager.io/v1/clusterissuers/self-signed";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clusterissuers.cert-manager.io";

fn cert_manager() -> Chart {
    let crd = "{{- if .Values.crds.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterissuers.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Cluster
  names: {kind: ClusterIssuer, plural: clusterissuers}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
{{- end }}";
    Chart::new("web", "1.19.0").named("cert-manager").file("templates/crd.yaml", crd)
}

/// The names of all that the provider or a chart could leave behind, other than namespaces.
fn contents(scene: &Scene) -> Vec<String> {
    let lists = [
        REPOS,
        "/apis/catalog.cattle.io/v1/apps",
        "/api/v1/namespaces/cattle-system/secrets",
        "/api/v1/namespaces/cert-manager/secrets",
        "/api/v1/namespaces/cert-manager/configmaps",
        "/api/v1/namespaces/shop/secrets",
        "/api/v1/namespaces/shop/configmaps",
    ];
    let mut names = Vec::new();
    for list in lists {
        let items = scene.kube().get(list).unwrap()["items"].as_array().cloned().unwrap_or_default();
        names.extend(items.iter().map(|item| format!("{list}: {}", item["metadata"]["name"])));
    }
    names
}

#[test]
fn one_apply_fills_a_new_cluster_and_one_destroy_empties_it() {
    with_local_helm(Version::V2_15, fill_and_empty);
}

fn fill_and_empty() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let (registry, jetstack) = (scene.oci_repo(), scene.repo("jetstack"));
    jetstack.publish(cert_manager());
    load(&scene.tf, "baseline");
    // The sandbox cannot provision machines. This gives the cluster's id as late as rancher2 does.
    let cluster = format!(
        "resource \"terraform_data\" \"cluster\" {{ input = {CLUSTER:?} }}\n\
         locals {{ cluster_id = terraform_data.cluster.output }}\n"
    );
    fs::write(scene.tf.dir().join("cluster.tf"), cluster).unwrap();
    let login = json!({"url": registry.url(), "username": registry.username, "plain_http": true});
    scene.tf.env("TF_VAR_registry", login.to_string()).env("TF_VAR_cert_manager_repository", jetstack.url());
    scene.tf.env("TF_VAR_registry_password", &registry.password).env("TF_VAR_database_password", PASSWORD);
    let secrets = [PASSWORD, registry.password.as_str()];
    let before = contents(&scene);

    scene.set_provisioned(CLUSTER, false);
    scene.set_agent(CLUSTER, Agent::Absent);
    let apply = scene.logged(&["apply", "-auto-approve"]);
    scene.until_it_says(&apply, "waiting for");
    scene.set_provisioned(CLUSTER, true);
    scene.set_agent(CLUSTER, Agent::Ready);
    apply.wait().ok().never_says(&secrets).never_says(&["Warning:"]);
    assert_eq!(
        scene.runs(),
        ["install cluster-facts", "install cert-manager", "install web"],
        "the local Helm's come first"
    );
    let namespace = |name: &str| scene.kube().get(&format!("/api/v1/namespaces/{name}")).unwrap()["metadata"].take();
    let pod_security = || namespace("default")["labels"]["pod-security.kubernetes.io/enforce"].take();
    assert_eq!(pod_security(), "restricted");
    assert_eq!(scene.values("cluster-facts")["clusterUid"], namespace("kube-system")["uid"]);
    assert_eq!(scene.kube().get(ISSUER).unwrap()["spec"], json!({"selfSigned": {}}));
    let values = scene.values("web");
    assert_eq!(values["replicas"], 1);
    assert_eq!(
        values["ingress"],
        json!({"enabled": true, "host": "shop.staging.example.com", "issuer": "self-signed"})
    );
    assert_eq!(values["database"], json!({"user": "shop", "password": PASSWORD}));

    scene.tf.plan().unchanged().never_says(&["Warning:"]);
    let state = scene.tf.state().to_string();
    assert!(!secrets.iter().any(|secret| state.contains(secret)), "{state}");

    scene.tf.destroy().ok();
    scene.wait_idle();
    assert_eq!((contents(&scene), pod_security()), (before, json!(null)));
    scene.wait_until("the CRD to go", || scene.kube().get(CRD).is_none());
}
