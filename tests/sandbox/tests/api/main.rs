//! The sandbox through plain HTTP.

mod catalogs;
mod charts;
mod client;
mod data;
mod pods;
mod releases;
mod server;
