//! Any Kubernetes object: applying it, comparing it, its health, and why it is unhealthy.

pub mod credentials;
pub mod diagnosis;
pub mod drift;
pub mod fetch;
pub mod guard;
pub mod health;
pub mod jobs;
mod pod_spec;
pub mod prerequisites;
pub mod wait;
