//! A Terraform and OpenTofu provider for Rancher catalogs and apps. `docs/architecture.md` is the map.

mod app;
mod catalog;
mod cluster;
mod crypto;
mod feature;
mod fleet;
pub mod helm;
mod kube;
mod lookup;
mod manifest;
pub mod mirror;
pub mod object;
mod ownership;
mod patch;
pub mod plugin;
pub mod process;
pub mod provider;
mod rancher;
mod redact;
mod shared;
mod terraform;
mod wait;

pub use app::supervise_helm;

// For the tests that replay recordings of a real server, and for the fuzzer.
pub use app::parse_app_id;
pub use fleet::rollout;
pub use rancher::{ErrorKind, classify};
pub use terraform::ids;
