//! Why a wait or a step has failed.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::helm::duration;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::ApiError;

/// What a wait has seen before its first probe has ended.
pub const NO_REPLY: &str = "no reply yet";

/// What a wait was held up by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// The server, the cluster or its agent does not answer.
    Cluster,
    /// The cluster answers, and refuses the token.
    Rights,
    Other,
}

/// Where a wait stood when it ended.
#[derive(Clone, Debug)]
pub struct WaitReport {
    pub waiting_for: String,
    pub seen: String,
    pub waited: Duration,
    pub advice: &'static str,
    /// What to raise for more time, if anything does.
    pub setting: Option<&'static str>,
    pub obstacle: Obstacle,
}

impl fmt::Display for WaitReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Waited {} for {}.\nLast seen: {}", duration::format(self.waited), self.waiting_for, self.seen)?;
        if !self.advice.is_empty() {
            write!(out, "\n\n{}", self.advice)?;
        }
        self.setting.map_or(Ok(()), |setting| write!(out, "\n\nTo wait longer, increase {setting}."))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    TimedOut(Box<WaitReport>),
    #[error("{0}")]
    Interrupted(Box<WaitReport>),
    #[error(
        "Rancher refused the token ({0}). It may be mistyped, expired, or scoped to another cluster. Set a valid one \
         in `token_key` or RANCHER_TOKEN_KEY."
    )]
    TokenRefused(String),
    #[error("The server's certificate is not trusted ({0}). Put its CA in `ca_certs` or RANCHER_CA_CERTS.")]
    Untrusted(String),
    #[error("Rancher has no cluster with the id {0:?}. Ids look like \"local\", \"c-abcde\" or \"c-m-abcdefgh\".")]
    UnknownCluster(String),
    #[error("{name:?} is a cluster's name, not its id. Use cluster_id = {id:?}.")]
    ClusterName { name: String, id: String },
    #[error("{0}")]
    Rejected(ApiError),
    #[error(
        "The cluster accepted the changes to the {subject}, but {field} does not stay as it was written. An admission \
         policy or a controller undoes the change. Make an exception for it there, and apply again."
    )]
    NotStored { subject: String, field: &'static str },
    /// A reason that only a higher layer knows.
    #[error("{0}")]
    Cause(Arc<dyn Cause>),
}

impl Reportable for Failure {
    fn headline(&self) -> Headline {
        match self {
            Self::TimedOut(report) if report.obstacle == Obstacle::Rights => headline!("Permission denied"),
            Self::TimedOut(_) => headline!("Timed out"),
            Self::Interrupted(_) => headline!("Interrupted"),
            Self::TokenRefused(_) => headline!("Token refused"),
            Self::Untrusted(_) => headline!("Certificate not trusted"),
            Self::UnknownCluster(_) | Self::ClusterName { .. } => headline!("Unknown cluster").on("cluster_id"),
            Self::Rejected(_) => headline!("Request failed"),
            Self::NotStored { .. } => headline!("Change does not stay"),
            Self::Cause(cause) => cause.headline(),
        }
    }
}

/// The error type of one domain, such as catalogs, with which a wait or a step can end.
pub trait Cause: Reportable + fmt::Debug + Any + Send + Sync {}

impl<C: Cause> From<C> for Failure {
    fn from(cause: C) -> Self {
        Self::Cause(Arc::new(cause))
    }
}

impl Failure {
    /// The domain's error, if it is of this type.
    pub fn cause<C: Cause>(&self) -> Option<&C> {
        let Self::Cause(cause) = self else { return None };
        (cause.as_ref() as &dyn Any).downcast_ref()
    }
}
