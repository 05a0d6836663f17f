//! What the README's table says of `helm_release`, and of both other providers when a pod crashes. The sandbox's own
//! tests have the other cells for rancher2.

use sandbox::tools::HELM_PROVIDER_VERSIONS;
use sandbox::{Agent, CLUSTER, Cli, Token, Version, Workspace, as_rancher2};
use serde_json::Value;

use crate::scene::*;

const CRASH: &str = r#"image = "sandbox/crash""#;

/// It reaches the cluster through Rancher, as with a kubeconfig that Rancher has made.
fn helm_release(scene: &Scene, chart: &str, values: &str) -> Workspace {
    let tf = scene.workspace(Cli::Tofu, PROVIDER).with_helm_provider(HELM_PROVIDER_VERSIONS[1]);
    tf.env("KUBE_HOST", format!("{}/k8s/clusters/{CLUSTER}", scene.url()));
    tf.env("KUBE_TOKEN", scene.token(Token::Admin)).env("KUBE_CLUSTER_CA_CERT_DATA", scene.ca_pem());
    tf.write(format!(
        r#"# Beside rancherapps.
        resource "helm_release" "direct" {{
          name             = "direct"
          namespace        = "shop"
          create_namespace = true
          repository       = {:?}
          chart            = {chart:?}
          values           = [yamlencode({{{values}}})]
          timeout          = 10
        }}"#,
        scene.repo("stable").url()
    ));
    tf
}

#[test]
fn helm_release_fails_while_the_agent_is_away() {
    let scene = Scene::new();
    scene.set_agent(CLUSTER, Agent::Absent);
    helm_release(&scene, "web", "").apply().fails_with(&["cluster unreachable"]);

    scene.set_agent(CLUSTER, Agent::Ready);
    let tf = helm_release(&scene, "web", r#"hooks = {pre-install = {hold = "gate"}}"#);
    let apply = tf.spawn(&["apply", "-auto-approve"]);
    scene.until_status("direct", "pending-install");
    scene.set_agent(CLUSTER, Agent::Absent);
    scene.release_hold("gate");
    apply.wait().fails_with(&["Error:"]);
    assert_eq!(scene.statuses("direct"), ["pending-install"]);
}

#[test]
fn helm_release_fails_without_its_chart_and_neither_provider_names_a_crashed_pod() {
    let scene = Scene::with_pods(Version::V2_15);
    helm_release(&scene, "unpublished", "").apply().fails_with(&["\"unpublished\" not found"]);

    let has_crashed = |release: &str| {
        let pods = scene.kube().get("/api/v1/namespaces/shop/pods").unwrap()["items"].take();
        let is_of_release = |pod: &&Value| pod["metadata"]["name"].as_str().unwrap().starts_with(release);
        pods.as_array().unwrap().iter().filter(is_of_release).any(|pod| pod.to_string().contains("CrashLoopBackOff"))
    };
    let cause = ["CrashLoopBackOff", "exited"];
    let through_rancher = provider("") + &workload("crash", CRASH, r#"timeouts {; create = "10s"; }"#);
    scene.apply(as_rancher2(&through_rancher)).fails_with(&["context deadline exceeded"]).never_says(&cause);
    assert!(has_crashed("crash"));

    helm_release(&scene, "workload", CRASH).apply().fails_with(&["context deadline exceeded"]).never_says(&cause);
    assert!(has_crashed("direct"));
}
