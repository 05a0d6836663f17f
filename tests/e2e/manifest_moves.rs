//! `moved` from the real kubectl and kubernetes providers.

use sandbox::{CLUSTER, Cli, Sandbox, Version};
use serde_json::json;

use crate::scene::{PROVIDER, block};

fn object(name: &str, labels: &str) -> String {
    format!(
        "{{apiVersion = \"v1\", kind = \"ConfigMap\", metadata = {{name = {name:?}, namespace = \"default\", labels = {{{labels}}}}}, \
         data = {{key = \"one\"}}}}"
    )
}

#[test]
fn a_moved_object_stays_and_loses_a_label_in_one_apply() {
    for cli in Cli::ALL {
        let sandbox = Sandbox::start(Version::V2_15);
        let _other = sandbox.add_separate_cluster("c-m-other", "other");
        let workspace = sandbox.workspace(cli, PROVIDER).economical().with_manifest_providers();
        let kubeconfig = sandbox.kubeconfig();
        let providers = format!(
            "# rancherapps\nprovider \"kubectl\" {{ config_path = {kubeconfig:?} }}\nprovider \"kubernetes\" {{ config_path = {kubeconfig:?} }}\n"
        );
        let labels = "old = \"x\", stays = \"x\"";
        let old = format!(
            "resource \"kubectl_manifest\" \"a\" {{ yaml_body = yamlencode({}) }}\nresource \"kubernetes_manifest\" \"b\" {{ manifest = {} }}\n",
            object("a", labels),
            object("b", labels),
        );
        workspace.write(providers.clone() + &old).apply().ok();
        let get = |name: &str| sandbox.kube().get(&format!("/api/v1/namespaces/default/configmaps/{name}"));
        let uids = || ["a", "b"].map(|name| get(name).unwrap()["metadata"]["uid"].take());
        let before = uids();
        sandbox
            .kube()
            .patch("/api/v1/namespaces/default/configmaps/a", json!({"metadata": {"labels": {"theirs": "x"}}}));

        let moved = |cluster: &str| {
            let one = |(old, name): (&str, &str)| {
                block(
                    "manifest",
                    name,
                    &[("cluster_id", cluster)],
                    &format!("yaml = yamlencode({})", object(name, "stays = \"x\"")),
                ) + &format!("moved {{\nfrom = {old}.{name}\nto = rancherapps_manifest.{name}\n}}\n")
            };
            providers.clone() + &[("kubectl_manifest", "a"), ("kubernetes_manifest", "b")].map(one).concat()
        };
        workspace.write(moved("c-m-other")).apply().fails_with(&["Moved object is not in this cluster"]);
        workspace.write(moved(CLUSTER)).apply().ok().says(&["0 added, 2 changed, 0 destroyed"]);
        workspace.plan().unchanged().never_says(&["Warning:"]);
        assert_eq!(uids(), before);
        let labels = ["a", "b"].map(|name| get(name).unwrap()["metadata"]["labels"].take());
        assert_eq!(labels, [json!({"stays": "x", "theirs": "x"}), json!({"stays": "x"})]);
        workspace.destroy().ok();
        assert_eq!((get("a"), get("b")), (None, None));
    }
}
