//! API tokens for one cluster.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::rancher::{ApiError, Client, Optional};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Token {
    pub name: String,
    /// `NAME:SECRET`. Only the reply to its creation has it.
    pub token: String,
    pub description: String,
    /// In milliseconds. Rancher shortens one that is over its maximum.
    pub ttl: u64,
}

impl Client {
    pub async fn create_token(&self, cluster: &str, ttl: Duration, description: &str) -> Result<Token, ApiError> {
        let body =
            json!({"type": "token", "ttl": ttl.as_secs() * 1000, "clusterId": cluster, "description": description});
        self.get(&["v3", "tokens"]).write(Method::POST, &body).json().await
    }

    /// The user's own.
    pub async fn tokens(&self) -> Result<Vec<Token>, ApiError> {
        Ok(self.get(&["v3", "tokens"]).json::<super::Collection<Token>>().await?.data)
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), ApiError> {
        self.get(&["v3", "tokens", name]).write(Method::DELETE, &json!({})).done().await.optional().map(drop)
    }
}
