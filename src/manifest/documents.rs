//! Reading a text with objects. No error quotes a value, and the secret ones are registered for masking.

use std::collections::BTreeMap;

use base64::engine::{GeneralPurpose, general_purpose};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::helm::manifest::{self, ManifestError, Place};
use crate::helm::yaml::{Limits, RepeatedKeys};
use crate::kube::namespaces;
use crate::object::{Declared, ObjectRef};
use crate::ownership::{ANNOTATION_PREFIX, HOLDERS};
use crate::redact;
use crate::terraform::ids;

pub const MAX_MEBIBYTES: usize = 8;
const MAX_DEPTH: usize = 200;
/// kubectl keeps a copy of the whole object here, a Secret's data included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Error {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("document {}, line {}: {problem}", place.document, place.line)]
    Object { place: Place, problem: String },
    #[error("with its aliases expanded, it is larger than the limit of {0} MiB")]
    TooLarge(usize),
}

/// The objects of a text in their order, ready to be applied. An object's namespace is still as it is written.
pub fn read(text: &str) -> Result<Vec<Declared>, Error> {
    read_up_to(text, MAX_MEBIBYTES)
}

pub fn read_up_to(text: &str, mebibytes: usize) -> Result<Vec<Declared>, Error> {
    let mut objects = read_as_written(text, mebibytes)?;
    objects.iter_mut().for_each(prepare);
    Ok(objects)
}

/// Checks the objects, and keeps the keys that have no value.
pub fn read_as_written(text: &str, mebibytes: usize) -> Result<Vec<Declared>, Error> {
    let (mut objects, mut bytes) = (Vec::new(), 0);
    let limits = Limits { bytes: mebibytes << 20, depth: MAX_DEPTH };
    manifest::visit(text, limits, RepeatedKeys::Refused, |mut declared, place| {
        bytes += declared.body.to_string().len();
        // Quotes make JSON somewhat longer than the same YAML.
        if bytes > 2 * limits.bytes {
            return Err(Error::TooLarge(mebibytes));
        }
        check(&declared).map_err(|problem| Error::Object { place, problem })?;
        remove_bookkeeping(&mut declared.body);
        respell_data(&mut declared);
        if declared.reference.contains_others() {
            declared.reference.namespace.clear();
        }
        objects.push(declared);
        Ok(())
    })?;
    Ok(objects)
}

/// Whether two texts declare the same objects, in any spelling and order.
pub fn mean_the_same(one: &str, other: &str) -> bool {
    let meaning = |text| {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Declared { reference, body } in read(text).ok()? {
            // Which of two objects with one name comes later can matter.
            by_name.entry((reference.kind, reference.name)).or_default().push(body);
        }
        Some(by_name)
    };
    one == other || meaning(one).is_some_and(|objects| Some(objects) == meaning(other))
}

fn check(Declared { reference, body }: &Declared) -> Result<(), String> {
    check_reference(reference)?;
    let metadata = &body["metadata"];
    if !(metadata["namespace"].is_null() || metadata["namespace"].is_string()) {
        return Err("`metadata.namespace` must be a string; put it in quotes".to_owned());
    }
    check_texts(&metadata["labels"], "metadata.labels")?;
    check_texts(&metadata["annotations"], "metadata.annotations")?;
    for (key, value) in metadata["annotations"].as_object().filter(|_| reference.is_namespace()).into_iter().flatten() {
        namespaces::check_annotation(key, value.as_str().unwrap_or_default())?;
    }
    if reference.is("", "Secret") || reference.is("", "ConfigMap") {
        check_texts(&body["data"], "data")?;
        check_texts(&body["stringData"], "stringData")?;
    }
    let mut data = body["data"].as_object().filter(|_| reference.is("", "Secret")).into_iter().flatten();
    match data.find(|(_, value)| value.as_str().is_some_and(|text| decode(text).is_none())) {
        Some((key, _)) => Err(format!("the key {key:?} of `data` is not in base64; put plain text under `stringData`")),
        None => Ok(()),
    }
}

/// Any other key would be dropped in silence. If it is a `data` that is indented too far, the live data would go with it.
pub fn check_metadata_keys(Declared { reference, body }: &Declared) -> Result<(), String> {
    const KEYS: &str = "name generateName namespace labels annotations finalizers ownerReferences uid resourceVersion \
        generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink clusterName";
    let mut keys = body["metadata"].as_object().into_iter().flat_map(|metadata| metadata.keys());
    match keys.find(|key| !KEYS.split_whitespace().any(|known| known == *key)) {
        Some(key) => Err(format!(
            "`metadata` of {reference} cannot have the key {key:?}; check its spelling and its indentation"
        )),
        None => Ok(()),
    }
}

