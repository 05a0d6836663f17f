//! The guard at every deletion. It does not ask whether a deletion is meant, but what would be lost.
//!
//! `survey` reads what is around the objects, `rule` decides what is data, and `stateful_sets` keeps the claims that
//! Kubernetes would delete with their StatefulSet.

mod messages;
mod occupants;
mod passwords;
mod release;
mod rule;
mod stateful_sets;
mod storage;
mod survey;
#[cfg(test)]
mod tests;
mod upgrade;

pub use messages::{CannotKeep, DataNotice};
pub use passwords::{mark_passwords, marked_password};
pub use release::{Protection, StoredRelease, left_behind};
pub use rule::{DeletionPolicy, Kept, Seen, is_bound, may_hold_data};
pub use storage::{bound_claims, owners};
pub use survey::Deletion;
pub use upgrade::{HOOK_CLAIM_ADVICE, ON_SUCCESS, is_scratch, lasting_claim_hooks, protect_from_upgrade};
