//! What a seed does: its Rancher, its CLI, and the order of its steps.

use fastrand::Rng;
use sandbox::{Cli, Version};

use crate::config::{Block, Config, Policy, has_shared_objects};
use crate::editor::Editor;
use crate::fleet::FleetRelease;
use crate::manifest::Manifest;
use crate::object::{APPS_CATALOG, Object, pick};
use crate::step::{Cut, Edit, Expected, FLEET_WOULD_DELETE, Signal, Step};

pub struct Script {
    pub version: Version,
    pub cli: Cli,
    editor: Editor,
    edits_left: usize,
    destroys: bool,
    previous: Option<Step>,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (version, cli) = (pick(&mut rng, Version::ALL), pick(&mut rng, Cli::ALL));
        let (edits_left, destroys) = (pick(&mut rng, [1, 1, 2]), rng.u8(..3) == 0);
        Self { version, cli, edits_left, destroys, editor: Editor::new(rng), previous: None }
    }

    /// The step that follows these configurations. It depends on them, because the provider may refuse an edit.
    pub fn next_step(&mut self, configs: &[Config; 2]) -> Option<Step> {
        let mut step = match self.previous.take() {
            None => self.first_step(configs),
            Some(previous) => self.step_after(&previous, configs)?,
        };
        step.cut = self.draw_cut(&step);
        let rng = &mut self.editor.rng;
        let is_plain = step.cut.is_none() && step.first_try.is_none() && step.edit != Edit::SwitchAliasAndChange;
        step.saves_plan = is_plain && step.kind != "all" && rng.u8(..if step.strangers.is_some() { 2 } else { 8 }) == 0;
        let has_loose_end =
            step.strangers.is_some() || matches!(step.edit, Edit::Destroy | Edit::EvictedApply | Edit::EvictedChange);
        step.plans_again = !has_loose_end && rng.u8(..6) == 0;
        self.previous = Some(step.clone());
        Some(step)
    }

    /// An app costs far more CPU time than anything else, so half of the seeds have none.
    fn first_step(&mut self, configs: &[Config; 2]) -> Step {
        let mut step = Step::new(Edit::Create, 0, configs);
        let rng = &mut self.editor.rng;
        let policy = match rng.u8(..10) {
            0..2 => Policy::Delete,
            2 => Policy::Abandon,
            _ => Policy::KeepData,
        };
        let objects = match rng.u8(..24) {
            0..7 => vec![Object::draw_catalog(rng), Object::draw_app(rng)],
            7..9 => vec![Object::draw_catalog(rng), Object::draw_app(rng), Object::Manifest(Manifest::draw(rng))],
            9..11 => vec![Object::draw_catalog(rng)],
            11..16 => vec![Object::Fleet(FleetRelease::draw(rng, self.version, policy))],
            16..20 if policy == Policy::KeepData => vec![Object::Patch(crate::patch::Patch::draw(rng))],
            _ => vec![Object::Manifest(Manifest::draw(rng))],
        };
        let mut blocks: Vec<_> = objects.into_iter().map(|object| self.editor.draw_block(object)).collect();
        if let [catalogs, _app, ..] = &mut blocks[..] {
            catalogs.instances.last_mut().expect("a block has an instance").name = APPS_CATALOG.to_owned();
        }
        step.after[0].blocks = blocks;
        step.after.iter_mut().for_each(|config| config.policy = policy);
        step
    }

    fn step_after(&mut self, previous: &Step, configs: &[Config; 2]) -> Option<Step> {
        // No configuration describes what a stranger has made, and a refused destroy would be refused again.
        if previous.strangers.is_some() || (previous.edit == Edit::Destroy && previous.must_be_refused()) {
            return None;
        }
        if let Some(sequel) = self.editor.sequel(previous, configs) {
            return Some(sequel);
        }
        let workspace = configs.iter().position(|config| !config.blocks.is_empty())?;
        if self.edits_left > 0 && !matches!(previous.edit, Edit::NullText | Edit::Destroy) {
            self.edits_left -= 1;
            return Some(self.editor.draw_edit(configs));
        }
        // Only a destroy shows whether the last of several holders deletes an object, and what a policy does.
        self.destroys |= has_shared_objects(configs)
            || configs[workspace].policy != Policy::KeepData
            || configs[workspace].blocks[0].kind() == "patch"
            || matches!(previous.edit, Edit::ChangePolicy | Edit::EvictedRemove);
        let mut step = Step::new(Edit::Destroy, workspace, configs);
        let blocks = std::mem::take(&mut step.after[workspace].blocks);
        if step.policy() == Policy::KeepData && blocks.iter().any(Block::is_guarded_fleet) {
            step.expected = Expected::Refusal(FLEET_WOULD_DELETE);
        }
        self.destroys.then_some(step)
    }

    fn draw_cut(&mut self, step: &Step) -> Option<Cut> {
        let rng = &mut self.editor.rng;
        let may_be_cut = step.expected == Expected::Success && step.strangers.is_none();
        let is_cut = step.is_reverted() || (may_be_cut && rng.u8(..6) == 0);
        let mut signal = pick(rng, [Signal::Interrupt, Signal::Terminate, Signal::Kill]);
        // A kill can leave a holder that no state knows. The way out, `adopt_existing`, would evict the real ones too.
        if signal == Signal::Kill && (has_shared_objects(&step.before) || has_shared_objects(&step.after)) {
            signal = Signal::Interrupt;
        }
        // No state knows an object that a killed update has added, so only the same configuration finds it again.
        if signal == Signal::Kill && step.edit == Edit::RevertChange && step.kind == "manifest" {
            signal = Signal::Interrupt;
        }
        let from_first_write = step.is_reverted() || rng.u8(..4) > 0;
        let most = if step.is_reverted() { 4 } else { 20 };
        is_cut.then(|| Cut { signal, requests: rng.usize(1..=most), from_first_write })
    }
}
