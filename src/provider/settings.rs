//! The `provider` block and its environment variables.

use std::sync::Arc;
use std::time::Duration;

use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::fleet::rollout::Rollouts;
use crate::helm::duration;
use crate::kube::health::HealthRules;
use crate::plugin::unknowns::is_wholly_known;
use crate::plugin::{AnyProvider, Report, codec, headline};
use crate::rancher::{Client, Connection, certificates};
use crate::terraform::configured::{ConfiguredProvider, PlanOptions, ProviderState};
use crate::terraform::input::{Check, Flag, Number, Text, is_on, text, unless_errors};
use crate::terraform::schema::{self, attributes, optional};
use crate::wait::progress::Progress;
use crate::wait::{Limits, Server};

/// Where an address copied from a browser or a kubeconfig stops being the server's.
const PAGES: [&str; 10] = ["v3", "v1", "v3-public", "dashboard", "k8s", "g", "c", "p", "n", "login"];

attributes! {
    pub struct Config {
        api_url: Text = optional(
            "The address of Rancher. A path such as `/v3` or `/dashboard` at its end is ignored. The default is the \
             environment variable `RANCHER_URL`.",
        ),
        token_key: Text = optional(
            "An API token, of the form `token-abcde:SECRET`. The default is the environment variable \
             `RANCHER_TOKEN_KEY`.",
        )
        .sensitive(),
        access_key: Text = optional(
            "The part of a token before the colon. Set it with `secret_key`, instead of `token_key`. The default is \
             the environment variable `RANCHER_ACCESS_KEY`.",
        )
        .sensitive(),
        secret_key: Text = optional(
            "The part of a token after the colon. The default is the environment variable `RANCHER_SECRET_KEY`.",
        )
        .sensitive(),
        ca_certs: Text = optional(
            "The CA certificates to trust instead of the system's, as PEM or base64. The default is the environment \
             variable `RANCHER_CA_CERTS`.",
        ),
        insecure: Flag = optional(
            "Do not check Rancher's certificate. The default is the environment variable `RANCHER_INSECURE`, or else \
             `false`.",
        ),
        timeout: Text = optional(
            "How long to wait for something that may be a mistake rather than a delay, such as a catalog that does \
             not exist. It is also the time limit for imports and data sources. The default is the environment \
             variable `RANCHER_TIMEOUT`, or else `120s`.",
        ),
        max_operations_per_cluster: Number = optional(
            "How many Helm operations may run at the same time on one cluster. The default is `10`.",
        ),
        strict_refresh: Flag = optional(
            "Fail the plan when a cluster does not answer during the refresh. The default is `false`, which gives a \
             warning and uses the stored state.",
        ),
        refresh_timeout: Text = optional(
            "How long a refresh waits for a cluster that does not answer. A plan waits a fifth of this for each of its \
             checks. Increase it for clusters with slow connections. The default is `10s`.",
        ),
        strict_plan: Flag = optional(
            "Let a plan wait for its checks, for up to `timeout`, and fail if one could not be made, or shows \
             that the apply would fail. The plan also shows each chart version, and the apply installs no other. The \
             default is `false`.",
        ),
        preview: Flag = optional(
            "Show in the plan how each install or upgrade changes the objects of the release. This needs Helm on the \
             machine that plans. It also prints what Terraform marks as sensitive in `values`, so put secrets in \
             `sensitive_values` or `values_wo`. The default is `false`.",
        ),
        progress: Flag = optional(
            "When a resource has waited for 15 seconds, print on the terminal what it waits for. The lines are not part \
             of the CLI's output. By default, this is on unless `CI` or `TF_IN_AUTOMATION` is set. On Linux, \
             the CLI's `-json` also turns it off.",
        ),
        helm_binary: Text = optional(
            "The Helm 3 or 4 program for `preview`, and for [apps that need a local Helm](guides/local-charts.md). The \
             default is `helm` from the `PATH`.",
        ),
    }
}

pub struct RancherApps {
    pub context: Arc<ProviderState>,
    pub stop: CancellationToken,
}

fn server_url(text: &str) -> Result<Url, String> {
    let complete = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let example = "such as \"https://rancher.example.com\"";
    let mut url = Url::parse(&complete).map_err(|error| format!("it is not an address {example} ({error})"))?;
    if !matches!(url.scheme(), "https" | "http") || !url.username().is_empty() || url.password().is_some() {
        return Err(format!("it must be an https address without credentials, {example}"));
    }
    let prefix: Vec<_> =
        url.path().split('/').filter(|part| !part.is_empty()).take_while(|part| !PAGES.contains(part)).collect();
    url.set_path(&prefix.join("/"));
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

fn token(text: &str) -> Result<String, &'static str> {
    let bare = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let token = bare.map_or(text, |(_, rest)| rest.trim_start());
    crate::redact::everywhere(token);
    crate::redact::everywhere(token.rsplit(':').next().unwrap_or_default());
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("it holds spaces or characters that no token has; it should look like \"token-abcde:SECRET\"");
    }
    Ok(token.to_owned())
}

fn environment(name: &str) -> Text {
    std::env::var(name).ok().into()
}

