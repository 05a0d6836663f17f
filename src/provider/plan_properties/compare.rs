//! The two checks that the CLIs make on plans.

use tf_provider::schema::{AttributeConstraint, Block};
use tf_provider::value::Value;

use crate::plugin::unknowns::{Dynamic, Known, Members, is_wholly_known};

/// The check behind "Provider produced invalid plan", with the one exception that `plugin::unknowns` asks for.
pub fn is_valid(
    block: &Block,
    write_only: &[&str],
    prior: &Members,
    config: &Members,
    planned: &Members,
) -> Result<(), String> {
    for (name, planned) in planned.iter().filter(|(name, _)| !write_only.contains(&name.as_str())) {
        let (configured, attribute) = (&config[name], block.attributes.get(name));
        let may_be_computed = attribute.is_some_and(|attribute| {
            matches!(attribute.constraint, AttributeConstraint::Computed | AttributeConstraint::OptionalComputed)
        });
        let is_valid = if planned == configured {
            true
        } else if configured.is_null() {
            may_be_computed
        } else if planned.is_unknown() {
            attribute.is_some() && !is_wholly_known(config)
        } else {
            attribute.is_some() && planned.is_value() && prior.get(name) == Some(planned)
        };
        if !is_valid {
            return Err(format!("{name} is planned as {planned:?}, but configured as {configured:?}"));
        }
    }
    Ok(())
}

/// The check behind "Provider produced inconsistent final plan": all that the first plan knew must stay.
pub fn is_compatible(first: &Members, second: &Members) -> Result<(), String> {
    match first.iter().find(|(name, value)| !completes(value, &second[*name])) {
        Some((name, value)) => Err(format!("{name} was {value:?}, but now {:?}", second[name])),
        None => Ok(()),
    }
}

fn completes(first: &Dynamic, second: &Dynamic) -> bool {
    match (first, second) {
        (Value::Unknown, _) => true,
        (Value::Value(Known::List(first)), Value::Value(Known::List(second))) => {
            first.len() == second.len() && first.iter().zip(second).all(|(first, second)| completes(first, second))
        }
        (Value::Value(Known::Map(first)), Value::Value(Known::Map(second))) => {
            first.keys().eq(second.keys()) && is_compatible(first, second).is_ok()
        }
        _ => first == second,
    }
}