/// The Secrets of `text` whose data, or a key of it, has no value. The key is not given: it may be a part of a password.
pub fn secrets_with_blanks(text: &str) -> Vec<ObjectRef> {
    let has_blank = |data: &Value| data.is_null() || data.as_object().into_iter().flatten().any(|(_, it)| it.is_null());
    let is_affected = |Declared { reference, body }: &Declared| {
        reference.is("", "Secret") && ["data", "stringData"].iter().filter_map(|field| body.get(field)).any(has_blank)
    };
    let objects = read_as_written(text, MAX_MEBIBYTES).unwrap_or_default();
    objects.into_iter().filter(is_affected).map(|secret| secret.reference).collect()
}

/// The parts of a reference go into the path of a request.
pub fn check_reference(reference: &ObjectRef) -> Result<(), String> {
    let ObjectRef { api_version, kind, name, namespace } = reference;
    if !api_version.splitn(2, '/').all(|part| ids::OBJECT.check(part).is_ok()) {
        return Err("`apiVersion` must be GROUP/VERSION, such as apps/v1, or v1".to_owned());
    }
    if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err("`kind` must be one word, such as ConfigMap".to_owned());
    }
    if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '%']) {
        return Err("`metadata.name` must not contain `/` or `%`, or be only dots".to_owned());
    }
    if namespace.is_empty() {
        return Ok(());
    }
    ids::NAMESPACE.check(namespace).map_err(|error| format!("`metadata.namespace` {error}"))
}

fn check_texts(map: &Value, field: &str) -> Result<(), String> {
    match map {
        Value::Null => Ok(()),
        Value::Object(members) => match members.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
            Some((key, _)) => {
                Err(format!("the key {key:?} of `{field}` must have a string as its value; put it in quotes"))
            }
            None => Ok(()),
        },
        _ => Err(format!("`{field}` must be a map of strings")),
    }
}

/// Kubernetes allows line breaks in base64, and spare bits that are not zero.
fn decode(text: &str) -> Option<Vec<u8>> {
    let lenient =
        GeneralPurpose::new(&base64::alphabet::STANDARD, general_purpose::PAD.with_decode_allow_trailing_bits(true));
    lenient.decode(text.replace(['\r', '\n'], "")).ok()
}

/// Writes a Secret's data as the cluster will.
fn respell_data(declared: &mut Declared) {
    let data = declared.body.get_mut("data").and_then(Value::as_object_mut);
    for value in data.filter(|_| declared.reference.is("", "Secret")).into_iter().flat_map(|data| data.values_mut()) {
        if let Some(bytes) = value.as_str().and_then(decode) {
            *value = BASE64_STANDARD.encode(bytes).into();
        }
    }
}

/// Leaves an empty place for the record of holders, which a comparison then passes over.
fn prepare(declared: &mut Declared) {
    let is_built_in = !declared.reference.is_custom();
    remove_unset(&mut declared.body, is_built_in);
    declared.body["metadata"]["annotations"][HOLDERS] = "".into();
}

/// For kubectl, a key with no value is not there. Neither is a port's empty `protocol`.
fn remove_unset(value: &mut Value, is_built_in: bool) {
    match value {
        Value::Object(members) => {
            let is_port = is_built_in
                && (members.contains_key("containerPort") || members.get("port").is_some_and(Value::is_number));
            members.retain(|key, member| !(member.is_null() || (is_port && key == "protocol" && member == "")));
            members.values_mut().for_each(|member| remove_unset(member, is_built_in));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove_unset(item, is_built_in)),
        _ => {}
    }
}

/// Removes the keys that come along when an object is copied from a cluster.
pub fn remove_bookkeeping(body: &mut Value) {
    namespaces::remove_ranchers_keys(body);
    if let Some(Value::Object(annotations)) = body.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !key.starts_with(ANNOTATION_PREFIX) && key != LAST_APPLIED);
    }
}

/// An object of which only the name is known.
pub fn skeleton(reference: &ObjectRef) -> Declared {
    let mut declared = Declared::named(reference.clone());
    prepare(&mut declared);
    declared
}

pub fn has_secret_data(Declared { reference, body }: &Declared) -> bool {
    let values =
        ["data", "stringData"].into_iter().filter_map(|field| body[field].as_object()).flat_map(|map| map.values());
    reference.is("", "Secret") && values.into_iter().any(|value| value.as_str().is_some_and(|text| !text.is_empty()))
}

/// Masks a Secret's data, as it is written and as a pod would print it.
pub fn mask_secret_data(declared: &Declared) {
    if !has_secret_data(declared) {
        return;
    }
    redact::data_of(&declared.body).iter().for_each(|secret| redact::text(secret));
}

