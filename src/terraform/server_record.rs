//! Which Rancher a resource belongs to. On another one its object would look deleted, and leave the state.

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::configured::ConfiguredProvider;
use crate::plugin::{Headline, Reportable, headline};
use crate::shared::PerKey;
use crate::wait::{Cause, Failure, Purpose, Scope, Waiter};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ServerId {
    /// The setting `install-uuid`.
    Install(String),
    /// The `uuid` of the resource's cluster, for a token with a scope, which cannot read settings.
    Cluster(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ServerRecord {
    url: String,
    id: ServerId,
}

/// Each is read once in a run. `None` if the token cannot read it.
#[derive(Default)]
struct Known {
    install: OnceCell<Option<String>>,
    clusters: PerKey<String, OnceCell<Option<String>>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "This resource belongs to the Rancher at {recorded}, but `api_url` is {present}, and {finding}. Nothing was \
     changed.\n\nCorrect `api_url` or RANCHER_URL. To manage the resource on this server instead, take it out of the \
     state with `state rm`. Then create it or import it."
)]
struct OtherServer {
    recorded: String,
    present: String,
    finding: &'static str,
}

impl Cause for OtherServer {}

impl Reportable for OtherServer {
    fn headline(&self) -> Headline {
        headline!("State belongs to another Rancher")
    }
}

async fn install_id(provider: &ConfiguredProvider, waiter: &Waiter) -> Result<Option<ServerId>, Failure> {
    let (known, read) = (provider.server.shared::<Known>(), || provider.server.client.setting("install-uuid"));
    let uuid =
        waiter.until("Rancher's id", || async { Ok(known.install.get_or_try_init(read).await?.clone()) }).await?;
    Ok(uuid.filter(|uuid| !uuid.is_empty()).map(ServerId::Install))
}

async fn cluster_id(
    provider: &ConfiguredProvider,
    waiter: &Waiter,
    cluster: &str,
) -> Result<Option<ServerId>, Failure> {
    let known = provider.server.shared::<Known>().clusters.get(cluster.to_owned());
    let read = || async { Ok(provider.server.client.cluster_info(cluster).await?.map(|info| info.uuid)) };
    let uuid = waiter.until("the cluster's id", || known.get_or_try_init(read)).await?.clone();
    Ok(uuid.filter(|uuid| !uuid.is_empty()).map(ServerId::Cluster))
}

fn waiter(provider: &ConfiguredProvider) -> Waiter {
    provider.waiter(Scope::Rancher, "the identity of the server", Purpose::Refresh)
}

impl ServerRecord {
    /// `None` if it cannot be read now. A later refresh then tries again.
    pub async fn read(provider: &ConfiguredProvider, cluster: &str) -> Option<Self> {
        let waiter = waiter(provider);
        let id = match install_id(provider, &waiter).await.ok()? {
            Some(id) => id,
            None => cluster_id(provider, &waiter, cluster).await.ok()??,
        };
        Some(Self { url: provider.server.client.url().to_owned(), id })
    }

    /// At the same address, even a Rancher that was installed again is the same one.
    pub async fn check(&self, provider: &ConfiguredProvider, cluster: &str) -> Result<(), Failure> {
        let present = provider.server.client.url();
        let found = match self.id {
            _ if self.url == present => return Ok(()),
            ServerId::Install(_) => install_id(provider, &waiter(provider)).await?,
            ServerId::Cluster(_) => cluster_id(provider, &waiter(provider), cluster).await?,
        };
        let finding = match (found, &self.id) {
            (Some(found), _) if found == self.id => return Ok(()),
            (None, ServerId::Install(_)) => {
                "this token cannot check that it is the same one; refresh once with a token without a scope"
            }
            _ => "that is another installation",
        };
        Err(OtherServer { recorded: self.url.clone(), present: present.to_owned(), finding }.into())
    }
}
