//! Clusters: waiting until one answers, and looking them up.
pub mod data_source;
mod goal;
pub mod list_data_source;
pub mod sync;
