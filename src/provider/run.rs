//! What configuring the provider leaves for its resources.

use std::sync::{Arc, Mutex};

use tf_provider::Diagnostics;

use crate::plugin::Report;
use crate::readiness::{Budget, Server, Waiter};
use crate::release::claims::Claims;
use crate::release::{Locks, Session};
use crate::shared::lock;

/// A configured provider.
pub struct Run {
    pub server: Arc<Server>,
    pub strict_refresh: bool,
    pub locks: Locks,
    pub claims: Claims,
}

impl Run {
    pub fn session(&self, cluster: &str, subject: String, budget: Budget) -> Session<'_> {
        Session::new(Waiter::new(&self.server, cluster, subject, budget), &self.locks)
    }

    /// For imports and data sources.
    pub fn lookup(&self, cluster: &str, subject: String) -> Waiter {
        Waiter::new(&self.server, cluster, subject, Budget::of_provider(&self.server))
    }
}

/// Holds no [`Run`] while the provider's configuration is unknown, as it can be during a plan.
#[derive(Default)]
pub struct Context(Mutex<Option<Arc<Run>>>);

impl Context {
    pub fn set(&self, run: Option<Run>) {
        *lock(&self.0) = run.map(Arc::new);
    }

    pub fn get(&self) -> Option<Arc<Run>> {
        lock(&self.0).clone()
    }

    pub fn require(&self, diags: &mut Diagnostics) -> Option<Arc<Run>> {
        let run = self.get();
        if run.is_none() {
            let detail = "The provider's configuration depends on values that are not known until apply. Give a data \
                 source `depends_on` on the resources that those come from; before an import, apply those first.";
            diags.fail("", "Provider configuration is not known yet", detail);
        }
        run
    }
}
