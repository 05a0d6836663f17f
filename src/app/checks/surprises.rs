//! Changes that will work, but that a reader of the plan would not expect.

use super::{Check, Deployment};
use crate::app::App;
use crate::app::release::globals;
use crate::app::state::parsed_values;
use crate::helm::placeholders::SecretKeys;
use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::helm::version::Version;
use crate::plugin::{headline, list};
use crate::rancher::releases::Revision;
use crate::terraform::input::is_on;

/// One line for each key whose value differs, without the values.
pub(super) fn key_changes(before: &Values, after: &Values, keys: &SecretKeys) -> Vec<String> {
    let (old, new) = (before.data_paths(), after.data_paths());
    let describe = |path| {
        let shown = keys.shown(path);
        match (old.contains(path), new.contains(path)) {
            (true, false) => Some(format!("- {shown} (dropped)")),
            (false, true) => Some(format!("+ {shown} (added)")),
            _ => (before.get(path) != after.get(path)).then(|| format!("~ {shown} (changed)")),
        }
    };
    old.union(&new).filter_map(describe).collect()
}

impl Check<'_> {
    pub(super) fn sensitive_keys(&mut self) {
        let before = self.planning.prior.and_then(|prior| parsed_values(&prior.sensitive_values));
        let Some((before, after)) = before.zip(parsed_values(&self.planning.config.sensitive_values)) else { return };
        let secret = &before.data_paths() | &after.data_paths();
        let changes = key_changes(&before, &after, &SecretKeys { secret: &secret, defaults: &self.defaults });
        if !changes.is_empty() {
            let detail = format!("These keys of `sensitive_values` change:\n{}", list(changes));
            // With an attribute, the CLI would quote the line that holds the values.
            self.findings.warn(headline!("Sensitive values change"), detail);
        }
    }

    pub(super) fn surprises(&mut self, planned: &App, deployment: &Deployment) {
        let chart = &deployment.selected.chart;
        let installed = deployment.installed().map(|newest| &newest.chart).filter(|old| old.name == chart.name);
        if deployment.selected.is_deprecated && installed.is_none_or(|old| old.version != chart.version) {
            let detail = format!(
                "The authors of the chart {} have marked it as deprecated. It may get no more fixes.",
                chart.name
            );
            self.findings.warn(headline!("Chart is deprecated").on("chart_name"), detail);
        }
        if let Some(installed) = installed {
            self.version_change(&installed.version, &chart.version);
        }
        if let Some(newest) = deployment.installed().filter(|_| self.forecast(deployment).needs_helm()) {
            let secret = deployment.history.secrets().joined(&self.inputs.wanted.secrets).paths;
            let values = self.forecast(deployment).values().user;
            self.large_numbers(
                newest,
                &values,
                &SecretKeys { secret: &secret, defaults: &deployment.history.defaults() },
            );
        }
        let adopts = self.planning.prior.is_none() && is_on(&self.planning.config.adopt_existing);
        if let Some(newest) = deployment.installed().filter(|_| adopts) {
            self.adoption(newest, deployment);
        }
        let is_inherited = self.planning.config.system_default_registry.is_null();
        if let Some(stored) = planned.system_default_registry.as_deref_option().filter(|_| is_inherited) {
            self.registry_change(stored, deployment);
        }
    }

    fn version_change(&mut self, from: &str, to: &str) {
        let (Ok(old), Ok(new)) = (from.parse::<Version>(), to.parse::<Version>()) else { return };
        if new < old {
            let detail = format!(
                "The release goes from version {from} down to {to}. An older version may not be able to read what the \
                 newer one has stored."
            );
            self.findings.warn(headline!("Downgrade").on("chart_version"), detail);
        } else if new.major > old.major && !self.is_named(to) {
            let detail = format!(
                "The release goes from version {from} to {to}, which is the newest that `chart_version` allows. A new \
                 major version may need other values, or manual steps. To avoid it, give `chart_version` an upper limit."
            );
            self.findings.warn(headline!("New major version").on("chart_version"), detail);
        }
    }

    fn adoption(&mut self, newest: &Revision, deployment: &Deployment) {
        let (old, new) = (&newest.chart, &deployment.selected.chart);
        let mut changes = Vec::new();
        if old.name != new.name || old.version != new.version {
            changes.push(format!("chart: {} {} -> {} {}", old.name, old.version, new.name, new.version));
        }
        match globals::users_own(newest, &KeyPaths::new()).filter(|_| self.has_known_values()) {
            Some(live) => {
                let wanted = globals::without(self.inputs.wanted.values.clone(), newest, &Values::default());
                let secret = deployment.history.secrets().joined(&self.inputs.wanted.secrets).paths;
                changes.extend(key_changes(
                    &live,
                    &wanted,
                    &SecretKeys { secret: &secret, defaults: &deployment.history.defaults() },
                ));
            }
            None => changes.push("values: replaced by the configured ones; the two cannot be compared".to_owned()),
        }
        if !changes.is_empty() {
            let detail = format!(
                "The plan shows a create, but the release exists. With `adopt_existing`, the apply takes over revision \
                 {} and changes it:\n{}",
                newest.number,
                list(changes)
            );
            self.findings.warn(headline!("Adoption changes the release").on("adopt_existing"), detail);
        }
    }

    /// The plan shows the stored registry, since the cluster's hardly ever changes.
    fn registry_change(&mut self, stored: &str, deployment: &Deployment) {
        let path = KeyPath::dotted(globals::REGISTRY);
        let sent = self.forecast(deployment).values().usual;
        let Some(now) = sent.get(&path).and_then(|value| value.as_str()) else { return };
        if now != stored && self.inputs.wanted.values.get(&path).is_none() {
            let detail = format!(
                "The release was installed with the default registry {stored:?}, and the cluster's is now {now:?}. The \
                 upgrade will use the new one. To keep the old one, set `system_default_registry`."
            );
            self.findings.warn(headline!("Default registry changes"), detail);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml::parse;

    #[test]
    fn lists_keys_and_no_values() {
        let (before, after) = (parse("{a: {b: 1, c: 2}, d: 3}").unwrap(), parse("{a: {b: 1.0, c: 4}, e: 5}").unwrap());
        let keys = SecretKeys { secret: &[KeyPath::dotted("a.c")].into(), defaults: &parse("a: {}").unwrap() };
        assert_eq!(key_changes(&before, &after, &keys), ["~ a.(hidden key) (changed)", "- d (dropped)", "+ e (added)"]);
    }
}
