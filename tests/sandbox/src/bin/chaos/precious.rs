//! What no command may cost: bound claims, their passwords, and whatever is a stranger's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::config::{Config, Policy, objects};
use crate::environment::{Environment, path_of};
use crate::step::{Edit, Step};
use crate::stranger;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thing {
    /// By its path.
    Object(String),
    FleetClaim {
        cluster: &'static str,
        path: String,
    },
}

impl Thing {
    /// What tells it from one that was made again or overwritten. `None` if it is gone or going.
    pub fn identity(&self, environment: &Environment) -> Option<Value> {
        let object = match self {
            Self::Object(path) => environment.sandbox.kube().get(path)?,
            Self::FleetClaim { cluster, path } => environment.cluster(cluster).kube().get(path)?,
        };
        let identity = json!([object["metadata"]["uid"], object["data"], object["spec"]["url"]]);
        object["metadata"]["deletionTimestamp"].is_null().then_some(identity)
    }

    /// What a stranger keeps in it.
    fn guest(&self) -> Option<Value> {
        let Self::Object(path) = self else { return None };
        stranger::guest_of(path)
    }
}

/// The data of everything that the configurations ask for.
pub fn data(configs: &[Config], environment: &Environment) -> BTreeSet<Thing> {
    objects(configs).iter().flat_map(|(name, object)| object.data(name, environment)).collect()
}

/// The precious things of one seed, with their identities.
pub struct Precious<'a> {
    environment: &'a Environment,
    things: BTreeMap<Thing, Value>,
}

impl<'a> Precious<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        Self { environment, things: BTreeMap::new() }
    }

    pub fn check(&self) -> Result<(), String> {
        self.things.iter().try_for_each(|(thing, identity)| match thing.identity(self.environment) {
            Some(now) if now == *identity => Ok(()),
            Some(_) => Err(format!("promise 5: LOST: {thing:?} was made again or overwritten")),
            None => Err(format!("promise 5: LOST: {thing:?} was deleted")),
        })
    }

    pub fn contains(&self, thing: &Thing) -> bool {
        self.things.contains_key(thing)
    }

    /// Watches over the data that exists after a step, be it in use or kept.
    pub fn add_data(&mut self, step: &Step) {
        let (before, after) = (data(&step.before, self.environment), data(&step.after, self.environment));
        before.union(&after).for_each(|thing| self.add(thing.clone()));
    }

    /// Has strangers move into every Namespace and CRD, and take the name that the step gives them.
    pub fn let_strangers_act(&mut self, step: &Step) {
        let environment = self.environment;
        let guests = data(&step.before, environment).into_iter().filter_map(|thing| thing.guest());
        let absent = guests.filter(|guest| environment.sandbox.kube().get(&path_of(guest)).is_none());
        let mut paths: Vec<_> = absent.map(|guest| stranger::create(guest, environment)).collect();
        paths.extend(step.strangers.iter().flat_map(|instance| stranger::take_name(instance, environment)));
        paths.into_iter().for_each(|path| self.add(Thing::Object(path)));
    }

    /// Stops watching over what the step's policy allows to be deleted.
    pub fn give_up(&mut self, step: &Step) {
        // `abandon` lets Fleet uninstall from a cluster that is no longer a target.
        let allows =
            step.policy() == Policy::Delete || (step.policy() == Policy::Abandon && step.edit == Edit::Retarget);
        if !allows || step.must_be_refused() {
            return;
        }
        let (before, after) = (data(&step.before, self.environment), data(&step.after, self.environment));
        let mut given_up = if step.is_reverted() { &before ^ &after } else { &before - &after };
        for (name, object) in objects(&step.before).iter().filter(|(name, _)| step.replaced.contains(*name)) {
            given_up.extend(object.data(name, self.environment));
        }
        let guests: Vec<_> = given_up.iter().filter_map(Thing::guest).collect();
        given_up.extend(guests.iter().map(|guest| Thing::Object(path_of(guest))));
        self.things.retain(|thing, _| !given_up.contains(thing));
    }

    /// For what someone else deletes.
    pub fn forget(&mut self, things: &[Thing]) {
        self.things.retain(|thing, _| !things.contains(thing));
    }

    fn add(&mut self, thing: Thing) {
        if !self.contains(&thing)
            && let Some(identity) = thing.identity(self.environment)
        {
            self.things.insert(thing, identity);
        }
    }
}
