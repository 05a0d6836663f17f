//! A Terraform and OpenTofu provider for Rancher catalogs and apps. `docs/architecture.md` is the map.

pub mod helm;
pub mod mirror;
pub mod objects;
pub mod plugin;
pub mod provider;
mod rancher;
mod readiness;
mod redact;
mod release;
mod shared;
mod signatures;

// For the test that holds the classifier to replies of a real server.
pub use rancher::{Kind, classify};
