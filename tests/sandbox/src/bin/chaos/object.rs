//! The kinds of object that a configuration can hold. A new kind is a variant here, with an arm in each method.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use sandbox::CLUSTER;
use serde_json::{Value, json};

use crate::environment::{Environment, PRIVATE_REPOSITORY, REPOSITORIES, USERNAME};
use crate::manifest::Manifest;

/// Sent as a write-only value; it must turn up nowhere but in Helm's records and in Secrets.
pub const SECRET: &str = "chaos-secret-71d3";
/// The catalog that every app installs from.
pub const APPS_CATALOG: &str = "repo0";

/// What a resource asks for. Its name is kept beside it, and is unique among all kinds.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    App(App),
    /// The provider keeps the credentials for the private repository.
    Catalog {
        repository: usize,
        credentials_version: u32,
    },
    Manifest(Manifest),
}

/// What Helm is given. A change to it is worth one run.
#[derive(Clone, Debug, PartialEq)]
pub struct App {
    /// `gadgets` has a CRD chart.
    pub chart: &'static str,
    pub version: &'static str,
    replicas: u32,
    /// Has a hook that keeps the revision pending for a second.
    slow: bool,
    secret: bool,
}

/// An object as the cluster has it.
#[derive(Clone, Debug)]
pub struct Observed {
    /// Comparable with [`Object::expected`].
    pub settings: Value,
    /// Changes if the object is deleted and made again.
    pub uid: Value,
    /// Attributes that the state must agree with.
    pub attributes: Value,
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// A Secret's data, decoded. Null if there is no Secret.
pub fn secret_texts(secret: &Value) -> Value {
    let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
    let Some(data) = secret["data"].as_object() else { return Value::Null };
    data.iter().map(|(key, value)| (key.clone(), json!(decode(value)))).collect()
}

impl Object {
    pub fn draw_catalog(rng: &mut Rng) -> Self {
        Self::Catalog { repository: pick(rng, [0, 1, PRIVATE_REPOSITORY, PRIVATE_REPOSITORY]), credentials_version: 1 }
    }

    pub fn draw_app(rng: &mut Rng) -> Self {
        let chart = if rng.u8(..8) == 0 { "gadgets" } else { "web" };
        Self::App(App { chart, version: "1.0.0", replicas: 1, slow: rng.u8(..3) == 0, secret: rng.bool() })
    }

    /// An app whose chart does not exist.
    pub fn mistyped_app() -> Self {
        Self::App(App { chart: "wbe", version: "1.0.0", replicas: 1, slow: false, secret: false })
    }

    /// Another object of the same kind.
    pub fn draw_sibling(&self, rng: &mut Rng) -> Self {
        match self {
            Self::App(_) => Self::draw_app(rng),
            Self::Catalog { .. } => Self::draw_catalog(rng),
            Self::Manifest(_) => Self::Manifest(Manifest::draw(rng)),
        }
    }

    /// Makes it differ, in a way that an update in place can apply.
    pub fn change(&mut self, rng: &mut Rng) {
        match self {
            Self::App(app) if rng.bool() => app.replicas += 1,
            Self::App(app) if app.version != "1.0.0" => app.version = "1.0.0",
            Self::App(app) if app.chart == "web" => app.version = pick(rng, ["1.1.0", "2.0.0+up0.3.0"]),
            Self::App(app) => app.version = "2.0.0",
            Self::Catalog { repository, .. } => *repository = (*repository + 1) % REPOSITORIES.len(),
            Self::Manifest(manifest) => manifest.change(rng),
        }
    }

    /// Has the same password sent again. Tells whether the object has credentials.
    pub fn rotate_credentials(&mut self) -> bool {
        let Self::Catalog { repository: PRIVATE_REPOSITORY, credentials_version } = self else { return false };
        *credentials_version += 1;
        true
    }

    /// Whether a resource with these attributes stands for the object `name`.
    pub fn is_stored_as(&self, name: &str, attributes: &Value) -> bool {
        match self {
            Self::App(_) | Self::Catalog { .. } => attributes["name"] == name,
            Self::Manifest(_) => Manifest::is_stored_as(name, attributes),
        }
    }

