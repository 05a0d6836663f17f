//! Bringing a Helm release to what is wanted.
//!
//! All policy is in one pure function, `engine::next`. `observe` gathers what it needs, and `executor` is the one loop
//! that performs its steps. `deploy` and `destroy` are the ways in.

mod advice;
pub mod controllers;
mod crd_charts;
mod crds;
mod deploy;
mod destroy;
mod dropped;
mod engine;
mod error;
mod executor;
mod fields;
mod forecast;
pub mod globals;
pub mod guard;
mod history;
pub mod hook_claims;
mod hook_templates;
mod leftovers;
mod location;
pub mod marks;
mod missing;
mod namespace;
mod notes;
mod objects;
mod observe;
mod operation;
pub mod overview;
pub mod placeholders;
mod positions;
mod records;
mod registry;
mod removed_kinds;
pub mod restart;
mod rollback;
mod session;
#[cfg(test)]
pub mod test_support;
mod timeout;
mod waiting;
mod wanted;

pub use deploy::{create, label_namespace, place_in_project, update, update_objects};
pub use destroy::destroy;
pub use error::{Error, Notice};
pub use executor::Failed;
pub use forecast::{Forecast, SentValues};
pub use history::ReleaseHistory;
pub use location::ReleaseId;
pub use namespace::NamespaceKeys;
pub use objects::{ObjectOptions, check_drift};
pub use observe::{has_unfinished_work, objects_remain};
pub use positions::Positions;
pub use session::Session;
pub use wanted::{Removal, WantedRelease};
