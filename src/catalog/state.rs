//! A catalog's schema and state, and their translation to and from a ClusterRepo's settings.

use std::collections::BTreeSet;

use base64::Engine;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use crate::plugin::{Report, headline};
use crate::rancher::certificates;
use crate::rancher::repo::{Retries, SecretRef, Settings};
use crate::rancher::server_version::{self, IgnoredOption, ServerVersion};
use crate::terraform::holding::{self, Hold};
use crate::terraform::input::{
    Check, Flag, Number, Text, TextMap, is_on, is_unset, keep_spelling, non_empty, string, text,
};
use crate::terraform::schema::{
    self, Attributes, Declare, attributes, computed, flattened, optional, optional_computed, required,
};
use crate::terraform::timeouts::{self, Timeouts};
use crate::terraform::{credentials, ids};

/// As in rancher2.
pub const DEFAULT_BRANCH: &str = "master";

attributes! {
    /// The attributes that the resource and the data source share.
    pub struct Fields {
        pub id: Text = computed("The id, as `CLUSTER.NAME`."),
        pub cluster_id: Text = schema::cluster_id(),
        pub name: Text = required("The name of the catalog."),
        pub url: Text = optional("The address of an HTTP repository, or of an `oci://` registry.")
            .usage("Set either this or `git_repo`. OCI needs Rancher 2.9."),
        pub git_repo: Text = optional("The address of a git repository with charts.")
            .usage("Set either this or `url`."),
        pub git_branch: Text = optional_computed("The branch of `git_repo`.")
            .usage("The default is `master`."),
        pub ca_bundle: Text = optional("The certificate of the CA that Rancher trusts for this repository.")
            .usage("Give it as PEM or base64. Rancher takes only one certificate, so give the root CA."),
        pub enabled: Flag = optional("Whether Rancher downloads the catalog and installs from it.")
            .usage("Turning it off needs Rancher 2.10.")
            .with_default(true),
        pub insecure: Flag = optional("Whether Rancher skips the check of the repository's certificate.")
            .with_default(false),
        pub insecure_plain_http: Flag = optional("Whether Rancher connects to an OCI registry without TLS.")
            .with_default(false),
        pub exponential_backoff_min_wait: Number =
            ranchers_number("The seconds before Rancher's first retry of a failed download.", "2.9"),
        pub exponential_backoff_max_wait: Number = ranchers_number("The most seconds between two retries.", "2.9"),
        pub exponential_backoff_max_retries: Number =
            ranchers_number("How often Rancher retries a failed download.", "2.9"),
        pub refresh_interval: Number = ranchers_number("The seconds between two downloads of the index.", "2.10")
            .usage("From Rancher 2.15, a negative number turns these downloads off."),
        pub secret_name: Text = optional("The name of the Secret with the repository's credentials.")
            .usage(
                "Use it for a Secret that you manage yourself, instead of `password_wo` or `ssh_private_key_wo`. See \
                 [private catalogs](../guides/private-catalogs.md).",
            ),
        pub secret_namespace: Text = optional("The namespace of the Secret with the credentials.")
            .usage(
                "You must set it with `secret_name`. For a Secret that the provider keeps, the default is \
                 `cattle-system`.",
            ),
        pub service_account: Text = optional(
            "The service account as which Helm runs for the charts of this catalog, instead of the token's user.",
        ),
        pub service_account_namespace: Text = optional("The namespace of that service account."),
        pub annotations: TextMap = optional_computed("The annotations of the catalog.")
            .usage("Annotations that others have set are left as they are."),
        pub labels: TextMap = optional_computed("The labels of the catalog.")
            .usage("Labels that others have set are left as they are."),
        pub resource_version: Text = computed("The Kubernetes resource version of the catalog."),
    }
}

attributes! {
    pub struct Catalog {
        #[serde(flatten)]
        pub fields: Fields = flattened(),
        #[serde(flatten)]
        pub credentials: credentials::Arguments = flattened(),
        pub owner_id: Text = holding::owner_id(),
        pub uid: Text = holding::uid("catalog"),
        pub adopt_existing: Flag = holding::adopt_existing("catalog"),
        pub timeouts: Value<Timeouts> = timeouts::block(),
    }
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

impl Catalog {
    pub fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &self.uid }
    }
}

