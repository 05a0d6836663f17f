//! Any Kubernetes object: applying it, comparing it, its health, and why it is unhealthy.

pub mod apply;
pub mod credentials;
pub mod delete;
mod diagnosis;
pub mod drift;
pub mod fetch;
pub mod fleet;
pub mod guard;
pub mod health;
pub mod jobs;
pub mod ownership;
mod pod_spec;
pub mod wait;

pub use diagnosis::{Diagnosis, Monitor, diagnose};
