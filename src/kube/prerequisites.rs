//! The prerequisites gate: `wait_for`, and what a chart or Helm turns out to need.

use std::collections::BTreeMap;

use super::health::health;
use crate::helm::record::Status;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::objects::{AnyObject, Collection};
use crate::rancher::server_version::default_without_object;
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::wait::{Cause, Clock, Failure, Pending, Probe, Waiter};

pub const WAIT_FOR_ADVICE: &str = "If something else provides it and needs more time, name it in a `wait_for` block. The resource \
     then waits for as long as its `timeouts` allow.";

#[derive(Debug, thiserror::Error)]
pub enum Unreachable {
    #[error("The token sees no project with the id {id:?}. Set `project_id` to one of these: {}.", known.join(", "))]
    UnknownProject { id: String, known: Vec<String> },
    #[error("The token may not read {0}. Use one that is not scoped to a cluster, or leave this check out.")]
    OutOfScope(&'static str),
}

impl Cause for Unreachable {}

impl Reportable for Unreachable {
    fn headline(&self) -> Headline {
        match self {
            Self::UnknownProject { .. } => headline!("Unknown project").on("project_id"),
            Self::OutOfScope(_) => headline!("Token is scoped to a cluster"),
        }
    }
}

/// An API version, and optionally a kind in it.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiResource {
    pub api_version: String,
    pub kind: Option<String>,
}

impl From<(String, String)> for ApiResource {
    fn from((api_version, kind): (String, String)) -> Self {
        Self { api_version, kind: Some(kind) }
    }
}

/// What `wait_for` declares. Apps and deployments are namespace and name.
#[derive(Clone, Debug, Default)]
pub struct Prerequisites {
    pub api_resources: Vec<ApiResource>,
    pub apps: Vec<(String, String)>,
    pub deployments: Vec<(String, String)>,
    pub features: BTreeMap<String, bool>,
}

/// The unmet conditions that one round of probes found.
#[derive(Default)]
pub struct Unmet {
    reasons: Vec<String>,
    uncertain: bool,
    retrying: bool,
}

impl Unmet {
    /// Notes why `subject` is unmet, if it is. A check that the token may not make must not hang for long.
    pub fn check(&mut self, subject: String, found: Result<Option<String>, ApiError>) -> Probe<()> {
        let reason = match found {
            Err(error) if error.kind == ErrorKind::Forbidden => {
                self.uncertain = true;
                Some("may not be read with this token".to_owned())
            }
            other => other?,
        };
        self.reasons.extend(reason.map(|reason| format!("{subject} {reason}")));
        Ok(())
    }

    pub fn add(&mut self, pending: Pending) {
        self.uncertain |= matches!(pending.clock, Clock::Provider);
        self.retrying |= matches!(pending.clock, Clock::Retry);
        self.reasons.push(pending.why);
    }

    pub fn verdict(self) -> Probe<()> {
        match self.reasons.join("; ") {
            why if why.is_empty() => Ok(()),
            why if self.uncertain => Pending::uncertain(why).not_ready(),
            why if self.retrying => Pending::new(Clock::Retry, why).not_ready(),
            why => Pending::expected(why).not_ready(),
        }
    }
}

impl Prerequisites {
    pub async fn wait(&self, waiter: &Waiter) -> Result<(), Failure> {
        let probe = || async {
            let mut unmet = Unmet::default();
            self.check(waiter, &mut unmet).await?;
            unmet.verdict()
        };
        waiter.until("what the `wait_for` block names", probe).await
    }

    pub async fn check(&self, waiter: &Waiter, unmet: &mut Unmet) -> Probe<()> {
        check_kinds(waiter, &self.api_resources, unmet).await?;
        for (namespace, name) in &self.apps {
            unmet.check(format!("app {namespace}/{name}"), why_app_is_unready(waiter, namespace, name).await)?;
        }
        for (namespace, name) in &self.deployments {
            let found = waiter
                .api()
                .object(&Collection::new("apps/v1", "Deployment", "deployments", namespace).member(name))
                .await;
            unmet.check(format!("deployment {namespace}/{name}"), found.map(why_deployment_is_unready))?;
        }
        if !self.features.is_empty() {
            let listed = waiter.server.client.effective_features().await.none_on(&[ErrorKind::TokenRefused])?;
            let listed = listed.ok_or(Unreachable::OutOfScope("features, which `wait_for` names"))?;
            for (name, wanted) in &self.features {
                let found = match listed.get(name).copied() {
                    Some(value) => Some(value),
                    None => default_without_object(name, &waiter.settings().await?.version),
                };
                let reason = found.map_or(Some("does not exist".to_owned()), |value| {
                    (value != *wanted).then(|| format!("is {value}"))
                });
                unmet.check(format!("feature {name}"), Ok(reason))?;
            }
        }
        Ok(())
    }
}

