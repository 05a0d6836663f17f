//! The sandbox through plain HTTP.

mod charts;
mod client;
mod releases;
mod server;
