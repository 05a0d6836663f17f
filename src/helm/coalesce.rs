//! The values that each chart of an archive really gets: the given ones over its defaults, by Helm's rules.

use serde_json::{Map, Value};

use super::archive::{Archive, ArchiveError, Import, Subchart};
use super::values::{KeyPath, Values};

type Members = Map<String, Value>;
const GLOBAL: &str = "global";

/// What a `null` does. Helm has changed this several times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nulls {
    /// It stays, as when Helm merges the defaults of subcharts.
    Stay,
    /// It removes a key that the defaults have.
    RemoveDefaults,
    /// It also removes any other key from a map that the defaults have.
    RemoveAnyKey,
    /// It removes a default that is not null itself, and null defaults are dropped.
    DroppedFromDefaults,
}

/// A chart with the subcharts that are switched on.
pub struct Enabled<'a> {
    /// The key of its values in those of its parent.
    pub key: &'a str,
    pub archive: &'a Archive,
    pub subcharts: Vec<Enabled<'a>>,
    /// With those of its subcharts, and with what it imports from them.
    defaults: Members,
}

impl<'a> Enabled<'a> {
    pub fn of(archive: &'a Archive, given: &Values) -> Result<Self, ArchiveError> {
        let switches = archive.switches(&Value::Object(given.members().clone()))?;
        Self::build(Subchart { key: &archive.name, archive, imports: &[] }, &switches, &switches["tags"])
    }

    fn build(
        Subchart { key, archive, .. }: Subchart<'a>,
        switches: &Value,
        tags: &Value,
    ) -> Result<Self, ArchiveError> {
        let used = archive.enabled_subcharts(switches, tags);
        let subcharts = used.iter().map(|subchart| Self::build(*subchart, &switches[subchart.key], tags));
        let subcharts = subcharts.collect::<Result<_, _>>()?;
        let mut chart = Self { key, archive, subcharts, defaults: archive.default_values()?.members().clone() };
        if !used.is_empty() {
            let own = Values::from(chart.coalesce(Members::new(), Nulls::Stay));
            chart.defaults = imported(&used, &own).merged(&own).members().clone();
        }
        Ok(chart)
    }

    pub fn defaults(&self) -> &Members {
        &self.defaults
    }

    /// `given` over the defaults. The values of each subchart are under its key.
    pub fn coalesce(&self, mut given: Members, nulls: Nulls) -> Members {
        for (key, default) in &self.defaults {
            // A subchart's nulls must last until its own turn.
            let is_subchart = self.subcharts.iter().any(|subchart| subchart.key == key);
            match (given.get_mut(key), default) {
                (Some(Value::Null), _) if nulls != Nulls::Stay => drop(given.remove(key)),
                (Some(Value::Object(inner)), Value::Object(defaults)) => {
                    fill(inner, defaults, if is_subchart { Nulls::Stay } else { nulls });
                }
                (Some(_), _) => {}
                (None, _) => given.extend(as_default(default, nulls).map(|value| (key.clone(), value))),
            }
        }
        let globals = given.get(GLOBAL).cloned().unwrap_or_else(|| Members::new().into());
        for subchart in &self.subcharts {
            if let Value::Object(inner) = given.entry(subchart.key).or_insert_with(|| Members::new().into()) {
                pass_globals(inner, &globals);
                *inner = subchart.coalesce(std::mem::take(inner), nulls);
            }
        }
        given
    }
}

fn as_default(default: &Value, nulls: Nulls) -> Option<Value> {
    match default {
        Value::Null if nulls == Nulls::DroppedFromDefaults => None,
        Value::Object(members) => {
            let kept = members.iter().filter_map(|(key, value)| Some((key.clone(), as_default(value, nulls)?)));
            Some(Value::Object(kept.collect()))
        }
        other => Some(other.clone()),
    }
}

