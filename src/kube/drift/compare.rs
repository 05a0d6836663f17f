//! Which fields of a live object differ from its manifest. Fields are named by JSON pointers into the manifest.

use serde_json::Value;

use crate::kube::pointer::{self, child, is_within};
use crate::kube::write::managers::{self, Fields, is_open_map};
use crate::object::{Declared, encode_string_data};
use crate::ownership::{ANNOTATION_PREFIX, HOLDERS};

pub const REPLICAS: &str = "/spec/replicas";

/// The body to compare and to apply: no status, and a Secret's `stringData` as the server stores it.
pub fn normalise(declared: &Declared, namespace: &str) -> Value {
    let mut body = declared.body.clone();
    remove_server_fields(&mut body);
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("namespace");
        if !namespace.is_empty() {
            metadata.insert("namespace".to_owned(), namespace.into());
        }
    }
    if declared.reference.is("", "Secret") {
        encode_string_data(&mut body);
    }
    body
}

/// Removes the status, and the metadata that the server keeps for itself.
pub fn remove_server_fields(body: &mut Value) {
    const WRITABLE: [&str; 6] = ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
    let Some(members) = body.as_object_mut() else { return };
    members.remove("status");
    if let Some(Value::Object(metadata)) = members.get_mut("metadata") {
        metadata.retain(|key, _| WRITABLE.contains(&key.as_str()));
    }
}

/// The field in which an object's holders are recorded.
pub fn holders_pointer() -> String {
    child("/metadata/annotations", HOLDERS)
}

/// Marks an object that came from `yaml_wo`, so that an import leaves out its content.
pub const WRITE_ONLY: &str = "rancherapps/write-only";

/// Whether a manifest or a patch has written to `live` from `yaml_wo`. A patch says so in its record.
pub fn has_write_only_content(live: &Value) -> bool {
    let says_so =
        |record: &str| serde_json::from_str::<Value>(record).is_ok_and(|record| record["is_write_only"] == true);
    let is_sign = |(key, text): (&String, &Value)| {
        key == WRITE_ONLY || (key.starts_with(ANNOTATION_PREFIX) && text.as_str().is_some_and(says_so))
    };
    live["metadata"]["annotations"].as_object().is_some_and(|all| all.iter().any(is_sign))
}

pub fn write_only_pointer() -> String {
    child("/metadata/annotations", WRITE_ONLY)
}

/// Fields that a manifest leaves empty for a controller to fill in, or for the record of its holders.
pub fn placeholders(wanted: &Value) -> Vec<String> {
    let mut candidates = vec![holders_pointer()];
    match wanted["kind"].as_str().unwrap_or_default() {
        "APIService" => candidates.push("/spec/caBundle".to_owned()),
        "CustomResourceDefinition" => candidates.push("/spec/conversion/webhook/clientConfig/caBundle".to_owned()),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            let webhooks = 0..wanted["webhooks"].as_array().map_or(0, Vec::len);
            candidates.extend(webhooks.map(|index| format!("/webhooks/{index}/clientConfig/caBundle")));
        }
        "Service" => candidates.push("/spec/clusterIP".to_owned()),
        "PersistentVolumeClaim" => candidates.push("/spec/volumeName".to_owned()),
        "Secret" => {
            let keys = wanted["data"].as_object().into_iter().flat_map(|data| data.keys());
            candidates.extend(keys.map(|key| child("/data", key)));
        }
        _ => {}
    }
    // `Cg==` is one line break, from the time when Kubernetes refused an empty `caBundle`.
    candidates.retain(|pointer| wanted.pointer(pointer).is_some_and(|value| value == "" || value == "Cg=="));
    if wanted["kind"] == "ClusterRole" && wanted["aggregationRule"].is_object() {
        candidates.push("/rules".to_owned());
    }
    candidates
}

/// Gives the field at `pointer` its live value, so that it is neither reported nor changed. To leave the field out of
/// an apply would delete it.
pub fn keep_live_value(wanted: &mut Value, live: &Value, pointer: &str) {
    keep(wanted, live, &pointer::keys(pointer));
}

/// Makes a place for a field that `wanted` lacks, for [`keep_live_value`] to fill.
pub fn make_place(wanted: &mut Value, live: &Value, field: &str) {
    let Some((parent, _)) = field.rsplit_once('/').filter(|_| wanted.pointer(field).is_none()) else { return };
    let is_open = pointer::keys(parent).last().is_some_and(|name| is_open_map(name));
    if is_open && wanted.pointer(parent).is_none() && live.pointer(field).is_some() {
        make_place(wanted, live, parent);
        wanted.pointer_mut(parent).map(|place| *place = Value::Object(Default::default())).unwrap_or_default();
    }
    if let Some((Value::Object(members), name)) = wanted.pointer_mut(parent).zip(pointer::keys(field).pop()) {
        members.insert(name, Value::Null);
    }
}

