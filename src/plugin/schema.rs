//! tf-provider's schemas on the wire.

use std::collections::HashMap;

use tf_provider::schema::{Attribute, AttributeConstraint, AttributeType, Block, NestedBlock, StringKind};

use super::Names;
use super::wire::{self, Nesting};

pub fn encode(schema: &Block, write_only: &Names) -> wire::Schema {
    wire::Schema { version: schema.version, block: Some(block(schema, write_only)) }
}

fn block(block: &Block, write_only: &Names) -> wire::Block {
    let nested = |(name, nested): (&String, &NestedBlock)| {
        let (nesting, inner) = match nested {
            NestedBlock::Single(inner) | NestedBlock::Optional(inner) => (Nesting::Single, inner),
            NestedBlock::List(inner) => (Nesting::List, inner),
            NestedBlock::Set(inner) => (Nesting::Set, inner),
            NestedBlock::Map(inner) => (Nesting::Map, inner),
            NestedBlock::Group(inner) => (Nesting::Group, inner),
        };
        wire::NestedBlock {
            name: name.clone(),
            block: Some(self::block(inner, &Names::new())),
            nesting: nesting.into(),
        }
    };
    wire::Block {
        attributes: attributes(&block.attributes, write_only),
        blocks: block.blocks.iter().map(nested).collect(),
        description: block.description.content.clone(),
        markdown: block.description.kind == StringKind::Markdown,
    }
}

fn attributes(attributes: &HashMap<String, Attribute>, write_only: &Names) -> Vec<wire::Attribute> {
    use AttributeConstraint::{Computed, Optional, OptionalComputed, Required};

    let encode = |(name, attribute): (&String, &Attribute)| {
        let nested = match &attribute.attr_type {
            AttributeType::AttributeSingle(members) => Some((Nesting::Single, members)),
            AttributeType::AttributeList(members) => Some((Nesting::List, members)),
            AttributeType::AttributeSet(members) => Some((Nesting::Set, members)),
            AttributeType::AttributeMap(members) => Some((Nesting::Map, members)),
            _ => None,
        };
        let plain_type = nested.is_none().then(|| serde_json::to_vec(&attribute.attr_type).ok());
        wire::Attribute {
            name: name.clone(),
            type_json: plain_type.flatten().unwrap_or_default(),
            nested_type: nested.map(|(nesting, members)| wire::NestedType {
                attributes: self::attributes(members, &Names::new()),
                nesting: nesting.into(),
            }),
            description: attribute.description.content.clone(),
            markdown: attribute.description.kind == StringKind::Markdown,
            required: matches!(attribute.constraint, Required),
            optional: matches!(attribute.constraint, Optional | OptionalComputed),
            computed: matches!(attribute.constraint, Computed | OptionalComputed),
            sensitive: attribute.sensitive,
            deprecated: attribute.deprecated,
            write_only: write_only.contains(name.as_str()),
        }
    };
    attributes.iter().map(encode).collect()
}
