//! The promises, checked after each step against the cluster, Helm's runs and both states.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::{Outcome, Run};
use serde_json::Value;

use crate::config::{Policy, holders, objects};
use crate::environment::{CRD_CHART, CREDENTIALS, Environment, PRIVATE_REPOSITORY, items};
use crate::object::{Object, SECRET};
use crate::play::Played;
use crate::precious::Precious;
use crate::remains;
use crate::step::{Edit, Expected, Step};

pub struct Judge<'a> {
    environment: &'a Environment,
    /// Each object's uid after the last step.
    uids: BTreeMap<String, Value>,
    runs_seen: usize,
    local_runs_seen: usize,
    crd_chart_version: String,
    was_cut: bool,
}

pub fn require(holds: bool, broken: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(broken()) }
}

/// How many plans said that they replace the object `name`. A new name at an address replaces no object with itself.
fn announced_replacements(step: &Step, runs: &[Run], name: &str) -> usize {
    // Across two aliases, the plan shows a destroy and a create.
    if step.switches_alias() {
        return usize::from(step.replaced.contains(name));
    }
    let (before, after) = (step.before[step.workspace].instances(), step.after[step.workspace].instances());
    let announces = |line: &str| {
        let Some((address, action)) = line.trim().strip_prefix("# ").and_then(|line| line.split_once(' ')) else {
            return false;
        };
        let (was_there, is_there) = (before.get(address), after.get(address));
        let stays = was_there.is_some_and(|instance| instance.name == name) || action.contains("tainted");
        action.contains("be replaced") && stays && is_there.or(was_there).is_some_and(|instance| instance.name == name)
    };
    runs.iter().filter(|run| run.text.lines().any(announces)).count()
}