fn keep(wanted: &mut Value, live: &Value, keys: &[String]) {
    let Some((key, deeper)) = keys.split_first() else {
        *wanted = live.clone();
        return;
    };
    match wanted {
        Value::Object(members) if deeper.is_empty() && live[key].is_null() => {
            members.remove(key);
        }
        Value::Object(members) => {
            if let Some(member) = members.get_mut(key) {
                keep(member, &live[key], deeper);
            }
        }
        Value::Array(items) => {
            let Some(index) = key.parse().ok().filter(|index| *index < items.len()) else { return };
            match counterpart(items, index, live) {
                Value::Null => {}
                found => keep(&mut items[index], found, deeper),
            }
        }
        _ => {}
    }
}

/// Whether each item has a name of its own, as containers and volumes do.
pub fn is_named(items: &[Value]) -> bool {
    let names: std::collections::BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
    !items.is_empty() && names.len() == items.len()
}

/// The item of the list `other` that stands for `items[index]`. A webhook may have put its own items first.
fn counterpart<'a>(items: &[Value], index: usize, other: &'a Value) -> &'a Value {
    if !is_named(items) {
        return &other[index];
    }
    let found = other.as_array().and_then(|list| list.iter().find(|item| item["name"] == items[index]["name"]));
    found.unwrap_or(&Value::Null)
}

/// The fields that `live` does not hold exactly as they are written. These may differ only in spelling.
pub fn literal_differences(wanted: &Value, live: &Value) -> Vec<String> {
    let mut found = Vec::new();
    walk_literally(wanted, live, "", &mut found);
    found
}

fn walk_literally(wanted: &Value, live: &Value, pointer: &str, found: &mut Vec<String>) {
    match wanted {
        Value::Null => {}
        Value::Object(members) => {
            for (key, member) in members {
                walk_literally(member, &live[key], &child(pointer, key), found);
            }
        }
        Value::Array(items) if items.len() == live.as_array().map_or(0, Vec::len) => {
            for (index, item) in items.iter().enumerate() {
                walk_literally(item, counterpart(items, index, live), &format!("{pointer}/{index}"), found);
            }
        }
        _ if wanted == live => {}
        _ => found.push(pointer.to_owned()),
    }
}

/// Whether anyone but `field_manager` has written more than metadata and status. They may have added to a value that
/// only counts as a whole, such as a selector, which a literal comparison takes for a default.
pub fn has_other_writers(live: &Value, field_manager: &str) -> bool {
    let others = managers::entries(live).filter(|entry| entry["manager"] != field_manager);
    let mut sections = others.filter_map(|entry| entry["fieldsV1"].as_object()).flat_map(|fields| fields.keys());
    sections.any(|section| section != "f:metadata" && section != "f:status")
}

/// The fields outside the metadata that still have the values which `field_manager` applied. Kubernetes passes a field
/// to whoever changes it. A list counts as one field, because the record of its items holds values.
pub fn fields_applied_by(live: &Value, field_manager: &str) -> Vec<String> {
    fn collect(fields: Fields<'_>, pointer: &str, found: &mut Vec<String>) {
        if fields.fields().next().is_none() {
            found.push(pointer.to_owned());
        }
        fields.fields().for_each(|(name, below)| collect(below, &child(pointer, name), found));
    }
    let mut found = Vec::new();
    for entry in managers::entries(live).filter(|entry| managers::is_apply_of(entry, field_manager)) {
        collect(Fields::of_entry(entry), "", &mut found);
    }
    found.retain(|pointer| !pointer.is_empty() && !is_within(pointer, "/metadata"));
    found
}

/// The fields that an apply of `wanted` would change, given what its dry run returned.
///
/// Both sides have passed through the server, so defaults and spellings are alike. What the dry run adds outside the
/// manifest's own fields, such as a webhook's time stamp, does not count.
pub fn differences(wanted: &Value, live: &Value, dry_run: &Value) -> Vec<String> {
    let mut found = Vec::new();
    walk(wanted, live, dry_run, "", &mut found);
    found
}

