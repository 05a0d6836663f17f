//! A catalog's schema and state, and their translation to and from a ClusterRepo's settings.

use std::collections::BTreeSet;

use base64::Engine;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use crate::objects::ownership::ANNOTATION_PREFIX;
use crate::plugin::Report;
use crate::provider::input::{Check, Flag, Number, Text, TextMap, default_to, entries, is_on, non_empty, string, text};
use crate::provider::schema::*;
use crate::provider::timeouts::Timeouts;
use crate::provider::{credentials, ids};
use crate::rancher::certificates;
use crate::rancher::repo::{Retries, SecretRef, Settings};
use crate::rancher::server_version::{self, ServerVersion};
use crate::release::Notice;

/// As in rancher2.
pub const DEFAULT_BRANCH: &str = "master";

/// The attributes that the resource and the data source share.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    pub id: Text,
    pub cluster_id: Text,
    pub name: Text,
    pub url: Text,
    pub git_repo: Text,
    pub git_branch: Text,
    pub ca_bundle: Text,
    pub enabled: Flag,
    pub insecure: Flag,
    pub insecure_plain_http: Flag,
    pub exponential_backoff_min_wait: Number,
    pub exponential_backoff_max_wait: Number,
    pub exponential_backoff_max_retries: Number,
    pub refresh_interval: Number,
    pub secret_name: Text,
    pub secret_namespace: Text,
    pub service_account: Text,
    pub service_account_namespace: Text,
    pub annotations: TextMap,
    pub labels: TextMap,
    pub resource_version: Text,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    #[serde(flatten)]
    pub fields: Fields,
    #[serde(flatten)]
    pub credentials: credentials::Arguments,
    #[serde(default)]
    pub owner_id: Text,
    #[serde(default)]
    pub adopt_existing: Flag,
    #[serde(default)]
    pub timeouts: Value<Timeouts>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    pub label_keys: BTreeSet<String>,
    pub annotation_keys: BTreeSet<String>,
    /// An update was written but never indexed. Rancher shows the new spec, so only this keeps it in the plan.
    pub unconfirmed: bool,
    /// The provider keeps a Secret for the catalog.
    pub has_credentials: bool,
}

pub fn schema() -> [Field; 21] {
    let seconds = |name, text: &str| defaulted(name, NUMBER, &format!("{text} `0` leaves Rancher's default."));
    [
        computed("id", STRING, "`CLUSTER.NAME`."),
        cluster_id(),
        required("name", STRING, "The catalog's name."),
        optional("url", STRING, "An HTTP repository, or an `oci://` one (Rancher 2.9). Give this or `git_repo`."),
        optional("git_repo", STRING, "A git repository of charts. Give this or `url`."),
        defaulted("git_branch", STRING, "The branch of `git_repo`. Default `master`."),
        optional("ca_bundle", STRING, "The one CA certificate that signs the repository's, as PEM or base64."),
        defaulted(
            "enabled",
            BOOL,
            "Whether Rancher updates the catalog and installs from it (Rancher 2.10). Default `true`.",
        ),
        defaulted("insecure", BOOL, "Do not check the repository's certificate. Default `false`."),
        defaulted("insecure_plain_http", BOOL, "Reach an OCI registry without TLS. Default `false`."),
        seconds("exponential_backoff_min_wait", "Seconds before Rancher's first retry of a download (Rancher 2.9)."),
        seconds("exponential_backoff_max_wait", "The most seconds between retries (Rancher 2.9)."),
        seconds("exponential_backoff_max_retries", "How often Rancher retries (Rancher 2.9)."),
        seconds("refresh_interval", "Seconds between downloads (Rancher 2.10); negative for none (Rancher 2.15)."),
        optional(
            "secret_name",
            STRING,
            "The Secret with the repository's credentials. Use it for a Secret that you manage yourself, in place of \
             `password_wo` or `ssh_private_key_wo`. See [Private catalogs](../guides/private-catalogs.md).",
        ),
        optional(
            "secret_namespace",
            STRING,
            "The namespace of the Secret with the credentials. `secret_name` needs it. For a Secret that the provider \
             keeps, the default is `cattle-system`.",
        ),
        optional(
            "service_account",
            STRING,
            "A service account that Helm runs as for this catalog's charts, instead of the caller.",
        ),
        optional("service_account_namespace", STRING, "That service account's namespace."),
        defaulted("annotations", map_of(STRING), "Annotations on the catalog. The resource leaves others' alone."),
        defaulted("labels", map_of(STRING), "Labels on the catalog. The resource leaves others' alone."),
        computed("resource_version", STRING, "The Kubernetes resource version."),
    ]
}

