//! Why a gate was not passed.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::catalog::index::download::Fault;
use crate::fleet::rollout::installed::FleetFault;
use crate::helm::duration;
use crate::plugin::Reportable;
use crate::rancher::ApiError;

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
    pub gate: String,
    pub seen: String,
    pub waited: Duration,
    pub advice: &'static str,
    /// What to raise for more time, if anything does.
    pub setting: Option<&'static str>,
    pub obstacle: Obstacle,
}

impl fmt::Display for WaitReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Waited {} for {}.\nLast seen: {}", duration::format(self.waited), self.gate, self.seen)?;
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
    #[error("The token sees no project with the id {id:?}. Set `project_id` to one of these: {}.", known.join(", "))]
    UnknownProject { id: String, known: Vec<String> },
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
    #[error("The cluster has no catalog {repo:?}.{}", listing(" Similar names: ", near))]
    CatalogMissing { repo: String, near: Vec<String> },
    #[error("The catalog {0:?} is disabled. Set `enabled = true` on it.")]
    RepoDisabled(String),
    #[error("Rancher reports that the download of {repo} fails: {message}\n\n{}", fault.advice())]
    Download { repo: String, fault: Fault, message: String },
    #[error(
        "The repository of the catalog {repo:?} did not send the archive of {chart:?} {version}.\n\n{}",
        fault.advice()
    )]
    Archive { repo: String, chart: String, version: String, fault: Fault },
    #[error(
        "The index of the catalog {repo:?} cannot be read: {message}. Use a repository with fewer charts, or remove \
         old versions from its index."
    )]
    IndexTooLarge { repo: String, message: String },
    #[error(
        "The catalog {0:?} was an OCI catalog before, so Rancher may still serve the OCI index, and the token may not \
         reset the catalog's status. Apply with `-replace` for this catalog."
    )]
    IndexOfOtherKind(String),
    #[error(
        "The index of the catalog {repo:?} lists {listed}, but the Chart.yaml in that archive says {packed}. Helm would \
         record {packed}, and every plan would show a change. Choose another `chart_version`, or have the \
         repository's owner correct the index."
    )]
    IndexDisagrees { repo: String, listed: String, packed: String },
    #[error("The catalog {repo:?} has no chart {chart:?}{note}.{}", listing(" Similar names: ", near))]
    ChartMissing { repo: String, chart: String, near: Vec<String>, note: &'static str },
    #[error(
        "The chart {chart:?} has nothing that matches {wanted}{note}.{}",
        listing(" These versions fit this cluster: ", offered)
    )]
    VersionMissing { chart: String, wanted: String, offered: Vec<String>, note: &'static str },
    #[error("The chart {chart:?} {version} {why}.{}", listing(" These versions fit this cluster: ", offered))]
    Incompatible { chart: String, version: String, why: String, offered: Vec<String> },
    #[error(
        "Rancher refused to list the clusters for this token ({0}). A token that is scoped to a cluster can neither \
         list clusters nor look one up by `name`. Use a token without a scope, or write the cluster's id. If the \
         token has no scope, it is mistyped or has expired."
    )]
    MayNotListClusters(String),
    #[error("The token may not read {0}. Use one that is not scoped to a cluster, or leave this check out.")]
    OutOfScope(&'static str),
    #[error(
        "Rancher has locked the feature {name:?} at {value}: it cannot be changed once in use. Set `value = {value}`."
    )]
    FeatureLocked { name: String, value: bool },
    #[error(
        "The feature {0:?} is always off on this server, because it needs Rancher Prime. Set `value = false`, or \
         remove the resource."
    )]
    NeedsPrime(String),
    #[error(
        "With `embedded-cluster-api` off, Rancher {version} needs the Cluster API CRDs from elsewhere and does not \
         start again without them. Not found on the local cluster: {missing}. Install them first (Rancher Turtles \
         does), or set `force = true`."
    )]
    WouldBreakRancher { version: String, missing: String },
    #[error("{message}\n\n{}", fault.advice())]
    Fleet { fault: FleetFault, message: String },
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

    /// For a list of clusters, which Rancher refuses to a token with a scope as it does to a wrong one.
    pub fn of_listing_clusters(self) -> Self {
        match self {
            Self::TokenRefused(reply) => Self::MayNotListClusters(reply),
            other => other,
        }
    }
}

/// Something that a gate let pass, but the user should know.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Warning {
    #[error(
        "The latest download of the catalog {repo:?} failed: {message}\n\nRancher still serves the index that it \
         downloaded earlier, and that one was used. It may lack newer chart versions."
    )]
    OldIndex { repo: String, message: String },
}

fn listing(opening: &str, items: &[String]) -> String {
    if items.is_empty() { String::new() } else { format!("{opening}{}.", items.join(", ")) }
}
