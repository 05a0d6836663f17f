//! The ephemeral resource `rancherapps_cluster_access`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tf_provider::Diagnostics;

use crate::helm::duration;
use crate::ownership::fresh_id;
use crate::plugin::{Headline, Report, Reportable, headline};
use crate::rancher::management::tokens::Token;
use crate::rancher::{ApiError, Client, Connection, ErrorKind};
use crate::redact;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::ephemeral::{self, Ephemeral, Opened};
use crate::terraform::input::{Check, Flag, Text, known, non_empty, string};
use crate::terraform::schema::{self, attributes, computed, optional};
use crate::terraform::timeouts;
use crate::wait::{Cause, Failure, Pending, Probe, Purpose, Scope, Waiter};

const DEFAULT_TTL: Duration = Duration::from_secs(3600);
/// Rancher takes a time of zero for its maximum, which is months.
const SHORTEST_TTL: Duration = Duration::from_secs(1);

attributes! {
    pub struct ClusterAccess {
        cluster_id: Text = schema::cluster_id(),
        ttl: Text = optional(
            "How long the token lasts if it is not revoked. It must outlast the plan or the apply. The default is `1h`.",
        ),
        after: Text = ephemeral::after(),
        timeout: Text = timeouts::for_reading(),
        host: Text = computed("The address of the cluster's API, through Rancher."),
        token: Text = computed("A new token of the provider's user, which works only for this cluster.").sensitive(),
        cluster_ca_certificate: Text = computed("The provider's `ca_certs`. It is null without those, and with `insecure`."),
        insecure: Flag = computed("The provider's `insecure`."),
        kubeconfig: Text = computed("All of these as the text of a kubeconfig.").sensitive(),
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "Rancher does not let the provider's token create another one ({0}). A token that is scoped to a cluster cannot. Give \
     the provider a token without a scope. Its own token is never handed out instead."
)]
struct CannotCreate(ApiError);

impl Cause for CannotCreate {}

impl Reportable for CannotCreate {
    fn headline(&self) -> Headline {
        headline!("Token may not create tokens")
    }
}

impl ClusterAccess {
    fn lifetime(&self, diags: &mut Diagnostics) -> Duration {
        let ttl = diags.parsed("ttl", &self.ttl, duration::parse).unwrap_or(DEFAULT_TTL);
        if ttl < SHORTEST_TTL {
            diags.refuse("ttl", "it is shorter than a second; give a time such as \"1h\"");
        }
        ttl
    }

    fn with_token(self, waiter: &Waiter, token: &str) -> Self {
        let (Connection { authorities, insecure, .. }, api) = (waiter.server.client.connection(), waiter.api());
        let trusted = authorities.iter().filter(|_| !insecure).map(|der| pem::Pem::new("CERTIFICATE", der.to_vec()));
        let format = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let certificates = pem::encode_many_config(&Vec::from_iter(trusted), format);
        let cluster = json!({
            "server": api.address(),
            "insecure-skip-tls-verify": insecure,
            "certificate-authority-data": BASE64_STANDARD.encode(&certificates),
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": api.id, "cluster": cluster}],
            "users": [{"name": api.id, "user": {"token": token}}],
            "contexts": [{"name": api.id, "context": {"cluster": api.id, "user": api.id}}],
            "current-context": api.id,
        });
        Self {
            host: known(&api.address()),
            token: known(token),
            cluster_ca_certificate: non_empty(&certificates),
            insecure: (*insecure).into(),
            kubeconfig: known(&kubeconfig.to_string()),
            ..self
        }
    }
}

