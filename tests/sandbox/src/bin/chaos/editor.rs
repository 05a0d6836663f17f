//! Draws edits to the configurations, each with the end that the provider promises for it.

use fastrand::Rng;

use crate::config::{Block, Config, Instance, Passing, Policy, Repeat, holders};
use crate::object::{APPS_CATALOG, Object, pick};
use crate::step::{ALREADY_EXISTS, Edit, Expected, FLEET_IS_REFUSED, FLEET_WOULD_DELETE, NEEDS_MOVED, Step};

/// What is drawn after the first step, with its weight. An edit that fits few blocks needs more.
const EDITS: [(Edit, usize); 34] = [
    (Edit::Create, 1),
    (Edit::Change, 6),
    (Edit::ChangeWithStraySecret, 4),
    (Edit::ChangeSetting, 1),
    (Edit::ChangePolicy, 1),
    (Edit::RotateCredentials, 3),
    (Edit::DropData, 4),
    (Edit::Retarget, 4),
    (Edit::MistypePassword, 4),
    (Edit::ChangeAfterTampering, 4),
    (Edit::DeleteBundle, 3),
    (Edit::EmptyText, 2),
    (Edit::NullText, 2),
    (Edit::Remove, 3),
    (Edit::Rename, 1),
    (Edit::RenameWithMoved, 1),
    (Edit::RenameAndChange, 1),
    (Edit::SwitchAlias, 1),
    (Edit::SwitchAliasAndChange, 1),
    (Edit::Rekey, 2),
    (Edit::CountShift, 2),
    (Edit::UnknownName, 2),
    (Edit::Copy, 2),
    (Edit::Conflict, 1),
    (Edit::Import, 1),
    (Edit::MoveToOtherWorkspace, 1),
    (Edit::TakeOver, 1),
    (Edit::Replace, 1),
    (Edit::Taint, 1),
    (Edit::ChangeStrangers, 2),
    (Edit::RemoveStrangers, 2),
    (Edit::ReplaceWithStrangers, 2),
    (Edit::RevertChange, 1),
    (Edit::RevertRemove, 1),
];

/// A patch has no policy and no import, and two of them may not set one field.
const FOR_PATCHES: [Edit; 13] = [
    Edit::Create,
    Edit::Change,
    Edit::ChangeSetting,
    Edit::Remove,
    Edit::Rename,
    Edit::RenameWithMoved,
    Edit::Rekey,
    Edit::SwitchAlias,
    Edit::UnknownName,
    Edit::Replace,
    Edit::Taint,
    Edit::RevertChange,
    Edit::RevertRemove,
];

pub struct Editor {
    pub rng: Rng,
    names_used: usize,
    /// The workspace and the position of the block that the last edit was drawn for.
    place: (usize, usize),
}

impl Editor {
    pub fn new(rng: Rng) -> Self {
        Self { rng, names_used: 0, place: (0, 0) }
    }

    pub fn draw_block(&mut self, object: Object) -> Block {
        let repeat = pick(&mut self.rng, [&Repeat::Once, &Repeat::Count, &Repeat::ForEach(String::new())]).clone();
        let has_sibling = !matches!(repeat, Repeat::Once) && self.rng.u8(..4) == 0;
        let sibling = object.draw_sibling(&mut self.rng).filter(|_| has_sibling);
        Block {
            label: self.fresh_name("block"),
            repeat,
            create_before_destroy: self.rng.u8(..5) == 0,
            after_catalogs: object.kind() != "catalog" && self.rng.bool(),
            uses_alias: false,
            timeout_minutes: 3,
            passing: Passing::default(),
            instances: [object].into_iter().chain(sibling).map(|object| self.instance(object)).collect(),
        }
    }

    /// At least one configuration must have a block.
    pub fn draw_edit(&mut self, configs: &[Config; 2]) -> Step {
        let edits: Vec<_> = EDITS.into_iter().flat_map(|(edit, weight)| std::iter::repeat_n(edit, weight)).collect();
        loop {
            let (edit, workspace) = (edits[self.rng.usize(..edits.len())], self.rng.usize(..2));
            let Some(position) = self.rng.choice(0..configs[workspace].blocks.len()) else { continue };
            self.place = (workspace, position);
            if let Some(step) = self.edit(edit, configs) {
                return step;
            }
        }
    }

    /// The step that `previous` calls for, if any.
    pub fn sequel(&mut self, previous: &Step, configs: &[Config; 2]) -> Option<Step> {
        let edit = match previous.edit {
            Edit::TakeOver => pick(&mut self.rng, [Edit::EvictedApply, Edit::EvictedChange, Edit::EvictedRemove]),
            Edit::EvictedApply | Edit::EvictedChange => Edit::EvictedRemove,
            Edit::Remove | Edit::DropData if previous.expected == Expected::Success && self.rng.bool() => {
                return Some(self.create_again(previous, configs));
            }
            _ => return None,
        };
        self.edit(edit, configs)
    }

