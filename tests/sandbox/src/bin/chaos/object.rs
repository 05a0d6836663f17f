//! The kinds of object that a configuration can hold. A new kind is a variant here, with an arm in each method.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use sandbox::CLUSTER;
use serde_json::{Value, json};

use crate::config::{Passing, Policy};
use crate::environment::{Environment, PRIVATE_REPOSITORY, REPOSITORIES, USERNAME};
use crate::fleet::FleetRelease;
use crate::manifest::Manifest;
use crate::patch::Patch;
use crate::precious::Thing;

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
    Patch(Patch),
    Fleet(FleetRelease),
}

/// What Helm is given. A change to it is worth one run.
#[derive(Clone, Debug, PartialEq)]
pub struct App {
    /// `gadgets` has a CRD chart, and `store` a claim with a generated password.
    pub chart: &'static str,
    pub version: &'static str,
    replicas: u32,
    /// Has a hook that keeps the revision pending for a second.
    slow: bool,
    secret: bool,
    /// Has a `values_wo_version`.
    versioned: bool,
    persistence: bool,
    /// Has a value that the cluster refuses.
    spoilt: bool,
    runner: Runner,
    /// Has `fail_after` and `restart_on`, and with a local Helm `run_tests`.
    is_careful: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Runner {
    Pod,
    Local,
    /// A local Helm installs it with a patch, and the pod uninstalls it.
    Patched,
}

impl Runner {
    fn draw(rng: &mut Rng) -> Self {
        pick(rng, [Self::Pod, Self::Pod, Self::Local, Self::Patched])
    }
}

impl App {
    fn plain(chart: &'static str) -> Self {
        let (version, persistence) = ("1.0.0", chart == "store");
        Self {
            chart,
            version,
            replicas: 1,
            slow: false,
            secret: false,
            versioned: false,
            persistence,
            spoilt: false,
            runner: Runner::Pod,
            is_careful: false,
        }
    }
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
        let chart = match rng.u8(..10) {
            0 => "gadgets",
            1..5 => "web",
            _ => "store",
        };
        let (slow, secret) = (rng.u8(..3) == 0, rng.bool());
        Self::App(App {
            slow,
            secret,
            versioned: secret && rng.bool(),
            runner: Runner::draw(rng),
            is_careful: rng.u8(..3) == 0,
            ..App::plain(chart)
        })
    }

    /// An app whose chart does not exist.
    pub fn mistyped_app() -> Self {
        Self::App(App::plain("wbe"))
    }

    /// Another object of the same kind. A Fleet resource has none, so that a refusal is all of a command's result.
    pub fn draw_sibling(&self, rng: &mut Rng) -> Option<Self> {
        match self {
            Self::App(_) => Some(Self::draw_app(rng)),
            Self::Catalog { .. } => Some(Self::draw_catalog(rng)),
            Self::Manifest(_) => Some(Self::Manifest(Manifest::draw(rng))),
            Self::Patch(_) => Some(Self::Patch(Patch::draw(rng))),
            Self::Fleet(_) => None,
        }
    }

    /// Makes it differ, in a way that an update in place can apply.
    pub fn change(&mut self, rng: &mut Rng, policy: Policy) {
        if let Self::App(app) = self {
            app.runner = Runner::draw(rng);
        }
        match self {
            Self::App(app) if rng.bool() => app.replicas += 1,
            Self::App(app) if app.version != "1.0.0" => app.version = "1.0.0",
            Self::App(app) if app.chart == "web" => app.version = pick(rng, ["1.1.0", "2.0.0+up0.3.0"]),
            Self::App(app) if app.chart == "store" => app.version = "1.1.0",
            Self::App(app) => app.version = "2.0.0",
            Self::Catalog { repository, .. } => *repository = (*repository + 1) % REPOSITORIES.len(),
            Self::Manifest(manifest) => manifest.change(rng, policy),
            Self::Patch(patch) => patch.change(rng),
            Self::Fleet(release) => release.change(rng),
        }
    }

    /// Has the same password sent again. Like the next four, it gives `None` if the object has no such part.
    pub fn rotate_credentials(&mut self) -> Option<()> {
        let Self::Catalog { repository: PRIVATE_REPOSITORY, credentials_version } = self else {
            return self.fleet()?.rotate_credentials();
        };
        *credentials_version += 1;
        Some(())
    }

    pub fn drop_data(&mut self) -> Option<()> {
        match self {
            Self::App(app) => std::mem::take(&mut app.persistence).then_some(()),
            other => other.manifest()?.drop_data(),
        }
    }

