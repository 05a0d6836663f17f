//! Kubernetes watches on many objects, which give every change. `watch` gives only the latest change of one object.

use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ApiError;
use super::client::Call;

/// Well above the largest object that Kubernetes stores.
const MAX_LINE_BYTES: usize = 8 << 20;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub enum Change<T> {
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Present(T),
    Deleted(T),
}

impl Call<'_> {
    /// Each object that exists, and then each change, until the connection ends. Other lines are skipped.
    pub(super) async fn changes<T: DeserializeOwned>(self) -> Result<impl Stream<Item = Change<T>> + use<T>, ApiError> {
        let response = self.query("watch", "true").send().await?.response;
        let batches = stream::unfold((response, Vec::new()), |(mut response, mut buffer)| async move {
            buffer.extend_from_slice(&response.chunk().await.ok()??);
            let changes = take_lines(&mut buffer);
            (buffer.len() <= MAX_LINE_BYTES).then_some((stream::iter(changes), (response, buffer)))
        });
        Ok(batches.flatten())
    }
}

/// Leaves an unfinished last line in `buffer`.
fn take_lines<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> Vec<Change<T>> {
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
        assert!(matches!(take_lines(&mut buffer)[..], [Change::Present(1)]));
        buffer.extend(b"ETED\",\"object\":3}\n");
        assert!(matches!(take_lines(&mut buffer)[..], [Change::Deleted(3)]));
        assert!(buffer.is_empty());
    }
}