impl Config {
    fn with_environment(mut self, diags: &mut Diagnostics) -> Self {
        // Keys in the configuration win over a token in the environment.
        let has_keys = text(&self.access_key).or(text(&self.secret_key)).is_some();
        let fallbacks = [
            (&mut self.api_url, "RANCHER_URL"),
            (&mut self.access_key, "RANCHER_ACCESS_KEY"),
            (&mut self.secret_key, "RANCHER_SECRET_KEY"),
            (&mut self.ca_certs, "RANCHER_CA_CERTS"),
            (&mut self.timeout, "RANCHER_TIMEOUT"),
        ];
        for (value, variable) in
            fallbacks.into_iter().chain((!has_keys).then_some((&mut self.token_key, "RANCHER_TOKEN_KEY")))
        {
            if text(value).is_none() {
                *value = environment(variable);
            }
        }
        if self.insecure.is_null() {
            let truth = |text: &str| match text.to_lowercase().as_str() {
                "1" | "t" | "true" => Ok(true),
                "0" | "f" | "false" => Ok(false),
                _ => Err(format!("RANCHER_INSECURE is {text:?}; it must be true or false")),
            };
            self.insecure = diags.parsed("insecure", &environment("RANCHER_INSECURE"), truth).into();
        }
        self
    }

    fn limits(&self, diags: &mut Diagnostics) -> Limits {
        let timeout = diags.parsed("timeout", &self.timeout, duration::parse);
        let refresh_timeout = diags.parsed("refresh_timeout", &self.refresh_timeout, duration::parse);
        let operations = diags.whole("max_operations_per_cluster", &self.max_operations_per_cluster, 1);
        Limits {
            timeout: timeout.unwrap_or(Duration::from_secs(120)),
            refresh_timeout: refresh_timeout.unwrap_or(Duration::from_secs(10)),
            operations_per_cluster: operations.unwrap_or(10) as usize,
        }
    }

    fn plan_options(&self) -> PlanOptions {
        let helm_binary = text(&self.helm_binary).unwrap_or("helm").to_owned();
        PlanOptions { strict: is_on(&self.strict_plan), preview: is_on(&self.preview), helm_binary }
    }

    /// Checks what is set. `None` if the address or the token is not.
    fn connection(&self, diags: &mut Diagnostics, cli_version: &str, timeout: Duration) -> Option<Connection> {
        let url = diags.parsed("api_url", &self.api_url, server_url);
        let keys = text(&self.access_key).zip(text(&self.secret_key));
        let keys = keys.and_then(|(access, secret)| diags.valid("secret_key", token(&format!("{access}:{secret}"))));
        let token = diags.parsed("token_key", &self.token_key, token).or(keys);
        let authorities = diags.parsed("ca_certs", &self.ca_certs, certificates::parse).unwrap_or_default();
        let ours = format!("{}/{} Terraform/{cli_version}", env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        let user_agent =
            text(&environment("TF_APPEND_USER_AGENT")).map_or(ours.clone(), |more| format!("{ours} {more}"));
        let insecure = is_on(&self.insecure);
        Some(Connection { url: url?, token: token?, authorities, insecure, user_agent, timeout })
    }
}

impl AnyProvider for RancherApps {
    fn schema(&self) -> Block {
        let text = "Manages Rancher catalogs, apps and Kubernetes objects. It waits for whatever is not ready yet, so \
                    one apply is enough.";
        schema::block::<Config>(text)
    }

    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()> {
        let config: Config = codec::unpack(diags, config)?;
        let limits = config.limits(diags);
        config.connection(diags, "", limits.timeout);
        Some(())
    }

    fn configure(&self, diags: &mut Diagnostics, cli_version: &str, config: &[u8]) -> Option<()> {
        let config: Config = codec::unpack(diags, config)?;
        self.context.set(None);
        if !is_wholly_known(&config) {
            return Some(());
        }
        let config = config.with_environment(diags);
        let limits = config.limits(diags);
        let connection = config.connection(diags, cli_version, limits.timeout);
        unless_errors(diags, ())?;
        let Some(connection) = connection else {
            match text(&config.api_url) {
                None => diags.fail(
                    headline!("Missing api_url").on("api_url"),
                    "Set `api_url` or RANCHER_URL to Rancher's address.",
                ),
                Some(_) => diags.fail(
                    headline!("Missing token_key").on("token_key"),
                    "Set `token_key` or RANCHER_TOKEN_KEY, or both `access_key` and `secret_key`.",
                ),
            }
            return None;
        };
        if connection.url.scheme() == "http" {
            diags.warn(
                headline!("Token is sent unencrypted").on("api_url"),
                "`api_url` starts with http://. Use https://.",
            );
        }
        let client =
            Client::new(connection).map_err(|error| diags.fail(headline!("Cannot set up the provider"), error)).ok()?;
        let server = Arc::new(Server::new(client, limits, self.stop.clone()));
        if config.progress.as_option().unwrap_or_else(Progress::is_wanted_by_default) {
            server.progress.open();
        }
        server.shared::<HealthRules>().register::<Rollouts>();
        let (strict_refresh, plans) = (is_on(&config.strict_refresh), config.plan_options());
        self.context.set(Some(ConfiguredProvider { server, strict_refresh, plans }));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_server_in_any_address() {
        let typed =
            ["r.example", "https://r.example/", "HTTPS://R.example:443/v3/", "r.example/dashboard/c/local/apps?x#y"];
        for text in typed {
            assert_eq!(server_url(text).unwrap().as_str(), "https://r.example/", "{text}");
        }
        assert_eq!(server_url("r.example:8443/rancher/v3").unwrap().as_str(), "https://r.example:8443/rancher");
        for text in ["ftp://r.example", "https://me:pass@r.example", "https://"] {
            assert!(server_url(text).is_err(), "{text}");
        }
    }
}
