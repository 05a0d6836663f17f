//! Fleet's HelmOps and GitRepos: writing them, and knowing when every cluster runs what was written.
//!
//! Such a *Fleet object* makes Bundles, and a Bundle is deployed to each cluster that it targets. The Fleet object's
//! own `Ready` is true at 0 of 0 clusters and on the previous spec, so the verdict comes from the Bundles.

mod change;
mod edits;
pub mod fault;
pub mod guard;
pub mod held;
mod history;
pub mod installed;
mod jobs;
mod lagging;
mod observed;
mod problems;
mod protection;
mod quotation;
pub mod releases;
pub mod request;
pub mod rotation;
mod snapshot;
pub mod spec;
pub mod targets;
#[cfg(test)]
mod tests;
mod uninstall;
pub mod values;
mod verdict;
mod wait;
pub mod workspace;

pub use crate::rancher::fleet::{Bundle, FleetKind, FleetObject, GitJob};
pub use change::WantedSpec;
pub use history::{RolloutHistory, StatusBeforeWrite};
pub use lagging::{describe_objects, listing};
pub use observed::Rollouts;
pub use snapshot::{Counts, FleetSnapshot, JobState};
pub use verdict::{RolloutVerdict, modified_clusters};

// For the test that replays recordings of a real Fleet.
