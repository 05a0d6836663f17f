//! Deadlines, pauses and outages: the one waiter, and the one loop that brings something to what is wanted.

mod breaker;
mod cluster;
mod facts;
mod failure;
mod health;
mod pace;
mod policy;
mod probe;
pub mod progress;
pub mod reconcile;
mod retry;
mod server;
mod timers;
mod waiter;

pub use cluster::Facts;
pub use failure::{Cause, Failure, NO_REPLY, Obstacle};
pub use pace::Pace;
pub use policy::{Budget, CLEANUP_TIME, Purpose, Scope};
pub use probe::{Clock, NotReady, Pending, Probe, advising_on_rights};
pub use reconcile::{Next, OUTDATED, Performed, Reconcile, Written, reconcile};
pub use server::{Limits, Server};
pub use waiter::Waiter;
