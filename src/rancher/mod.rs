//! A typed client for Rancher. It never waits or retries, and classifies every reply in one place: `reply`.

pub mod action;
pub mod certificates;
mod changes;
mod client;
pub mod fleet;
pub mod forward;
pub mod installed;
mod inventory;
pub mod kube;
pub mod management;
pub mod objects;
pub mod pods;
mod protobuf;
pub mod releases;
mod reply;
pub mod repo;
pub mod server_version;
mod trust;
mod watch;

pub use changes::{Feed, WatchEvent};
pub use client::{Client, ClusterApi, Connection};
pub use reply::{ApiError, BARE_STATUS, Denied, ErrorKind, Optional, classify};
pub use watch::Watch;
// The crate passes this on to its tests.
