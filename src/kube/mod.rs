//! Any Kubernetes object: applying it, comparing it, its health, and why it is unhealthy.

pub mod credentials;
pub mod diagnosis;
pub mod drift;
pub mod fetch;
pub mod guard;
pub mod health;
pub mod jobs;
pub mod namespaces;
mod pod_spec;
pub mod pointer;
pub mod prerequisites;
pub mod stateful_pods;
pub mod unknown_kind;
pub mod wait;
pub mod write;