/// A try whose reply was lost may have made a token that no one has. Its description finds it again.
async fn create_token(waiter: &Waiter, ttl: Duration) -> Result<Token, Failure> {
    let (client, may_have_others) = (&waiter.server.client, AtomicBool::new(false));
    let description = format!("rancherapps_cluster_access {}", fresh_id());
    let create = || async {
        let was_unclear = may_have_others.swap(true, Ordering::Relaxed);
        let result = client.create_token(waiter.api().id, ttl, &description).await;
        may_have_others.store(was_unclear || result.as_ref().is_err_and(ApiError::may_have_acted), Ordering::Relaxed);
        match result {
            Err(error) if matches!(error.kind, ErrorKind::TokenRefused | ErrorKind::Forbidden) => {
                Err(CannotCreate(error).into())
            }
            result => Ok(result?),
        }
    };
    let created = waiter.until("a token for the cluster", create).await;
    if may_have_others.load(Ordering::Relaxed) {
        let cleanup = Waiter::new(&waiter.server, Scope::Rancher, waiter.subject(), Purpose::Cleanup);
        let is_lost =
            |it: &&Token| it.description == description && !created.as_ref().is_ok_and(|own| own.name == it.name);
        for lost in
            cleanup.ask("the list of tokens", || client.tokens()).await.unwrap_or_default().iter().filter(is_lost)
        {
            // It expires by itself, and no one knows its secret.
            _ = cleanup.ask("the end of a token", || client.revoke_token(&lost.name)).await;
        }
    }
    created
}

/// Rancher's caches can refuse a new token for a moment, and the providers that get it do not try again.
async fn try_token(waiter: &Waiter, token: &str) -> Probe<()> {
    let connection = Connection { token: token.to_owned(), ..waiter.server.client.connection().clone() };
    let client = Client::new(connection).map_err(|error| ApiError::new(ErrorKind::Rejected, error.to_string()))?;
    match client.cluster(waiter.api().id).kubernetes_version().await {
        Err(error) if error.kind == ErrorKind::TokenRefused => {
            Pending::uncertain("Rancher does not accept it yet").not_ready()
        }
        result => Ok(result.map(drop)?),
    }
}

#[async_trait]
impl Ephemeral for ClusterAccess {
    const TYPE_NAME: &'static str = "rancherapps_cluster_access";
    const DESCRIPTION: &'static str = "Access to one cluster for the kubernetes and helm providers. It waits until the cluster \
         answers, and its token is revoked at the end of the plan or the apply. It needs Terraform 1.10 or OpenTofu 1.11. See \
         [reading back](../guides/reading-back.md).";

    fn validate(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.cluster_id);
        self.lifetime(diags);
        timeouts::reading(diags, &self.timeout);
    }

    async fn open(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Result<Opened<Self>, Failure> {
        let (cluster, ttl) = (string(&self.cluster_id), self.lifetime(diags));
        let waiter =
            provider.waiter(&cluster, format!("access to cluster {cluster}"), timeouts::reading(diags, &self.timeout));
        waiter.ask("the cluster's API", || waiter.api().kubernetes_version()).await?;
        let Token { name, token, ttl: granted, .. } = create_token(&waiter, ttl).await?;
        redact::everywhere(token.rsplit(':').next().unwrap_or_default());
        if let Err(failure) = waiter.until("the new token", || try_token(&waiter, &token)).await {
            Self::close(&name, provider, diags).await;
            return Err(failure);
        }
        if granted / 1000 < ttl.as_secs() {
            let granted = duration::format(Duration::from_millis(granted));
            let detail = format!("Rancher's setting `auth-token-max-ttl-minutes` limits the token to {granted}.");
            diags.warn(headline!("Token lasts less than `ttl`").on("ttl"), detail);
        }
        Ok(Opened { result: self.with_token(&waiter, &token), handle: Some(name) })
    }

    async fn close(name: &str, provider: &ConfiguredProvider, diags: &mut Diagnostics) {
        let waiter = provider.waiter(Scope::Rancher, format!("token {name}"), Purpose::Cleanup);
        if let Err(failure) = waiter.ask("the end of the token", || provider.server.client.revoke_token(name)).await {
            let detail =
                format!("The token {name} works until its `ttl` ends, unless you delete it in Rancher.\n\n{failure}");
            diags.warn(headline!("Token not revoked"), detail);
        }
    }
}