    /// Makes its install fail after its claim and its password are in the release.
    pub fn spoil(&mut self) -> Option<()> {
        let Self::App(App { persistence: true, spoilt, .. }) = self else { return None };
        *spoilt = true;
        Some(())
    }

    pub fn fleet(&mut self) -> Option<&mut FleetRelease> {
        let Self::Fleet(release) = self else { return None };
        Some(release)
    }

    pub fn manifest(&mut self) -> Option<&mut Manifest> {
        let Self::Manifest(manifest) = self else { return None };
        Some(manifest)
    }

    pub fn has_versioned_values(&self) -> bool {
        matches!(self, Self::App(app) if app.versioned)
    }

    pub fn keeps_resources(&self) -> bool {
        matches!(self, Self::Fleet(release) if release.keeps_resources)
    }

    /// Whether a stranger can delete it and make it again, without deleting data.
    pub fn can_be_strangers(&self) -> bool {
        matches!(self, Self::App(App { chart: "web", .. }) | Self::Catalog { .. } | Self::Manifest(_))
    }

    /// What must outlast it by default.
    pub fn data(&self, name: &str, environment: &Environment) -> Vec<Thing> {
        match self {
            Self::App(app) if app.persistence => {
                [format!("persistentvolumeclaims/{name}-data"), format!("secrets/{name}")]
                    .map(|part| Thing::Object(format!("/api/v1/namespaces/{}/{part}", environment.namespace)))
                    .into()
            }
            Self::App(_) | Self::Catalog { .. } | Self::Patch(_) => Vec::new(),
            Self::Manifest(manifest) => manifest.data(name, environment).into_iter().map(Thing::Object).collect(),
            Self::Fleet(release) => release.data(name, environment),
        }
    }

    /// Whether a resource with these attributes stands for the object `name`.
    pub fn is_stored_as(&self, name: &str, attributes: &Value) -> bool {
        match self {
            Self::App(_) | Self::Catalog { .. } => attributes["name"] == name,
            Self::Manifest(manifest) => manifest.is_stored_as(name, attributes),
            Self::Patch(_) => {
                attributes["objects"][0]["name"].as_str().is_some_and(|it| it.ends_with(&format!("-{name}")))
            }
            Self::Fleet(_) => attributes["name"].as_str().is_some_and(|stored| stored.ends_with(&format!("-{name}"))),
        }
    }

