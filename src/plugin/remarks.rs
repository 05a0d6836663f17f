//! The warnings that a cluster sends with its replies. They are shown when the CLI's call that caused them ends.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Message, headline, list};
use crate::shared::lock;

tokio::task_local! {
    /// For each text, the first object that it came with.
    static OF_CALL: Mutex<BTreeMap<String, String>>;
}

pub fn note(object: impl ToString, text: String) {
    _ = OF_CALL.try_with(|remarks| _ = lock(remarks).entry(text).or_insert_with(|| object.to_string()));
}

/// Runs `work`, and adds a warning with all that it has noted.
pub(super) async fn collect<T>(work: impl Future<Output = T>) -> (T, Option<Message>) {
    let with_remarks = async {
        let outcome = work.await;
        let remarks = OF_CALL.with(|remarks| std::mem::take(&mut *lock(remarks)));
        let warning = remarks.values().next().map(|first| {
            let lines = list(remarks.iter().map(|(text, object)| format!("{object}: {text}")));
            Message::new(headline!("Warning from Kubernetes").naming(first), format!("The cluster says:\n{lines}"))
        });
        (outcome, warning)
    };
    OF_CALL.scope(Mutex::default(), with_remarks).await
}
