//! Kubernetes watches on one object. A watch may fail or stall at any time, so its users poll as well.

use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::client::Call;
use super::{ErrorKind, Feed, WatchEvent};

/// Some proxies buffer or cut every stream.
const MAX_FRUITLESS_ATTEMPTS: u32 = 6;

pub struct Watch<'a> {
    /// `None` once the server has shown that it will not stream.
    call: Option<Call<'a>>,
    feed: Option<Feed>,
    attempts: u32,
}

impl<'a> Watch<'a> {
    pub(super) fn on(collection: Call<'a>, name: &str) -> Self {
        let call = collection.query("fieldSelector", &format!("metadata.name={name}"));
        Self { call: Some(call), feed: None, attempts: 0 }
    }

    /// Whether the server is streaming changes, as far as can be told.
    pub fn is_open(&self) -> bool {
        self.feed.is_some()
    }

    /// Returns when the object may have changed. A watch that fails never returns; the next call opens a new one.
    pub async fn changed(&mut self) {
        if self.newest::<IgnoredAny>().await.is_none() {
            std::future::pending().await
        }
    }

    /// The newest change, or `None` if the watch has failed or stays silent for `patience`.
    pub async fn next_within<T: DeserializeOwned>(&mut self, patience: Duration) -> Option<WatchEvent<T>> {
        tokio::time::timeout(patience, self.newest()).await.ok()?
    }

    async fn open(&mut self) {
        let Some(call) = self.call.clone() else { return };
        self.attempts += 1;
        if self.attempts > MAX_FRUITLESS_ATTEMPTS {
            self.call = None;
        }
        match call.feed().await {
            Ok(feed) => self.feed = Some(feed),
            Err(error) if error.kind == ErrorKind::Forbidden || error.retry_after.is_some() => self.call = None,
            Err(_) => {}
        }
    }

    async fn newest<T: DeserializeOwned>(&mut self) -> Option<WatchEvent<T>> {
        if self.feed.is_none() {
            self.open().await;
        }
        while let Some(mut changes) = self.feed.as_mut()?.next().await {
            if let Some(newest) = changes.pop() {
                self.attempts = 0;
                return Some(newest);
            }
        }
        self.feed = None;
        None
    }
}