    fn create_again(&mut self, removal: &Step, configs: &[Config; 2]) -> Step {
        let (workspace, position) = self.place;
        let mut step = Step::new(Edit::CreateAgain, workspace, configs);
        step.kind = removal.kind;
        step.after[workspace].blocks.clone_from(&removal.before[workspace].blocks);
        let mut first_try = step.after[workspace].clone();
        let Instance { name, object } = &mut first_try.blocks[position].instances[0];
        let is_installed = holders(configs, name) > 0 || step.policy() == Policy::Abandon;
        if !is_installed && self.rng.bool() && object.spoil().is_some() {
            step.first_try = Some(first_try);
        }
        step
    }

    /// `None` if the edit does not fit the block at `self.place`.
    fn edit(&mut self, edit: Edit, configs: &[Config; 2]) -> Option<Step> {
        let (workspace, position) = self.place;
        let mut step = Step::new(edit, workspace, configs);
        let original = step.after[workspace].blocks.remove(position);
        let (mut block, policy) = (original.clone(), step.policy());
        let index = self.rng.usize(..block.instances.len());
        let chosen = &original.instances[index];
        step.kind = block.kind();

        let is_shared = |instance: &Instance| holders(configs, &instance.name) > 1;
        let may_go = |instance: &Instance| instance.name != APPS_CATALOG || is_shared(instance);
        // A change to a shared object is drift for its other holder, and an import evicts that one.
        let is_unshared = !block.instances.iter().any(is_shared);
        let abandons = policy == Policy::Abandon && step.kind != "catalog";
        let mut added = None;
        match edit {
            _ if step.kind == "patch" && !FOR_PATCHES.contains(&edit) => return None,
            Edit::Create if step.kind == "app" && self.rng.bool() => {
                step.edit = Edit::MistypedChart;
                added = Some(Block { instances: vec![self.instance(Object::mistyped_app())], ..self.copy_of(&block) });
            }
            Edit::Create => {
                let object = chosen.object.draw_sibling(&mut self.rng)?;
                added = Some(self.draw_block(object));
                step.workspace = self.rng.usize(..2);
            }
            Edit::Change | Edit::RevertChange if is_unshared => self.change(&mut block, index, policy),
            Edit::EvictedChange => self.change(&mut block, index, policy),
            Edit::ChangeWithStraySecret if is_unshared && chosen.object.has_versioned_values() => {
                self.change(&mut block, index, policy);
                block.passing.has_stray_secret = true;
            }
            Edit::ChangeSetting => block.timeout_minutes += 1,
            Edit::ChangePolicy if step.kind != "catalog" && !chosen.object.keeps_resources() => {
                let new = pick(&mut self.rng, [Policy::KeepData, Policy::Delete, Policy::Abandon]);
                step.after[workspace].policy = Some(new).filter(|new| *new != policy)?;
            }
            Edit::RotateCredentials if is_unshared => block.instances[index].object.rotate_credentials()?,
            Edit::DropData if is_unshared && !abandons => block.instances[index].object.drop_data()?,
            Edit::Retarget if is_unshared => block.instances[index].object.fleet()?.retarget()?,
            Edit::MistypePassword if is_unshared => block.instances[index].object.fleet()?.mistype_password()?,
            Edit::ChangeAfterTampering if is_unshared => {
                block.instances[index].object.fleet()?.change_label();
                step.tampered = Some(chosen.clone());
            }
            Edit::DeleteBundle if is_unshared && block.is_fleet() => step.tampered = Some(chosen.clone()),
            Edit::EmptyText if is_unshared => block.instances[index].object.manifest()?.empty(&mut self.rng),
            Edit::NullText if is_unshared => block.instances[index].object.manifest()?.nullify(),
            Edit::Remove | Edit::RevertRemove if block.instances.iter().all(may_go) => block.instances.clear(),
            Edit::EvictedRemove => block.instances.clear(),
            Edit::EvictedApply => {}
            Edit::Rename => block = self.copy_of(&block),
            Edit::RenameWithMoved => {
                block = self.copy_of(&block);
                block.passing.moved_from = Some(original.address());
            }
            Edit::RenameAndChange if is_unshared => {
                block = self.copy_of(&block);
                self.change(&mut block, index, policy);
            }
            Edit::SwitchAlias => block = Block { uses_alias: !block.uses_alias, ..self.copy_of(&block) },
            Edit::SwitchAliasAndChange if is_unshared && !abandons && !block.is_fleet() => {
                block = Block { uses_alias: !block.uses_alias, ..self.copy_of(&block) };
                self.change(&mut block, index, policy);
            }
            Edit::Rekey if matches!(block.repeat, Repeat::ForEach(_)) => {
                block.repeat = Repeat::ForEach(self.fresh_name("key"));
            }
            Edit::CountShift if matches!(block.repeat, Repeat::Count) => {
                if block.instances.len() > 1 && may_go(&block.instances[0]) {
                    block.instances.remove(0);
                } else {
                    let object = chosen.object.draw_sibling(&mut self.rng)?;
                    block.instances.insert(0, self.instance(object));
                }
            }
            Edit::UnknownName => block.passing.is_unknown = true,
            // With one holder at most, it is clear which destroy of a Fleet resource must be refused.
            Edit::Copy if !block.is_fleet() => {
                added = Some(self.copy_of(&block));
                step.workspace = self.rng.usize(..2);
            }
            Edit::Conflict => {
                let mut copy = Block { instances: vec![chosen.clone()], ..self.copy_of(&block) };
                self.change(&mut copy, 0, policy);
                (added, step.workspace) = (Some(copy), self.rng.usize(..2));
            }
            Edit::Import if is_unshared => block = self.copy_of(&block).imported(),
            Edit::MoveToOtherWorkspace | Edit::TakeOver if is_unshared => {
                (added, step.workspace) = (Some(block.clone().imported()), 1 - workspace);
                step.target = block.address();
                block.instances.retain(|_| edit == Edit::TakeOver);
            }
            Edit::Replace | Edit::Taint => {
                block.create_before_destroy |= self.rng.u8(..3) == 0;
                step.target = block.instance_address(index);
                step.replaced.insert(chosen.name.clone());
            }
            Edit::ChangeStrangers if is_unshared && chosen.object.can_be_strangers() => {
                step.strangers = Some(chosen.clone());
                self.change(&mut block, index, policy);
            }
            Edit::RemoveStrangers if is_unshared && chosen.object.can_be_strangers() => {
                step.strangers = Some(chosen.clone());
                block.instances.clear();
            }
            // With `for_each`, a new name is also a new address.
            Edit::ReplaceWithStrangers
                if matches!(step.kind, "app" | "catalog") && !matches!(block.repeat, Repeat::ForEach(_)) =>
            {
                block.instances[index] = self.instance(chosen.object.clone());
                step.strangers = Some(block.instances[index].clone());
            }
            _ => return None,
        }
        if step.switches_alias() || edit == Edit::UnknownName {
            step.replaced.extend(original.instances.iter().map(|instance| instance.name.clone()));
        }
        let is_guarded = policy == Policy::KeepData && original.is_guarded_fleet();
        step.expected = expected(step.edit, abandons, is_guarded, block.create_before_destroy);
        if !block.instances.is_empty() {
            step.after[workspace].blocks.insert(position, block);
        }
        step.after[step.workspace].blocks.extend(added);
        Some(step).filter(|step| !(step.is_reverted() && step.must_be_refused()))
    }

