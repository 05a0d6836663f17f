//! The sandbox through plain HTTP.

mod catalogs;
mod charts;
mod client;
mod releases;
mod server;
