//! The data sources. Each waits for its cluster on the provider's `timeout`.

pub mod app;
pub mod catalog;
pub mod chart;
pub mod cluster;
