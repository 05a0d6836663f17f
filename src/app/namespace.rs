//! The arguments `namespace_labels` and `namespace_annotations`.

use tf_provider::Diagnostics;

use super::App;
use super::release::NamespaceKeys;
use crate::kube::namespaces;
use crate::terraform::ids::{self, LABEL_RULE};
use crate::terraform::input::{Check, TextMap, entries, refresh_map};
use crate::wait::{Failure, Waiter};

/// Kubernetes' limit on all annotations of an object.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

fn check_keys(diags: &mut Diagnostics, attribute: &str, map: &TextMap) {
    diags.own_keys(attribute, map);
    for key in entries(map).keys().filter(|key| !ids::is_label_key(key)) {
        let why = format!("the key {key:?} must be {LABEL_RULE}, after an optional prefix such as `example.com/`");
        diags.refuse(attribute, why);
    }
}

fn keys_of(app: &App) -> NamespaceKeys {
    NamespaceKeys { labels: entries(&app.namespace_labels), annotations: entries(&app.namespace_annotations) }
}

/// `None` if there are no keys.
pub fn checked_keys(app: &App, diags: &mut Diagnostics) -> Option<NamespaceKeys> {
    let keys = keys_of(app);
    check_keys(diags, "namespace_labels", &app.namespace_labels);
    check_keys(diags, "namespace_annotations", &app.namespace_annotations);
    for (key, _) in keys.labels.iter().filter(|(_, value)| !ids::is_label_value(value)) {
        diags.refuse("namespace_labels", format!("the value of {key:?} must be empty, or {LABEL_RULE}"));
    }
    for (key, value) in &keys.annotations {
        diags.valid("namespace_annotations", namespaces::check_annotation(key, value));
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
        && let Some(mut live) = NamespaceKeys::read(waiter, &app.real_location()).await?
    {
        for (key, wanted) in entries(&app.namespace_annotations) {
            if live.annotations.get(&key).is_some_and(|live| namespaces::is_rewritten(&key, &wanted, live)) {
                live.annotations.insert(key, wanted);
            }
        }
        app.namespace_labels = refresh_map(&app.namespace_labels, &live.labels);
        app.namespace_annotations = refresh_map(&app.namespace_annotations, &live.annotations);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terraform::input::text_map;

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