fn ca_bundle(text: &str) -> Result<String, String> {
    match certificates::parse(text).map_err(|error| error.to_string())?.as_slice() {
        [only] => Ok(base64::engine::general_purpose::STANDARD.encode(only)),
        chain => Err(format!(
            "it holds {} certificates, but Rancher takes only one. Give the root CA, usually the last; the repository \
             must send the intermediate ones itself",
            chain.len()
        )),
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "https" | "http" | "oci") && url.has_host());
    url.map(|_| text.to_owned()).ok_or("it must start with https://, http:// or oci://; use `git_repo` for git")
}

impl Fields {
    pub fn with_defaults(mut self) -> Self {
        default_to(&mut self.enabled, true);
        default_to(&mut self.insecure, false);
        default_to(&mut self.insecure_plain_http, false);
        self.numbers().into_iter().for_each(|number| default_to(number, 0.0));
        self
    }

    fn numbers(&mut self) -> [&mut Number; 4] {
        [
            &mut self.exponential_backoff_min_wait,
            &mut self.exponential_backoff_max_wait,
            &mut self.exponential_backoff_max_retries,
            &mut self.refresh_interval,
        ]
    }

    pub fn texts(&mut self) -> [&mut Text; 8] {
        [
            &mut self.url,
            &mut self.git_repo,
            &mut self.git_branch,
            &mut self.ca_bundle,
            &mut self.secret_name,
            &mut self.secret_namespace,
            &mut self.service_account,
            &mut self.service_account_namespace,
        ]
    }

    /// The settings that these attributes stand for, with what is wrong in them reported.
    pub fn settings(&self, diags: &mut Diagnostics) -> Settings {
        let password = |address| url::Url::parse(text(address)?).ok()?.password().map(crate::redact::text);
        [&self.url, &self.git_repo].into_iter().for_each(|address| password(address).unwrap_or_default());
        let mut count = |name, value| diags.whole(name, value, 0).unwrap_or(0);
        let retries = Retries {
            min_wait: count("exponential_backoff_min_wait", &self.exponential_backoff_min_wait),
            max_wait: count("exponential_backoff_max_wait", &self.exponential_backoff_max_wait),
            max_retries: count("exponential_backoff_max_retries", &self.exponential_backoff_max_retries),
        };
        Settings {
            url: diags.parsed("url", &self.url, address).unwrap_or_default(),
            git_repo: string(&self.git_repo),
            git_branch: string(&self.git_branch),
            ca_bundle: diags.parsed("ca_bundle", &self.ca_bundle, ca_bundle).unwrap_or_default(),
            enabled: self.enabled != Value::Value(false),
            insecure: is_on(&self.insecure),
            insecure_plain_http: is_on(&self.insecure_plain_http),
            retries,
            refresh_interval: diags.whole("refresh_interval", &self.refresh_interval, i32::MIN).unwrap_or(0),
            client_secret: SecretRef { name: string(&self.secret_name), namespace: string(&self.secret_namespace) },
            service_account: string(&self.service_account),
            service_account_namespace: string(&self.service_account_namespace),
        }
    }

    /// The settings of a state or plan, which was checked before.
    pub fn checked_settings(&self) -> Settings {
        self.settings(&mut Diagnostics::default())
    }

