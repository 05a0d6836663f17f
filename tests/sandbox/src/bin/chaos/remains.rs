//! What a step that went through must leave in the cluster, and what it must not, by its `deletion_policy`.

use crate::config::{Policy, objects};
use crate::environment::{DEFAULT_NAMESPACE, Environment, items};
use crate::judge::require;
use crate::object::Object;
use crate::play::Played;
use crate::precious::{Precious, Thing, data};
use crate::step::Step;

const COLLECTIONS: [(&str, &str); 4] = [
    ("api/v1", "configmaps"),
    ("api/v1", "secrets"),
    ("api/v1", "persistentvolumeclaims"),
    ("apis/apps/v1", "deployments"),
];

pub fn check(environment: &Environment, precious: &Precious, step: &Step, played: &Played) -> Result<(), String> {
    let in_use = data(&played.configs, environment);
    for thing in &in_use {
        require(thing.identity(environment).is_some(), || format!("promise 4: {thing:?} is missing"))?;
    }
    let mut dropped = &data(&step.before, environment) - &in_use;
    match step.policy() {
        Policy::KeepData => {
            // Fleet keeps only by `keep_resources`, which needs no warning.
            dropped.retain(|thing| matches!(thing, Thing::Object(_)));
            let is_named = dropped.is_empty() || step.cut.is_some() || played.says("Warning: Data was kept");
            require(is_named, || format!("promise 5: no warning says that {dropped:?} was kept"))?;
            dropped.iter().try_for_each(|thing| has_no_holder(environment, thing))
        }
        Policy::Delete => {
            for thing in dropped {
                require(thing.identity(environment).is_none(), || format!("`delete` has left {thing:?}"))?;
            }
            let wanted = objects(&played.configs);
            let mut removed = objects(&step.before).into_iter().filter(|(name, _)| !wanted.contains_key(name));
            removed.try_for_each(|(name, object)| left_nothing(environment, precious, step, &name, &object))
        }
        // The judge compares the abandoned objects with their last configuration.
        Policy::Abandon => Ok(()),
    }
}

/// Only a manifest records holders on its objects.
fn has_no_holder(environment: &Environment, thing: &Thing) -> Result<(), String> {
    let Thing::Object(path) = thing else { return Ok(()) };
    let object = environment.sandbox.kube().get(path).unwrap_or_default();
    let holders = &object["metadata"]["annotations"]["rancherapps/holders"];
    let is_of_app = object["metadata"]["namespace"] == *environment.namespace;
    require(is_of_app || holders == "[]", || format!("promise 4: {path} was kept, with the holders {holders}"))
}

/// Looks for anything that is named after the object: its parts, Helm's records and the provider's marks.
fn left_nothing(
    environment: &Environment,
    precious: &Precious,
    step: &Step,
    name: &str,
    object: &Object,
) -> Result<(), String> {
    let (namespace, prefix) = match object {
        Object::App(_) => (environment.namespace.as_str(), String::new()),
        Object::Manifest(_) => (DEFAULT_NAMESPACE, environment.unique("")),
        Object::Catalog { .. } | Object::Fleet(_) | Object::Patch(_) => return Ok(()),
    };
    for (root, plural) in COLLECTIONS {
        let collection = format!("/{root}/namespaces/{namespace}/{plural}");
        for item in items(&environment.sandbox, &collection) {
            let found = item["metadata"]["name"].as_str().unwrap_or_default();
            let is_its = found.starts_with(&prefix) && found.split(['.', '-']).any(|part| part == name);
            let thing = Thing::Object(format!("{collection}/{found}"));
            // If Helm ends after the run was cut short, the next refresh forgets the app, and a refresh never writes.
            let is_excused = step.cut.is_some() && found.starts_with("rancherapps.marks.");
            require(!is_its || is_excused || precious.contains(&thing), || format!("`delete` has left {thing:?}"))?;
        }
    }
    Ok(())
}