    /// The resource type, without the provider's prefix.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::App(_) => "app",
            Self::Catalog { .. } => "catalog",
            Self::Manifest(_) => "manifest",
            Self::Patch(_) => "patch",
            Self::Fleet(release) => release.kind(),
        }
    }

    pub fn import_id(&self, name: &str, environment: &Environment) -> String {
        match self {
            Self::App(_) => format!("{CLUSTER}.{}/{name}", environment.namespace),
            Self::Catalog { .. } => format!("{CLUSTER}.{name}"),
            Self::Manifest(manifest) => manifest.import_id(name, environment),
            Self::Patch(_) => unreachable!("no import is drawn for a patch"),
            Self::Fleet(_) => format!("fleet-default/{}", environment.unique(name)),
        }
    }

    /// What differs between the instances of a block. [`Object::arguments`] reads it.
    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        match self {
            Self::App(App {
                chart,
                version,
                replicas,
                slow,
                secret,
                versioned,
                persistence,
                spoilt,
                runner,
                is_careful,
            }) => {
                let kind = if *chart == "store" { "Deployment" } else { "ConfigMap" };
                let slow = if *slow { "pre-install: {seconds: 1}, pre-upgrade: {seconds: 1}, " } else { "" };
                let hooks = format!(", hooks: {{{slow}{}}}", if *is_careful { "test: {seconds: 0}" } else { "" });
                let label = if *spoilt { "not valid" } else { "valid" };
                let values = format!("{{replicas: {replicas}, persistence: {persistence}, label: {label}{hooks}}}");
                json!({
                    "name": name, "chart": chart, "version": version, "values": values, "secret": secret,
                    "versioned": versioned, "local": *runner == Runner::Local, "patched": *runner == Runner::Patched,
                    "careful": is_careful, "tested": *is_careful && *runner == Runner::Local, "restart": replicas,
                    "patch": {"kind": kind, "patch": "metadata: {annotations: {patched: 'true'}}"},
                })
            }
            Self::Catalog { repository, credentials_version } => json!({
                "name": name, "url": environment.repository_url(*repository),
                "private": *repository == PRIVATE_REPOSITORY, "version": credentials_version,
            }),
            Self::Manifest(manifest) => manifest.item(name, environment),
            Self::Patch(patch) => patch.item(name, environment),
            Self::Fleet(release) => release.item(name, environment),
        }
    }

    /// The arguments of this kind, where the expression `item` gives an [`Object::item`].
    pub fn arguments(&self, item: &str, passing: &Passing, environment: &Environment) -> String {
        let late = if passing.is_unknown { "${terraform_data.late.output}" } else { "" };
        let (cluster, name) = (format!("cluster_id = {CLUSTER:?}"), format!("name = \"${{{item}.name}}{late}\""));
        let stray =
            if passing.has_stray_secret { format!("${{{item}.versioned ? \"-stray\" : \"\"}}") } else { String::new() };
        match self {
            // Helm's check against the OpenAPI schema would be most of a seed's CPU time.
            Self::App(_) => format!(
                "{cluster}\n{name}\nnamespace = {:?}\nrepo_name = {APPS_CATALOG:?}\nchart_name = {item}.chart\n\
                 chart_version = {item}.version\nvalues = {item}.values\ndisable_open_api_validation = true\n\
                 values_wo = {item}.secret ? yamlencode({{password = \"${{var.secret}}{stray}\"}}) : null\n\
                 local_helm = {item}.local ? true : null\npatches = {item}.patched ? [{item}.patch] : null\n\
                 fail_after = {item}.careful ? \"20s\" : null\nrun_tests = {item}.tested ? true : null\n\
                 restart_on = {item}.careful ? {{key = {item}.restart}} : null\n\
                 values_wo_version = {item}.versioned ? 1 : null",
                environment.namespace
            ),
            Self::Catalog { .. } => format!(
                "{cluster}\n{name}\nurl = {item}.url\nusername = {item}.private ? {USERNAME:?} : null\n\
                 password_wo = {item}.private ? var.secret : null\n\
                 credentials_wo_version = {item}.private ? {item}.version : null"
            ),
            Self::Manifest(_) => format!("cluster_id = \"{CLUSTER}{late}\"\n{}", Manifest::arguments(item)),
            Self::Patch(_) => format!("cluster_id = \"{CLUSTER}{late}\"\n{}", Patch::arguments(item)),
            Self::Fleet(release) => format!("{name}\n{}", release.arguments(item, environment)),
        }
    }

    pub fn expected(&self, environment: &Environment) -> Value {
        match self {
            Self::App(app) => {
                let is_patched = app.runner == Runner::Patched;
                json!(["deployed", app.chart, app.version, app.replicas, app.secret.then_some(SECRET), is_patched])
            }
            Self::Catalog { repository, .. } => {
                let url = environment.repository_url(*repository);
                let login = json!({"username": USERNAME, "password": SECRET});
                json!({"url": url, "indexed": url, "login": (*repository == PRIVATE_REPOSITORY).then_some(login)})
            }
            Self::Manifest(manifest) => manifest.expected(),
            Self::Patch(patch) => patch.expected(),
            Self::Fleet(release) => release.expected(environment),
        }
    }

    /// The object of this kind and name, if the cluster has one.
    pub fn observe(&self, name: &str, environment: &Environment) -> Option<Observed> {
        let Environment { sandbox, namespace, .. } = environment;
        match self {
            Self::App(_) => {
                let release = sandbox.release(namespace, name)?;
                let (status, version, values) = (release.status, release.version, release.values);
                let workload = sandbox.kube().get(&match release.chart.as_str() {
                    "store" => format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"),
                    _ => format!("/api/v1/namespaces/{namespace}/configmaps/{name}"),
                });
                let mut metadata = workload.unwrap_or_default()["metadata"].take();
                let is_patched = metadata["annotations"]["patched"] == "true";
                Some(Observed {
                    settings: json!([status, release.chart, version, values["replicas"], values["password"], is_patched]),
                    uid: metadata["uid"].take(),
                    attributes: json!({"status": status, "resolved_version": version, "revision": release.number}),
                })
            }
            Self::Manifest(_) => Manifest::observe(name, environment),
            Self::Patch(_) => Patch::observe(name, environment),
            Self::Fleet(release) => release.observe(name, environment),
            Self::Catalog { .. } => sandbox.catalog(name).map(|repo| Observed {
                settings: json!({
                    "url": repo["spec"]["url"], "indexed": repo["status"]["url"], "login": login(&repo["spec"]["clientSecret"], environment),
                }),
                uid: repo["metadata"]["uid"].clone(),
                attributes: json!({"url": repo["spec"]["url"]}),
            }),
        }
    }
}

/// What the Secret with this `namespace` and `name` holds.
pub fn login(secret: &Value, environment: &Environment) -> Option<Value> {
    let path = format!("/api/v1/namespaces/{}/secrets/{}", secret["namespace"].as_str()?, secret["name"].as_str()?);
    Some(secret_texts(&environment.sandbox.kube().get(&path)?))
}
