//! Keeps secret inputs out of diagnostics and logs.
//!
//! The plugin passes all outgoing text through [`scrub`], so no single message has to remember to. A resource's secrets
//! count only within the request that registered them: a secret such as `1` must not garble other resources' messages.

pub mod logins;
mod refusal;
mod secrets;
mod unescape;

use std::sync::{LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use self::secrets::Secrets;
use crate::shared::lock;

static OF_PROCESS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

/// What was read from Secrets for the user. These count only for messages, since no result may depend on whether a
/// Secret has been read yet.
static READ_BACK: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);
/// A Secret also holds words such as `app`, which would garble every later message.
const SHORTEST_READ_BACK: usize = 6;

tokio::task_local! {
    static OF_REQUEST: Mutex<Secrets>;
}

/// Runs `work`, and forgets the secrets that it registers when it ends.
pub fn scope<F: Future>(work: F) -> impl Future<Output = F::Output> {
    OF_REQUEST.scope(Mutex::default(), work)
}

/// Registers a secret of the provider itself, which any message could repeat.
pub fn everywhere(secret: &str) {
    lock(&OF_PROCESS).add(secret);
}

/// Registers a value that the user may pass to any resource. One that gets it as a secret also masks its short parts.
pub fn read_back(secret: &str) {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_READ_BACK);
    lines.for_each(|line| lock(&READ_BACK).add(line));
}

/// Whether `text` has a secret of the provider itself.
pub fn holds_credentials(text: &str) -> bool {
    secrets::mask(text, &[&lock(&OF_PROCESS)]) != text
}

/// Whether `text` has nothing that the present [`scope`] knows to be secret.
pub fn is_public(text: &str) -> bool {
    mask_with(&refusal::without_values(text), &[]) == text
}

/// Registers one secret text for the present [`scope`], or for the process outside one.
pub fn text(secret: &str) {
    if OF_REQUEST.try_with(|secrets| lock(secrets).add(secret)).is_err() {
        everywhere(secret);
    }
}

/// Registers every string and number inside `value`.
pub fn value(value: &Value) {
    texts_in(value).iter().for_each(|secret| text(secret));
}

fn texts_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(members) => members.values().flat_map(texts_in).collect(),
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

/// The data of a Secret, as a pod would print it. Its base64 is masked with it.
pub fn data_of(secret: &Value) -> Vec<String> {
    let texts = |field: &str| secret[field].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
    let decode = |encoded: &str| match BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => encoded.to_owned(),
    };
    texts("data").map(decode).chain(texts("stringData").map(str::to_owned)).collect()
}

/// `message` without registered secrets, the values that the cluster's refusals quote, and the logins of addresses.
pub fn scrub(message: &str) -> String {
    mask(&refusal::without_values(message), &[])
}

/// `text` with every registered secret masked, and also `others`, which count for this text alone.
pub fn mask(text: &str, others: &[String]) -> String {
    let mut of_text = Secrets::default();
    others.iter().for_each(|secret| of_text.add(secret));
    mask_with(text, &[&of_text, &lock(&READ_BACK)])
}

/// Text from the cluster, made safe to print. Secrets are masked before the cut, which could leave half of one.
pub fn one_line(text: &str, width: usize) -> String {
    let is_control =
        |letter: char| letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let plain = scrub(text).replace(is_control, " ");
    match plain.char_indices().nth(width) {
        Some((cut, _)) => format!("{}...", &plain[..cut]),
        None => plain.trim_end().to_owned(),
    }
}

/// `text` with the strings and numbers inside `values` masked, and nothing else.
pub fn mask_only<'a>(text: &str, values: impl IntoIterator<Item = &'a Value>) -> String {
    let mut secrets = Secrets::default();
    values.into_iter().flat_map(texts_in).for_each(|secret| secrets.add(&secret));
    secrets::mask(text, &[&secrets])
}

fn mask_with(text: &str, more: &[&Secrets]) -> String {
    let (text, of_process) = (&logins::mask(text, secrets::MASK), lock(&OF_PROCESS));
    let with = |of_request: &Secrets| secrets::mask(text, &[more, &[&of_process, of_request]].concat());
    OF_REQUEST.try_with(|of_request| with(&lock(of_request))).unwrap_or_else(|_| with(&Secrets::default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_was_read_back_changes_messages_and_no_decision() {
        read_back("done\nread-back-word");
        assert_eq!(scrub("done with read-back-word"), "done with (sensitive)");
        assert!(is_public("read-back-word") && !holds_credentials("read-back-word"));
    }

    #[tokio::test]
    async fn only_the_token_is_masked_outside_the_request_that_registered_it() {
        let message = "chart of-first-app at token-of-the-test";
        let first = scope(async {
            everywhere("token-of-the-test");
            text("of-first-app");
            tokio::task::yield_now().await;
            scrub(message)
        });
        let (first, second) = tokio::join!(biased; first, scope(async { scrub(message) }));
        assert_eq!(first, "chart (sensitive) at (sensitive)");
        assert_eq!(second, "chart of-first-app at (sensitive)");
    }
}
