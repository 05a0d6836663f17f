//! Which object a resource stands for, and whether two stand for the same one.

use crate::objects::ownership::Subject;
use crate::provider::input::Text;

/// The object that a resource stands for.
#[derive(Clone, Debug)]
pub struct Target {
    pub subject: Subject,
    /// The arguments that say which object it is. The last is its name.
    pub keys: Vec<Key>,
    /// The chart, if it may dictate some of the keys.
    pub chart: Text,
    pub owner_id: Text,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub attribute: &'static str,
    pub value: Text,
    /// The chart dictates it, whatever the configuration says.
    pub is_fixed: bool,
}

impl Key {
    pub fn new(attribute: &'static str, value: &Text) -> Self {
        Self { attribute, value: value.clone(), is_fixed: false }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Overlap {
    Same,
    /// It depends on this argument, which is not known yet.
    Unknown(&'static str),
    Different,
}

impl Target {
    pub(super) fn overlap(&self, existing: &Self) -> Overlap {
        if self.subject.kind != existing.subject.kind {
            return Overlap::Different;
        }
        let mut overlap = Overlap::Same;
        for (wanted, found) in self.keys.iter().zip(&existing.keys) {
            if wanted.value == found.value || (found.is_fixed && self.chart == existing.chart) {
                continue;
            }
            if !wanted.value.is_unknown() {
                return Overlap::Different;
            }
            overlap = Overlap::Unknown(wanted.attribute);
        }
        overlap
    }

    pub(super) fn has_known_name(&self) -> bool {
        self.keys.last().is_some_and(|name| !name.value.is_unknown())
    }
}
