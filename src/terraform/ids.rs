//! Resource ids, spelled as rancher2 spells them, and the names inside them.

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum IdError {
    #[error("{given:?} is not an id of the form {form}")]
    Form { given: String, form: &'static str },
    #[error("{given:?} has capitals, which Kubernetes refuses; write {:?}", given.to_lowercase())]
    Capitals { given: String },
    #[error("{given:?} has {} characters, and the limit is {limit}", given.len())]
    TooLong { given: String, limit: usize },
    #[error("{given:?} must be lower-case letters, digits{others}, and start and end with a letter or digit")]
    Characters { given: String, others: &'static str },
}

/// The rules for one kind of name.
#[derive(Clone, Copy)]
pub struct NameRule {
    limit: usize,
    dots: bool,
}

/// Helm's limit.
pub const RELEASE: NameRule = NameRule { limit: 53, dots: true };
pub const NAMESPACE: NameRule = NameRule { limit: 63, dots: false };
/// For a name that is also put into a label.
pub const LABEL_VALUE: NameRule = NameRule { limit: 63, dots: true };
/// Rancher makes a namespace of the same name.
pub const CLUSTER: NameRule = NAMESPACE;
pub const OBJECT: NameRule = NameRule { limit: 253, dots: true };

impl NameRule {
    pub fn check(self, name: &str) -> Result<(), IdError> {
        let given = name.to_owned();
        let label = |label: &str| {
            let inner = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            !label.is_empty() && label.bytes().all(inner) && !label.starts_with('-') && !label.ends_with('-')
        };
        if !(if self.dots { name.split('.').all(label) } else { label(name) }) {
            Err(IdError::Characters { given, others: if self.dots { ", `-` and `.`" } else { " and `-`" } })
        } else if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            Err(IdError::Capitals { given })
        } else if name.len() > self.limit {
            Err(IdError::TooLong { given, limit: self.limit })
        } else {
            Ok(())
        }
    }
}

/// Kubernetes' rule for a label's value, and for the part of a key after its prefix.
pub const LABEL_RULE: &str = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

pub fn is_label_value(text: &str) -> bool {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    text.len() <= LABEL_VALUE.limit && text.chars().all(is_allowed) && text.trim_matches(['-', '_', '.']) == text
}

/// The keys of annotations follow the same rule.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| OBJECT.check(prefix).is_ok()) && !name.is_empty() && is_label_value(name)
}

pub fn malformed(given: &str, form: &'static str) -> IdError {
    IdError::Form { given: given.to_owned(), form }
}

/// `NAMESPACE/NAME`.
pub fn namespaced(id: &str, rule: NameRule) -> Result<(String, String), IdError> {
    let (namespace, name) = id.split_once('/').ok_or_else(|| malformed(id, "NAMESPACE/NAME"))?;
    NAMESPACE.check(namespace).and(rule.check(name)).map(|()| (namespace.to_owned(), name.to_owned()))
}

/// `CLUSTER.NAME`, as cluster and name.
pub fn catalog(id: &str) -> Result<(String, String), IdError> {
    let parts = id.split_once('.').filter(|(cluster, _)| !cluster.is_empty());
    let (cluster, name) = parts.ok_or_else(|| malformed(id, "CLUSTER.NAME"))?;
    OBJECT.check(name).map(|()| (cluster.to_owned(), name.to_owned()))
}

/// `WORKSPACE/NAME`, as workspace and name.
pub fn fleet(id: &str) -> Result<(String, String), IdError> {
    if id.contains('/') { namespaced(id, LABEL_VALUE) } else { Err(malformed(id, "WORKSPACE/NAME")) }
}

/// `CLUSTER:PROJECT`, `CLUSTER/PROJECT` or `PROJECT`, as the cluster if given and the project.
pub fn project(id: &str) -> Result<(Option<&str>, &str), IdError> {
    let (cluster, project) =
        id.split_once([':', '/']).map_or((None, id), |(cluster, project)| (Some(cluster), project));
    let sound = cluster.is_none_or(|cluster| OBJECT.check(cluster).is_ok()) && OBJECT.check(project).is_ok();
    if sound { Ok((cluster, project)) } else { Err(malformed(id, "CLUSTER:PROJECT or PROJECT, such as p-abcde")) }
}
