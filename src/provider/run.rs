//! What configuring the provider leaves for its resources.

use std::sync::{Arc, Mutex};

use tf_provider::Diagnostics;
use tokio::sync::OwnedMutexGuard;

use super::succession::Succession;
use crate::objects::ownership::Subject;
use crate::plugin::Report;
use crate::readiness::{Budget, Failure, Server, Waiter};
use crate::release::{self, Session};
use crate::shared::{PerKey, lock};

/// The configured provider, for one run of the CLI.
pub struct Run {
    pub server: Arc<Server>,
    pub strict_refresh: bool,
    releases: release::Shared,
    objects: PerKey<String, tokio::sync::Mutex<()>>,
}

impl Run {
    pub fn new(server: Arc<Server>, strict_refresh: bool) -> Self {
        Self { server, strict_refresh, releases: release::Shared::default(), objects: PerKey::default() }
    }

    pub fn session(&self, cluster: &str, subject: String, budget: Budget) -> Session<'_> {
        Session::new(Waiter::new(&self.server, cluster, subject, budget), &self.releases)
    }

    /// Keeps the other resources of this run away from an object.
    pub async fn lock(&self, waiter: &Waiter, object: &Subject) -> Result<OwnedMutexGuard<()>, Failure> {
        let turn = self.objects.get(object.to_string()).lock_owned();
        waiter.queue(&object.to_string(), "another resource is working on it", turn).await
    }

    /// For imports and data sources.
    pub fn lookup(&self, cluster: &str, subject: String) -> Waiter {
        Waiter::new(&self.server, cluster, subject, Budget::of_provider(&self.server))
    }
}

#[derive(Default)]
pub struct Context {
    /// `None` while the provider's configuration is unknown, as it can be during a plan.
    run: Mutex<Option<Arc<Run>>>,
    pub succession: Succession,
}

impl Context {
    pub fn set(&self, run: Option<Run>) {
        *lock(&self.run) = run.map(Arc::new);
    }

    pub fn get(&self) -> Option<Arc<Run>> {
        lock(&self.run).clone()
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
