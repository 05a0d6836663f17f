//! Showing how live values differ from the state's, without showing a secret.
//!
//! A refresh has no configuration, so it cannot know what a new key holds. It shows live values only for keys that
//! `values` already has, and every other difference by its path.

use serde_json::Value;

use super::release::globals;
use crate::helm::placeholders::{self, KEPT, WITHHELD};
use crate::helm::values::{KeyPath, KeyPaths, Values};

/// The state's two values arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredValues {
    pub plain: Values,
    pub sensitive: Values,
}

impl StoredValues {
    /// What the state should hold given `live`. `secret` are the paths that ever held a secret, and `unseen` those
    /// of them that cannot be compared here.
    pub fn reflecting(&self, live: &Values, secret: &KeyPaths, unseen: &KeyPaths, injected: &KeyPaths) -> Self {
        let holds = |path: &KeyPath, value: &Value| match live.get(path) {
            _ if *value == KEPT || globals::is_blank(path, value, injected) => true,
            // An empty map may have been filled by a later layer.
            Some(found) => found == value || (value.is_object() && found.is_object()),
            None => false,
        };
        let mut next = self.clone();
        for (path, value) in self.sensitive.leaves() {
            if !path.overlaps(unseen) && !holds(&path, value) {
                next.sensitive.set(&path, WITHHELD.into());
            }
        }
        let mut overridden: KeyPaths = self.sensitive.data_paths().union(unseen).cloned().collect();
        overridden.extend(placeholders::kept_paths(&placeholders::with_hidden_keys(&self.plain, secret, live)));
        let emptied = self.sensitive.paths();
        for (path, value) in self.plain.leaves() {
            if holds(&path, value) || path.overlaps(&overridden) || emptied.contains(&path) {
                continue;
            }
            match live.get(&path) {
                Some(Value::Object(members)) if !members.is_empty() => next.plain.remove(&path),
                Some(_) if path.overlaps(secret) => next.plain.set(&path, WITHHELD.into()),
                Some(found) => next.plain.set(&path, placeholders::drifted(value, found)),
                None => next.plain.remove(&path),
            }
        }
        let expected: KeyPaths = [self.plain.paths(), emptied, injected.clone()].into_iter().flatten().collect();
        for (path, _) in live.leaves() {
            if !expected.contains(&path) && !path.overlaps(&overridden) {
                next.plain.set(&path, WITHHELD.into());
            }
        }
        next
    }

    /// Whether the release may hold a secret that the state does not.
    pub fn withholds_any(&self, secret: &KeyPaths) -> bool {
        let leaves = self.plain.leaves().into_iter().chain(self.sensitive.leaves());
        leaves.into_iter().any(|(path, value)| *value == KEPT || (*value == WITHHELD && path.overlaps(secret)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml::parse;

    fn stored(plain: &str, sensitive: &str) -> StoredValues {
        let read = |text: &str| parse(&text.replace('?', WITHHELD)).unwrap();
        StoredValues { plain: read(plain), sensitive: read(sensitive) }
    }

    fn reflect(state: &StoredValues, live: &str, secret: &[&str], unseen: &[&str]) -> StoredValues {
        let paths = |all: &[&str]| all.iter().map(|path| KeyPath::dotted(path)).collect();
        state.reflecting(&parse(live).unwrap(), &paths(secret), &paths(unseen), &paths(&["global.cattle.clusterId"]))
    }

    #[test]
    fn layers_and_globals_are_no_drift() {
        let state = stored("{a: 1, db: {user: u, password: default}, global: {}}", "{db: {password: p}}");
        let live = "{a: 1.0, db: {user: u, password: p}, key: k, global: {cattle: {clusterId: c}}}";
        assert_eq!(reflect(&state, live, &["db.password", "key"], &["key"]), state);
    }

    #[test]
    fn a_blank_that_was_filled_in_is_no_drift() {
        for blank in ["global:", "global: {cattle: null}", "global: {cattle: {clusterId: ''}}"] {
            let state = stored(blank, "");
            assert_eq!(reflect(&state, "{global: {cattle: {clusterId: c}}}", &[], &[]), state);
        }
    }

    #[test]
    fn known_keys_show_values_and_others_only_paths() {
        let drifted = reflect(&stored("{a: 1, gone: 2, b: 3}", ""), "{a: 5, new: {c: hush}, b: {d: hush}}", &[], &[]);
        assert_eq!(drifted, stored("{a: 5, new: {c: ?}, b: {d: ?}}", ""));
    }

    #[test]
    fn a_kept_value_is_never_drift() {
        let state = stored(&format!("{{a: {KEPT}, b: {KEPT}, gone: {KEPT}}}"), "");
        assert_eq!(reflect(&state, "{a: hush, b: {c: hush}}", &[], &[]), state);
        assert!(state.withholds_any(&KeyPaths::new()));
    }

    #[test]
    fn a_second_refresh_reveals_nothing() {
        let once = reflect(&stored("{}", ""), "{new: hush}", &[], &[]);
        assert_eq!(reflect(&once, "{new: hush}", &[], &[]), once);
        assert_eq!(reflect(&once, "{}", &[], &[]), stored("{}", ""));
    }

    #[test]
    fn paths_that_were_ever_secret_stay_hidden() {
        let drifted = reflect(&stored("{was: public}", "{is: s}"), "{was: hush, is: hush}", &["was", "is"], &[]);
        assert_eq!(drifted, stored("{was: ?}", "{is: ?}"));
    }
}