fn walk(wanted: &Value, live: &Value, dry_run: &Value, pointer: &str, found: &mut Vec<String>) {
    match (wanted, live, dry_run) {
        _ if live == dry_run => {}
        (Value::Null, _, _) => {}
        (Value::Object(members), Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            for (key, member) in members {
                walk(member, &live[key], &dry_run[key], &child(pointer, key), found);
            }
            let extra = live.as_object().into_iter().flat_map(|live| live.keys());
            let removed = extra.filter(|key| !members.contains_key(*key) && dry_run.get(key).is_none());
            found.extend(removed.map(|key| child(pointer, key)));
        }
        (Value::Array(items), Value::Array(before), Value::Array(after))
            if before.len() == after.len() && (is_named(items) || items.len() == before.len()) =>
        {
            for (index, item) in items.iter().enumerate() {
                let pointer = format!("{pointer}/{index}");
                walk(item, counterpart(items, index, live), counterpart(items, index, dry_run), &pointer, found);
            }
        }
        _ => found.push(pointer.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::manifest::{self, RELEASE_LIMITS};

    fn yaml(text: &str) -> Value {
        serde_norway::from_str(text).unwrap()
    }

    #[test]
    fn spellings_defaults_and_what_webhooks_add_are_not_drift() {
        let wanted = yaml("{metadata: {annotations: null}, containers: [{name: app, cpu: 1000m, args: []}]}");
        let stored = |stamp: u8| {
            let containers = format!("[{{name: proxy, id: {stamp}}}, {{name: app, cpu: '1', pull: Always}}]");
            yaml(&format!("{{metadata: {{annotations: {{at: {stamp}}}}}, containers: {containers}, at: {stamp}}}"))
        };
        assert_eq!(literal_differences(&wanted, &stored(1)), ["/containers"]);
        assert_eq!(differences(&wanted, &stored(1), &stored(2)), [""; 0]);
    }

    #[test]
    fn names_changed_removed_and_added_fields_by_their_place_in_the_manifest() {
        let wanted = yaml("{labels: {a.io/b: c}, selector: {app: web}, list: [{name: app, image: v1, args: [x]}]}");
        let live = yaml("{selector: {app: web, x: z}, list: [{name: proxy}, {name: app, image: v2, args: [x, z]}]}");
        let mut dry_run = wanted.clone();
        dry_run["list"].as_array_mut().unwrap().insert(0, yaml("name: proxy"));
        assert_eq!(
            differences(&wanted, &live, &dry_run),
            ["/labels/a.io~1b", "/list/0/args", "/list/0/image", "/selector/x"]
        );
    }

    #[test]
    fn an_untouched_object_needs_no_dry_run() {
        let live = |writer: &str| {
            let fields =
                format!("[{{manager: helm, fieldsV1: {{'f:spec': {{}}}}}}, {{manager: other, fieldsV1: {writer}}}]");
            yaml(&format!("{{metadata: {{managedFields: {fields}}}, spec: {{ports: [{{port: 80, protocol: TCP}}]}}}}"))
        };
        let untouched = live("{'f:status': {}, 'f:metadata': {}}");
        assert_eq!(literal_differences(&yaml("spec: {ports: [{port: 80}], ips: [], a: null}"), &untouched), [""; 0]);
        assert!(!has_other_writers(&untouched, "helm"));
        assert!(has_other_writers(&live("{'f:spec': {}}"), "helm"));
    }

    #[test]
    fn lists_the_fields_of_one_manager_without_any_value() {
        let ours = r#"{'f:metadata': {'f:labels': {}}, 'f:data': {'f:a/b': {}}, 'f:list': {'v:"hush"': {}}}"#;
        let entries = format!(
            "[{{manager: us, operation: Apply, fieldsV1: {ours}}}, {{manager: them, fieldsV1: {{'f:type': {{}}}}}}]"
        );
        let live = yaml(&format!("metadata: {{managedFields: {entries}}}"));
        assert_eq!(fields_applied_by(&live, "us"), ["/data/a~1b", "/list"]);
    }

    #[test]
    fn an_ignored_field_keeps_its_live_value_or_its_absence() {
        let mut wanted = yaml("{replicas: 2, a/b: 1, list: [{name: app, image: v1}]}");
        let live = yaml("{replicas: 9, other: 1, list: [{name: proxy, image: p}, {name: app, image: v2}]}");
        for pointer in ["/replicas", "/a~1b", "/list/0/image", "/list/7/image", "/other", "/replicas/deeper"] {
            keep_live_value(&mut wanted, &live, pointer);
        }
        assert_eq!(wanted, yaml("{replicas: 9, list: [{name: app, image: v2}]}"));
        assert!(is_within("/data/a", "/data") && !is_within("/database", "/data"));
    }

    #[test]
    fn fields_left_for_a_controller_are_placeholders() {
        let hooks = "kind: ValidatingWebhookConfiguration\n\
                     webhooks: [{clientConfig: {caBundle: QQ==}}, {clientConfig: {caBundle: Cg==}}]";
        assert_eq!(placeholders(&yaml(hooks)), ["/webhooks/1/clientConfig/caBundle"]);
        assert_eq!(placeholders(&yaml("{kind: ClusterRole, aggregationRule: {}, rules: []}")), ["/rules"]);
        assert_eq!(placeholders(&yaml("{kind: ClusterRole, rules: []}")), [""; 0]);
        assert_eq!(placeholders(&yaml("{kind: Secret, data: {tls.crt: '', user: QQ==}}")), ["/data/tls.crt"]);
    }

    #[test]
    fn a_secrets_texts_are_compared_as_they_are_stored() {
        let text = "{apiVersion: v1, kind: Secret, metadata: {name: a, uid: b}, stringData: {k: A}, status: {}}";
        assert_eq!(
            normalise(&manifest::read(text, RELEASE_LIMITS).unwrap()[0], "shop"),
            yaml("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}, data: {k: QQ==}}")
        );
    }
}