fn ranchers_number(description: &str, since: &str) -> Declare<f64> {
    let usage = format!("Setting it needs Rancher {since}.");
    optional(format!("{description} `0` stands for Rancher's own setting.")).usage(usage).with_default(0.0)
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
    /// The settings that these attributes stand for, with what is wrong in them reported.
    pub fn settings(&self, diags: &mut Diagnostics) -> Settings {
        let mut count = |name, value| diags.whole(name, value, 0).unwrap_or(0);
        let retries = Retries {
            min_wait: count("exponential_backoff_min_wait", &self.exponential_backoff_min_wait),
            max_wait: count("exponential_backoff_max_wait", &self.exponential_backoff_max_wait),
            max_retries: count("exponential_backoff_max_retries", &self.exponential_backoff_max_retries),
        };
        if retries.max_wait > 0 && retries.min_wait > retries.max_wait {
            diags.refuse("exponential_backoff_min_wait", "it must not be more than `exponential_backoff_max_wait`");
        }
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
        if text(&self.url).and(text(&self.git_repo)).is_some() {
            diags.refuse("url", "set either `url` or `git_repo`, not both");
        } else if is_unset(&self.url) && is_unset(&self.git_repo) {
            diags.refuse("url", "set either `url` or `git_repo`");
        }
        if text(&self.secret_name).is_some() && is_unset(&self.secret_namespace) {
            diags.refuse("secret_name", "it needs `secret_namespace` too");
        }
        if text(&self.service_account).is_some() && is_unset(&self.service_account_namespace) {
            diags.warn(
                headline!("Option is ignored").on("service_account"),
                "Rancher uses it only with `service_account_namespace`.",
            );
        }
        diags.own_keys("annotations", &self.annotations);
    }

    /// Shows `live`, keeping the spelling of each argument that already means the same.
    pub fn showing(self, live: &Settings) -> Self {
        let live = Self::from(live);
        let changed = Self::from(&self.checked_settings()).differences(&live);
        self.with_values_of(&live, &changed)
    }

    /// Plans the prior spelling of each setting that means the same.
    pub fn keep_spellings(&mut self, prior: &Self) {
        let mut prior = prior.clone();
        let (mut was, mut is) = (Self::from(&prior.checked_settings()), Self::from(&self.checked_settings()));
        let meanings = was.texts_mut().into_iter().zip(is.texts_mut());
        for ((planned, stored), (was, is)) in self.texts_mut().into_iter().zip(prior.texts_mut()).zip(meanings) {
            keep_spelling(planned, stored, was == is && is.is_value());
        }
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

pub fn ignored(wanted: &Settings, server: &ServerVersion) -> Vec<IgnoredOption> {
    let options = [
        ("insecure_plain_http", wanted.insecure_plain_http, server_version::OCI),
        ("exponential_backoff_min_wait", wanted.retries.min_wait != 0, server_version::OCI),
        ("exponential_backoff_max_wait", wanted.retries.max_wait != 0, server_version::OCI),
        ("exponential_backoff_max_retries", wanted.retries.max_retries != 0, server_version::OCI),
        ("refresh_interval", wanted.refresh_interval != 0, server_version::REPO_SCHEDULING),
        ("enabled", !wanted.enabled, server_version::REPO_SCHEDULING),
    ];
    options
        .into_iter()
        .filter_map(|(argument, is_set, since)| server.ignores(argument, since).filter(|_| is_set))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::plan_properties::edits::{self, Edit};

    #[test]
    fn every_setting_is_sent_and_shown_by_a_refresh() {
        let mut settings = edits::arguments::<Fields>();
        settings.retain(|name| !["cluster_id", "name", "labels", "annotations"].contains(name));
        let is_sent_and_shown = |Edit { argument, before, after }: &Edit<Catalog>| {
            let live = after.fields.checked_settings();
            before.fields.differences(&before.fields.clone().showing(&live)).contains(argument)
        };
        edits::assert_each_has_effect(settings, is_sent_and_shown, "Map it in Fields::settings and in Fields::from");
    }
}
