//! Rancher's HTTPS API.

mod actions;
mod auth;
mod call;
mod commands;
mod content;
mod front;
mod listener;
mod norman;
mod pull_secrets;
mod raw;
mod reply;
mod router;
mod steve;
mod steve_types;
mod tokens;

pub use auth::Token;
pub(crate) use listener::listen;
