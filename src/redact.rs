//! Keeps secret inputs out of diagnostics and logs.
//!
//! Secrets are registered for the whole process, and the plugin passes all outgoing text through [`scrub`], so no
//! single message has to remember to.

use std::collections::BTreeSet;
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use crate::shared::lock;

const MASK: &str = "(sensitive)";
/// Shorter texts are masked only as whole words, or `1` would shred every message.
const DISTINCTIVE: usize = 6;

static SECRETS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Registers one secret text.
pub fn text(secret: &str) {
    lock(&SECRETS).extend(spellings(secret));
}

/// Registers every string and number inside `value`.
pub fn value(value: &Value) {
    match value {
        Value::String(secret) => text(secret),
        Value::Number(number) => text(&number.to_string()),
        Value::Array(items) => items.iter().for_each(self::value),
        Value::Object(members) => members.values().for_each(self::value),
        Value::Bool(_) | Value::Null => {}
    }
}

/// `message` with every registered secret masked.
pub fn scrub(message: &str) -> String {
    mask(message, &lock(&SECRETS))
}

/// The forms in which templates and error messages commonly repeat a text.
fn spellings(secret: &str) -> Vec<String> {
    let mut forms: Vec<String> = secret.lines().map(|line| line.trim().to_owned()).collect();
    for line in forms.clone() {
        let quoted = Value::from(line.as_str()).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        forms.push(escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"));
        forms.push(escaped.to_owned());
        forms.push(line.replace('\'', "''"));
        forms.push(url::form_urlencoded::byte_serialize(line.as_bytes()).collect());
    }
    forms.push(STANDARD_NO_PAD.encode(secret));
    // Inside a longer base64 text a secret can start at any of three alignments.
    for skipped in 0..3 {
        let rest = secret.as_bytes().get(skipped..).unwrap_or_default();
        let encoded = STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]);
        if encoded.len() >= DISTINCTIVE {
            forms.push(encoded);
        }
    }
    forms.retain(|form| form.len() >= DISTINCTIVE || form.chars().any(char::is_alphanumeric));
    forms
}

fn mask(message: &str, secrets: &BTreeSet<String>) -> String {
    let mut hidden = vec![false; message.len()];
    for secret in secrets {
        for (start, _) in message.match_indices(secret.as_str()) {
            let end = start + secret.len();
            let inside_word =
                message[..start].ends_with(char::is_alphanumeric) || message[end..].starts_with(char::is_alphanumeric);
            if secret.len() >= DISTINCTIVE || !inside_word {
                hidden[start..end].fill(true);
            }
        }
    }
    let mut masked = String::with_capacity(message.len());
    for (at, character) in message.char_indices() {
        if !hidden[at] {
            masked.push(character);
        } else if at == 0 || !hidden[at - 1] {
            masked.push_str(MASK);
        }
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secret: &str, message: &str) -> String {
        mask(message, &spellings(secret).into_iter().collect())
    }

    #[test]
    fn masks_plain_quoted_and_multi_line_forms() {
        assert_eq!(masked("hunter2!", "bad: xhunter2!x"), "bad: x(sensitive)x");
        assert_eq!(masked("a\"b<cdef", r#"{"p":"a\"b\u003ccdef"}"#), r#"{"p":"(sensitive)"}"#);
        assert_eq!(masked("first-line\nsecond-line", "  second-line\r\n"), "  (sensitive)\r\n");
    }

    #[test]
    fn masks_base64_at_every_alignment() {
        for prefix in ["", "u", "u:", "us:"] {
            let encoded = STANDARD_NO_PAD.encode(format!("{prefix}correct-horse-battery@host"));
            let shown = masked("correct-horse-battery", &encoded).replace(MASK, "");
            assert!(shown.len() <= 15, "{shown}");
        }
    }

    #[test]
    fn masks_short_secrets_only_as_words() {
        assert_eq!(masked("abc", "abc abcd é"), "(sensitive) abcd é");
        assert_eq!(masked("", "nothing"), "nothing");
    }
}
