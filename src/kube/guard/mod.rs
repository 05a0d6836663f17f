//! The guard at every deletion. It does not ask whether a deletion is meant, but what would be lost.
//!
//! `survey` reads what is around the objects, `rule` decides what is data, and `stateful_sets` keeps the claims that
//! Kubernetes would delete with their StatefulSet.

mod messages;
mod occupants;
mod rule;
mod stateful_sets;
mod storage;
mod survey;
#[cfg(test)]
mod tests;

pub use messages::{CannotKeep, DataNotice};
pub use rule::{DeletionPolicy, Kept, may_hold_data};
pub use storage::owners;
pub use survey::{Deletion, Survey};
