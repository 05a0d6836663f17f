//! One edit with its command, and how that must end.

use std::collections::BTreeSet;

use crate::config::{Config, Instance, Policy};

pub const NEEDS_MOVED: &str = "Resource needs a `moved` block";
pub const FLEET_WOULD_DELETE: &str = "Fleet would delete data";
pub const FLEET_IS_REFUSED: &str = "Fleet's credentials refused";
pub const ALREADY_EXISTS: &str = "already exists";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Create,
    /// What the previous step removed comes back.
    CreateAgain,
    Change,
    /// A change in a run where a write-only value differs, though its version does not.
    ChangeWithStraySecret,
    /// A change of the resource that leaves its object alone.
    ChangeSetting,
    ChangePolicy,
    RotateCredentials,
    /// An app or a manifest no longer has its claim, its Namespace and its CRD.
    DropData,
    /// A Fleet resource selects the other cluster.
    Retarget,
    /// A Fleet resource gets a password that the repository refuses.
    MistypePassword,
    /// Someone edits the field of a Fleet release that the next change sets.
    ChangeAfterTampering,
    /// Someone deletes a Bundle, and the same configuration is applied.
    DeleteBundle,
    EmptyText,
    NullText,
    Remove,
    Rename,
    RenameWithMoved,
    RenameAndChange,
    /// A rename to the other alias of the provider.
    SwitchAlias,
    SwitchAliasAndChange,
    Rekey,
    CountShift,
    /// The object's name or cluster is unknown in the plan, and turns out as before.
    UnknownName,
    Copy,
    /// A copy with other content.
    Conflict,
    /// `import` to a new address, with the old block deleted.
    Import,
    /// `state rm` in one workspace, and `import` in the other.
    MoveToOtherWorkspace,
    /// The same without `state rm`. The next three are what the earlier holder does then.
    TakeOver,
    EvictedApply,
    EvictedChange,
    EvictedRemove,
    Replace,
    Taint,
    /// A stranger has deleted the object and made it again.
    ChangeStrangers,
    RemoveStrangers,
    /// The object gets a name that a stranger has taken.
    ReplaceWithStrangers,
    /// A change or a removal is cut short, and the earlier configuration is applied.
    RevertChange,
    RevertRemove,
    MistypedChart,
    Destroy,
}

/// How a step's last command must end. A text is a phrase of the error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Success,
    /// Everything stays as it was.
    Refusal(&'static str),
    /// The order of Terraform's calls decides. A refusal may leave half of the edit applied, and ends the seed.
    SuccessOr(&'static str),
}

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
    pub expected: Expected,
    /// The address that is replaced, tainted or moved.
    pub target: String,
    /// The objects that Terraform destroys and creates again, by name.
    pub replaced: BTreeSet<String>,
    /// What a stranger makes before the apply, in place of any object of that name.
    pub strangers: Option<Instance>,
    /// The Fleet resource that someone tampers with before the plan.
    pub tampered: Option<Instance>,
    /// A configuration that is applied first, and whose install fails.
    pub first_try: Option<Config>,
    /// With a cut, the command is run again.
    pub cut: Option<Cut>,
    /// The plan is saved, and is stale when it is applied: strangers act in between.
    pub saves_plan: bool,
    /// Whether a plan follows, which must be empty. Each run of the CLI costs CPU time.
    pub plans_again: bool,
}

impl Step {
    pub fn new(edit: Edit, workspace: usize, configs: &[Config; 2]) -> Self {
        let before = configs.each_ref().map(Config::settled);
        Self {
            edit,
            kind: "all",
            workspace,
            after: before.clone(),
            before,
            expected: Expected::Success,
            target: String::new(),
            replaced: BTreeSet::new(),
            strangers: None,
            tampered: None,
            first_try: None,
            cut: None,
            saves_plan: false,
            plans_again: false,
        }
    }

    pub fn policy(&self) -> Policy {
        self.after[self.workspace].policy
    }

    pub fn is_reverted(&self) -> bool {
        matches!(self.edit, Edit::RevertChange | Edit::RevertRemove)
    }

    pub fn is_killed(&self) -> bool {
        self.cut.is_some_and(|cut| cut.signal == Signal::Kill)
    }

    pub fn switches_alias(&self) -> bool {
        matches!(self.edit, Edit::SwitchAlias | Edit::SwitchAliasAndChange)
    }

    pub fn must_be_refused(&self) -> bool {
        matches!(self.expected, Expected::Refusal(_))
    }

    /// Whether the object of this name is now a stranger's.
    pub fn is_strangers(&self, name: &str) -> bool {
        self.strangers.as_ref().is_some_and(|instance| instance.name == name)
    }
}
