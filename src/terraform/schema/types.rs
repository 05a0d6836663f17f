//! The Terraform type of each Rust type that an attribute can have.

use std::collections::{BTreeMap, BTreeSet};

use tf_provider::schema::AttributeType;
use tf_provider::value::Value;

use super::{Attributes, declaration};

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

impl<A: Attributes> HasType for A {
    fn attribute_type() -> AttributeType {
        AttributeType::AttributeSingle(declaration::block("", A::declarations()).attributes)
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
