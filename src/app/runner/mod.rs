//! What runs Helm. The marker, the marks and the verdict from Helm's records are above it, in `release`.

mod contract;
pub mod description;
mod follower;
pub mod liveness;
pub mod local;
mod pod;

pub use contract::{Capabilities, HelmProcess, Output, Runner, RunnerKind, Search, Sizes, Start};
pub use pod::{POD_LIMIT, PodRunner};
