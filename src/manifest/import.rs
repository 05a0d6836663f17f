//! Importing objects into a manifest.

use serde_json::Value as Json;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::objects::{DEFAULT_NAMESPACE, subject};
use super::state::{Entry, IMPORT_HEADING, Item, Private};
use super::{Manifest, documents};
use crate::helm::values::Values;
use crate::helm::yaml;
use crate::kube::drift::compare::{has_write_only_content, remove_server_fields};
use crate::object::{ObjectMap, ObjectRef, ObjectSet};
use crate::ownership::Live;
use crate::plugin::{Report, headline, list};
use crate::rancher::objects::AnyObject;
use crate::redact::logins;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::holding;
use crate::terraform::input::{Check, known, texts};
use crate::terraform::report::Explain;
use crate::wait::Purpose;

#[derive(Debug, PartialEq)]
struct Id {
    cluster: String,
    objects: Vec<ObjectRef>,
}

/// `CLUSTER.` and then the objects, with commas between them. Each may repeat the cluster.
fn parse_id(id: &str) -> Result<Id, String> {
    let malformed = || {
        format!(
            "{id:?} is not an id of the form CLUSTER.API_VERSION/Kind/NAMESPACE/NAME, such as \
             \"local.apps/v1/Deployment/shop/web\"; leave the namespace out if the kind has none, and add more objects \
             after commas"
        )
    };
    let (cluster, rest) = id
        .split_once('.')
        .filter(|(cluster, _)| !cluster.is_empty() && !cluster.contains('/'))
        .ok_or_else(malformed)?;
    let mut objects = Vec::new();
    let mut seen = ObjectSet::default();
    for (position, path) in rest.split(',').map(str::trim).enumerate() {
        let path = path.strip_prefix(&format!("{cluster}.")).filter(|_| position > 0).unwrap_or(path);
        let object =
            parse_object(path).filter(|object| documents::check_reference(object).is_ok()).ok_or_else(malformed)?;
        if !seen.contains(&object) {
            seen.insert(&object, ());
            objects.push(object);
        }
    }
    Ok(Id { cluster: cluster.to_owned(), objects })
}

fn parse_object(path: &str) -> Option<ObjectRef> {
    let parts: Vec<_> = path.split('/').collect();
    let kind = parts.iter().position(|part| part.starts_with(|first: char| first.is_ascii_uppercase()))?;
    let (namespace, name) = match parts[kind + 1..] {
        [name] => ("", name),
        [namespace, name] => (namespace, name),
        _ => return None,
    };
    Some(ObjectRef::new(&parts[..kind].join("/"), parts[kind], namespace, name))
}

/// The object as a manifest would have it. A plan prints this text, so it has no login and no data of a Secret.
fn document(live: &AnyObject) -> String {
    let (mut body, is_secret) = (live.json.clone(), live.reference().is("", "Secret"));
    remove_server_fields(&mut body);
    documents::remove_bookkeeping(&mut body);
    if let Some(Json::Object(annotations)) = body.pointer_mut("/metadata/annotations") {
        annotations.remove("deployment.kubernetes.io/revision");
        // Any tool may keep a copy of a Secret's data in an annotation, in any encoding.
        annotations.retain(|key, _| !is_secret && !logins::COPIES.contains(&key.as_str()));
    }
    if let Some(Json::Object(labels)) = body.pointer_mut("/metadata/labels") {
        labels.remove("kubernetes.io/metadata.name");
    }
    logins::hide_all(&mut body, &Json::Null);
    if let Some(Json::Object(metadata)) = body.get_mut("metadata") {
        metadata.retain(|key, value| match key.as_str() {
            "finalizers" | "ownerReferences" => false,
            _ => value.as_object().is_none_or(|members| !members.is_empty()),
        });
    }
    let Json::Object(mut members) = body else { return String::new() };
    if is_secret {
        members.remove("data");
    }
    yaml::to_text(&Values::from(members))
}

pub async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Manifest, Private)> {
    let Id { cluster, objects } = diags.valid("id", parse_id(id))?;
    let waiter = provider.waiter(&cluster, format!("import of manifest {id}"), Purpose::Import);
    let mut found = Vec::new();
    for object in &objects {
        let Some(live) =
            waiter.ask(object.to_string(), || waiter.api().find(object, DEFAULT_NAMESPACE)).await.explain(diags)?
        else {
            let detail = format!("Cluster {cluster} has no {object} in {}.", object.api_version);
            diags.fail(headline!("Nothing to import"), detail);
            return None;
        };
        found.push(live);
    }

    let holders = found.iter().map(|live| (subject(&cluster, &live.reference()), Live::of(&live.metadata).holders));
    let owner_id = holding::imported_id(diags, holders);
    let (write_only, plain): (Vec<_>, Vec<_>) = found.iter().partition(|live| has_write_only_content(&live.json));
    warn_of_secrets(&plain, diags);
    let text = |objects: Vec<&AnyObject>| objects.into_iter().map(document).reduce(|all, next| all + "---\n" + &next);
    let mut state = Manifest {
        cluster_id: known(&cluster),
        yaml: text(plain).map(|text| format!("{IMPORT_HEADING}{text}")).into(),
        yaml_wo: text(write_only).into(),
        wait: Value::Value(true),
        owner_id,
        drifted_objects: texts([]),
        ..Manifest::default()
    };
    let real: ObjectMap<_> = found.iter().map(|live| (live.reference(), live.reference())).collect();
    let entry = |item: Item| Some(Entry::new(real.get(&item.declared.reference)?, item.is_write_only()));
    state.objects = Value::Value(state.items(diags)?.into_iter().filter_map(entry).collect());
    state.yaml_wo = Value::Null;
    let uids = found.iter().map(|live| (live.reference().to_string(), live.metadata.uid.clone())).collect();
    Some((state, Private { is_imported: true, uids, ..Private::default() }))
}

fn warn_of_secrets(found: &[&AnyObject], diags: &mut Diagnostics) {
    let secrets: Vec<_> = found.iter().map(|live| live.reference()).filter(|object| object.is("", "Secret")).collect();
    if !secrets.is_empty() {
        let detail = format!(
            "A plan prints `yaml`, so the import left out the data and the annotations of these Secrets:\n{}\n\nWrite \
             them with their data in `yaml_wo`.",
            list(secrets)
        );
        diags.warn(headline!("Secret data not imported"), detail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_in_messages_import_alone_and_joined() {
        let ids = ["c-a.v1/Namespace/shop", "c-a.apps/v1/Deployment/shop/web", "c-a.a.io/v1/Role/System:a.b"];
        for joined in [ids.join(", "), ids.join(",").replace(",c-a.", ",")] {
            let Id { cluster, objects } = parse_id(&joined).unwrap();
            assert_eq!(objects.iter().map(|object| subject(&cluster, object).id).collect::<Vec<_>>(), ids);
        }
        for wrong in
            ["", "local", "v1/Pod/a.b", "c.v1/configmap/a", "c.Pod/a", "c.v1/Pod", "c.v1/Pod/a/b/c", "c.v1/Pod/a,"]
        {
            assert!(parse_id(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_imported_secret_shows_no_data() {
        let annotations = "{example.com/copy: aHVzaA==, rancherapps/holders: '[]'}";
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: a, uid: b, annotations: {annotations}}}, data: {{k: aHVzaA==}}}}"
        );
        assert_eq!(
            document(&serde_norway::from_str(&secret).unwrap()),
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
        );
    }
}