    fn change(&mut self, block: &mut Block, index: usize, policy: Policy) {
        block.instances[index].object.change(&mut self.rng, policy);
    }

    fn fresh_name(&mut self, prefix: &str) -> String {
        self.names_used += 1;
        format!("{prefix}{}", self.names_used)
    }

    fn instance(&mut self, object: Object) -> Instance {
        Instance { name: self.fresh_name(&object.kind().replace('_', "")), object }
    }

    fn copy_of(&mut self, block: &Block) -> Block {
        Block { label: self.fresh_name("block"), ..block.clone() }
    }
}

/// `is_guarded` says that the block is a Fleet resource whose claim nothing allows to go.
fn expected(edit: Edit, abandons: bool, is_guarded: bool, creates_first: bool) -> Expected {
    use Edit::*;
    use Expected::{Refusal, Success, SuccessOr};
    match edit {
        Rename | Rekey | CountShift | Import if abandons => Success,
        Rename | Rekey | CountShift | Import | RenameAndChange => Refusal(NEEDS_MOVED),
        MistypedChart => Refusal("Chart not found"),
        Conflict | ReplaceWithStrangers => Refusal(ALREADY_EXISTS),
        MistypePassword => Refusal(FLEET_IS_REFUSED),
        EmptyText => Refusal("Invalid yaml"),
        ChangeStrangers => Refusal("was made again"),
        EvictedChange => Refusal("is held by another resource"),
        // A create that comes first shares the object, and then the destroy uninstalls nothing.
        SwitchAlias if is_guarded => SuccessOr(FLEET_WOULD_DELETE),
        Replace | Taint | UnknownName if is_guarded && creates_first => SuccessOr(FLEET_WOULD_DELETE),
        Replace | Taint | UnknownName | Remove | RevertRemove | Retarget if is_guarded => Refusal(FLEET_WOULD_DELETE),
        _ => Success,
    }
}
