//! What to read, and what it must show first.

use std::collections::BTreeMap;

use serde_json::Value;
use tf_provider::Diagnostics;

use crate::kube::pointer::is_pointer;
use crate::kube::unknown_kind::UnknownKind;
use crate::object::ObjectRef;
use crate::rancher::objects::{AnyObject, Collection};
use crate::redact;
use crate::terraform::ids;
use crate::terraform::input::{Check, Text, TextMap, Texts, entries, string, text};
use crate::terraform::schema::{Declare, optional, required};
use crate::wait::{Probe, Waiter};

/// How much of an object a message quotes.
const QUOTED: usize = 200;

pub fn api_version() -> Declare<String> {
    required("The `apiVersion`, such as `v1` or `apps/v1`.")
}

pub fn kind() -> Declare<String> {
    required("The kind, such as `Service`. For a Secret, use the ephemeral resource `rancherapps_secret`.")
}

pub fn fields() -> Declare<Vec<Text>> {
    optional(
        "Wait until these fields are set and not empty. Each is a JSON pointer, such as \
         `/status/loadBalancer/ingress/0/ip`. Write a `/` inside a key as `~1`.",
    )
}

pub fn conditions() -> Declare<BTreeMap<String, Text>> {
    optional("Wait until the conditions of these types have these statuses, as in `{ Ready = \"True\" }`.")
}

/// The objects of one kind. The name is empty for a list.
pub fn checked_reference(
    diags: &mut Diagnostics,
    api_version: &Text,
    kind: &Text,
    namespace: &Text,
    name: &Text,
) -> ObjectRef {
    if text(namespace).is_some() {
        diags.name("namespace", namespace, ids::NAMESPACE);
    }
    let (api_version, kind) = (diags.word("api_version", api_version), diags.word("kind", kind));
    if api_version.starts_with('/') || api_version.ends_with('/') {
        diags.refuse("api_version", "write GROUP/VERSION, such as \"apps/v1\", or \"v1\"");
    }
    if text(name).is_some_and(|name| name.contains('/')) {
        diags.refuse("name", "it has a `/`; give only the object's name");
    }
    if api_version == "v1" && kind == "Secret" {
        diags.refuse(
            "kind",
            "this would put the Secret into the state. Use the ephemeral resource `rancherapps_secret`",
        );
    }
    ObjectRef::new(&api_version, &kind, &string(namespace), &diags.word("name", name))
}

/// Not ready until the cluster serves the kind.
pub async fn collection(waiter: &Waiter, of: &ObjectRef) -> Probe<Collection> {
    match waiter.api().collection(&of.api_version, &of.kind, &of.namespace).await? {
        Some(collection) => Ok(collection),
        None => UnknownKind::of(waiter.api(), of).await?.pending_for_reader().not_ready(),
    }
}

pub struct Until {
    fields: Vec<String>,
    conditions: BTreeMap<String, String>,
}

fn is_set(value: &Value) -> bool {
    !(value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|it| it.is_empty()))
}

fn quoted(text: &str) -> String {
    redact::one_line(text, QUOTED)
}

impl Until {
    pub fn checked(diags: &mut Diagnostics, fields: &Texts, conditions: &TextMap) -> Self {
        let fields: Vec<_> = fields.iter().flatten().filter(|field| !field.is_unknown()).map(string).collect();
        for field in fields.iter().filter(|field| !is_pointer(field)) {
            diags.refuse("until_fields", format!("{field:?} is not a JSON pointer; write it like \"/status/ready\""));
        }
        for (name, _) in
            conditions.iter().flatten().filter(|(_, status)| !status.is_unknown() && text(status).is_none())
        {
            diags.refuse("until_conditions", format!("{name:?} has no status; give one, such as \"True\""));
        }
        Self { fields, conditions: entries(conditions) }
    }

