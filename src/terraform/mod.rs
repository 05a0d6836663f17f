//! What all resources share towards the CLI: schemas, plans, state and diagnostics.
pub mod configured;
pub mod credentials;
pub mod data_source;
pub mod drift_ignore;
pub mod ephemeral;
pub mod holding;
pub mod ids;
pub mod input;
pub mod lifecycle;
pub mod listable;
pub mod renames;
pub mod report;
pub mod resource;
pub mod schema;
mod server_record;
pub mod timeouts;
pub mod wait_for;