/// Masks every value but those that name the object.
pub fn mask_content(declared: &Declared) {
    let names = |value: &Value| {
        let ObjectRef { api_version, kind, name, namespace } = &declared.reference;
        [api_version, kind, name, namespace].into_iter().any(|part| value == part)
    };
    let mut pending = vec![&declared.body];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(members) => pending.extend(members.values()),
            Value::Array(items) => pending.extend(items),
            _ if names(value) => {}
            _ => redact::value(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  key: value\n";
    const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: b\n";

    #[test]
    fn takes_what_kubectl_takes_and_compares_it_by_meaning() {
        let json = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"key": "value"}}"#;
        let spellings = [
            format!("---\n# nothing\n---\n{SECRET}--- # next\n{MAP}...\n---\n"),
            format!("\u{feff}{MAP}---\n\u{feff}{SECRET}").replace('\n', "\r\n"),
            format!("{json}\n---\n{SECRET}"),
            format!("apiVersion: v1\nkind: List\nitems:\n- {json}\n- {}", SECRET.replace('\n', "\n  ")),
        ];
        let plain = format!("{MAP}---\n{SECRET}");
        for spelling in spellings {
            assert!(mean_the_same(&plain, &spelling), "{spelling}: {:?}", read(&spelling));
        }
        assert!(!mean_the_same(&plain, &plain.replace("value", "other")) && !mean_the_same(&plain, MAP));
        assert_eq!(read("# nothing\n"), Ok(vec![]));
    }

    #[test]
    fn a_stray_key_in_the_metadata_is_named() {
        let verdict = |text: &str| check_metadata_keys(&read(text).unwrap()[0]);
        assert_eq!(verdict(&format!("{SECRET}  uid: a\n  labels: {{a: b}}")), Ok(()));
        assert!(verdict(&format!("{SECRET}  lables: {{a: b}}")).unwrap_err().contains("\"lables\""));
        assert!(verdict(&format!("{SECRET}  stringData:\n    key: value")).is_err());
    }

    #[test]
    fn a_password_that_yaml_drops_is_noticed() {
        let is_noticed = |data: &str| !secrets_with_blanks(&format!("{SECRET}stringData:\n  {data}\n")).is_empty();
        assert!(
            ["", "key:", "key: #Str0ng", "key: &Str0ng", "key: null", "{key: Str,0ng}"].into_iter().all(is_noticed)
        );
        assert!(!["key: ''", "key: '#Str0ng'", "{}"].into_iter().any(is_noticed));
    }

    #[test]
    fn errors_give_the_place_and_no_value() {
        let cases = [
            ("data: {password: hunter2!}", "the key \"password\" of `data` is not in base64"),
            ("stringData: {pin: 4711}", "the key \"pin\" of `stringData` must have a string"),
            ("stringData: hunter2!", "`stringData` must be a map"),
            ("  annotations: [hunter2!]", "`metadata.annotations` must be a map"),
            ("  namespace: 4711", "`metadata.namespace` must be a string"),
        ];
        let edits = [("v1", "a/b/c", "`apiVersion` must be"), ("name: ", "name: ../", "`metadata.name` must not")];
        let added = cases.map(|(line, expected)| (format!("{SECRET}{line}\n"), expected));
        let edited = edits.map(|(old, new, expected)| (SECRET.replace(old, new), expected));
        for (secret, expected) in added.into_iter().chain(edited) {
            let error = read(&format!("{MAP}---\n{secret}")).unwrap_err().to_string();
            assert!(error.starts_with(&format!("document 2, line 7: {expected}")), "{error}");
            assert!(!error.contains("hunter2") && !error.contains("4711"), "{error}");
        }
    }

    #[test]
    fn the_limit_holds_for_the_text_and_for_all_its_aliases_together() {
        let limit = MAX_MEBIBYTES << 20;
        assert_eq!(read(&"#".repeat(limit + 1)), Err(ManifestError::TooLarge(limit).into()));
        let document = format!("{MAP}a: &a {}\nb: [{}]\n---\n", "x".repeat(100_000), "*a, ".repeat(70));
        assert_eq!(read(&document.repeat(3)), Err(Error::TooLarge(MAX_MEBIBYTES)));
    }

    #[tokio::test]
    async fn secrets_are_masked_and_names_are_not() {
        let secret = read(&format!("{SECRET}data: {{password: aHVudGVyMiE=}}")).unwrap();
        let masked = redact::scope(async {
            mask_secret_data(&secret[0]);
            mask_content(&read(MAP).unwrap()[0]);
            redact::scrub("ConfigMap a: value, hunter2!")
        });
        assert_eq!(masked.await, "ConfigMap a: (sensitive), (sensitive)");
    }
}
