//! Who holds an object, and what that allows. Releases, catalogs and feature flags all follow these rules.

pub mod held;
mod holders;
mod messages;

pub use holders::{
    ANNOTATION_PREFIX, Access, Adoption, Claimant, HOLDERS, Holders, Match, OWNER, Relation, Rival, fresh_id,
};
pub use messages::{Notice, Refusal, Subject};
