//! What a token is told when it lacks a right, and that the advice works.

use sandbox::{CLUSTER, Fault, Token};
use serde_json::json;

use crate::manifests::manifest;
use crate::scene::*;

#[test]
fn a_member_is_told_what_it_lacks() {
    let scene = Scene::new();
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Member));
    let mine = catalog_at("mine", &scene.repo("stable").url(), "");
    scene.apply(impatient() + &mine).fails_with(&["a cluster owner"]).never_says(&["project_id`"]);
    scene.apply(impatient() + &web("", "")).fails_with(&["`project_id`"]);

    // The right to the project has not reached the cluster's webhook yet.
    let message = "admission webhook \"rancher.cattle.io.namespaces.create-non-kubesystem\" denied the request: User \
         \"u-member\" does not have permission \"manage-namespaces\" on project \"p-default\"";
    let body = json!({"kind": "Status", "message": message, "code": 403}).to_string();
    let mut denial = Some(Fault::Reply { status: 403, content_type: "application/json".into(), body });
    scene.on_request(move |sent| {
        (sent.method == "POST" && sent.target.ends_with("/namespaces")).then(|| denial.take())?
    });
    scene.converge(web("", r#"project_id = "p-default""#));
    assert!(scene.requests().iter().any(|sent| sent.fault.is_some()), "the webhook did deny it once");

    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::ClusterScoped));
    scene.converge(mine + &web("", r#"project_id = "p-default""#));
}

#[test]
fn a_scoped_token_finds_its_cluster_by_id() {
    let scene = Scene::new();
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::ClusterScoped));
    let lookup = |body: &str| format!("data \"rancherapps_cluster\" \"c\" {{\n{body}\n}}\n");
    scene.plan(lookup(r#"name = "staging""#)).fails_with(&["scoped to a cluster", "write the cluster's id"]);
    scene.apply(lookup(&format!("cluster_id = {CLUSTER:?}"))).ok();

    // A token scoped to `local` is refused wherever a redirect from that cluster's path leads.
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Admin));
    scene.apply(lookup(r#"cluster_id = "local""#)).ok();
    assert!(scene.requests().iter().all(|sent| sent.status != Some(307)));
}

#[test]
fn a_member_whose_namespace_was_deleted_can_plan_apply_and_destroy() {
    let scene = Scene::new();
    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Member));
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}\n";
    let config =
        web("", r#"project_id = "p-default""#) + &manifest("settings", settings, &format!("depends_on = [{WEB}]"));
    scene.apply(config).ok();
    scene.delete_namespace("shop");
    scene.tf.apply().ok().says(&["1 added, 1 changed"]).never_says(&["Warning"]);
    assert!(scene.statuses("web") == ["deployed"] && scene.uid("configmaps/settings").is_some());

    scene.delete_namespace("shop");
    scene.tf.run(&["destroy", "-auto-approve", "-refresh=false"]).ok().says(&["2 destroyed"]);
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop"), None);
}