fn fill(given: &mut Members, defaults: &Members, nulls: Nulls) {
    let is_removed = |key: &str| match nulls {
        Nulls::Stay => false,
        Nulls::RemoveDefaults => defaults.contains_key(key),
        Nulls::RemoveAnyKey => true,
        Nulls::DroppedFromDefaults => defaults.get(key).is_some_and(|default| !default.is_null()),
    };
    let removed: Vec<_> =
        given.iter().filter(|(key, value)| value.is_null() && is_removed(key)).map(|(key, _)| key.clone()).collect();
    for (key, default) in defaults {
        match (given.get_mut(key), default) {
            (Some(Value::Object(inner)), Value::Object(defaults)) => fill(inner, defaults, nulls),
            (Some(_), _) => {}
            (None, _) => given.extend(as_default(default, nulls).map(|value| (key.clone(), value))),
        }
    }
    given.retain(|key, _| !removed.contains(key));
}

/// The parent's globals win over the subchart's.
fn pass_globals(subchart: &mut Members, globals: &Value) {
    let Value::Object(globals) = globals else { return };
    if let Value::Object(own) = subchart.entry(GLOBAL).or_insert_with(|| Members::new().into()) {
        let mut passed = globals.clone();
        fill(&mut passed, own, Nulls::Stay);
        *own = passed;
    }
}

/// What `import-values` copies from the subcharts. The first import of a key wins.
fn imported(subcharts: &[Subchart], values: &Values) -> Values {
    let mut all = Values::default();
    for subchart in subcharts {
        for import in subchart.imports {
            let (child, parent) = match import {
                Import::Exported(name) => (format!("exports.{name}"), "."),
                Import::Mapped { child, parent } => (child.clone(), parent.as_str()),
            };
            let path = KeyPath::dotted(&format!("{}.{child}", subchart.key));
            let Some(Value::Object(table)) = values.get(&path) else { continue };
            let mut placed = Values::default();
            match parent {
                "." => placed = Values::from(table.clone()),
                _ => placed.set(&KeyPath::dotted(parent), table.clone().into()),
            }
            all = placed.merged(&all);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::archive::tests::chart;
    use crate::helm::yaml::parse;

    fn coalesced(archive: &Archive, given: &str, nulls: Nulls) -> Value {
        let given = parse(given).unwrap();
        Enabled::of(archive, &given).unwrap().coalesce(given.members().clone(), nulls).into()
    }

    #[test]
    fn each_rule_for_nulls_removes_other_keys() {
        let archive = chart(&[("values.yaml", "{top: 1, map: {set: 1, blank: null}}")]);
        let given = "{top: null, map: {set: null, new: null}}";
        assert_eq!(coalesced(&archive, given, Nulls::RemoveDefaults), json!({"map": {"blank": null, "new": null}}));
        assert_eq!(coalesced(&archive, given, Nulls::RemoveAnyKey), json!({"map": {"blank": null}}));
        assert_eq!(coalesced(&archive, given, Nulls::DroppedFromDefaults), json!({"map": {"new": null}}));
    }

    #[test]
    fn subcharts_get_globals_and_give_imports_unless_they_are_off() {
        let dependency = "{name: db, alias: store, condition: store.use, import-values: [{child: net, parent: port}]}";
        let archive = chart(&[
            ("Chart.yaml", &format!("{{name: top, dependencies: [{dependency}]}}")),
            ("charts/db/Chart.yaml", "name: db"),
            ("charts/db/values.yaml", "{size: 1, net: {tcp: 5}, global: {zone: a, tier: b}}"),
        ]);
        let store = json!({"net": {"tcp": 5}, "global": {"zone": "c", "tier": "b"}});
        assert_eq!(
            coalesced(&archive, "{global: {zone: c}, store: {size: null}}", Nulls::RemoveDefaults),
            json!({"global": {"zone": "c"}, "port": {"tcp": 5}, "store": store})
        );
        assert_eq!(coalesced(&archive, "store: {use: false}", Nulls::RemoveDefaults), json!({"store": {"use": false}}));
    }
}
