//! Applying and deleting the objects of a manifest.

pub mod apply;
mod context;
pub mod delete;
pub mod dry_run;
mod error;
mod member;
mod needs;
mod object;
mod seen;
mod stages;
mod takeover;
mod task;

pub use context::Provided;
pub use error::Error;
pub use member::{DEFAULT_NAMESPACE, FIELD_MANAGER, ManifestObject, MemberOutcome, TextChange, comparison, subject};
