//! Who holds an object, and what that allows. Releases, catalogs, flags, manifests and Fleet all follow these rules.

mod claim;
mod decision;
pub mod held;
mod holders;
pub mod lock;
mod messages;
pub mod requests;

pub use claim::{Adoption, Claim, Gain, fresh_id};
pub use decision::{Decision, Intent, Live, Match, OtherOwner, decide};
pub use holders::{ANNOTATION_PREFIX, HOLDERS, Holders, LastObject, OWNER, Relation};
pub use messages::{Notice, ObjectName, Refusal};
