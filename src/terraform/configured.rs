//! What configuring the provider leaves for its resources.

use std::sync::{Arc, Mutex};

use tf_provider::Diagnostics;

use super::renames::Renames;
use crate::plugin::{Headline, Report, headline};
use crate::shared::lock;
use crate::wait::{Failure, Purpose, Scope, Server, Waiter};

/// The provider's arguments that shape a plan.
pub struct PlanOptions {
    pub strict: bool,
    pub preview: bool,
    pub helm_binary: String,
}

/// The configured provider, for one run of the CLI.
pub struct ConfiguredProvider {
    pub server: Arc<Server>,
    pub strict_refresh: bool,
    pub plans: PlanOptions,
}

impl ConfiguredProvider {
    pub fn waiter<'a>(&self, scope: impl Into<Scope<'a>>, subject: impl ToString, purpose: Purpose) -> Waiter {
        Waiter::new(&self.server, scope.into(), subject, purpose)
    }

    /// For one step of a plan's checks.
    pub fn for_plan(&self, cluster: &str, subject: String) -> Waiter {
        self.waiter(cluster, subject, if self.plans.strict { Purpose::Lookup } else { Purpose::Plan })
    }

    /// Without `strict_plan` nothing was promised, and a plan without the cluster is ordinary.
    pub fn could_not_check(&self, diags: &mut Diagnostics, headline: Headline, failure: &Failure) {
        if self.plans.strict && !matches!(failure, Failure::Interrupted(_) | Failure::UnknownCluster(_)) {
            diags.fail(headline, format!("`strict_plan` is set, and a check could not be made.\n\n{failure}"));
        }
    }
}

/// What the CLI has asked of this process so far. The first plans of an apply cannot be told from those of a plan.
#[derive(Clone, Copy, Default)]
pub struct Phase {
    pub has_refreshed: bool,
    pub is_applying: bool,
}

#[derive(Default)]
pub struct ProviderState {
    /// `None` while the provider's configuration is unknown, as it can be during a plan.
    provider: Mutex<Option<Arc<ConfiguredProvider>>>,
    pub phase: Mutex<Phase>,
    pub renames: Renames,
}

impl ProviderState {
    pub fn set(&self, provider: Option<ConfiguredProvider>) {
        *lock(&self.provider) = provider.map(Arc::new);
    }

    pub fn get(&self) -> Option<Arc<ConfiguredProvider>> {
        lock(&self.provider).clone()
    }

    pub fn require(&self, diags: &mut Diagnostics) -> Option<Arc<ConfiguredProvider>> {
        let provider = self.get();
        if provider.is_none() {
            let detail = "The provider's configuration depends on values that are not known until apply. Give a data \
                 source `depends_on` on the resources that those come from; before an import, apply those first.";
            diags.fail(headline!("Provider configuration is not known yet"), detail);
        }
        provider
    }
}
