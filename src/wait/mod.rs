//! The gates that work passes through, and the one waiter that waits at them.

mod breaker;
mod cluster;
mod facts;
mod failure;
mod health;
mod pace;
pub mod probe;
pub mod reconcile;
mod retry;
mod server;
mod timers;
mod waiter;

pub use cluster::Facts;
pub use failure::{Cause, Failure, Obstacle, Warning};
pub use probe::{Hold, Pending, Probe, advising_on_rights};
pub use reconcile::{Next, OUTDATED, Performed, Reconcile, Written, reconcile};
pub use server::{Limits, Server};
pub use waiter::{Budget, CLEANUP_TIME, Waiter};
