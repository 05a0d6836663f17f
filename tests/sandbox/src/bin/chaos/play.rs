//! Carries out a step as a user would, and follows the provider's advice where it gives some.

use sandbox::{Run, Workspace};

use crate::config::Config;
use crate::environment::Environment;
use crate::script::{Cut, Edit, Signal, Step};
use crate::storm::Storm;

const NEEDS_MOVED: &str = "needs a `moved` block";

/// What a step led to.
pub struct Played {
    /// In order. The last is the one that must have succeeded, or failed as expected.
    pub runs: Vec<Run>,
    /// What must hold now.
    pub configs: [Config; 2],
    /// The provider refused the edit and left everything as it was.
    pub refused: bool,
    /// A plan made after the step.
    pub plan: Option<Run>,
}

/// The summaries of a run's errors.
pub fn errors(run: &Run) -> Vec<&str> {
    run.text.lines().filter_map(|line| line.strip_prefix("Error: ")).collect()
}

fn fails_only_with(run: &Run, phrase: &str) -> bool {
    let errors = errors(run);
    run.code == 1 && !errors.is_empty() && errors.iter().all(|summary| summary.contains(phrase))
}

pub fn perform(environment: &Environment, step: &Step, storm: &Storm) -> Played {
    let workspace = environment.workspace(step.workspace);
    let write = |configs: &[Config; 2]| workspace.write(configs[step.workspace].hcl(environment));
    let replace = format!("-replace={}", step.target);
    let mut arguments = vec![if step.edit == Edit::Destroy { "destroy" } else { "apply" }, "-auto-approve"];
    write(if step.edit == Edit::Destroy { &step.before } else { &step.after });
    match step.edit {
        Edit::Replace => arguments.push(&replace),
        Edit::Taint => drop(workspace.run(&["taint", &step.target]).ok()),
        Edit::MoveToOtherWorkspace => {
            environment.workspace(1 - step.workspace).run(&["state", "rm", &step.target]).ok();
        }
        _ => {}
    }

    let mut runs = Vec::from_iter(step.cut.map(|cut| run_and_cut(environment, workspace, &arguments, cut, storm)));
    let mut configs = &step.after;
    if step.is_reverted() {
        configs = &step.before;
        write(configs);
    }
    let mut last = workspace.run(&arguments);
    if step.edit == Edit::RenameAndChange && fails_only_with(&last, "already exists") {
        storm.note("SecondApplyAfterRename");
        runs.push(std::mem::replace(&mut last, workspace.run(&arguments)));
    }
    let refused = step.changes_addresses() && fails_only_with(&last, NEEDS_MOVED);
    if refused {
        storm.note("NeedsMoved");
    }
    if refused || step.expected_error().is_some() {
        configs = &step.before;
        write(configs);
    }
    runs.push(last);
    Played { runs, configs: configs.clone(), refused, plan: None }
}

fn run_and_cut(environment: &Environment, workspace: &Workspace, arguments: &[&str], cut: Cut, storm: &Storm) -> Run {
    let state = workspace.dir().join("terraform.tfstate");
    let backup = std::fs::read(&state).ok();
    let child = workspace.spawn(arguments);
    let requests = || if cut.from_first_write { storm.requests_since_first_write() } else { storm.requests() };
    environment.sandbox.wait_until("the moment to cut", || requests() >= cut.requests || !child.is_running());
    if child.is_running() {
        storm.note(&format!("Cli{:?}", cut.signal));
        match cut.signal {
            Signal::Interrupt => child.interrupt(),
            Signal::Terminate => child.terminate(),
            Signal::Kill => child.kill(),
        }
    }
    let run = child.wait();
    // The CLI empties its state file before each write. Killed right then, it leaves its user to restore the backup.
    if let Some(backup) = backup.filter(|_| cut.signal == Signal::Kill && workspace.state().is_null()) {
        storm.note("CliEmptiedState");
        std::fs::write(state, backup).expect("the workspace is writable");
    }
    run
}

/// Plans once more if the step asks for it, when the faults have passed. Tells whether it had to adopt objects.
///
/// A kill between the end of a create and the CLI's write of the state leaves a holder that no state knows. The
/// provider then warns that the object is shared, and advises `adopt_existing`.
pub fn plan_again(environment: &Environment, step: &Step, played: &mut Played) -> bool {
    let was_killed = step.cut.is_some_and(|cut| cut.signal == Signal::Kill);
    let succeeded = played.runs.last().is_some_and(|run| run.code == 0);
    if step.edit == Edit::Destroy || !succeeded || !(step.plans_again || was_killed) {
        return false;
    }
    let workspace = environment.workspace(step.workspace);
    let mut plan = workspace.plan();
    let adopts = was_killed && plan.flat().contains("is shared");
    if adopts {
        let config = &mut played.configs[step.workspace];
        config.adopts = true;
        played.runs.push(workspace.write(config.hcl(environment)).apply());
        plan = workspace.plan();
    }
    played.plan = Some(plan);
    adopts
}
