//! What a seed does: its Rancher, its CLI, and the edits to its two configurations.

use fastrand::Rng;
use sandbox::{Cli, Version};

use crate::config::{Block, Config, Instance, Repeat, holders, objects};
use crate::manifest::Manifest;
use crate::object::{APPS_CATALOG, Object, pick};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Create,
    Change,
    /// A change of the resource that leaves its object alone.
    ChangeSetting,
    RotateCredentials,
    Remove,
    Rename,
    RenameAndChange,
    Rekey,
    CountShift,
    Copy,
    /// A copy with other content, which must be refused.
    Conflict,
    /// `import` to a new address, with the old block deleted.
    Import,
    /// `state rm` in one workspace, and `import` in the other.
    MoveToOtherWorkspace,
    Replace,
    Taint,
    /// A change or a removal is cut short, and the earlier configuration is applied.
    RevertChange,
    RevertRemove,
    MistypedChart,
    Destroy,
}

/// What is drawn after the first step. Those that come twice are drawn twice as often, or fit fewer blocks.
const EDITS: [Edit; 23] = {
    use Edit::*;
    [
        Create,
        Change,
        Change,
        ChangeSetting,
        RotateCredentials,
        RotateCredentials,
        Remove,
        Rename,
        RenameAndChange,
        Rekey,
        Rekey,
        CountShift,
        CountShift,
        Copy,
        Copy,
        Conflict,
        Import,
        MoveToOtherWorkspace,
        Replace,
        Taint,
        RevertChange,
        RevertRemove,
        MistypedChart,
    ]
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Interrupt,
    Terminate,
    Kill,
}

/// How the CLI is cut short: after this many requests, counted from its start or from its first write.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub signal: Signal,
    pub requests: usize,
    pub from_first_write: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub edit: Edit,
    /// The kind of the block that is edited.
    pub kind: &'static str,
    /// The workspace that applies.
    pub workspace: usize,
    pub before: [Config; 2],
    pub after: [Config; 2],
    /// The address that is replaced, tainted or moved.
    pub target: String,
    /// With a cut, the command is run again.
    pub cut: Option<Cut>,
    /// Whether a plan follows, which must be empty. Each run of the CLI costs CPU time.
    pub plans_again: bool,
}