impl<'a> Judge<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        let runs_seen = environment.sandbox.helm_runs().len();
        let local_runs_seen = environment.local_helm.runs().len();
        Self {
            environment,
            uids: BTreeMap::new(),
            runs_seen,
            local_runs_seen,
            crd_chart_version: String::new(),
            was_cut: false,
        }
    }

    pub fn check(&mut self, step: &Step, played: &Played, precious: &Precious) -> Result<(), String> {
        let last = played.runs.last().expect("a step runs the CLI");
        match step.expected {
            Expected::Refusal(phrase) => {
                require(played.refused, || format!("promise 2: {phrase:?} must be the only error"))?;
            }
            Expected::SuccessOr(_) if played.refused => return Ok(()),
            _ => require(last.code == 0, || "promise 1: one apply was not enough".to_owned())?,
        }
        self.objects_are_as_configured(step, played)?;
        self.states_tell_the_truth(step, played)?;
        self.helm_ran_once(step, played)?;
        self.no_credentials_are_left_over(step, played)?;
        if !played.refused {
            remains::check(self.environment, precious, step, played)?;
        }
        let is_told = step.edit != Edit::EvictedApply || played.says("is no longer held");
        require(is_told, || "promise 4: no warning says that the object is no longer held".to_owned())?;
        if let Some(plan) = &played.plan {
            require(plan.code == 0, || format!("promise 4: the next plan is not empty:\n{}", plan.text))?;
            let warns = plan.text.contains("\nWarning: ");
            require(!warns, || format!("promise 4: the next plan warns:\n{}", plan.text))?;
        }
        let state = self.environment.workspace(step.workspace).state().to_string();
        let outputs = played.runs.iter().chain(&played.plan).map(|run| &run.text);
        let leaked = outputs.chain([&state]).any(|text| text.contains(SECRET));
        require(!leaked, || "promise 6: the secret is in the output or the state".to_owned())
    }

    fn objects_are_as_configured(&mut self, step: &Step, played: &Played) -> Result<(), String> {
        let mut wanted = objects(&played.configs);
        if step.policy() == Policy::Abandon {
            for (name, object) in objects(&step.before).into_iter().filter(|(_, object)| object.kind() != "catalog") {
                wanted.entry(name).or_insert(object);
            }
        }
        let mut mentioned: BTreeMap<_, _> =
            objects(&step.before).into_iter().chain(objects(&step.after)).chain(wanted.clone()).collect();
        mentioned.retain(|name, _| !step.is_strangers(name));
        let mut uids = BTreeMap::new();
        for (name, object) in mentioned {
            let observed = object.observe(&name, self.environment);
            let real = observed.as_ref().map(|observed| observed.settings.to_string());
            let expected = wanted.get(&name).map(|object| object.expected(self.environment).to_string());
            require(real == expected, || format!("promise 4: {name} is {real:?}, not {expected:?}"))?;
            let Some(observed) = observed else { continue };
            // A destroy that was cut short may have been carried out before it was reverted.
            let may_be_new = announced_replacements(step, &played.runs, &name) > 0 || holders(&step.after, &name) == 0;
            let may_be_new =
                may_be_new && !played.refused && (step.policy() != Policy::Abandon || object.kind() == "catalog");
            let is_kept = may_be_new || self.uids.get(&name).is_none_or(|uid| *uid == observed.uid);
            require(!observed.uid.is_null(), || format!("promise 5: the workload of {name} is gone"))?;
            require(is_kept, || format!("promise 5: {name} was deleted and made again, and no plan said so"))?;
            uids.insert(name, observed.uid);
        }
        self.uids = uids;
        Ok(())
    }

    fn states_tell_the_truth(&self, step: &Step, played: &Played) -> Result<(), String> {
        for (number, config) in played.configs.iter().enumerate() {
            let (workspace, instances) = (self.environment.workspace(number), config.instances());
            let state = workspace.state();
            let resources = state["resources"].as_array().into_iter().flatten();
            let resources = resources.filter(|resource| resource["type"] != "terraform_data");
            let stored: usize = resources.filter_map(|resource| Some(resource["instances"].as_array()?.len())).sum();
            let configured = instances.len();
            require(stored == configured, || {
                format!("promise 4: state {number} has {stored} of {configured}: {state}")
            })?;
            for (address, instance) in instances {
                let stored = workspace.attributes(&address).unwrap_or_default();
                let is_sound = instance.object.is_stored_as(&instance.name, &stored) && !workspace.is_tainted(&address);
                require(is_sound, || format!("promise 4: {address} is tainted or is not {}: {stored}", instance.name))?;
                // A state is current only after a refresh, which a refused plan does not save.
                let is_current = number == step.workspace && !played.refused;
                let observed = is_current.then(|| instance.object.observe(&instance.name, self.environment)).flatten();
                for (key, real) in observed.iter().filter_map(|observed| observed.attributes.as_object()).flatten() {
                    require(stored[key] == *real, || {
                        format!("promise 4: {address}.{key} is {}, not {real}", stored[key])
                    })?;
                }
            }
        }
        Ok(())
    }

    /// A run that is cut short may leave a Secret, until the catalog's next update or its destroy. So may a catalog
    /// that a stranger has deleted.
    fn no_credentials_are_left_over(&mut self, step: &Step, played: &Played) -> Result<(), String> {
        self.was_cut |= step.cut.is_some();
        let is_private = |object: &&Object| matches!(object, Object::Catalog { repository: PRIVATE_REPOSITORY, .. });
        let needed = objects(&played.configs).values().filter(is_private).count();
        let kept = items(&self.environment.sandbox, CREDENTIALS).len();
        let may_differ = self.was_cut || (step.edit == Edit::RemoveStrangers && kept > needed);
        require(kept == needed || may_differ, || format!("promise 4: {kept} Secrets for {needed} private catalogs"))
    }

    /// A run that was killed with its pod has to be repeated, and does not count. Nor does a local one that was disrupted.
    fn helm_ran_once(&mut self, step: &Step, played: &Played) -> Result<(), String> {
        let Environment { sandbox, namespace, .. } = self.environment;
        let runs = sandbox.helm_runs().split_off(self.runs_seen);
        self.runs_seen += runs.len();
        let mut local_runs = self.environment.local_helm.runs().split_off(self.local_runs_seen);
        self.local_runs_seen += local_runs.len();
        local_runs.retain(|run| run.command != "test");
        let is_applied = !played.refused;
        let (before, after) = (objects(&step.before), objects(if is_applied { &step.after } else { &step.before }));
        let runs_for_a_change = if step.is_reverted() || step.first_try.is_some() { 2 } else { 1 };
        let allowed = |name: &str| {
            if name == CRD_CHART {
                return self.newer_crd_chart_versions(&after);
            }
            if step.is_strangers(name) || played.refused {
                return 0;
            }
            let changes = usize::from(before.get(name) != after.get(name));
            changes * runs_for_a_change + 2 * announced_replacements(step, &played.runs, name)
        };
        let counted = || runs.iter().filter(|run| run.outcome != Outcome::Killed);
        for name in counted().map(|run| &run.release).chain(local_runs.iter().map(|run| &run.release)) {
            let local = local_runs.iter().filter(|run| run.release == *name).count().saturating_sub(played.disruptions);
            require(counted().filter(|run| run.release == *name).count() + local <= allowed(name), || {
                let all = runs.iter().map(|run| format!("{} {} ({:?})", run.action, run.release, run.outcome));
                format!(
                    "promise 3: too many Helm runs for {name}: {}; local: {local_runs:?}",
                    all.collect::<Vec<_>>().join(", ")
                )
            })?;
        }
        let version = sandbox.release(namespace, CRD_CHART).map(|release| release.version).unwrap_or_default();
        require(version >= self.crd_chart_version, || "promise 5: the CRD chart was downgraded or removed".to_owned())?;
        self.crd_chart_version = version;
        Ok(())
    }

    fn newer_crd_chart_versions(&self, wanted: &BTreeMap<String, Object>) -> usize {
        let versions = wanted.values().filter_map(|object| match object {
            Object::App(app) if app.chart == "gadgets" => Some(app.version),
            _ => None,
        });
        versions.filter(|version| **version > *self.crd_chart_version).collect::<BTreeSet<_>>().len()
    }
}
