//! A struct of attributes, and what can be done with all of them at once, so that no code has to list them.

use std::any::Any;

use tf_provider::schema::AttributeType;
use tf_provider::value::Value;

use super::types::HasType;
use super::{AnyValue, Declaration, Declare, declaration};
use crate::plugin::Names;

/// Defines a struct whose fields are attributes, each written as `name: Type = declaration,`.
///
/// A field with the attributes of another such struct needs `#[serde(flatten)]`, and is declared as [`flattened`].
macro_rules! attributes {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident $(<$parameter:ident: $bound:ident>)? {
            $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty = $declaration:expr,)+
        }
    ) => {
        #[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        $(#[$meta])*
        $visibility struct $name $(<$parameter>)? {
            $($(#[$field_meta])* $field_visibility $field: $type,)+
        }

        impl $(<$parameter: $bound>)? $crate::terraform::schema::Attributes for $name $(<$parameter>)? {
            fn declarations() -> Vec<$crate::terraform::schema::Declaration> {
                let mut all = Vec::new();
                $(<$type as $crate::terraform::schema::Member>::declare(stringify!($field), $declaration, &mut all);)+
                all
            }

            fn values(&self) -> Vec<&dyn $crate::terraform::schema::AnyValue> {
                let mut all = Vec::new();
                $($crate::terraform::schema::Member::add_values(&self.$field, &mut all);)+
                all
            }

            fn values_mut(&mut self) -> Vec<&mut dyn $crate::terraform::schema::AnyValue> {
                let mut all = Vec::new();
                $($crate::terraform::schema::Member::add_values_mut(&mut self.$field, &mut all);)+
                all
            }
        }
    };
}
pub(crate) use attributes;

/// Implemented by [`attributes!`]. The first three methods list the attributes in the same order.
pub trait Attributes: Clone + Default + PartialEq + 'static {
    fn declarations() -> Vec<Declaration>;
    fn values(&self) -> Vec<&dyn AnyValue>;
    fn values_mut(&mut self) -> Vec<&mut dyn AnyValue>;

    fn names_where(is_wanted: fn(&Declaration) -> bool) -> Names {
        Self::declarations().into_iter().filter(is_wanted).map(|declaration| declaration.name).collect()
    }

    /// The attributes that have another value in `other`.
    fn differences(&self, other: &Self) -> Names {
        let all = Self::declarations().into_iter().zip(self.values().into_iter().zip(other.values()));
        all.filter(|(_, (ours, theirs))| !ours.equals(*theirs)).map(|(declaration, _)| declaration.name).collect()
    }

    /// Gives the attributes `names` the values that they have in `other`.
    fn with_values_of(mut self, other: &Self, names: &Names) -> Self {
        let all = Self::declarations().into_iter().zip(self.values_mut().into_iter().zip(other.values()));
        for (_, (ours, theirs)) in all.filter(|(declaration, _)| names.contains(declaration.name)) {
            ours.assign(theirs);
        }
        self
    }

    fn with_defaults(mut self) -> Self {
        for (declaration, value) in Self::declarations().into_iter().zip(self.values_mut()) {
            if let Some(default) = declaration.default.filter(|_| value.is_null()) {
                value.assign(default.as_ref());
            }
        }
        self
    }

    /// For a plan or a state, which have no write-only values, with those of `config`.
    fn with_write_only_of(self, config: &Self) -> Self {
        self.with_values_of(config, &Self::names_where(|declaration| declaration.is_write_only))
    }

    fn without_write_only(self) -> Self {
        self.with_write_only_of(&Self::default())
    }

    /// For a configuration, with the attributes that only the provider sets as they are in `prior`.
    fn with_computed_of(self, prior: &Self) -> Self {
        self.with_values_of(prior, &Self::names_where(Declaration::is_computed))
    }

    fn with_computed_unknown(mut self) -> Self {
        let all = Self::declarations().into_iter().zip(self.values_mut());
        all.filter(|(declaration, _)| declaration.is_computed()).for_each(|(_, value)| value.set_unknown());
        self
    }

    /// For a plan, with what it left unknown taken from `seen`. All else must stay as it was planned.
    fn with_unknowns_of(mut self, seen: &Self) -> Self {
        let all = self.values_mut().into_iter().zip(seen.values());
        all.filter(|(planned, _)| planned.is_unknown()).for_each(|(planned, seen)| planned.assign(seen));
        self
    }

    /// The attributes whose type is `string`.
    fn texts_mut(&mut self) -> Vec<&mut Value<String>> {
        self.values_mut().into_iter().filter_map(|value| (value as &mut dyn Any).downcast_mut()).collect()
    }
}

/// A field of a struct from [`attributes!`]: one attribute, or those of another such struct.
pub trait Member {
    type Declared;

    fn declare(name: &'static str, declared: Self::Declared, all: &mut Vec<Declaration>);
    fn add_values<'a>(&'a self, all: &mut Vec<&'a dyn AnyValue>);
    fn add_values_mut<'a>(&'a mut self, all: &mut Vec<&'a mut dyn AnyValue>);
}

impl<T: HasType> Member for Value<T> {
    type Declared = Declare<T>;

    fn declare(name: &'static str, declared: Declare<T>, all: &mut Vec<Declaration>) {
        all.push(declared.named(name));
    }

    fn add_values<'a>(&'a self, all: &mut Vec<&'a dyn AnyValue>) {
        all.push(self);
    }

    fn add_values_mut<'a>(&'a mut self, all: &mut Vec<&'a mut dyn AnyValue>) {
        all.push(self);
    }
}

pub struct Flattened;

pub fn flattened() -> Flattened {
    Flattened
}

impl<A: Attributes> Member for A {
    type Declared = Flattened;

    fn declare(_: &'static str, _: Flattened, all: &mut Vec<Declaration>) {
        all.extend(A::declarations());
    }

    fn add_values<'a>(&'a self, all: &mut Vec<&'a dyn AnyValue>) {
        all.extend(self.values());
    }

    fn add_values_mut<'a>(&'a mut self, all: &mut Vec<&'a mut dyn AnyValue>) {
        all.extend(self.values_mut());
    }
}

impl<A: Attributes> HasType for A {
    fn attribute_type() -> AttributeType {
        AttributeType::AttributeSingle(declaration::block("", A::declarations()).attributes)
    }
}

/// A field that is no attribute: it holds what one call of the CLI has read. It needs `#[serde(skip)]`, and is declared
/// as `()`.
#[derive(Clone, Debug, Default)]
pub struct Unstored<T>(pub T);

impl<T> PartialEq for Unstored<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Member for Unstored<T> {
    type Declared = ();

    fn declare(_: &'static str, (): (), _: &mut Vec<Declaration>) {}

    fn add_values<'a>(&'a self, _: &mut Vec<&'a dyn AnyValue>) {}

    fn add_values_mut<'a>(&'a mut self, _: &mut Vec<&'a mut dyn AnyValue>) {}
}
