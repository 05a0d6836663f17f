//! Compares two replies field by field, apart from what differs between any two runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::recording::Reply;

/// Fields that the sandbox does not model, as patterns for their JSON pointers. The provider reads none of them.
const UNMODELLED: [&str; 10] = [
    r"/metadata/(managedFields|fields|relationships)/",
    r"/metadata/(annotations|labels)/(objectset\.rio\.cattle\.io|pod-impersonation\.cattle\.io)",
    r"/metadata/ownerReferences/",
    r"^/links/(patch|view)$",
    // Steve adds these two to each condition.
    r"^/status/conditions/\d+/(error|transitioning)$",
    r"^/entries/.*/digest$",
    r"^/(appReadme|readme)$",
    // Of an operation's pod, the sandbox has the containers' names, images and states.
    r"/spec/(volumes|tolerations|securityContext|nodeSelector|nodeName|schedulerName|serviceAccount|automount|pr)",
    r"/spec/(initC|c)ontainers/\d+/(command|env|volumeMounts|workingDir|securityContext|stdin|tty)",
    r"/status/(hostIP|podIP|startTime|.*/(lastTransitionTime|started|terminated/startedAt)$)",
];

/// What differs between two runs, and what stands for it.
const VARIABLE: [(&str, &str); 10] = [
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z|\w{3} \w{3} +\d+ [\d:]{8} \d{4}", "TIME"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{40}\b", "ID"),
    (r"helm-operation-[a-z0-9]{5}", "OPERATION"),
    (r"(127\.0\.0\.1|192\.0\.2\.1|\b(rancher|charts|registry|down)\.example\.com)(:\d+)?", "HOST"),
    // Rancher adds jitter to a back-off of minutes.
    (r"after \d+m\d+s", "after MINUTES"),
    (r"management-state/[\w/-]+", "CHECKOUT"),
    // What git prints before its verdict depends on its version and on the server.
    (r"(Cloning into|remote:|warning: Could not find remote branch) .*\n", ""),
    // The test's chart is not the one that was recorded, and does not wait as long.
    (r"execution error at \([^)]*\)", "execution error at (TEMPLATE)"),
    (r"--timeout=\w+", "--timeout=DURATION"),
    (r"REVISION: \d+", "REVISION: N"),
];

/// Fields that must be present, with any value.
const OPAQUE: [&str; 2] = ["/metadata/resourceVersion", "/status/token"];

static IS_UNMODELLED: LazyLock<Regex> = LazyLock::new(|| Regex::new(&UNMODELLED.join("|")).unwrap());
static REPLACEMENTS: LazyLock<[(Regex, &str); 10]> =
    LazyLock::new(|| VARIABLE.map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement)));

/// One line for each difference, leaving out the fields whose pointers start with one of `except`.
pub fn differences(recorded: &Reply, played: &Reply, except: &[&str]) -> Vec<String> {
    let [recorded_fields, played_fields] = [recorded, played].map(|reply| {
        let mut fields = BTreeMap::new();
        flatten(&reply.content(), String::new(), &mut fields);
        fields
            .retain(|pointer, _| !IS_UNMODELLED.is_match(pointer) && !except.iter().any(|it| pointer.starts_with(it)));
        fields.insert("the status".into(), reply.status.into());
        fields.insert("the content type".into(), reply.content_type.clone().into());
        for name in recorded.headers.keys() {
            fields.insert(format!("the header {name}"), reply.headers.get(name).cloned().into());
        }
        fields
    });
    let pointers: BTreeSet<_> = recorded_fields.keys().chain(played_fields.keys()).collect();
    let difference = |pointer: &String| {
        let [real, played] = [&recorded_fields, &played_fields].map(|it| it.get(pointer).unwrap_or(&Value::Null));
        (real != played).then(|| format!("{pointer} is {played}, and was {real}"))
    };
    pointers.into_iter().filter_map(difference).collect()
}

fn flatten(value: &Value, pointer: String, fields: &mut BTreeMap<String, Value>) {
    let leaf = match value {
        Value::Object(members) => {
            return members.iter().for_each(|(key, member)| flatten(member, format!("{pointer}/{key}"), fields));
        }
        Value::Array(items) => {
            return items.iter().enumerate().for_each(|(at, item)| flatten(item, format!("{pointer}/{at}"), fields));
        }
        _ if OPAQUE.iter().any(|field| pointer.ends_with(field)) => "PRESENT".into(),
        Value::String(text) => {
            let replace = |text: String, (pattern, by): &(Regex, &str)| pattern.replace_all(&text, *by).into_owned();
            REPLACEMENTS.iter().fold(text.clone(), replace).into()
        }
        scalar => scalar.clone(),
    };
    fields.insert(pointer, leaf);
}
