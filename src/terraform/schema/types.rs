//! The Terraform type of each Rust type that an attribute can have.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use tf_provider::schema::AttributeType;
use tf_provider::value::Value;

pub trait HasType: Clone + PartialEq + 'static {
    fn attribute_type() -> AttributeType;
}

impl HasType for String {
    fn attribute_type() -> AttributeType {
        AttributeType::String
    }
}

impl HasType for bool {
    fn attribute_type() -> AttributeType {
        AttributeType::Bool
    }
}

impl HasType for f64 {
    fn attribute_type() -> AttributeType {
        AttributeType::Number
    }
}

impl<T: HasType> HasType for Value<T> {
    fn attribute_type() -> AttributeType {
        T::attribute_type()
    }
}

impl<T: HasType> HasType for Vec<T> {
    fn attribute_type() -> AttributeType {
        match T::attribute_type() {
            AttributeType::AttributeSingle(members) => AttributeType::AttributeList(members),
            plain => AttributeType::List(Box::new(plain)),
        }
    }
}

impl<T: HasType> HasType for BTreeMap<String, T> {
    fn attribute_type() -> AttributeType {
        match T::attribute_type() {
            AttributeType::AttributeSingle(members) => AttributeType::AttributeMap(members),
            plain => AttributeType::Map(Box::new(plain)),
        }
    }
}

impl HasType for BTreeSet<String> {
    fn attribute_type() -> AttributeType {
        AttributeType::Set(Box::new(AttributeType::String))
    }
}

/// The value of an attribute, whatever its type.
pub trait AnyValue: Any {
    fn is_null(&self) -> bool;
    fn is_unknown(&self) -> bool;
    fn set_unknown(&mut self);
    fn equals(&self, other: &dyn AnyValue) -> bool;
    /// `other` must be a value of the same attribute.
    fn assign(&mut self, other: &dyn AnyValue);
}

impl<T: HasType> AnyValue for Value<T> {
    fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    fn set_unknown(&mut self) {
        *self = Self::Unknown;
    }

    fn equals(&self, other: &dyn AnyValue) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn assign(&mut self, other: &dyn AnyValue) {
        if let Some(other) = (other as &dyn Any).downcast_ref() {
            self.clone_from(other);
        }
    }
}
