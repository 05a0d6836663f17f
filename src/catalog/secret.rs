//! The Secret that the provider keeps for a catalog with `password_wo` or `ssh_private_key_wo`.

use std::collections::BTreeSet;

use tf_provider::Diagnostics;

use super::Catalog;
use super::state::Private;
use crate::kube::credentials::{Found, InUse, Owner, SecretStore};
use crate::plugin::{Report, headline};
use crate::rancher::repo::{CATALOG_API, SecretRef};
use crate::terraform::input::{string, text};
use crate::wait::{CLEANUP_TIME, Failure, Waiter};

/// Every cluster that Rancher manages has it, and Rancher's own interface puts such Secrets there.
const DEFAULT_NAMESPACE: &str = "cattle-system";

pub fn store_in(namespace: &str, catalog: &str) -> SecretStore {
    let owner = Owner { api_version: CATALOG_API, kind: "ClusterRepo", name: catalog.to_owned() };
    SecretStore { owner, namespace: namespace.to_owned() }
}

/// Where `catalog` keeps its credentials, if it has any.
pub fn store(catalog: &Catalog) -> SecretStore {
    store_in(text(&catalog.fields.secret_namespace).unwrap_or(DEFAULT_NAMESPACE), &string(&catalog.fields.name))
}

/// Shows the credentials in the Secret `live`. Tells whether that is the provider's, which `secret_name` does not show.
pub async fn refresh(
    state: &mut Catalog,
    private: &mut Private,
    waiter: &Waiter,
    diags: &mut Diagnostics,
    live: &SecretRef,
) -> Result<bool, Failure> {
    let store = store(state);
    let is_kept = live.namespace == store.namespace && store.could_have_named(&live.name);
    match if is_kept { store.read(waiter, &live.name).await? } else { Found::Nothing } {
        Found::Credentials(credentials) => state.credentials.show(Some(&credentials)),
        Found::Forbidden => {}
        Found::Nothing => {
            state.credentials.show(None);
            private.has_credentials = false;
            let detail = format!(
                "The catalog {} no longer has the Secret in which the provider kept its credentials. The next apply \
                 sends them again.",
                string(&state.fields.id)
            );
            diags.warn(headline!("Catalog has lost its credentials"), detail);
        }
    }
    Ok(is_kept)
}

/// Deletes the catalog's Secrets in `namespaces` that it does not use. It goes on after a failure or an interrupt.
pub async fn clean_up(waiter: &Waiter, diags: &mut Diagnostics, catalog: &str, namespaces: BTreeSet<String>) {
    let (brief, has_failed) = (waiter.for_cleanup(), !diags.errors.is_empty());
    let waiter = if has_failed || waiter.remaining() < CLEANUP_TIME { &brief } else { waiter };
    for namespace in namespaces {
        if let Err(failure) = clean_up_store(waiter, &store_in(&namespace, catalog)).await {
            let detail = format!(
                "The provider could not check the namespace {namespace} for Secrets with credentials that the catalog \
                 {catalog} no longer uses. To see them, run:\n\n    kubectl get secrets --namespace {namespace} \
                 --selector rancherapps/credentials-of-kind=ClusterRepo\n\n{failure}"
            );
            diags.warn(headline!("Old credentials may remain"), detail);
        }
    }
}

async fn clean_up_store(waiter: &Waiter, store: &SecretStore) -> Result<(), Failure> {
    let repo = waiter.until("the catalog", || async { Ok(waiter.api().repo(&store.owner.name).await?) }).await?;
    let in_use = repo.as_ref().map(|repo| {
        let secret = &repo.spec.settings.client_secret;
        let secret_name = if secret.namespace == store.namespace { secret.name.as_str() } else { "" };
        InUse { owner_uid: &repo.metadata.uid, secret_name }
    });
    store.clean_up(waiter, in_use).await
}
