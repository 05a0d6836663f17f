//! What runs Helm. The marker, the marks and the verdict from Helm's records are above it, in `release`.

mod contract;
pub mod description;
mod follower;
pub mod liveness;
mod pod;

pub use contract::{Capabilities, HelmProcess, Output, Runner, Search, Sizes, Start};
pub use pod::PodRunner;
