//! Kubernetes watches, used only as a hint that polling again is worthwhile.

use super::Kind;
use super::client::Call;

/// Some proxies buffer or cut every stream.
const MAX_FRUITLESS_ATTEMPTS: u32 = 6;

pub struct Watch<'a> {
    /// `None` once the server has shown that it will not stream.
    call: Option<Call<'a>>,
    stream: Option<reqwest::Response>,
    attempts: u32,
}

impl<'a> Watch<'a> {
    pub(super) fn on(collection: Call<'a>, name: &str) -> Self {
        let call = collection.query("watch", "true").query("fieldSelector", &format!("metadata.name={name}"));
        Self { call: Some(call), stream: None, attempts: 0 }
    }

    /// Whether the server is streaming changes, as far as can be told.
    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// Returns when the object may have changed. A watch that fails never returns; the next call opens a new one.
    pub async fn changed(&mut self) {
        if let (None, Some(call)) = (&self.stream, self.call.clone()) {
            self.attempts += 1;
            if self.attempts > MAX_FRUITLESS_ATTEMPTS {
                self.call = None;
            }
            match call.send().await {
                Ok(body) => self.stream = Some(body.response),
                Err(error) if error.kind == Kind::Forbidden || error.retry_after.is_some() => self.call = None,
                Err(_) => {}
            }
        }
        if let Some(stream) = &mut self.stream {
            if let Ok(Some(_)) = stream.chunk().await {
                self.attempts = 0;
                return;
            }
            self.stream = None;
        }
        std::future::pending().await
    }
}
