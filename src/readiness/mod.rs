//! The gates that work passes through, and the one waiter that waits at them.

pub mod archive;
mod breaker;
mod catalog_cache;
pub mod chart;
mod cluster;
mod download;
mod facts;
mod failure;
pub mod feature;
pub mod fleet;
mod health;
mod pace;
pub mod plan;
pub mod prerequisites;
mod probe;
mod reconcile;
pub mod repository;
mod server;
pub mod sync;
mod timers;
mod wait;
mod waiter;

pub use cluster::Facts;
pub use download::Fault;
pub use failure::{Cause, Failure, Obstacle, Warning};
pub use probe::{Hold, Pending, Probe, advising_on_rights};
pub use reconcile::{Next, OUTDATED, Performed, Reconcile, Written, reconcile};
pub use server::{Limits, Server};
pub use waiter::{Budget, CLEANUP_TIME, Waiter};
