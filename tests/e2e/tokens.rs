//! Tokens with few rights, under real Kubernetes RBAC.

use sandbox::{Cli, Token, Version};
use serde_json::json;

use crate::scene::*;

fn lifecycle(scene: &Scene, token: Token, body: &str) -> sandbox::Run {
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(token));
    let install = scene.converge(web("", body));
    scene.converge(web("replicas = 2", body));
    assert_eq!(scene.values("web")["replicas"], 2);
    scene.tf.destroy().ok();
    assert_eq!(scene.runs(), ["install web", "upgrade web", "uninstall web"]);
    assert_eq!(scene.release("shop", "web"), None);
    install
}

#[test]
fn a_project_member_installs_into_a_new_namespace() {
    let scene = Scene::new();
    let body = r#"project_id = "p-default"; wait_for { api_resources = ["apps/v1/Deployment"] }"#;
    lifecycle(&scene, Token::Member, body).never_says(&["Warning"]);

    scene.apply(app("web", r#"chart_name = "wbe""#)).fails_with(&["this token may not refresh"]);
    let foreign = r#"wait_for { deployments = ["kube-system/dns"] }"#;
    scene.apply(impatient() + &app("web", foreign)).fails_with(&["deployment kube-system/dns may not be read"]);
    scene.converge(sync(""));
    assert_eq!(scene.state("rancherapps_cluster_sync.gate")["ready_nodes"], json!(null));
}

#[test]
fn a_cluster_scoped_token_installs_without_the_servers_settings() {
    for version in [Version::V2_6, Version::V2_15] {
        let scene = Scene::on(version, Cli::Terraform);
        lifecycle(&scene, Token::ClusterScoped, "").says(&["set `system_default_registry`"]);
        scene.apply(app("web", "wait_for { features = { fleet = true } }")).fails_with(&["scoped to a cluster"]);
    }
}

#[test]
fn a_token_without_secrets_works_through_the_catalogs_service_account() {
    let scene = Scene::with_service_account("shop");
    scene.set_app_lag(std::time::Duration::from_millis(500));
    lifecycle(&scene, Token::MemberWithoutSecrets, "")
        .says(&["Token may not read Secrets", "may not show changes to its values"]);
    scene.apply(web(r#"fail = "on purpose""#, "")).fails_with(&["on purpose"]);
}

/// Rancher would look for the account in the release's namespace, and the uninstall would have no rights.
#[test]
fn a_service_account_in_another_namespace_does_not_break_destroy() {
    lifecycle(&Scene::with_service_account("default"), Token::Admin, "");
}
