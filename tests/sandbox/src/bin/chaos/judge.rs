//! The five promises, checked after each step against Helm's runs and records.

use std::collections::BTreeMap;

use sandbox::{Outcome, Run, Sandbox, Workspace};
use serde_json::{Value, json};

use crate::script::{Content, SECRET, Step};

pub struct Judge<'a> {
    sandbox: &'a Sandbox,
    workspace: &'a Workspace,
    /// As of the last step: each app's content and the uid of its workload.
    before: BTreeMap<String, (Content, Option<Value>)>,
    runs_seen: usize,
    companion: String,
}

fn require(holds: bool, broken: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(broken()) }
}

impl<'a> Judge<'a> {
    pub fn new(sandbox: &'a Sandbox, workspace: &'a Workspace) -> Self {
        Self { sandbox, workspace, before: BTreeMap::new(), runs_seen: 0, companion: String::new() }
    }

    pub fn check(&mut self, step: &Step, runs: &[Run]) -> Result<(), String> {
        let wanted = step.wanted();
        self.helm_ran_once(&wanted)?;
        let last = runs.last().expect("a step runs the CLI");
        if step.doomed {
            let clear = last.code == 1
                && last.text.matches("\nError: ").count() == 1
                && last.text.contains("Error: Chart not found");
            require(clear, || "promise 2: a mistyped chart must be the one error".to_owned())?;
        } else {
            require(last.code == 0, || "promise 1: one apply was not enough".to_owned())?;
        }
        self.state_tells_the_truth(step, &wanted)?;
        let state = self.workspace.state().to_string();
        let leaked = state.contains(SECRET) || runs.iter().any(|run| run.text.contains(SECRET));
        require(!leaked, || "promise 5: the secret is in the output or the state".to_owned())?;

        let now: BTreeMap<_, _> =
            wanted.into_iter().map(|(name, content)| (name.clone(), (content, self.workload(&name)))).collect();
        for (name, (_, workload)) in &now {
            let kept = self.before.get(name).is_none_or(|(_, before)| before == workload);
            require(workload.is_some() && kept, || format!("promise 5: the workload of {name} was deleted"))?;
        }
        self.before = now;
        Ok(())
    }

    fn workload(&self, name: &str) -> Option<Value> {
        Some(self.sandbox.kube().get(&format!("/api/v1/namespaces/shop/configmaps/{name}"))?["metadata"]["uid"].clone())
    }

    /// A run that was killed with its pod has to be repeated, and does not count.
    fn helm_ran_once(&mut self, wanted: &BTreeMap<String, Content>) -> Result<(), String> {
        let runs = self.sandbox.helm_runs().split_off(self.runs_seen);
        self.runs_seen += runs.len();
        let mut allowed: BTreeMap<&str, usize> = BTreeMap::new();
        for name in wanted.keys().chain(self.before.keys()) {
            allowed.insert(name, usize::from(wanted.get(name) != self.before.get(name).map(|(content, _)| content)));
        }
        let mut companions: Vec<_> =
            wanted.values().filter(|app| app.chart == "gadgets").map(|app| app.version).collect();
        companions.sort_unstable();
        companions.dedup();
        companions.retain(|version| **version > *self.companion);
        allowed.insert("widgets-crd", companions.len());
        for run in runs.iter().filter(|run| run.outcome != Outcome::Killed) {
            let left = allowed.entry(&run.release).or_default();
            *left = left.checked_sub(1).ok_or_else(|| {
                let all: Vec<_> =
                    runs.iter().map(|run| format!("{} {} ({:?})", run.action, run.release, run.outcome)).collect();
                format!("promise 3: a second Helm run for one change of {}: {}", run.release, all.join(", "))
            })?;
        }
        let companion = self.sandbox.release("shop", "widgets-crd").map(|release| release.version).unwrap_or_default();
        require(companion >= self.companion, || "promise 5: the companion was downgraded or removed".to_owned())?;
        self.companion = companion;
        Ok(())
    }

    fn state_tells_the_truth(&self, step: &Step, wanted: &BTreeMap<String, Content>) -> Result<(), String> {
        for name in wanted.keys().chain(self.before.keys()).map(String::as_str).chain(["doomed"]) {
            let expected = wanted
                .get(name)
                .map(|app| json!(["deployed", app.chart, app.version, app.replicas, app.secret.then_some(SECRET)]));
            let release = self.sandbox.release("shop", name);
            let real = release
                .as_ref()
                .map(|r| json!([r.status, r.chart, r.version, r.values["replicas"], r.values["password"]]));
            require(real == expected, || format!("promise 4: {name} is {real:?}, not {expected:?}"))?;
            let real = release.map(|release| json!([release.status, release.version, release.number]));
            let stored = self.workspace.attributes(&format!("rancherapps_app.{name}"));
            let stored = stored.map(|state| json!([state["status"], state["resolved_version"], state["revision"]]));
            require(stored == real, || format!("promise 4: the state has {name} as {stored:?}, not {real:?}"))?;
        }
        if step.is_destroy() {
            return require(self.workspace.state()["resources"] == json!([]), || {
                "promise 4: the state is not empty".to_owned()
            });
        }
        let plan = self.workspace.plan();
        let settled =
            if step.doomed { plan.text.contains("1 to add, 0 to change, 0 to destroy") } else { plan.code == 0 };
        require(settled, || format!("promise 4: the next plan is wrong:\n{}", plan.text))
    }
}
