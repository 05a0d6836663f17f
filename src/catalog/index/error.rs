//! Why a catalog does not give a chart.

use super::download::Fault;
use crate::plugin::{Headline, Reportable, headline};
use crate::wait::Cause;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("The cluster has no catalog {repo:?}.{}", listing(" Similar names: ", near))]
    Missing { repo: String, near: Vec<String> },
    #[error("The catalog {0:?} is disabled. Set `enabled = true` on it.")]
    Disabled(String),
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
    #[error("The catalog {repo:?} has no chart {chart:?}{note}.{}{limit}", listing(" Similar names: ", near))]
    ChartMissing { repo: String, chart: String, near: Vec<String>, note: &'static str, limit: &'static str },
    #[error("The chart {chart:?} has nothing that matches {wanted}{note}.{}", listing(FITTING, offered))]
    VersionMissing { chart: String, wanted: String, offered: Vec<String>, note: &'static str },
    #[error(
        "The local chart needs the chart {0} through its `auto-install` annotation, and no catalog has that version. Add \
         its catalog, or install it first as an app of its own."
    )]
    InNoCatalog(String),
    #[error("The chart {chart:?} {version} {why}.{}", listing(FITTING, offered))]
    Incompatible { chart: String, version: String, why: String, offered: Vec<String> },
}

pub const INDEX_IS_CUT: &str = " This Rancher reads only the first 5 MiB of an HTTP repository's index. If the index is \
    larger, use the charts from an OCI registry or from git.";
const FITTING: &str = " These versions fit this cluster: ";

fn listing(opening: &str, items: &[String]) -> String {
    if items.is_empty() { String::new() } else { format!("{opening}{}.", items.join(", ")) }
}

impl CatalogError {
    /// Whether the index was read, and lists nothing for the query.
    pub fn is_miss(&self) -> bool {
        matches!(self, Self::ChartMissing { .. } | Self::VersionMissing { .. } | Self::InNoCatalog(_))
    }
}

impl Cause for CatalogError {}

impl Reportable for CatalogError {
    fn headline(&self) -> Headline {
        match self {
            Self::Missing { .. } => headline!("Catalog not found").on("repo_name"),
            Self::InNoCatalog(_) => headline!("Chart not found").on("chart_path"),
            Self::Disabled(_) => headline!("Catalog is disabled").on("repo_name"),
            Self::Download { fault, .. } | Self::Archive { fault, .. } => match fault {
                Fault::CredentialsRefused | Fault::ProbablyCredentials => headline!("Catalog credentials refused"),
                Fault::ProbablyAddress | Fault::NoSuchRepository => headline!("Repository not found"),
                Fault::NoSuchBranchOrTag => headline!("Branch or tag not found"),
                Fault::Misconfigured => headline!("Catalog settings do not work"),
                Fault::RateLimited => headline!("Registry limits requests"),
                Fault::Unavailable => headline!("Repository is not available"),
            },
            Self::IndexTooLarge { .. } => headline!("Catalog index is too large"),
            Self::IndexOfOtherKind(_) => headline!("Catalog keeps its old index"),
            Self::IndexDisagrees { .. } => headline!("Index and chart disagree").on("chart_version"),
            Self::ChartMissing { .. } => headline!("Chart not found").on("chart_name"),
            Self::VersionMissing { .. } => headline!("Chart version not found").on("chart_version"),
            Self::Incompatible { .. } => headline!("Chart does not fit this cluster").on("chart_name"),
        }
    }
}