    pub fn validate(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.cluster_id);
        diags.name("name", &self.name, ids::OBJECT);
        self.settings(diags);
        let unset = |value: &Text| !value.is_unknown() && text(value).is_none();
        if text(&self.url).and(text(&self.git_repo)).is_some() {
            diags.refuse("url", "set either `url` or `git_repo`, not both");
        } else if unset(&self.url) && unset(&self.git_repo) {
            diags.refuse("url", "set either `url` or `git_repo`");
        }
        if text(&self.secret_name).is_some() && unset(&self.secret_namespace) {
            diags.refuse("secret_name", "it needs `secret_namespace` too");
        }
        if text(&self.service_account).is_some() && unset(&self.service_account_namespace) {
            diags.warn(
                "service_account",
                "Option is ignored",
                "Rancher uses it only with `service_account_namespace`.",
            );
        }
        if let Some(key) = entries(&self.annotations).keys().find(|key| key.starts_with(ANNOTATION_PREFIX)) {
            diags.refuse("annotations", format!("{key:?} has a prefix that the provider keeps for itself"));
        }
    }

    /// Shows `live`, keeping the spelling of each text that already means the same.
    pub fn show(&mut self, live: &Settings) {
        let mut before = Self::from(&self.checked_settings());
        let mut now = Self::from(live);
        for ((stored, before), now) in self.texts().into_iter().zip(before.texts()).zip(now.texts()) {
            if before != now {
                *stored = now.take();
            }
        }
        self.numbers().into_iter().zip(now.numbers()).for_each(|(stored, now)| *stored = *now);
        (self.enabled, self.insecure, self.insecure_plain_http) = (now.enabled, now.insecure, now.insecure_plain_http);
    }
}

impl From<&Settings> for Fields {
    fn from(settings: &Settings) -> Self {
        let number = |whole: i64| Value::Value(whole as f64);
        Self {
            url: non_empty(&settings.url),
            git_repo: non_empty(&settings.git_repo),
            git_branch: non_empty(&settings.git_branch),
            ca_bundle: non_empty(&settings.ca_bundle),
            enabled: Value::Value(settings.enabled),
            insecure: Value::Value(settings.insecure),
            insecure_plain_http: Value::Value(settings.insecure_plain_http),
            exponential_backoff_min_wait: number(settings.retries.min_wait),
            exponential_backoff_max_wait: number(settings.retries.max_wait),
            exponential_backoff_max_retries: number(settings.retries.max_retries),
            refresh_interval: number(settings.refresh_interval),
            secret_name: non_empty(&settings.client_secret.name),
            secret_namespace: non_empty(&settings.client_secret.namespace),
            service_account: non_empty(&settings.service_account),
            service_account_namespace: non_empty(&settings.service_account_namespace),
            ..Self::default()
        }
    }
}

/// `live`, with the fields that `server` drops without a word taken from `wanted`, so that they are no lasting diff.
pub fn overlooking_dropped(mut live: Settings, wanted: &Settings, server: &ServerVersion) -> Settings {
    if !server.has(server_version::OCI) {
        (live.insecure_plain_http, live.retries) = (wanted.insecure_plain_http, wanted.retries.clone());
    }
    if !server.has(server_version::REPO_SCHEDULING) {
        live.refresh_interval = wanted.refresh_interval;
    }
    live
}

pub fn ignored(wanted: &Settings, server: &ServerVersion) -> Vec<Notice> {
    let options = [
        ("insecure_plain_http", wanted.insecure_plain_http, server_version::OCI),
        ("exponential_backoff_min_wait", wanted.retries.min_wait != 0, server_version::OCI),
        ("exponential_backoff_max_wait", wanted.retries.max_wait != 0, server_version::OCI),
        ("exponential_backoff_max_retries", wanted.retries.max_retries != 0, server_version::OCI),
        ("refresh_interval", wanted.refresh_interval != 0, server_version::REPO_SCHEDULING),
        ("enabled", !wanted.enabled, server_version::REPO_SCHEDULING),
    ];
    Notice::for_ignored(options, server)
}
