//! The install, upgrade and uninstall actions, up to the start of their pod.

use std::time::Duration;

use serde_json::{Value, json};

use super::call::Call;
use super::commands::Action;
use super::pull_secrets::PullSecrets;
use super::reply::{self, Failure};
use super::{Token, content};
use crate::Version;
use crate::chart::Archive;
use crate::controllers::operation::{self, Order};
use crate::controllers::pod::HelmCommand;
use crate::controllers::projects;
use crate::kube::client::{Event, User};
use crate::kube::seed::{PROJECT_ANNOTATION, REPOS};
use crate::kube::{name, namespace, text};
use crate::net::Response;

/// What fits in the Secret that carries archives and values to the pod.
const SECRET_LIMIT: usize = 1 << 20;

pub(super) async fn deploy(call: &Call, token: Token, repo: &Value, verb: &str) -> Result<Response, Failure> {
    let mut action = Action::parse(&call.body).map_err(Failure::server)?;
    let mut archives = Vec::new();
    for chart in &action.charts {
        let bytes = content::fetch(call, repo, &chart.chart_name, &chart.version).await?;
        let mut archive = Archive::unpack(&bytes).map_err(Failure::server)?;
        for (key, value) in &chart.annotations {
            archive.metadata["annotations"][key] = json!(value);
        }
        archives.push(archive);
    }
    if action.namespace.is_empty() {
        action.namespace = "default".into();
    }
    if verb == "upgrade" {
        action.project_id.clear();
    }
    prepare_namespace(call, token, &action).await?;
    if call.world.version == Version::V2_15 && name(repo) == "rancher-charts" {
        for (chart, archive) in action.charts.iter_mut().zip(&archives) {
            let secrets =
                PullSecrets { kube: &call.world.kube, namespace: &action.namespace, release: &chart.release_name };
            let mut values = Value::Object(std::mem::take(&mut chart.values));
            secrets.inject(repo, &archive.default_values(), &mut values).await.map_err(Failure::server)?;
            chart.values = serde_json::from_value(values).map_err(Failure::server)?;
        }
    }
    let command =
        |(chart, archive): (_, &Archive)| action.deploy(call.world.version, verb, name(repo), chart, archive.pack()?);
    let commands =
        action.charts.iter().zip(&archives).map(command).collect::<anyhow::Result<_>>().map_err(Failure::server)?;
    let account = service_account(repo, text(repo, "/spec/serviceAccountNamespace"));
    start(call, verb, action, account.unwrap_or(token.user()), commands).await
}

pub(super) async fn uninstall(call: &Call, token: Token, app: &Value) -> Result<Response, Failure> {
    let mut action = Action::parse(&call.body).map_err(Failure::server)?;
    action.namespace = namespace(app).into();
    action.project_id.clear();
    let command = action.uninstall(namespace(app), text(app, "/spec/name")).map_err(Failure::server)?;
    if call.world.version == Version::V2_15 {
        let secrets =
            PullSecrets { kube: &call.world.kube, namespace: namespace(app), release: text(app, "/spec/name") };
        secrets.delete_except(&[]).await.map_err(Failure::server)?;
    }
    let annotations = &app["spec"]["chart"]["metadata"]["annotations"];
    let mut account = None;
    if annotations["catalog.cattle.io/ui-source-repo-type"] == "cluster"
        && let Some(repo) = annotations["catalog.cattle.io/ui-source-repo"].as_str()
        && let Ok(repo) = call.world.kube.get(&format!("{REPOS}/{repo}")).await
    {
        // Rancher looks for the account in the App's namespace here, whatever `serviceAccountNamespace` says.
        account = service_account(&repo, namespace(app));
    }
    start(call, "uninstall", action, account.unwrap_or(token.user()), vec![command]).await
}

fn service_account(repo: &Value, namespace: &str) -> Option<User> {
    let account = text(repo, "/spec/serviceAccount");
    (!account.is_empty() && !namespace.is_empty())
        .then(|| User::Named(format!("system:serviceaccount:{namespace}:{account}")))
}

async fn prepare_namespace(call: &Call, token: Token, action: &Action) -> Result<(), Failure> {
    let (kube, name) = (call.kube(token), &action.namespace);
    let mut metadata = json!({"name": name});
    if !action.project_id.is_empty() {
        metadata["annotations"] = json!({PROJECT_ANNOTATION: action.project_id.replace('/', ":")});
    }
    // Rancher ignores this error too.
    let _ = kube.create("/api/v1/namespaces", &json!({"metadata": metadata})).await;
    if action.project_id.is_empty() {
        return kube.get(&format!("/api/v1/namespaces/{name}")).await.map(drop).map_err(Failure::server);
    }
    let mut events = call.world.kube.watch(&format!("/api/v1/namespaces?fieldSelector=metadata.name%3D{name}"));
    let populated = async {
        while !matches!(events.recv().await, Some(Event::Applied(namespace)) if projects::has_roles(&namespace)) {}
    };
    let wait = tokio::time::timeout(Duration::from_secs(30), populated);
    wait.await.map_err(|_| Failure::server("failed to wait for roles to be populated"))
}

async fn start(
    call: &Call,
    verb: &str,
    action: Action,
    user: User,
    commands: Vec<HelmCommand>,
) -> Result<Response, Failure> {
    if commands.iter().flat_map(|command| &command.files).map(|(_, content)| content.len()).sum::<usize>()
        > SECRET_LIMIT
    {
        let problem = format!("data: Too long: must have at most {SECRET_LIMIT} bytes");
        return Err(Failure::server(format!("Secret \"helm-operation-\" is invalid: {problem}")));
    }
    let order = Order {
        action: verb.into(),
        namespace: action.namespace.clone(),
        project_id: action.project_id,
        tolerations: if call.world.version == Version::V2_15 { action.operation_tolerations } else { Vec::new() },
        user,
        commands,
    };
    // In a task of its own, so that a restart cannot leave a pod object that nothing runs.
    let launched = tokio::spawn(operation::launch(call.world.clone(), order)).await.map_err(Failure::server)?;
    let output = json!({
        "type": "chartActionOutput", "links": {},
        "operationName": launched.map_err(Failure::server)?, "operationNamespace": action.namespace,
    });
    Ok(reply::json(201, &output))
}
