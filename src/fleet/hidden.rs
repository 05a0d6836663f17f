//! What the state may show of a live spec, and what the placeholders in a configured one stand for.

use serde_json::Value;

use super::rollout::spec::{self, canonical};
use crate::helm::placeholders::{self, KEPT, WITHHELD};
use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::plugin::{Headline, Reportable, headline, list};
use crate::redact::logins::{self, NoLoginToKeep};

/// The fields of a spec, and of each of its targets, that hold a chart's values.
const VALUES: [&str; 2] = ["helm.values", "helm.templateValues"];
const TARGETS: [&str; 2] = ["targets", "targetCustomizations"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NothingToKeep {
    #[error(
        "The values say `{KEPT}` at these keys, but the object in Fleet is new, is being replaced, or has no value there \
         for the same target:\n{}\n\nGive the real values, or remove the keys.",
        list(.0)
    )]
    Values(KeyPaths),
    #[error("The text {0}.")]
    Login(#[from] NoLoginToKeep),
}

impl Reportable for NothingToKeep {
    fn headline(&self) -> Headline {
        headline!("No installed value to keep")
    }
}

fn as_values(value: &Value) -> Values {
    value.as_object().cloned().unwrap_or_default().into()
}

fn as_json(values: &Values) -> Value {
    values.members().clone().into()
}

/// Targets are matched by what they select, so that no cluster gets the password of another when their order changes.
fn selection(target: &Value) -> Values {
    let is_selector = |path: &KeyPath| path.0.first().is_some_and(|key| key.starts_with("cluster"));
    canonical(&as_values(target)).filtered(is_selector)
}

/// Rewrites each map of values in `spec`, given the corresponding one in `other`.
fn rewrite(spec: &Values, other: &Values, edit: &mut impl FnMut(&Values, &Values) -> Values) -> Values {
    let mut result = spec.clone();
    for field in VALUES.into_iter().filter(|field| spec::field(spec, field).is_object()) {
        let edited = edit(&as_values(spec::field(spec, field)), &as_values(spec::field(other, field)));
        result.set(&KeyPath::dotted(field), as_json(&edited));
    }
    for field in TARGETS {
        let Some(targets) = spec::field(spec, field).as_array() else { continue };
        let mut others: Vec<_> = spec::field(other, field).as_array().into_iter().flatten().collect();
        let rewritten = targets.iter().map(|target| {
            let same = others.iter().position(|other| selection(other) == selection(target));
            let other = same.map(|index| as_values(others.remove(index))).unwrap_or_default();
            as_json(&rewrite(&as_values(target), &other, edit))
        });
        result.set(&KeyPath::dotted(field), rewritten.collect());
    }
    result
}

fn without_logins(live: &Values, stored: &Values) -> Values {
    let mut shown = as_json(live);
    logins::hide_all(&mut shown, &as_json(stored));
    as_values(&shown)
}

pub fn imported(live: &Values) -> Values {
    let (none, no_paths) = (Values::default(), KeyPaths::new());
    without_logins(
        &rewrite(live, &none, &mut |values, _| placeholders::hide_possible_secrets(values, &no_paths)),
        &none,
    )
}

/// Live values are shown only for the keys that the state already has.
pub fn refreshed(live: &Values, stored: &Values) -> Values {
    let mut show = |live: &Values, stored: &Values| {
        let mut shown = live.clone();
        for (path, value) in live.leaves().into_iter().filter(|(path, value)| stored.get(path) != Some(value)) {
            shown.set(&path, stored.get(&path).map_or(WITHHELD.into(), |stored| placeholders::drifted(stored, value)));
        }
        placeholders::kept_paths(stored).iter().for_each(|path| shown.set(path, KEPT.into()));
        shown
    };
    without_logins(&rewrite(live, stored, &mut show), stored)
}

/// `wanted` with what `live` has in place of each placeholder.
pub fn restored(wanted: &Values, live: &Values) -> Result<Values, NothingToKeep> {
    let mut missing = KeyPaths::new();
    let mut spec = as_json(&rewrite(wanted, live, &mut |values, live| {
        missing.extend(placeholders::nothing_to_keep(values, live));
        placeholders::resolved(values, live)
    }));
    logins::restore_all(&mut spec, &as_json(live));
    logins::require_restored(&spec)?;
    if missing.is_empty() { Ok(as_values(&spec)) } else { Err(NothingToKeep::Values(missing)) }
}

pub fn has_placeholders(spec: &Values) -> bool {
    restored(spec, &Values::default()).as_ref() != Ok(spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml::parse;

    fn spec(login: &str, values: &str, targets: &[&str]) -> Values {
        let target = |text: &&str| {
            let (cluster, key) = text.split_once('=').unwrap();
            format!("{{clusterName: {cluster}, helm: {{values: {{key: {key}}}}}}}")
        };
        let targets = targets.iter().map(target).collect::<Vec<_>>().join(", ");
        let text = format!("{{helm: {{repo: 'https://{login}host', values: {{{values}}}}}, targets: [{targets}]}}");
        parse(&text.replace('?', KEPT).replace('!', WITHHELD)).unwrap()
    }

    #[test]
    fn an_import_hides_what_a_write_restores_for_the_same_target() {
        let live = spec("hush@", "tls: true, password: hush", &["a=one", "b=two"]);
        let shown = |targets| spec("kept-as-installed@", "tls: true, password: ?", targets);
        assert_eq!(imported(&live), shown(&["a=?", "b=?"]));
        assert_eq!(refreshed(&live, &imported(&live)), imported(&live));
        let reordered = spec("hush@", "tls: true, password: hush", &["b=two", "a=one"]);
        assert_eq!(restored(&shown(&["b=?", "a=?"]), &live), Ok(reordered));
        assert_eq!(restored(&shown(&["c=?"]), &live), Err(NothingToKeep::Values([KeyPath::dotted("key")].into())));
    }

    #[test]
    fn a_refresh_shows_only_the_values_of_known_keys() {
        let live = spec("hush@", "size: 2, url: 'db://hush@b', new: hush", &["a=two", "b=hush"]);
        let shown = refreshed(&live, &spec("", "size: 1, url: 'db://b'", &["a=one"]));
        assert_eq!(shown, spec("kept-as-installed@", "size: 2, url: !, new: !", &["a=two", "b=!"]));
        assert_eq!(refreshed(&live, &shown), shown);
        assert_eq!(restored(&shown, &live), Ok(live));
    }
}
