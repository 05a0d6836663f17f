//! What the README's table says of `helm_release`, and of both other providers when a pod crashes. The sandbox's own
//! tests have the other cells for rancher2.

use sandbox::tools::HELM_PROVIDER_VERSIONS;
use sandbox::{Cli, Run, Version, as_rancher2};

use crate::scene::*;

const CRASH: &str = r#"image = "sandbox/crash""#;

fn apply_helm_release(scene: &Scene, chart: &str) -> Run {
    let tf = scene.workspace(Cli::Tofu, PROVIDER).with_helm_provider(HELM_PROVIDER_VERSIONS[1]);
    tf.env("KUBE_CONFIG_PATH", scene.kubeconfig().to_str().unwrap());
    let release = format!(
        r#"# Beside rancherapps.
        resource "helm_release" "direct" {{
          name       = "direct"
          repository = {:?}
          chart      = {chart:?}
          values     = [yamlencode({{{CRASH}}})]
          timeout    = 10
        }}"#,
        scene.repo("stable").url()
    );
    tf.write(release).apply()
}

#[test]
fn helm_release_fails_without_its_chart_and_neither_provider_names_a_crashed_pod() {
    let scene = Scene::with_pods(Version::V2_15);
    apply_helm_release(&scene, "unpublished").fails_with(&["\"unpublished\" not found"]);

    let has_crashed = |namespace: &str| {
        let pods = scene.kube().get(&format!("/api/v1/namespaces/{namespace}/pods")).unwrap();
        pods.to_string().contains("CrashLoopBackOff")
    };
    let cause = ["CrashLoopBackOff", "exited"];
    apply_helm_release(&scene, "workload").fails_with(&["context deadline exceeded"]).never_says(&cause);
    assert!(has_crashed("default"));

    let through_rancher = provider("") + &workload("crash", CRASH, r#"timeouts {; create = "10s"; }"#);
    scene.apply(as_rancher2(&through_rancher)).fails_with(&["context deadline exceeded"]).never_says(&cause);
    assert!(has_crashed("shop"));
}
