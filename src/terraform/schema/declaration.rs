//! What is said about one attribute, and the schema that follows from it. Descriptions are Markdown.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;

use tf_provider::schema::{Attribute, AttributeConstraint, AttributeType, Block, Description, NestedBlock};
use tf_provider::value::Value;

use super::AnyValue;
use super::types::HasType;

type Prose = Cow<'static, str>;

const WRITE_ONLY: &str =
    "It is stored in neither the plan nor the state, and needs Terraform or OpenTofu 1.11 or later.";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Required,
    Optional,
    OptionalComputed,
    Computed,
    Block,
}

/// One attribute, whatever its type.
pub struct Declaration {
    pub name: &'static str,
    role: Role,
    attribute_type: fn() -> AttributeType,
    description: Prose,
    /// Sentences about setting it.
    usage: Vec<Prose>,
    pub(super) default: Option<Box<dyn AnyValue>>,
    is_sensitive: bool,
    pub is_deprecated: bool,
    pub is_write_only: bool,
    pub is_estimated: bool,
}

/// A [`Declaration`] in the making, for an attribute that holds a `T`.
pub struct Declare<T>(Declaration, PhantomData<T>);

pub fn required<T: HasType>(description: impl Into<Prose>) -> Declare<T> {
    Declare::new(Role::Required, description.into())
}

/// It stays null when it is not set, unless it is given a default.
pub fn optional<T: HasType>(description: impl Into<Prose>) -> Declare<T> {
    Declare::new(Role::Optional, description.into())
}

/// When it is not set, the plan or the apply may give it a value.
pub fn optional_computed<T: HasType>(description: impl Into<Prose>) -> Declare<T> {
    Declare::new(Role::OptionalComputed, description.into())
}

pub fn computed<T: HasType>(description: impl Into<Prose>) -> Declare<T> {
    Declare::new(Role::Computed, description.into())
}

/// It may be written once, or left out.
pub fn nested_block<T: HasType>(description: impl Into<Prose>) -> Declare<T> {
    Declare::new(Role::Block, description.into())
}

impl<T: HasType> Declare<T> {
    fn new(role: Role, description: Prose) -> Self {
        let declaration = Declaration {
            name: "",
            role,
            attribute_type: T::attribute_type,
            description,
            usage: Vec::new(),
            default: None,
            is_sensitive: false,
            is_deprecated: false,
            is_write_only: false,
            is_estimated: false,
        };
        Self(declaration, PhantomData)
    }

    /// Adds sentences about setting it. A data source that only shows the attribute leaves them out.
    pub fn usage(mut self, sentences: impl Into<Prose>) -> Self {
        self.0.usage.push(sentences.into());
        self
    }

    /// Not for a new argument of a released resource: an earlier state lacks the value, and would plan an update.
    pub fn with_default(mut self, default: T) -> Self
    where
        T: Display,
    {
        let sentence = format!("The default is `{default}`.");
        self.0.role = Role::OptionalComputed;
        self.0.default = Some(Box::new(Value::Value(default)));
        self.usage(sentence)
    }

    /// Not for a new argument of a released resource: OpenTofu would plan an update of every earlier state.
    pub fn sensitive(mut self) -> Self {
        self.0.is_sensitive = true;
        self
    }

    pub fn deprecated(mut self) -> Self {
        self.0.is_deprecated = true;
        self
    }

    /// It never enters a plan or the state. Only the configuration has it.
    pub fn write_only(mut self) -> Self {
        self.0.is_write_only = true;
        self.usage(WRITE_ONLY)
    }

    /// It is planned as it was, although the apply may on rare occasions find another value.
    pub fn estimated(mut self) -> Self {
        self.0.is_estimated = true;
        self
    }

    pub(super) fn named(self, name: &'static str) -> Declaration {
        Declaration { name, ..self.0 }
    }
}

impl Declaration {
    /// Whether only the provider sets it.
    pub fn is_computed(&self) -> bool {
        self.role == Role::Computed
    }

    pub(super) fn read_only(self) -> Self {
        let role = if self.role == Role::Required { Role::Required } else { Role::Computed };
        Self { role, usage: Vec::new(), ..self }
    }

    fn add_to(self, block: &mut Block) {
        let description = Description::markdown([vec![self.description], self.usage].concat().join(" "));
        let name = self.name.to_owned();
        let (constraint, attr_type) = match (self.role, (self.attribute_type)()) {
            (Role::Block, AttributeType::AttributeSingle(attributes)) => {
                block.blocks.insert(name, NestedBlock::Single(Block { attributes, description, ..empty_block() }));
                return;
            }
            (Role::Required, of_type) => (AttributeConstraint::Required, of_type),
            (Role::Optional | Role::Block, of_type) => (AttributeConstraint::Optional, of_type),
            (Role::OptionalComputed, of_type) => (AttributeConstraint::OptionalComputed, of_type),
            (Role::Computed, of_type) => (AttributeConstraint::Computed, of_type),
        };
        let (sensitive, deprecated) = (self.is_sensitive, self.is_deprecated);
        block.attributes.insert(name, Attribute { attr_type, description, constraint, sensitive, deprecated });
    }
}

fn empty_block() -> Block {
    Block { version: 0, ..Block::default() }
}

pub(super) fn block(description: &str, declarations: Vec<Declaration>) -> Block {
    let mut block = Block { description: Description::markdown(description), ..empty_block() };
    declarations.into_iter().for_each(|declaration| declaration.add_to(&mut block));
    block
}
