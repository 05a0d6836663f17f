//! One revision of a release, from Helm's record or from the App that mirrors it.

use crate::helm::chart::Chart;
use crate::helm::manifest::{self, ManifestError};
use crate::helm::record::{ApplyMethod, Hook, HookPhase, Info, Status};
use crate::helm::values::Values;
use crate::object::{Declared, ObjectRef};
use crate::rancher::kube::Metadata;

/// One revision of a release.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    /// Of the Secret, or of the App.
    pub metadata: Metadata,
    pub number: u32,
    pub info: Info,
    pub chart: Chart,
    /// The chart's default values. `helm upgrade --reuse-values` merges the user's earlier values into them.
    pub defaults: Values,
    /// `None` where an App hides them.
    pub values: Option<Values>,
    pub(crate) inventory: Inventory,
    /// `None` where an App hides them.
    pub hooks: Option<Vec<Hook>>,
    pub apply_method: ApplyMethod,
}

#[derive(Clone, Debug)]
pub(crate) enum Inventory {
    Manifest(String),
    Listed(Vec<ObjectRef>),
}

impl Default for Inventory {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl Revision {
    pub fn status(&self) -> Status {
        self.info.status
    }

    /// Whether Helm may copy the log of one of its hooks into its own.
    pub fn may_print_hook_logs(&self) -> bool {
        let prints = |hook: &Hook| hook.manifest.contains("helm.sh/hook-output-log-policy");
        self.hooks.as_ref().is_none_or(|hooks| hooks.iter().any(prints))
    }

    /// The objects that it declares, or `None` if the manifest cannot be read.
    pub fn objects(&self) -> Option<Vec<ObjectRef>> {
        match &self.inventory {
            Inventory::Manifest(text) => manifest::objects(text),
            Inventory::Listed(objects) => Some(objects.clone()),
        }
    }

    /// Those objects with their bodies, or `None` where an App hides them.
    pub fn declared(&self) -> Option<Result<Vec<Declared>, ManifestError>> {
        self.manifest().map(|text| manifest::read(text, manifest::RELEASE_LIMITS))
    }

    /// `None` where an App hides it.
    pub fn manifest(&self) -> Option<&str> {
        match &self.inventory {
            Inventory::Manifest(text) => Some(text),
            Inventory::Listed(_) => None,
        }
    }

    /// The objects of the hooks that run on any of `events`.
    pub fn hook_objects(&self, events: &[&str]) -> Vec<ObjectRef> {
        let runs = |hook: &&Hook| hook.events.iter().any(|event| events.contains(&event.as_str()));
        self.hooks.iter().flatten().filter(runs).filter_map(Hook::object).collect()
    }

    /// What an install or upgrade to this revision makes, hooks first.
    pub fn deployed_objects(&self) -> Vec<ObjectRef> {
        let events = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];
        [self.hook_objects(&events), self.objects().unwrap_or_default()].concat()
    }

    /// Its objects, with their bodies where those can be read.
    pub fn readable_objects(&self) -> Vec<Declared> {
        let names = || self.objects().into_iter().flatten().map(Declared::named).collect();
        self.manifest().map_or_else(names, manifest::readable)
    }

    /// Helm records the end of a hook only with the end of the revision, so these may have ended.
    pub fn started_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().flatten().filter(|hook| hook.last_run.phase == HookPhase::Running)
    }

    /// Whether it has a test that has not passed.
    pub fn has_untried_tests(&self) -> bool {
        let mut tests = self.hooks.iter().flatten().filter(|hook| hook.events.iter().any(|event| event == "test"));
        tests.any(|test| test.last_run.phase != HookPhase::Succeeded)
    }

    /// A hook that has to pass before an uninstall, and has not.
    pub fn unfinished_delete_hook(&self) -> Option<&Hook> {
        let guards = |hook: &&Hook| hook.events.iter().any(|event| event == "pre-delete");
        self.hooks.iter().flatten().filter(guards).find(|hook| hook.last_run.phase != HookPhase::Succeeded)
    }

    /// The catalog that it came from, where that was recorded.
    pub fn repo(&self) -> Option<&str> {
        let label = || self.metadata.labels.get("catalog.cattle.io/cluster-repo-name").map(String::as_str);
        self.chart.catalog_annotation("ui-source-repo").or_else(label)
    }
}
