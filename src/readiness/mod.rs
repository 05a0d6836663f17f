//! The gates that work passes through, and the one waiter that waits at them.

pub mod chart;
mod cluster;
mod failure;
pub mod feature;
mod pace;
pub mod prerequisites;
mod probe;
pub mod repository;
mod server;
pub mod sync;
mod waiter;

#[allow(unused_imports)]
pub use failure::{Failure, WaitReport};
pub use probe::{Hold, Pending, Probe};
pub use server::{Facts, Server};
#[allow(unused_imports)]
pub use waiter::{Budget, Wait, Waiter};
