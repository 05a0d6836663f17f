//! The kinds of object that a configuration can hold. A new kind is a variant here, with an arm in each method.

use fastrand::Rng;
use sandbox::CLUSTER;
use serde_json::{Value, json};

use crate::environment::{Environment, REPOSITORIES};

/// Sent as a write-only value; it must turn up nowhere but in Helm's records.
pub const SECRET: &str = "chaos-secret-71d3";
/// The catalog that every app installs from.
pub const APPS_CATALOG: &str = "repo0";

/// What a resource asks for. Its name is kept beside it, and is unique among all kinds.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    App(App),
    Catalog { repository: usize },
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

impl Object {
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
            Self::Catalog { .. } => Self::Catalog { repository: rng.usize(..REPOSITORIES.len()) },
        }
    }

    /// Makes it differ, in a way that an update in place can apply.
    pub fn change(&mut self, rng: &mut Rng) {
        match self {
            Self::App(app) if rng.bool() => app.replicas += 1,
            Self::App(app) if app.version != "1.0.0" => app.version = "1.0.0",
            Self::App(app) if app.chart == "web" => app.version = pick(rng, ["1.1.0", "2.0.0+up0.3.0"]),
            Self::App(app) => app.version = "2.0.0",
            Self::Catalog { repository } => *repository = (*repository + 1) % REPOSITORIES.len(),
        }
    }

    /// The resource type, without the provider's prefix.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::App(_) => "app",
            Self::Catalog { .. } => "catalog",
        }
    }

    pub fn import_id(&self, name: &str, environment: &Environment) -> String {
        match self {
            Self::App(_) => format!("{CLUSTER}.{}/{name}", environment.namespace),
            Self::Catalog { .. } => format!("{CLUSTER}.{name}"),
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
            Self::Catalog { repository } => json!({"name": name, "url": environment.repository_url(*repository)}),
        }
    }

    /// The arguments of this kind, where the expression `item` gives an [`Object::item`].
    pub fn arguments(&self, item: &str, environment: &Environment) -> String {
        match self {
            // Helm's check against the OpenAPI schema would be most of a seed's CPU time.
            Self::App(_) => format!(
                "namespace = {:?}\nrepo_name = {APPS_CATALOG:?}\nchart_name = {item}.chart\n\
                 chart_version = {item}.version\nvalues = {item}.values\ndisable_open_api_validation = true\n\
                 values_wo = {item}.secret ? yamlencode({{password = var.secret}}) : null",
                environment.namespace
            ),
            Self::Catalog { .. } => format!("url = {item}.url"),
        }
    }

    pub fn expected(&self, environment: &Environment) -> Value {
        match self {
            Self::App(app) => json!(["deployed", app.chart, app.version, app.replicas, app.secret.then_some(SECRET)]),
            Self::Catalog { repository } => {
                let url = environment.repository_url(*repository);
                json!({"url": url, "indexed": url})
            }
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
            Self::Catalog { .. } => sandbox.catalog(name).map(|repo| Observed {
                settings: json!({"url": repo["spec"]["url"], "indexed": repo["status"]["url"]}),
                uid: repo["metadata"]["uid"].clone(),
                attributes: json!({"url": repo["spec"]["url"]}),
            }),
        }
    }
}
