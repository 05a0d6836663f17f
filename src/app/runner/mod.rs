//! What runs Helm.
pub mod description;
pub mod follower;
pub mod liveness;
