//! Carries out a step as a user would, and follows the provider's advice where it gives some.

use sandbox::{Run, Workspace};

use crate::config::{Config, Instance};
use crate::environment::Environment;
use crate::object::Object;
use crate::precious::Precious;
use crate::step::{ALREADY_EXISTS, Cut, Edit, Expected, FLEET_WOULD_DELETE, Signal, Step};
use crate::storm::Storm;

/// What a step led to.
pub struct Played {
    /// In order. The last is the one that must have succeeded, or failed as expected.
    pub runs: Vec<Run>,
    /// What must hold now.
    pub configs: [Config; 2],
    /// The provider refused the edit, with the error that the step expects.
    pub refused: bool,
    /// A plan made after the step.
    pub plan: Option<Run>,
    /// See [`Storm::disruptions`].
    pub disruptions: usize,
}

impl Played {
    pub fn says(&self, phrase: &str) -> bool {
        self.runs.iter().any(|run| run.flat().contains(phrase))
    }
}

/// Whether every error has the phrase. A Fleet resource that is renamed may also be refused for its claim.
fn fails_only_with(run: &Run, phrase: &str) -> bool {
    let flatten = |error: &str| error.split_whitespace().collect::<Vec<_>>().join(" ");
    let errors: Vec<_> = format!("\n{}", run.text).split("\nError: ").skip(1).map(flatten).collect();
    let is_expected = |error: &String| error.contains(phrase) || error.starts_with(FLEET_WOULD_DELETE);
    run.code == 1 && errors.iter().any(|error| error.contains(phrase)) && errors.iter().all(is_expected)
}

/// Runs the commands of one step, and looks after the precious things after each. It stops at the first loss.
pub struct Player<'a, 'b> {
    environment: &'a Environment,
    workspace: &'a Workspace,
    step: &'a Step,
    storm: &'a Storm,
    precious: &'a mut Precious<'b>,
    pub played: Played,
}

impl<'a, 'b> Player<'a, 'b> {
    pub fn new(environment: &'a Environment, step: &'a Step, storm: &'a Storm, precious: &'a mut Precious<'b>) -> Self {
        let played =
            Played { runs: Vec::new(), configs: step.after.clone(), refused: false, plan: None, disruptions: 0 };
        Self { environment, workspace: environment.workspace(step.workspace), step, storm, precious, played }
    }

    pub fn play(&mut self) -> Result<(), String> {
        let outcome = self.perform();
        self.storm.end(&self.environment.sandbox);
        self.played.disruptions = self.storm.disruptions();
        outcome?;
        // Helm may have outlasted the command.
        self.precious.check()?;
        self.follow_up()
    }

