//! The arguments `namespace_labels` and `namespace_annotations`.

use tf_provider::Diagnostics;

use super::state::App;
use crate::objects::ownership::ANNOTATION_PREFIX;
use crate::provider::ids;
use crate::provider::input::{Check, entries, refresh_map};
use crate::readiness::{Failure, Waiter};
use crate::release::NamespaceKeys;

/// Kubernetes' limit on a label's value, and on the part of a key after its prefix.
const MAX_WORD: usize = 63;
/// Kubernetes' limit on all annotations of an object.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const WORD_RULE: &str = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

fn is_word(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= MAX_WORD
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|character| is_alphanumeric(character) || "-_.".contains(character))
}

fn check_key(key: &str) -> Result<(), String> {
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => ids::OBJECT.check(prefix).is_ok() && is_word(name),
        None => is_word(key),
    };
    if key.starts_with(ANNOTATION_PREFIX) {
        Err(format!("{key:?} has a prefix that the provider keeps for itself"))
    } else if !is_valid {
        Err(format!("the key {key:?} must be {WORD_RULE}, after an optional prefix such as `example.com/`"))
    } else {
        Ok(())
    }
}

fn keys_of(app: &App) -> NamespaceKeys {
    NamespaceKeys { labels: entries(&app.namespace_labels), annotations: entries(&app.namespace_annotations) }
}

/// `None` if there are no keys.
pub fn checked_keys(app: &App, diags: &mut Diagnostics) -> Option<NamespaceKeys> {
    let keys = keys_of(app);
    for (key, value) in &keys.labels {
        diags.valid("namespace_labels", check_key(key));
        if !value.is_empty() && !is_word(value) {
            diags.refuse("namespace_labels", format!("the value of {key:?} must be empty, or {WORD_RULE}"));
        }
    }
    for key in keys.annotations.keys() {
        diags.valid("namespace_annotations", check_key(key));
    }
    if keys.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        diags.refuse("namespace_annotations", "together they are over 256 KiB, the most that Kubernetes takes");
    }
    Some(keys).filter(|keys| !keys.is_empty())
}

pub fn has_changed(planned: &App, prior: &App) -> bool {
    keys_of(planned) != keys_of(prior)
}

/// Shows the live values of the stored keys. It makes no request for an app that has none.
pub async fn refresh(app: &mut App, waiter: &Waiter) -> Result<(), Failure> {
    if !keys_of(app).is_empty()
        && let Some(live) = NamespaceKeys::read(waiter, &app.real_location()).await?
    {
        app.namespace_labels = refresh_map(&app.namespace_labels, &live.labels);
        app.namespace_annotations = refresh_map(&app.namespace_annotations, &live.annotations);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::input::text_map;

    #[test]
    fn labels_follow_the_rules_of_kubernetes() {
        let is_accepted = |key: &str, value: &str| {
            let app = App { namespace_labels: text_map([(key.to_owned(), value.to_owned())]), ..App::default() };
            let mut diags = Diagnostics::default();
            checked_keys(&app, &mut diags);
            diags.errors.is_empty()
        };
        assert!(is_accepted("pod-security.kubernetes.io/enforce-version", "v1.30") && is_accepted("Team_A", ""));
        for key in ["", "a b", "-a", "a/b/c", "Example.com/a", "/a", "rancherapps/holders", &"k".repeat(64)] {
            assert!(!is_accepted(key, "value"), "{key}");
        }
        assert!(!is_accepted("key", "two words") && !is_accepted("key", &"v".repeat(64)));
    }
}
