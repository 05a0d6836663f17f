//! What a cluster holds once Rancher manages it: CRDs, namespaces and the members' roles.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::client::Client;
use super::{elements, text};
use crate::{CLUSTER, Version};

pub(crate) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub(crate) const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
pub(crate) const CATALOG: &str = "/apis/catalog.cattle.io/v1";
pub(crate) const REPOS: &str = "/apis/catalog.cattle.io/v1/clusterrepos";
pub(crate) const FEATURES: &str = "/apis/management.cattle.io/v3/features";
pub(crate) const PODS: &str = "/api/v1/namespaces/cattle-system/pods";
pub(crate) const SOURCE_PULL_SECRET_LABEL: &str = "management.cattle.io/rancher-default-registry-pull-secret";
pub(crate) const PROJECT_ANNOTATION: &str = "field.cattle.io/projectId";

/// The Kubernetes users behind the member tokens. Each has a cluster role of its name for its project's namespaces.
pub(crate) const MEMBER: &str = "u-member";
pub(crate) const MEMBER_WITHOUT_SECRETS: &str = "u-nosecrets";

/// A CRD that accepts any fields.
pub(crate) fn crd(api_version: &str, kind: &str, namespaced: bool) -> Value {
    let (group, version) = api_version.split_once('/').expect("GROUP/VERSION");
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "names": {"kind": kind, "plural": plural},
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "versions": [{
                "name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": any_object()},
            }],
        },
    })
}

/// Creates a CRD unless it exists, and waits until discovery lists it.
pub(crate) async fn install_crd(kube: &Client, crd: &Value) -> Result<()> {
    match kube.create(CRDS, crd).await {
        Err(error) if error.code != 409 => return Err(error.into()),
        _ => {}
    }
    let path = format!("/apis/{}/{}", text(crd, "/spec/group"), text(crd, "/spec/versions/0/name"));
    let plural = text(crd, "/spec/names/plural");
    let started = Instant::now();
    while !kube.get(&path).await.is_ok_and(|list| elements(&list["resources"]).iter().any(|it| it["name"] == plural)) {
        ensure!(started.elapsed() < Duration::from_secs(60), "{path} does not list {plural}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

pub(crate) fn binding(kind: &str, name: &str, role_kind: &str, role: &str, user: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
    })
}

pub(crate) async fn seed(kube: &Client, version: Version, cluster: &str) -> Result<()> {
    let mut repos = with_status(crd("catalog.cattle.io/v1", "ClusterRepo", false));
    repos["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": repo_spec(version), "status": any_object()}});
    let crds = [
        repos,
        with_status(crd("catalog.cattle.io/v1", "App", true)),
        with_status(crd("catalog.cattle.io/v1", "Operation", true)),
    ];
    futures::future::try_join_all(crds.iter().map(|crd| install_crd(kube, crd))).await?;

    add_namespace(kube, "default", &format!("{cluster}:p-default")).await?;
    add_namespace(kube, "cattle-system", &format!("{cluster}:p-system")).await?;
    add_fleet_agent(kube, cluster).await?;
    member_roles(kube).await
}

async fn add_fleet_agent(kube: &Client, cluster: &str) -> Result<()> {
    add_namespace(kube, "cattle-fleet-system", &format!("{cluster}:p-system")).await?;
    let labels = json!({"app": "fleet-agent"});
    let pod =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "agent", "image": "sandbox/run"}]}});
    let agent =
        json!({"metadata": {"name": "fleet-agent"}, "spec": {"selector": {"matchLabels": labels}, "template": pod}});
    Ok(kube.create("/apis/apps/v1/namespaces/cattle-fleet-system/deployments", &agent).await.map(drop)?)
}

/// What only the API server behind `local` holds.
pub(crate) async fn seed_local(kube: &Client) -> Result<()> {
    install_crd(kube, &crd("fleet.cattle.io/v1alpha1", "Cluster", true)).await?;
    for name in ["fleet-default", "fleet-local"] {
        add_namespace(kube, name, &format!("{CLUSTER}:p-system")).await?;
    }
    Ok(())
}

async fn add_namespace(kube: &Client, name: &str, project: &str) -> Result<()> {
    let metadata = json!({"name": name, "annotations": {PROJECT_ANNOTATION: project}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    kube.apply(&format!("/api/v1/namespaces/{name}"), &namespace).await?;
    Ok(())
}

async fn member_roles(kube: &Client) -> Result<()> {
    let roles = format!("{RBAC}/clusterroles");
    let rules = json!([
        {"apiGroups": ["catalog.cattle.io"], "resources": ["clusterrepos"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]},
    ]);
    kube.create(&roles, &json!({"metadata": {"name": "project-member"}, "rules": rules})).await?;
    for user in [MEMBER, MEMBER_WITHOUT_SECRETS] {
        let mut core = vec!["configmaps", "persistentvolumeclaims", "pods", "pods/log", "serviceaccounts", "services"];
        core.extend((user == MEMBER).then_some("secrets"));
        let rules = json!([
            {"apiGroups": [""], "resources": core, "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["events"], "verbs": ["get", "list", "watch"]},
            // Whoever may create namespaces in a project gets every verb on those that are in it.
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["*"]},
            {"apiGroups": ["apps", "autoscaling", "batch", "networking.k8s.io", "policy"], "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": ["catalog.cattle.io"], "resources": ["apps", "operations"], "verbs": ["*"]},
        ]);
        kube.create(&roles, &json!({"metadata": {"name": user}, "rules": rules})).await?;
        let binding = binding("ClusterRoleBinding", user, "ClusterRole", "project-member", user);
        kube.create(&format!("{RBAC}/clusterrolebindings"), &binding).await?;
    }
    Ok(())
}

fn any_object() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn with_status(mut crd: Value) -> Value {
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    crd
}

/// The schema of a ClusterRepo's spec. The API server drops the fields that this version lacks.
fn repo_spec(version: Version) -> Value {
    use Version::{V2_6, V2_9, V2_15};
    let of = |kind: &str| json!({"type": kind, "nullable": true});
    let strings =
        "url gitRepo gitBranch caBundle forceUpdate serviceAccount serviceAccountNamespace basicAuthSecretName";
    let fields = [
        (V2_6, strings, of("string")),
        (V2_6, "insecureSkipTLSVerify enabled disableSameOriginCheck", of("boolean")),
        (V2_6, "clientSecret", any_object()),
        (V2_9, "insecurePlainHttp", of("boolean")),
        (V2_9, "exponentialBackOffValues", any_object()),
        (V2_15, "refreshInterval", of("integer")),
        (V2_15, "defaultImagePullSecrets", json!({"type": "array", "items": any_object()})),
        (V2_15, "OCIOptions", any_object()),
    ];
    let properties: Map<_, _> = fields
        .iter()
        .filter(|(since, ..)| version >= *since)
        .flat_map(|(_, names, schema)| names.split(' ').map(|name| (name.to_owned(), schema.clone())))
        .collect();
    json!({"type": "object", "properties": properties})
}
