//! Kubernetes watches on one object. A watch may fail or stall at any time, so its users poll as well.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Kind;
use super::client::Call;

/// Some proxies buffer or cut every stream.
const MAX_FRUITLESS_ATTEMPTS: u32 = 6;
/// Kubernetes stores no larger object.
const MAX_EVENT_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(tag = "type", content = "object")]
enum Line<T> {
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Applied(T),
    #[serde(rename = "DELETED")]
    Deleted(IgnoredAny),
}

pub enum Event<T> {
    Applied(T),
    Deleted,
}

pub struct Watch<'a> {
    /// `None` once the server has shown that it will not stream.
    call: Option<Call<'a>>,
    stream: Option<reqwest::Response>,
    /// What has arrived of the next event.
    partial: Vec<u8>,
    attempts: u32,
}

impl<'a> Watch<'a> {
    pub(super) fn on(collection: Call<'a>, name: &str) -> Self {
        let call = collection.query("watch", "true").query("fieldSelector", &format!("metadata.name={name}"));
        Self { call: Some(call), stream: None, partial: Vec::new(), attempts: 0 }
    }

    /// Whether the server is streaming changes, as far as can be told.
    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// Returns when the object may have changed. A watch that fails never returns; the next call opens a new one.
    pub async fn changed(&mut self) {
        if self.newest_line().await.is_none() {
            std::future::pending().await
        }
    }

    /// The newest event, or `None` if the watch has failed or stays silent for `patience`.
    pub async fn next_within<T: DeserializeOwned>(&mut self, patience: Duration) -> Option<Event<T>> {
        let line = tokio::time::timeout(patience, self.newest_line()).await.ok()??;
        Some(match serde_json::from_slice(&line).ok()? {
            Line::Applied(object) => Event::Applied(object),
            Line::Deleted(_) => Event::Deleted,
        })
    }

    async fn open(&mut self) {
        let Some(call) = self.call.clone() else { return };
        self.attempts += 1;
        if self.attempts > MAX_FRUITLESS_ATTEMPTS {
            self.call = None;
        }
        self.partial.clear();
        match call.send().await {
            Ok(body) => self.stream = Some(body.response),
            Err(error) if error.kind == Kind::Forbidden || error.retry_after.is_some() => self.call = None,
            Err(_) => {}
        }
    }

    /// Each event is one line.
    async fn newest_line(&mut self) -> Option<Vec<u8>> {
        if self.stream.is_none() {
            self.open().await;
        }
        while self.partial.len() <= MAX_EVENT_BYTES
            && let Ok(Some(chunk)) = self.stream.as_mut()?.chunk().await
        {
            self.partial.extend_from_slice(&chunk);
            if let Some(end) = self.partial.iter().rposition(|byte| *byte == b'\n') {
                self.attempts = 0;
                let whole: Vec<u8> = self.partial.drain(..=end).collect();
                return whole[..end].rsplit(|byte| *byte == b'\n').next().map(<[u8]>::to_vec);
            }
        }
        self.stream = None;
        None
    }
}
