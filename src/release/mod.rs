//! Bringing a Helm release to what is wanted.
//!
//! All policy is in one pure function, `engine::next`. `observe` gathers what it needs, and `executor` is the one loop
//! that performs its steps. `deploy` and `destroy` are the ways in.

mod advice;
mod companions;
mod crds;
mod deploy;
mod description;
mod destroy;
mod engine;
mod error;
mod executor;
mod follower;
pub mod globals;
pub mod guard;
mod history;
mod liveness;
mod location;
pub mod marks;
mod missing;
mod namespace;
mod objects;
mod observe;
mod operation;
mod outlook;
pub mod overview;
pub mod placeholders;
mod positions;
#[cfg(test)]
pub mod pretend;
mod records;
mod registry;
mod removed_kinds;
mod session;
mod timeout;
mod wanted;

pub use deploy::{create, label_namespace, place_in_project, update, update_objects};
pub use destroy::destroy;
pub use error::{Error, Notice};
pub use executor::Failed;
pub use history::History;
pub use location::Location;
pub use namespace::NamespaceKeys;
pub use objects::{ObjectOptions, check_drift};
pub use observe::{has_unfinished_work, objects_remain};
pub use outlook::{Outlook, SentValues};
pub use positions::Positions;
pub use session::Session;
pub use wanted::{Removal, Wanted};