/// Without Rancher's admission webhook, a namespace can be put in a project that does not exist.
pub async fn project(waiter: &Waiter, id: &str) -> Probe<()> {
    let projects = waiter.server.client.projects(waiter.api().id).await?;
    if projects.ids.is_empty() || projects.ids.contains(id) {
        return Ok(());
    }
    let known = projects.by_name.iter().map(|(name, id)| format!("{id} ({name})")).collect();
    let unknown = Unreachable::UnknownProject { id: id.to_owned(), known };
    // A token that sees the System project sees them all. Any other may only lack a right that is on its way.
    match projects.system {
        Some(_) => Pending::confirming(unknown, "Rancher does not list the project").not_ready(),
        None => Pending::uncertain("the token cannot see the project").or_failing_with(unknown).not_ready(),
    }
}

async fn check_kinds(waiter: &Waiter, wanted: &[ApiResource], unmet: &mut Unmet) -> Probe<()> {
    for ApiResource { api_version, kind } in wanted {
        // An aggregated API is listed, and answers 503, until its server is up.
        let served = waiter.api().kinds(api_version).await.none_on(&[ErrorKind::ServerError, ErrorKind::NoRoute])?;
        let fits = |served: &str| kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(served));
        let met = served.unwrap_or_default().iter().any(|served| fits(&served.kind));
        let name = kind.as_ref().map_or_else(|| api_version.clone(), |kind| format!("{api_version}/{kind}"));
        unmet.check(format!("API {name}"), Ok((!met).then(|| "is not served".to_owned())))?;
    }
    Ok(())
}

/// Waits, on the provider's clock, for kinds that nobody declared.
pub async fn undeclared_kinds(waiter: &Waiter, waiting_for: &str, kinds: Vec<(String, String)>) -> Result<(), Failure> {
    let kinds: Vec<_> = kinds.into_iter().map(ApiResource::from).collect();
    let probe = || async {
        let mut unmet = Unmet::default();
        check_kinds(waiter, &kinds, &mut unmet).await?;
        match unmet.reasons.join("; ") {
            why if why.is_empty() => Ok(()),
            why => Pending::uncertain(why).advising(WAIT_FOR_ADVICE).not_ready(),
        }
    };
    waiter.until(waiting_for, probe).await
}

/// Waits, on the provider's clock, for a webhook's Service to have an address, if the token may look.
pub async fn webhook_service(waiter: &Waiter, webhook: &str, namespace: &str, name: &str) -> Result<(), Failure> {
    let probe = || async {
        match waiter.api().has_endpoints(namespace, name).await.none_on(&[ErrorKind::Forbidden])? {
            Some(false) => Pending::uncertain(format!("its Service {namespace}/{name} has no ready pod"))
                .advising(WAIT_FOR_ADVICE)
                .not_ready(),
            _ => Ok(()),
        }
    };
    waiter.until(format!("the admission webhook {webhook}"), probe).await
}

async fn why_app_is_unready(waiter: &Waiter, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
    let newest = waiter.api().newest_revision(namespace, name).await?;
    Ok(match newest.map(|revision| revision.status()) {
        Some(Status::Deployed) => None,
        Some(other) => Some(format!("is {}", other.as_str())),
        None => Some("is not installed".to_owned()),
    })
}

fn why_deployment_is_unready(deployment: Option<AnyObject>) -> Option<String> {
    let Some(deployment) = deployment else { return Some("does not exist".to_owned()) };
    health(&deployment).reason().map(|why| format!("is not ready: {why}"))
}
