//! From a catalog to one chart in it: waiting for the index, choosing a version, and fetching its archive.
pub mod archive;
mod cache;
pub mod chart;
pub mod download;
pub mod error;
pub mod plan;
pub mod repository;
