//! The sandbox through plain HTTP.

mod catalogs;
mod charts;
mod client;
mod pods;
mod releases;
mod server;
