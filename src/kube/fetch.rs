//! Reads the objects of a manifest in few requests.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;

use crate::helm::manifest::Declared;
use crate::rancher::objects::{AnyObject, Collection, ObjectPath};
use crate::rancher::{ApiError, ClusterApi};

/// Fewer objects of one kind are read one by one.
const WORTH_A_LIST: usize = 3;
/// Nearly every object has this label, so it narrows a list too little.
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(Debug)]
pub enum Lookup {
    Found(ObjectPath, Box<AnyObject>),
    Missing(ObjectPath),
    KindNotServed,
}

/// What the cluster holds for each of `declared`, in the same order.
pub async fn fetch(
    api: ClusterApi<'_>,
    declared: &[&Declared],
    default_namespace: &str,
) -> Vec<Result<Lookup, ApiError>> {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (position, Declared { reference, .. }) in declared.iter().enumerate() {
        let namespace = if reference.namespace.is_empty() { default_namespace } else { &reference.namespace };
        groups.entry((&reference.api_version, &reference.kind, namespace)).or_default().push(position);
    }
    let mut reads = Vec::new();
    for ((api_version, kind, namespace), positions) in groups {
        let members: Vec<_> = positions.iter().map(|position| declared[*position]).collect();
        reads.push(async move {
            let lookups = match api.collection(api_version, kind, namespace).await {
                Ok(Some(collection)) => fetch_members(api, &collection, &members).await,
                Ok(None) => members.iter().map(|_| Ok(Lookup::KindNotServed)).collect(),
                Err(error) => members.iter().map(|_| Err(error.clone())).collect(),
            };
            positions.into_iter().zip(lookups)
        });
    }
    let by_position: BTreeMap<_, _> = join_all(reads).await.into_iter().flatten().collect();
    by_position.into_values().collect()
}

/// One short list finds the objects that still have their labels. Only a request by name proves that one is missing.
async fn fetch_members(
    api: ClusterApi<'_>,
    collection: &Collection,
    members: &[&Declared],
) -> Vec<Result<Lookup, ApiError>> {
    let selector = shared_labels(members);
    let mut listed = BTreeMap::new();
    if members.len() >= WORTH_A_LIST && !selector.is_empty() {
        let page = api.first_objects(collection, &selector, 2 * members.len()).await.unwrap_or_default();
        listed.extend(page.into_iter().map(|object| (object.metadata.name.clone(), object)));
    }
    let mut reads = Vec::new();
    for member in members {
        let location = collection.member(&member.reference.name);
        let known = listed.remove(&location.name);
        reads.push(async move {
            let found = match known {
                Some(known) => Some(known),
                None => {
                    api.unless_namespace_is_gone(&collection.namespace, api.object(&location).await).await?.flatten()
                }
            };
            Ok(match found {
                Some(object) => Lookup::Found(location, Box::new(object)),
                None => Lookup::Missing(location),
            })
        });
    }
    join_all(reads).await
}

/// A selector of the labels that all of `members` declare.
fn shared_labels(members: &[&Declared]) -> String {
    let labels: Vec<&Value> = members.iter().map(|member| &member.body["metadata"]["labels"]).collect();
    let candidates = labels.first().and_then(|first| first.as_object()).into_iter().flatten();
    let shared = candidates.filter(|(key, value)| *key != MANAGED_BY && labels.iter().all(|all| all[key] == **value));
    shared.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect::<Vec<_>>().join(",")
}