    /// What `object` lacks, and what it shows instead.
    pub fn lack(&self, object: &AnyObject) -> Option<String> {
        if object.metadata.deletion_timestamp.is_some() {
            return Some("it is being deleted".to_owned());
        }
        let unset = self.fields.iter().find(|field| !object.json.pointer(field).is_some_and(is_set));
        let condition =
            || self.conditions.iter().find_map(|(name, status)| lacking_condition(&object.json, name, status));
        unset.map(|field| lacking_field(&object.json, field)).or_else(condition)
    }
}

fn lacking_field(object: &Value, field: &str) -> String {
    let mut ancestors = std::iter::successors(Some(field), |field| Some(field.rsplit_once('/')?.0));
    let (place, found) = ancestors.find_map(|place| Some((place, object.pointer(place)?))).unwrap_or(("", object));
    let instead = match found {
        Value::Object(members) if !members.is_empty() => {
            format!("has only {}", Vec::from_iter(members.keys().map(|key| key.replace('/', "~1"))).join(", "))
        }
        // A value may have come from a write-only argument.
        Value::String(text) if !text.is_empty() => "is a string".to_owned(),
        Value::Array(items) if !items.is_empty() => format!("is a list of {}", items.len()),
        Value::Number(_) => "is a number".to_owned(),
        other => format!("is {other}"),
    };
    format!("{field} is not set, and {} {}", if place.is_empty() { "the object" } else { place }, quoted(&instead))
}

fn lacking_condition(object: &Value, name: &str, status: &str) -> Option<String> {
    let all = object["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let word = |condition: &Value, key: &str| condition[key].as_str().unwrap_or_default().to_owned();
    let Some(found) = all.iter().find(|condition| condition["type"] == name) else {
        let others = Vec::from_iter(all.iter().map(|condition| word(condition, "type"))).join(", ");
        return Some(format!("it has no condition {name}, and its conditions are [{}]", quoted(&others)));
    };
    let observed = found["observedGeneration"].as_i64().or(object["status"]["observedGeneration"].as_i64());
    if observed.is_some_and(|observed| Some(observed) < object["metadata"]["generation"].as_i64()) {
        return Some(format!("its condition {name} is about an earlier version of it"));
    }
    // Terraform turns an unquoted `true` into "true".
    let shown = [word(found, "status"), word(found, "reason"), word(found, "message")].join(" ");
    (!word(found, "status").eq_ignore_ascii_case(status))
        .then(|| format!("its condition {name} is not {status}, but {}", quoted(shown.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lack(field: &str, condition: &str, object: &str) -> Option<String> {
        let fields = Vec::from_iter((!field.is_empty()).then(|| field.to_owned()));
        let conditions =
            BTreeMap::from_iter((!condition.is_empty()).then(|| (condition.to_owned(), "true".to_owned())));
        Until { fields, conditions }.lack(&serde_norway::from_str(object).unwrap())
    }

    #[test]
    fn says_what_is_missing_and_what_is_there() {
        let service = "{metadata: {}, status: {balancer: {ingress: [{hostname: a}]}, none: '', count: 0}}";
        let instead = "/status/balancer/ingress/0/ip is not set, and /status/balancer/ingress/0 has only hostname";
        assert_eq!(lack("/status/balancer/ingress/0/ip", "", service).unwrap(), instead);
        assert!(lack("/data/file/host", "", "{metadata: {}, data: {file: hidden}}").unwrap().ends_with("is a string"));
        assert!(lack("/status/none", "", service).is_some() && lack("/status/count", "", service).is_none());

        let with =
            |rest: &str| format!("{{metadata: {{generation: 2}}, status: {{conditions: [{{type: Ready, {rest}}}]}}}}");
        assert_eq!(lack("", "Ready", &with("status: 'True'")), None);
        assert!(lack("", "Ready", &with("status: 'False', reason: Slow")).unwrap().ends_with("but False Slow"));
        assert!(lack("", "Redy", &with("status: 'True'")).unwrap().ends_with("[Ready]"));
        assert!(lack("", "Ready", &with("status: 'True', observedGeneration: 1")).unwrap().contains("earlier version"));
    }
}
