//! The Secret that the provider keeps for a catalog with `password_wo` or `ssh_private_key_wo`.

use tf_provider::Diagnostics;

use super::Catalog;
use super::state::Private;
use crate::kube::credentials::{Found, SecretStore};
use crate::plugin::{Report, headline};
use crate::rancher::repo::{self, SecretRef};
use crate::terraform::input::{string, text};
use crate::wait::{Failure, Waiter};

/// Every cluster that Rancher manages has it, and Rancher's own interface puts such Secrets there.
const DEFAULT_NAMESPACE: &str = "cattle-system";

pub fn store_in(namespace: &str, catalog: &str) -> SecretStore {
    let name_field = "/spec/clientSecret/name".to_owned();
    SecretStore { owner: repo::location(catalog), name_field, namespace: namespace.to_owned() }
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
