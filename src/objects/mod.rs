//! Any Kubernetes object: applying it, comparing it, its health, and why it is unhealthy.

mod diagnosis;
pub mod health;

pub use diagnosis::{Diagnosis, diagnose};
