//! Reads the objects of a manifest in few requests.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;

use crate::object::{Declared, ObjectMap, ObjectRef};
use crate::rancher::objects::{AnyObject, Collection, ObjectPath};
use crate::rancher::{ApiError, ClusterApi};

/// Fewer objects of one kind are read one by one.
const WORTH_A_LIST: usize = 3;
/// The same for a list that no label narrows.
const WORTH_A_WHOLE_LIST: usize = 16;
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

/// One short list finds the objects that still have their labels. If they have none, it can prove that one is missing.
async fn fetch_members(
    api: ClusterApi<'_>,
    collection: &Collection,
    members: &[&Declared],
) -> Vec<Result<Lookup, ApiError>> {
    let selector = shared_labels(members);
    let (mut listed, mut has_all) = (BTreeMap::new(), false);
    if members.len() >= if selector.is_empty() { WORTH_A_WHOLE_LIST } else { WORTH_A_LIST } {
        let page = api.first_objects(collection, &selector, 2 * members.len()).await;
        has_all = selector.is_empty() && page.as_ref().is_ok_and(|page| page.is_whole);
        let found = page.into_iter().flat_map(|page| page.items);
        listed.extend(found.map(|object| (object.metadata.name.clone(), object)));
    }
    let mut reads = Vec::new();
    for member in members {
        let location = collection.member(&member.reference.name);
        let known = listed.remove(&location.name);
        reads.push(async move {
            let found = match known {
                Some(known) => Some(known),
                None if has_all => None,
                None => read(api, &location).await?,
            };
            Ok(match found {
                Some(object) => Lookup::Found(location, Box::new(object)),
                None => Lookup::Missing(location),
            })
        });
    }
    join_all(reads).await
}

/// A project member may not read a namespace that does not exist, or anything in it.
pub async fn read(api: ClusterApi<'_>, at: &ObjectPath) -> Result<Option<AnyObject>, ApiError> {
    let namespace = if at.reference().is_namespace() { &at.name } else { &at.collection.namespace };
    Ok(api.unless_namespace_is_gone(namespace, api.object(at).await).await?.flatten())
}

/// What one list of each numerous kind says of `objects`: `None` for one that does not exist. The rest must be read.
pub async fn listed(api: ClusterApi<'_>, objects: &[ObjectRef]) -> ObjectMap<Option<AnyObject>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for object in objects {
        groups.entry((&object.api_version, &object.kind, &object.namespace)).or_default().push(object);
    }
    let mut lists = Vec::new();
    for ((api_version, kind, namespace), members) in groups.into_iter().filter(|it| it.1.len() >= WORTH_A_WHOLE_LIST) {
        lists.push(async move {
            let collection = api.collection(api_version, kind, namespace).await.ok()??;
            let page = api.first_objects(&collection, "", 2 * members.len()).await.ok()?;
            let mut found: BTreeMap<_, _> = page.items.into_iter().map(|it| (it.metadata.name.clone(), it)).collect();
            let answers = members.into_iter().map(|member| (member.clone(), found.remove(&member.name)));
            Some(answers.filter(|(_, live)| page.is_whole || live.is_some()).collect::<Vec<_>>())
        });
    }
    join_all(lists).await.into_iter().flatten().flatten().collect()
}

/// A selector of the labels that all of `members` declare.
fn shared_labels(members: &[&Declared]) -> String {
    let labels: Vec<&Value> = members.iter().map(|member| &member.body["metadata"]["labels"]).collect();
    let candidates = labels.first().and_then(|first| first.as_object()).into_iter().flatten();
    let shared = candidates.filter(|(key, value)| *key != MANAGED_BY && labels.iter().all(|all| all[key] == **value));
    shared.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect::<Vec<_>>().join(",")
}
