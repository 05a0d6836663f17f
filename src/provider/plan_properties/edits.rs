//! Changes of one argument at a time, for the tests that catch an argument which is declared but not used.

use fastrand::Rng;

use super::{accepted, draw, is_accepted, typed};
use crate::plugin::Names;
use crate::terraform::resource::Resource;
use crate::terraform::schema::Attributes;

const TRIES_FOR_AN_ARGUMENT: u64 = 100;

/// Two valid configurations that differ in one argument.
pub struct Edit<M> {
    pub argument: &'static str,
    pub before: M,
    pub after: M,
}

/// The attributes that a user can set, and that are meant to have an effect.
pub fn arguments<A: Attributes>() -> Names {
    A::names_where(|declaration| !declaration.is_computed() && !declaration.is_deprecated)
}

/// Some edits of each of `arguments`.
pub fn of<M: Resource>(arguments: &Names) -> Vec<Edit<M>> {
    let block = M::block();
    let mut edits = Vec::new();
    for seed in 0..TRIES_FOR_AN_ARGUMENT {
        let rng = &mut Rng::with_seed(seed);
        let (before, other) = (accepted::<M>(|| draw::config(rng, &block)), draw::config(rng, &block));
        for &argument in arguments {
            let mut after = before.clone();
            after.insert(argument.to_owned(), other[argument].clone());
            if after != before && is_accepted::<M>(&after) {
                edits.push(Edit { argument, before: typed(&before), after: typed(&after) });
            }
        }
    }
    edits
}

/// Fails with `advice` if, for one of `arguments`, no edit has an effect.
#[track_caller]
pub fn assert_each_has_effect<M: Resource>(mut arguments: Names, has_effect: impl Fn(&Edit<M>) -> bool, advice: &str) {
    for edit in of::<M>(&arguments) {
        if arguments.contains(edit.argument) && has_effect(&edit) {
            arguments.remove(edit.argument);
        }
    }
    assert!(arguments.is_empty(), "{arguments:?} had no effect. {advice}, or add valid samples in draw.rs.");
}