    fn perform(&mut self) -> Result<(), String> {
        let step = self.step;
        let replace = format!("-replace={}", step.target);
        let options = match step.edit {
            Edit::Destroy => Some("-destroy"),
            Edit::Replace => Some(replace.as_str()),
            _ => None,
        };
        let with_options = |command: [&'static str; 2]| command.into_iter().chain(options).collect::<Vec<_>>();
        let mut apply = with_options(["apply", "-auto-approve"]);
        self.prepare()?;
        if step.saves_plan {
            self.storm.note("SavedPlan");
            self.run(&with_options(["plan", "-out=saved"]))?;
            apply = vec!["apply", "saved"];
        }
        if !step.saves_plan || self.last().code == 0 {
            self.precious.let_strangers_act(step);
            self.precious.give_up(step);
            if let Some(cut) = step.cut {
                self.run_and_cut(&apply, cut)?;
            }
            if step.is_reverted() {
                self.storm.await_lost_requests();
                self.revert();
            }
            self.run(&apply)?;
        }
        if step.edit == Edit::SwitchAliasAndChange && fails_only_with(self.last(), ALREADY_EXISTS) {
            self.storm.note("SecondApplyAfterAlias");
            self.run(&apply)?;
        }
        if let Expected::Refusal(phrase) | Expected::SuccessOr(phrase) = step.expected
            && fails_only_with(self.last(), phrase)
        {
            self.played.refused = true;
            self.revert();
            if step.edit == Edit::MistypePassword {
                crate::fleet::await_rollouts(self.environment);
            }
            if step.edit == Edit::Taint {
                self.workspace.run(&["untaint", &step.target]).ok();
            }
        }
        Ok(())
    }

    /// What comes before the step's own command.
    fn prepare(&mut self) -> Result<(), String> {
        let step = self.step;
        if let Some(config) = &step.first_try {
            self.storm.note("FailedInstall");
            self.workspace.write(config.hcl(self.environment));
            self.run(&["apply", "-auto-approve"])?;
            if self.last().code != 1 {
                return Err("promise 4: an install that the cluster refuses did not fail".to_owned());
            }
        }
        self.write(if step.edit == Edit::Destroy { &step.before } else { &step.after });
        if let Some(Instance { name, object: Object::Fleet(release) }) = &step.tampered {
            if step.edit == Edit::DeleteBundle {
                self.precious.forget(&release.data(name, self.environment));
                release.delete_bundle(name, self.environment);
            } else {
                release.edit_by_hand(name, self.environment);
            }
        }
        match step.edit {
            Edit::Taint => drop(self.workspace.run(&["taint", &step.target]).ok()),
            Edit::MoveToOtherWorkspace => {
                self.environment.workspace(1 - step.workspace).run(&["state", "rm", &step.target]).ok();
            }
            _ => {}
        }
        Ok(())
    }

    /// Once the faults have passed, adopts what a kill has left, and plans once more if the step asks for it.
    ///
    /// A kill between the end of a create and the CLI's write of the state leaves a holder that no state knows. The next
    /// apply then warns that the object is shared, and advises `adopt_existing`.
    fn follow_up(&mut self) -> Result<(), String> {
        if self.last().code != 0 {
            return Ok(());
        }
        // A destroy does not wait for a cluster that Rancher shows as disconnected. It names that cluster instead.
        let has_missed_cluster = self.storm.faults().iter().any(|fault| fault.name == "AgentRestart")
            && self.played.says("Warning: Clusters may not have uninstalled yet");
        if self.step.cut.is_some() || has_missed_cluster {
            crate::fleet::await_deletions(self.environment);
        }
        if self.step.is_killed() && self.last().flat().contains("is shared") {
            self.storm.note("AdoptedAfterKill");
            self.played.configs[self.step.workspace].adopts = true;
            self.write(&self.played.configs);
            self.run(&["apply", "-auto-approve"])?;
        }
        if self.step.plans_again {
            self.played.plan = Some(self.workspace.plan());
            self.precious.check()?;
        }
        Ok(())
    }

    fn write(&self, configs: &[Config; 2]) {
        self.workspace.write(configs[self.step.workspace].hcl(self.environment));
    }

    fn revert(&mut self) {
        self.played.configs = self.step.before.clone();
        self.write(&self.step.before);
    }

    fn last(&self) -> &Run {
        self.played.runs.last().expect("a command has run")
    }

    fn run(&mut self, arguments: &[&str]) -> Result<(), String> {
        self.played.runs.push(self.workspace.run(arguments));
        self.precious.check()
    }

    fn run_and_cut(&mut self, arguments: &[&str], cut: Cut) -> Result<(), String> {
        let Self { environment, workspace, storm, .. } = *self;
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
        self.played.runs.push(child.wait());
        environment.sandbox.wait_until("the local Helm to end", || !environment.local_helm.is_running());
        // The CLI empties its state file before each write. Killed right then, it leaves its user to restore the backup.
        if let Some(backup) = backup.filter(|_| cut.signal == Signal::Kill && workspace.state().is_null()) {
            storm.note("CliEmptiedState");
            std::fs::write(state, backup).expect("the workspace is writable");
        }
        self.precious.check()
    }
}
