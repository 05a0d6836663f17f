//! An object as a Terraform value. Its type is not in the schema, so it travels with the value.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};
use tf_provider::schema::AttributeType;

use crate::kube::drift::compare::has_write_only_content;
use crate::ownership::ANNOTATION_PREFIX;
use crate::rancher::objects::AnyObject;
use crate::redact::logins;
use crate::terraform::schema::HasType;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JsonValue(pub Value);

/// Without what only records who has written it, the logins of addresses, and what came from a write-only argument.
pub fn shown(object: AnyObject) -> Value {
    let mut json = object.json;
    if has_write_only_content(&json)
        && let Some(members) = json.as_object_mut()
    {
        members.retain(|key, _| ["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
        members.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("annotations"));
    }
    json["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    json.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).into_iter().for_each(|all| {
        all.retain(|key, _| !logins::COPIES.contains(&key.as_str()) && !key.starts_with(ANNOTATION_PREFIX))
    });
    logins::hide_all(&mut json, &Value::Null);
    json
}

/// A list is a tuple, since its items may differ in type. A null needs some type.
fn type_of(value: &Value) -> Value {
    match value {
        Value::Null | Value::String(_) => json!("string"),
        Value::Bool(_) => json!("bool"),
        Value::Number(_) => json!("number"),
        Value::Array(items) => Value::Array(vec![json!("tuple"), items.iter().map(type_of).collect()]),
        Value::Object(members) => {
            let types: Map<_, _> = members.iter().map(|(key, member)| (key.clone(), type_of(member))).collect();
            Value::Array(vec![json!("object"), types.into()])
        }
    }
}

struct Binary(String);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0.as_bytes())
    }
}

impl Serialize for JsonValue {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (Binary(type_of(&self.0).to_string()), &self.0).serialize(to)
    }
}

/// It is only ever a result, so no configuration has one.
impl<'de> Deserialize<'de> for JsonValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(from).map(|_| Self::default())
    }
}

impl HasType for JsonValue {
    fn attribute_type() -> AttributeType {
        AttributeType::Any
    }
}
