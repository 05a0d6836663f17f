//! A Secret in Kubernetes' binary format.
//!
//! Rancher limits a request to 1 MiB, which is also the most that a Secret holds. JSON puts the data in base64, a
//! third larger, so a large release record can only be sent this way. The field numbers are those of Kubernetes' API.

use std::collections::BTreeMap;

use prost::Message;

use super::kube::Metadata;

pub(super) const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(message, optional, tag = "2")]
    secret: Option<Secret>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct Secret {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    secret_type: String,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

/// A Secret with one key.
pub fn secret(metadata: &Metadata, secret_type: &str, key: &str, value: Vec<u8>) -> Vec<u8> {
    let Metadata { name, resource_version, labels, annotations, .. } = metadata.clone();
    let envelope = Envelope {
        type_meta: Some(TypeMeta { api_version: "v1".to_owned(), kind: "Secret".to_owned() }),
        secret: Some(Secret {
            metadata: Some(ObjectMeta { name, resource_version, labels, annotations }),
            data: BTreeMap::from([(key.to_owned(), value)]),
            secret_type: secret_type.to_owned(),
        }),
    };
    [MAGIC, &envelope.encode_to_vec()].concat()
}
