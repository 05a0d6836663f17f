//! The data sources. Each waits on the provider's `timeout`.

pub mod app;
pub mod apps;
pub mod catalog;
pub mod chart;
pub mod cluster;
pub mod clusters;
