//! Kubernetes watches, which give every change. `watch` builds on them, and gives the latest change of one object.

use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ApiError;
use super::client::Call;

/// Well above the largest object that Kubernetes stores.
const MAX_LINE_BYTES: usize = 8 << 20;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub enum WatchEvent<T> {
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Present(T),
    Deleted(T),
}

/// An open watch: each object that exists, and then each change.
pub struct Feed {
    response: reqwest::Response,
    /// What has arrived of the next line.
    buffer: Vec<u8>,
}

impl Feed {
    /// The changes that arrive next, which may be none, or `None` once the connection ends. Other lines are skipped.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<Vec<WatchEvent<T>>> {
        self.buffer.extend_from_slice(&self.response.chunk().await.ok()??);
        let changes = take_lines(&mut self.buffer);
        (self.buffer.len() <= MAX_LINE_BYTES).then_some(changes)
    }
}

impl Call<'_> {
    pub(super) async fn feed(self) -> Result<Feed, ApiError> {
        Ok(Feed { response: self.query("watch", "true").send().await?.response, buffer: Vec::new() })
    }

    pub(super) async fn changes<T: DeserializeOwned>(
        self,
    ) -> Result<impl Stream<Item = WatchEvent<T>> + use<T>, ApiError> {
        let next = |mut feed: Feed| async move { Some((stream::iter(feed.next().await?), feed)) };
        Ok(stream::unfold(self.feed().await?, next).flatten())
    }
}

/// Leaves an unfinished last line in `buffer`.
fn take_lines<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> Vec<WatchEvent<T>> {
    let end = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    let lines = buffer[..end].split(|byte| *byte == b'\n');
    let changes = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    buffer.drain(..end);
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_arrive_in_pieces() {
        let mut buffer =
            b"{\"type\":\"MODIFIED\",\"object\":1}\n{\"type\":\"ERROR\",\"object\":2}\n{\"type\":\"DEL".to_vec();
        assert!(matches!(take_lines(&mut buffer)[..], [WatchEvent::Present(1)]));
        buffer.extend(b"ETED\",\"object\":3}\n");
        assert!(matches!(take_lines(&mut buffer)[..], [WatchEvent::Deleted(3)]));
        assert!(buffer.is_empty());
    }
}
