//! Applying and deleting the objects of a manifest.

pub mod apply;
pub mod delete;
pub mod dry_run;
mod error;
mod member;
mod object;
mod task;

pub use error::Error;
pub use member::{DEFAULT_NAMESPACE, FIELD_MANAGER, ManifestObject, MemberOutcome, TextChange, comparison, subject};
