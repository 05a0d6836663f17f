//! One workspace's configuration, and its text.

use std::collections::BTreeMap;

use sandbox::CLUSTER;
use serde_json::{Map, Value};

use crate::environment::Environment;
use crate::object::Object;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub blocks: Vec<Block>,
    /// Sets `adopt_existing` everywhere.
    pub adopts: bool,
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
    /// Each instance has an `import` block.
    pub imported: bool,
    /// A setting that is changed without touching the object.
    pub timeout_minutes: u32,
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
            format!("cluster_id = {CLUSTER:?}\ndepends_on = [{depends_on}]"),
            self.instances[0].object.arguments(&each, environment),
            format!("timeouts {{\ncreate = \"{minutes}m\"\nupdate = \"{minutes}m\"\ndelete = \"{minutes}m\"\n}}"),
        ];
        lines.extend(config.adopts.then(|| "adopt_existing = true".to_owned()));
        lines.extend(self.create_before_destroy.then(|| "lifecycle { create_before_destroy = true }".to_owned()));
        lines.push("}".to_owned());
        for (index, Instance { name, object }) in self.instances.iter().enumerate().filter(|_| self.imported) {
            let (to, id) = (self.instance_address(index), object.import_id(name, environment));
            lines.push(format!("import {{\nto = {to}\nid = {id:?}\n}}"));
        }
        lines.join("\n") + "\n"
    }
}

impl Config {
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
        let head = "provider \"rancherapps\" { timeout = \"10s\" }\nvariable \"secret\" { ephemeral = true }\n";
        self.blocks.iter().fold(head.to_owned(), |hcl, block| hcl + &block.hcl(self, environment))
    }
}

/// What the configurations ask for together, by name.
pub fn objects(configs: &[Config]) -> BTreeMap<String, Object> {
    let instances = configs.iter().flat_map(|config| &config.blocks).flat_map(|block| &block.instances);
    instances.map(|instance| (instance.name.clone(), instance.object.clone())).collect()
}

/// How many resources hold the object of this name.
pub fn holders(configs: &[Config], name: &str) -> usize {
    let instances = configs.iter().flat_map(|config| &config.blocks).flat_map(|block| &block.instances);
    instances.filter(|instance| instance.name == name).count()
}