    /// The resource type, without the provider's prefix.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::App(_) => "app",
            Self::Catalog { .. } => "catalog",
            Self::Manifest(_) => "manifest",
        }
    }

    pub fn import_id(&self, name: &str, environment: &Environment) -> String {
        match self {
            Self::App(_) => format!("{CLUSTER}.{}/{name}", environment.namespace),
            Self::Catalog { .. } => format!("{CLUSTER}.{name}"),
            Self::Manifest(manifest) => manifest.import_id(name, environment),
        }
    }

    /// What differs between the instances of a block. [`Object::arguments`] reads it.
    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        match self {
            Self::App(App { chart, version, replicas, slow, secret }) => {
                let hooks = if *slow { ", hooks: {pre-install: {seconds: 1}, pre-upgrade: {seconds: 1}}" } else { "" };
                let values = format!("{{replicas: {replicas}{hooks}}}");
                json!({"name": name, "chart": chart, "version": version, "values": values, "secret": secret})
            }
            Self::Catalog { repository, credentials_version } => json!({
                "name": name, "url": environment.repository_url(*repository),
                "private": *repository == PRIVATE_REPOSITORY, "version": credentials_version,
            }),
            Self::Manifest(manifest) => manifest.item(name, environment),
        }
    }

    /// The arguments of this kind, where the expression `item` gives an [`Object::item`].
    pub fn arguments(&self, item: &str, environment: &Environment) -> String {
        match self {
            // Helm's check against the OpenAPI schema would be most of a seed's CPU time.
            Self::App(_) => format!(
                "name = {item}.name\nnamespace = {:?}\nrepo_name = {APPS_CATALOG:?}\nchart_name = {item}.chart\n\
                 chart_version = {item}.version\nvalues = {item}.values\ndisable_open_api_validation = true\n\
                 values_wo = {item}.secret ? yamlencode({{password = var.secret}}) : null",
                environment.namespace
            ),
            Self::Catalog { .. } => format!(
                "name = {item}.name\nurl = {item}.url\nusername = {item}.private ? {USERNAME:?} : null\n\
                 password_wo = {item}.private ? var.secret : null\n\
                 credentials_wo_version = {item}.private ? {item}.version : null"
            ),
            Self::Manifest(_) => Manifest::arguments(item),
        }
    }

    pub fn expected(&self, environment: &Environment) -> Value {
        match self {
            Self::App(app) => json!(["deployed", app.chart, app.version, app.replicas, app.secret.then_some(SECRET)]),
            Self::Catalog { repository, .. } => {
                let url = environment.repository_url(*repository);
                let login = json!({"username": USERNAME, "password": SECRET});
                json!({"url": url, "indexed": url, "login": (*repository == PRIVATE_REPOSITORY).then_some(login)})
            }
            Self::Manifest(manifest) => manifest.expected(),
        }
    }

    /// The object of this kind and name, if the cluster has one.
    pub fn observe(&self, name: &str, environment: &Environment) -> Option<Observed> {
        let Environment { sandbox, namespace, .. } = environment;
        match self {
            Self::App(_) => {
                let release = sandbox.release(namespace, name)?;
                let (status, version, values) = (release.status, release.version, release.values);
                let workload = sandbox.kube().get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}"));
                Some(Observed {
                    settings: json!([status, release.chart, version, values["replicas"], values["password"]]),
                    uid: workload.unwrap_or_default()["metadata"]["uid"].take(),
                    attributes: json!({"status": status, "resolved_version": version, "revision": release.number}),
                })
            }
            Self::Manifest(_) => Manifest::observe(name, environment),
            Self::Catalog { .. } => sandbox.catalog(name).map(|repo| Observed {
                settings: json!({
                    "url": repo["spec"]["url"], "indexed": repo["status"]["url"], "login": login(&repo, environment),
                }),
                uid: repo["metadata"]["uid"].clone(),
                attributes: json!({"url": repo["spec"]["url"]}),
            }),
        }
    }
}

/// What the Secret that a catalog names holds.
fn login(repo: &Value, environment: &Environment) -> Option<Value> {
    let secret = &repo["spec"]["clientSecret"];
    let path = format!("/api/v1/namespaces/{}/secrets/{}", secret["namespace"].as_str()?, secret["name"].as_str()?);
    Some(secret_texts(&environment.sandbox.kube().get(&path)?))
}