pub struct Script {
    pub version: Version,
    pub cli: Cli,
    rng: Rng,
    edits_left: usize,
    destroys: bool,
    names_used: usize,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (version, cli) = (pick(&mut rng, Version::ALL), pick(&mut rng, Cli::ALL));
        Self { version, cli, edits_left: rng.usize(1..=2), destroys: rng.u8(..3) == 0, rng, names_used: 0 }
    }

    /// The step that follows these configurations. It depends on them, because the provider may refuse an edit.
    pub fn next_step(&mut self, configs: &[Config; 2]) -> Option<Step> {
        let mut step = if self.names_used == 0 {
            self.first_step(configs)
        } else if self.edits_left > 0 {
            self.edits_left -= 1;
            std::iter::repeat_with(|| self.draw_edit(configs)).flatten().next()?
        } else {
            let workspace = configs.iter().position(|config| !config.blocks.is_empty());
            // Whether the last of several holders deletes an object shows only in a destroy.
            self.destroys |= has_shared_objects(configs);
            let mut step = Step::new(Edit::Destroy, workspace.filter(|_| self.destroys)?, configs);
            step.after[step.workspace].blocks.clear();
            step
        };
        step.cut = self.draw_cut(&step);
        step.plans_again = self.rng.u8(..5) == 0;
        Some(step)
    }

    fn first_step(&mut self, configs: &[Config; 2]) -> Step {
        let mut step = Step::new(Edit::Create, 0, configs);
        let catalog = Object::draw_catalog(&mut self.rng);
        let mut catalogs = self.draw_block(catalog);
        catalogs.instances.last_mut().expect("a block has an instance").name = APPS_CATALOG.to_owned();
        step.after[0].blocks.push(catalogs);
        // An app costs far more CPU time than a manifest, so a seed with a manifest may do without one.
        let has_manifest = self.rng.bool();
        let app = (!has_manifest || self.rng.bool()).then(|| Object::draw_app(&mut self.rng));
        let manifest = has_manifest.then(|| Object::Manifest(Manifest::draw(&mut self.rng)));
        for object in app.into_iter().chain(manifest) {
            step.after[0].blocks.push(self.draw_block(object));
        }
        step
    }

    fn fresh_name(&mut self, prefix: &str) -> String {
        self.names_used += 1;
        format!("{prefix}{}", self.names_used)
    }

    fn instance(&mut self, object: Object) -> Instance {
        Instance { name: self.fresh_name(object.kind()), object }
    }

    fn draw_block(&mut self, object: Object) -> Block {
        let repeat = pick(&mut self.rng, [&Repeat::Once, &Repeat::Count, &Repeat::ForEach(String::new())]).clone();
        let has_sibling = !matches!(repeat, Repeat::Once) && self.rng.u8(..3) == 0;
        let sibling = has_sibling.then(|| object.draw_sibling(&mut self.rng));
        Block {
            label: self.fresh_name("block"),
            repeat,
            create_before_destroy: self.rng.u8(..5) == 0,
            after_catalogs: object.kind() != "catalog" && self.rng.bool(),
            imported: false,
            timeout_minutes: 3,
            instances: [object].into_iter().chain(sibling).map(|object| self.instance(object)).collect(),
        }
    }

    /// `None` if the edit does not fit the block that was drawn for it.
    fn draw_edit(&mut self, configs: &[Config; 2]) -> Option<Step> {
        let (edit, workspace) = (pick(&mut self.rng, EDITS), self.rng.usize(..2));
        let position = self.rng.choice(0..configs[workspace].blocks.len())?;
        let mut step = Step::new(edit, workspace, configs);
        let mut block = step.after[workspace].blocks.remove(position);
        let index = self.rng.usize(..block.instances.len());
        step.kind = block.kind();

        let is_shared = |instance: &Instance| holders(configs, &instance.name) > 1;
        let may_go = |instance: &Instance| instance.name != APPS_CATALOG || is_shared(instance);
        // A change to a shared object is drift for its other holder, and an import copies only one holder's id.
        let is_unshared = !block.instances.iter().any(is_shared);
        let mut added = None;
        match edit {
            Edit::Create => {
                let object = block.instances[0].object.draw_sibling(&mut self.rng);
                added = Some(self.draw_block(object));
                step.workspace = self.rng.usize(..2);
            }
            Edit::MistypedChart if step.kind == "app" => {
                added = Some(Block { instances: vec![self.instance(Object::mistyped_app())], ..self.copy_of(&block) });
            }
            Edit::Change | Edit::RevertChange if is_unshared => block.instances[index].object.change(&mut self.rng),
            Edit::RotateCredentials if is_unshared => {
                block.instances[index].object.rotate_credentials().then_some(())?
            }
            Edit::ChangeSetting => block.timeout_minutes += 1,
            Edit::Remove | Edit::RevertRemove if block.instances.iter().all(may_go) => block.instances.clear(),
            Edit::Rename => block = self.copy_of(&block),
            Edit::RenameAndChange if is_unshared => {
                block = self.copy_of(&block);
                block.instances[index].object.change(&mut self.rng);
            }
            Edit::Rekey if matches!(block.repeat, Repeat::ForEach(_)) => {
                block.repeat = Repeat::ForEach(self.fresh_name("key"));
            }
            Edit::CountShift if matches!(block.repeat, Repeat::Count) => {
                if block.instances.len() > 1 && may_go(&block.instances[0]) {
                    block.instances.remove(0);
                } else {
                    let object = block.instances[0].object.draw_sibling(&mut self.rng);
                    block.instances.insert(0, self.instance(object));
                }
            }
            Edit::Copy => {
                added = Some(self.copy_of(&block));
                step.workspace = self.rng.usize(..2);
            }
            Edit::Conflict => {
                let mut instance = block.instances[index].clone();
                instance.object.change(&mut self.rng);
                added = Some(Block { instances: vec![instance], ..self.copy_of(&block) });
                step.workspace = self.rng.usize(..2);
            }
            Edit::Import if is_unshared => block = Block { imported: true, ..self.copy_of(&block) },
            Edit::MoveToOtherWorkspace if is_unshared => {
                added = Some(Block { imported: true, ..block.clone() });
                step.target = block.address();
                step.workspace = 1 - workspace;
                block.instances.clear();
            }
            Edit::Replace | Edit::Taint => {
                block.create_before_destroy |= self.rng.u8(..3) == 0;
                step.target = block.instance_address(index);
            }
            _ => return None,
        }
        if !block.instances.is_empty() {
            step.after[workspace].blocks.insert(position, block);
        }
        step.after[step.workspace].blocks.extend(added);
        Some(step)
    }

    fn copy_of(&mut self, block: &Block) -> Block {
        Block { label: self.fresh_name("block"), ..block.clone() }
    }

    fn draw_cut(&mut self, step: &Step) -> Option<Cut> {
        let rng = &mut self.rng;
        let is_cut = step.is_reverted() || (step.expected_error().is_none() && rng.u8(..5) == 0);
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

fn has_shared_objects(configs: &[Config; 2]) -> bool {
    objects(configs).keys().any(|name| holders(configs, name) > 1)
}

impl Step {
    fn new(edit: Edit, workspace: usize, configs: &[Config; 2]) -> Self {
        let mut before = configs.clone();
        for config in &mut before {
            config.adopts = false;
            config.blocks.iter_mut().for_each(|block| block.imported = false);
        }
        let after = before.clone();
        Self { edit, kind: "all", workspace, before, after, target: String::new(), cut: None, plans_again: false }
    }

    pub fn is_reverted(&self) -> bool {
        matches!(self.edit, Edit::RevertChange | Edit::RevertRemove)
    }

    /// Whether one plan destroys and creates or imports the same object under different addresses.
    pub fn changes_addresses(&self) -> bool {
        matches!(self.edit, Edit::Rename | Edit::RenameAndChange | Edit::Rekey | Edit::CountShift | Edit::Import)
    }

    /// The one error with which the apply must end.
    pub fn expected_error(&self) -> Option<&'static str> {
        match self.edit {
            Edit::MistypedChart => Some("Chart not found"),
            Edit::Conflict => Some("already exists"),
            _ => None,
        }
    }
}
