//! What is installed in a cluster, who manages it, and what is out of date.

mod manager;
mod updates;

pub use manager::Manager;
pub use updates::{Offer, offers};

use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::installed::Installed;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error(transparent)]
    Wait(#[from] Failure),
    #[error(
        "The token may list neither Secrets nor Apps in all namespaces of the cluster {0}. Set `namespace` to one that \
         it can read, or use the token of a cluster owner."
    )]
    NeedsNamespace(String),
}

impl Reportable for ListError {
    fn headline(&self) -> Headline {
        match self {
            Self::Wait(failure) => failure.headline(),
            Self::NeedsNamespace(_) => headline!("Token may not list all releases"),
        }
    }
}

/// The releases in `namespace`, or in the whole cluster.
pub async fn installed(waiter: &Waiter, namespace: Option<&str>) -> Result<Installed, ListError> {
    let api = waiter.api();
    let list = || async {
        match api.installed_releases(namespace).await {
            // In an access review, the empty namespace stands for all of them.
            Err(error)
                if error.kind == ErrorKind::Forbidden && !api.may_list_secrets(namespace.unwrap_or("")).await? =>
            {
                let apps = api.installed_apps(namespace).await;
                // A right in one namespace may be on its way. A project member never gets one in all of them.
                Ok(if namespace.is_some() { Some(apps?) } else { apps.none_on(&[ErrorKind::Forbidden])? })
            }
            releases => Ok(Some(releases?)),
        }
    };
    let installed = waiter.until("the list of releases", list).await?;
    let mut installed = installed.ok_or_else(|| ListError::NeedsNamespace(api.id.to_owned()))?;
    let charts = waiter.ask("the HelmChart objects", || api.helm_charts()).await?;
    for release in &mut installed.releases {
        release.has_helm_chart |= charts.iter().any(|chart| chart.installs(&release.namespace, &release.name));
    }
    Ok(installed)
}
