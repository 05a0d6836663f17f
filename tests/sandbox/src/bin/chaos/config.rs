//! One workspace's configuration, and its text.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::environment::Environment;
use crate::object::Object;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub blocks: Vec<Block>,
    /// Sets `adopt_existing` everywhere.
    pub adopts: bool,
    /// Of every block that has one.
    pub policy: Policy,
    /// The state may still name the second provider configuration.
    had_alias: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Policy {
    /// The default, which is not written.
    #[default]
    KeepData,
    Delete,
    Abandon,
}

/// A `resource` block. It has at least one instance, and all are of one kind.
#[derive(Clone, Debug)]
pub struct Block {
    pub label: String,
    pub repeat: Repeat,
    pub instances: Vec<Instance>,
    pub create_before_destroy: bool,
    /// Has `depends_on` for the workspace's catalogs, as a reference to one would.
    pub after_catalogs: bool,
    /// Belongs to a second configuration of the provider, for the same Rancher.
    pub uses_alias: bool,
    /// A setting that is changed without touching the object.
    pub timeout_minutes: u32,
    pub passing: Passing,
}

/// What a block has for one step only.
#[derive(Clone, Debug, Default)]
pub struct Passing {
    /// Each instance has an `import` block.
    pub is_imported: bool,
    /// The address in a `moved` block.
    pub moved_from: Option<String>,
    /// Where the object is depends on a resource that the same apply creates.
    pub is_unknown: bool,
    /// `values_wo` has another text.
    pub has_stray_secret: bool,
}

#[derive(Clone, Debug)]
pub enum Repeat {
    Once,
    Count,
    /// The keys are this prefix and the objects' names.
    ForEach(String),
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub name: String,
    pub object: Object,
}

impl Block {
    pub fn kind(&self) -> &'static str {
        self.instances[0].object.kind()
    }

    pub fn is_fleet(&self) -> bool {
        matches!(self.instances[0].object, Object::Fleet(_))
    }

    /// Whether Fleet would uninstall a claim with it.
    pub fn is_guarded_fleet(&self) -> bool {
        self.is_fleet() && !self.instances[0].object.keeps_resources()
    }

    pub fn imported(mut self) -> Self {
        self.passing.is_imported = true;
        self
    }

    pub fn address(&self) -> String {
        format!("rancherapps_{}.{}", self.kind(), self.label)
    }

    pub fn instance_address(&self, index: usize) -> String {
        match &self.repeat {
            Repeat::Once => self.address(),
            Repeat::Count => format!("{}[{index}]", self.address()),
            Repeat::ForEach(prefix) => format!("{}[\"{prefix}{}\"]", self.address(), self.instances[index].name),
        }
    }

    fn hcl(&self, config: &Config, environment: &Environment) -> String {
        let (label, kind) = (&self.label, self.kind());
        let item = |instance: &Instance| instance.object.item(&instance.name, environment);
        let (items, repeat, each): (Value, _, _) = match &self.repeat {
            Repeat::Once => (item(&self.instances[0]), String::new(), format!("local.{label}")),
            Repeat::Count => (
                self.instances.iter().map(item).collect(),
                format!("count = length(local.{label})"),
                format!("local.{label}[count.index]"),
            ),
            Repeat::ForEach(prefix) => {
                let keyed =
                    self.instances.iter().map(|instance| (format!("{prefix}{}", instance.name), item(instance)));
                (keyed.collect::<Map<_, _>>().into(), format!("for_each = local.{label}"), "each.value".to_owned())
            }
        };
        let catalogs = config.blocks.iter().filter(|block| self.after_catalogs && block.kind() == "catalog");
        let depends_on = catalogs.map(Self::address).collect::<Vec<_>>().join(", ");
        let minutes = self.timeout_minutes;
        let mut lines = vec![
            format!("locals {{\n{label} = {items}\n}}\nresource \"rancherapps_{kind}\" \"{label}\" {{\n{repeat}"),
            format!("depends_on = [{depends_on}]"),
            self.instances[0].object.arguments(&each, &self.passing, environment),
            format!("timeouts {{\ncreate = \"{minutes}m\"\nupdate = \"{minutes}m\"\ndelete = \"{minutes}m\"\n}}"),
        ];
        match config.policy {
            Policy::Delete if kind != "catalog" => lines.push("deletion_policy = \"delete\"".to_owned()),
            Policy::Abandon if kind != "catalog" => lines.push("deletion_policy = \"abandon\"".to_owned()),
            _ => {}
        }
        lines.extend(self.uses_alias.then(|| "provider = rancherapps.second".to_owned()));
        lines.extend(config.adopts.then(|| "adopt_existing = true".to_owned()));
        lines.extend(self.create_before_destroy.then(|| "lifecycle { create_before_destroy = true }".to_owned()));
        lines.push("}".to_owned());
        lines.extend(
            self.passing.is_unknown.then(|| "resource \"terraform_data\" \"late\" { input = \"\" }".to_owned()),
        );
        let moved = |from| format!("moved {{\nfrom = {from}\nto = {}\n}}", self.address());
        lines.extend(self.passing.moved_from.as_ref().map(moved));
        for (index, Instance { name, object }) in self.instances.iter().enumerate().filter(|_| self.passing.is_imported)
        {
            let (to, id) = (self.instance_address(index), object.import_id(name, environment));
            lines.push(format!("import {{\nto = {to}\nid = {id:?}\n}}"));
        }
        lines.join("\n") + "\n"
    }
}

impl Config {
    /// Without what was there for one step only.
    pub fn settled(&self) -> Self {
        let settle = |block: &Block| Block { passing: Passing::default(), ..block.clone() };
        Self {
            blocks: self.blocks.iter().map(settle).collect(),
            adopts: false,
            policy: self.policy,
            had_alias: self.needs_alias(),
        }
    }

    /// Each configuration costs every command one more provider process.
    fn needs_alias(&self) -> bool {
        self.had_alias || self.blocks.iter().any(|block| block.uses_alias)
    }

    /// The instances by their addresses.
    pub fn instances(&self) -> BTreeMap<String, &Instance> {
        let mut instances = BTreeMap::new();
        for block in &self.blocks {
            instances.extend(block.instances.iter().enumerate().map(|(index, it)| (block.instance_address(index), it)));
        }
        instances
    }

    pub fn hcl(&self, environment: &Environment) -> String {
        // Longer than any fault lasts, and short enough to search for a lost request without stalling the run.
        let provider = |alias| format!("provider \"rancherapps\" {{\n{alias}\ntimeout = \"10s\"\n}}\n");
        let mut head = provider("") + "variable \"secret\" { ephemeral = true }\n";
        head.extend(self.needs_alias().then(|| provider("alias = \"second\"")));
        self.blocks.iter().fold(head, |hcl, block| hcl + &block.hcl(self, environment))
    }
}

fn instances(configs: &[Config]) -> impl Iterator<Item = &Instance> {
    let all = configs.iter().flat_map(|config| &config.blocks).flat_map(|block| &block.instances);
    all.filter(|instance| !matches!(&instance.object, Object::Manifest(manifest) if manifest.is_null()))
}

/// What the configurations ask for together, by name.
pub fn objects(configs: &[Config]) -> BTreeMap<String, Object> {
    instances(configs).map(|instance| (instance.name.clone(), instance.object.clone())).collect()
}

/// How many resources ask for the object of this name.
pub fn holders(configs: &[Config], name: &str) -> usize {
    instances(configs).filter(|instance| instance.name == name).count()
}

pub fn has_shared_objects(configs: &[Config]) -> bool {
    instances(configs).any(|instance| holders(configs, &instance.name) > 1)
}
