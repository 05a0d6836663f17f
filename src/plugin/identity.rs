//! Resource identity: the few texts that name an object, which the CLI keeps beside its state and can import it by.
//!
//! An identity is always derived from the state. So a state that has none, or was moved from another provider, gets
//! one with the next reply.

use std::collections::BTreeMap;

use tf_provider::Diagnostics;

use super::{codec, wire};

/// Values by attribute name. One is null only where an `import` block has left it out.
pub type Identity = BTreeMap<String, Option<String>>;

pub struct IdentityAttribute {
    pub name: &'static str,
    pub description: &'static str,
}

pub(super) fn schema(attributes: &[IdentityAttribute]) -> wire::ResourceIdentitySchema {
    let encode = |attribute: &IdentityAttribute| wire::resource_identity_schema::IdentityAttribute {
        name: attribute.name.to_owned(),
        r#type: br#""string""#.to_vec(),
        required_for_import: true,
        description: attribute.description.to_owned(),
    };
    wire::ResourceIdentitySchema { version: 0, identity_attributes: attributes.iter().map(encode).collect() }
}

pub(super) fn encode(identity: &Identity) -> Option<wire::ResourceIdentityData> {
    let msgpack = rmp_serde::to_vec_named(identity).ok()?;
    Some(wire::ResourceIdentityData { identity_data: Some(wire::Packed { msgpack }) })
}

pub(super) fn decode(diags: &mut Diagnostics, data: &wire::ResourceIdentityData) -> Option<Identity> {
    codec::unpack(diags, &data.identity_data.as_ref()?.msgpack)
}
