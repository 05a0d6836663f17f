//! A short way to write schemas. Descriptions are Markdown, and the reference pages are made from them.

use std::collections::HashMap;

use tf_provider::schema::{Attribute, AttributeConstraint, AttributeType, Block, Description, NestedBlock};

pub use tf_provider::schema::AttributeType::{Bool as BOOL, Number as NUMBER, String as STRING};

pub type Field = (&'static str, Attribute);

pub fn list_of(item: AttributeType) -> AttributeType {
    AttributeType::List(Box::new(item))
}

pub fn map_of(item: AttributeType) -> AttributeType {
    AttributeType::Map(Box::new(item))
}

fn field(constraint: AttributeConstraint, name: &'static str, attr_type: AttributeType, text: &str) -> Field {
    let description = Description::markdown(text);
    (name, Attribute { attr_type, description, constraint, sensitive: false, deprecated: false })
}

pub fn required(name: &'static str, kind: AttributeType, text: &str) -> Field {
    field(AttributeConstraint::Required, name, kind, text)
}

pub fn optional(name: &'static str, kind: AttributeType, text: &str) -> Field {
    field(AttributeConstraint::Optional, name, kind, text)
}

/// Optional, and given a value by the provider when unset.
pub fn defaulted(name: &'static str, kind: AttributeType, text: &str) -> Field {
    field(AttributeConstraint::OptionalComputed, name, kind, text)
}

pub fn computed(name: &'static str, kind: AttributeType, text: &str) -> Field {
    field(AttributeConstraint::Computed, name, kind, text)
}

pub fn sensitive((name, attribute): Field) -> Field {
    (name, Attribute { sensitive: true, ..attribute })
}

pub fn deprecated((name, attribute): Field) -> Field {
    (name, Attribute { deprecated: true, ..attribute })
}

pub fn cluster_id() -> Field {
    required("cluster_id", STRING, "The cluster's id, such as `local`, `c-abcde` or `c-m-abcdefgh`; not its name.")
}

/// An attribute rather than private state, which the CLIs do not pass to the destroy of a tainted resource.
pub fn owner_id() -> Field {
    computed(
        "owner_id",
        STRING,
        "The id under which this resource holds the object. A destroy deletes the object only if this is the only id \
         recorded on it.",
    )
}

pub fn members(fields: impl IntoIterator<Item = Field>) -> HashMap<String, Attribute> {
    fields.into_iter().map(|(name, attribute)| (name.to_owned(), attribute)).collect()
}

/// Each of `nested` may be written once or left out.
pub fn block(text: &str, fields: impl IntoIterator<Item = Field>, nested: Vec<(&str, Block)>) -> Block {
    Block {
        version: 0,
        attributes: members(fields),
        blocks: nested.into_iter().map(|(name, block)| (name.to_owned(), NestedBlock::Single(block))).collect(),
        description: Description::markdown(text),
        deprecated: false,
    }
}
