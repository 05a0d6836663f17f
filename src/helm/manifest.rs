//! The objects that a manifest declares: a release's, a chart's `crds/` folder, or a user's own YAML.

use serde_json::{Map, Value};

use super::yaml::{self, Limits, RepeatedKeys, YamlError};
use crate::object::{Declared, ObjectRef};

/// For a release record, and so for the manifest in it. One is at most 1 MiB packed, and about ten times that unpacked.
pub const RELEASE_LIMITS: Limits = Limits { bytes: 32 << 20, depth: 200 };

/// Never quotes the text, which may be secret. Documents and lines count from 1, in the whole manifest.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum ManifestError {
    #[error("it is larger than the limit of {} KiB", .0 / 1024)]
    TooLarge(usize),
    #[error("document {document}, {error}")]
    Yaml { document: usize, error: YamlError },
    #[error("document {document}, line {line}: the object has no `{field}`, or it is not a string")]
    Incomplete { document: usize, line: usize, field: &'static str },
}

/// Every object in `manifest`, with the items of a `List` in its place. Empty documents are skipped.
pub fn read(manifest: &str, limits: Limits) -> Result<Vec<Declared>, ManifestError> {
    read_with(manifest, limits, |declared| declared)
}

/// The names of every object in a release's manifest, or `None` if any part of it cannot be read.
pub fn objects(manifest: &str) -> Option<Vec<ObjectRef>> {
    read_with(manifest, RELEASE_LIMITS, |declared| declared.reference).ok()
}

/// The objects of a release's manifest, apart from those in documents that cannot be read.
pub fn readable(manifest: &str) -> Vec<Declared> {
    documents(manifest).flat_map(|text| read(text, RELEASE_LIMITS).unwrap_or_default()).collect()
}

/// Passes each object through `keep` as it is read, so that only one document is held whole.
pub fn read_with<Kept>(
    manifest: &str,
    limits: Limits,
    mut keep: impl FnMut(Declared) -> Kept,
) -> Result<Vec<Kept>, ManifestError> {
    let mut kept = Vec::new();
    visit(manifest, limits, RepeatedKeys::LastWins, |declared, _| {
        kept.push(keep(declared));
        Ok(())
    })?;
    Ok(kept)
}

/// Where a document starts in its manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub document: usize,
    pub line: usize,
}

/// Passes each object to `take` as it is read, until that fails.
pub fn visit<E: From<ManifestError>>(
    manifest: &str,
    limits: Limits,
    repeated: RepeatedKeys,
    mut take: impl FnMut(Declared, Place) -> Result<(), E>,
) -> Result<(), E> {
    if manifest.len() > limits.bytes {
        return Err(ManifestError::TooLarge(limits.bytes).into());
    }
    let manifest = manifest.strip_prefix('\u{feff}').unwrap_or(manifest);
    let mut line = 1;
    let mut document = 0;
    for (position, text) in documents(manifest).enumerate() {
        let bodies = parse_document(text, limits, repeated).map_err(|error| ManifestError::Yaml {
            document: document + 1,
            error: YamlError { line: line + error.line - 1, ..error },
        })?;
        // Comments above the first `---` are not a document.
        document += usize::from(position > 0 || !bodies.is_empty() || manifest.starts_with("---"));
        for body in bodies {
            let mut found = Vec::new();
            collect(Value::Object(body), &mut found).map_err(|field| ManifestError::Incomplete {
                document,
                line,
                field,
            })?;
            found.into_iter().try_for_each(|declared| take(declared, Place { document, line }))?;
        }
        line += text.matches('\n').count();
    }
    Ok(())
}

/// One object in YAML, none, or any number in JSON, which needs no `---` between them.
fn parse_document(text: &str, limits: Limits, repeated: RepeatedKeys) -> Result<Vec<Map<String, Value>>, YamlError> {
    let as_json = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<_>, _>>();
    let mut bodies = as_json.or_else(|_| yaml::parse_object(text, limits, repeated).map(|body| vec![body]))?;
    bodies.retain(|body| !body.is_empty());
    Ok(bodies)
}

/// A release's manifest with each object changed, or with `None` taken out. Documents without a change keep their text.
pub fn rewrite(manifest: &str, mut change: impl FnMut(Declared) -> Option<Declared>) -> String {
    let mut rewritten = String::new();
    for text in documents(manifest) {
        let objects = read(text, RELEASE_LIMITS).unwrap_or_default();
        let changed: Vec<_> = objects.iter().cloned().filter_map(&mut change).collect();
        if changed == objects {
            rewritten.extend(["---", if text.starts_with(['\r', '\n', ' ']) { "" } else { "\n" }, text]);
            continue;
        }
        for Declared { reference, body } in changed {
            // Helm's reader takes a stream that starts with a brace for JSON throughout, so a comment goes first.
            rewritten += &format!("---\n# {reference}\n{body}\n");
        }
    }
    rewritten
}

/// The documents that have an object which `is_first` accepts, and then the others. Each keeps its text.
pub fn split(manifest: &str, is_first: impl Fn(&Declared) -> bool) -> Result<(String, String), ManifestError> {
    let (mut first, mut second) = (String::new(), String::new());
    for text in documents(manifest) {
        let part = if read(text, RELEASE_LIMITS)?.iter().any(&is_first) { &mut first } else { &mut second };
        part.extend(["---", if text.starts_with(['\r', '\n', ' ']) { "" } else { "\n" }, text]);
    }
    Ok((first, second))
}

/// The texts between `---` lines. Each keeps its last line break, which is part of a block of text that ends there.
fn documents(manifest: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(manifest.strip_prefix("---").unwrap_or(manifest));
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(line_break) = text.find("\n---") else { return Some(text) };
        let (document, following) = text.split_at(line_break + 1);
        rest = following.strip_prefix("---");
        Some(document)
    })
}

/// Fails with the name of a field that is missing.
fn collect(mut body: Value, found: &mut Vec<Declared>) -> Result<(), &'static str> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let kind = text(&body["kind"]).ok_or("kind")?;
    if let Some(item_kind) = kind.strip_suffix("List") {
        let api_version = body["apiVersion"].clone();
        // The items of a list of one kind need not say what they are.
        let labelled = |mut item: Value| {
            if let Some(members) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                members.entry("kind").or_insert_with(|| item_kind.into());
                members.entry("apiVersion").or_insert_with(|| api_version.clone());
            }
            item
        };
        match body.get_mut("items") {
            Some(Value::Array(items)) => return items.drain(..).try_for_each(|item| collect(labelled(item), found)),
            Some(Value::Null) => return Ok(()),
            _ => {}
        }
    }
    let reference = ObjectRef {
        api_version: text(&body["apiVersion"]).ok_or("apiVersion")?,
        kind,
        name: text(&body["metadata"]["name"]).ok_or("metadata.name")?,
        namespace: text(&body["metadata"]["namespace"]).unwrap_or_default(),
    };
    found.push(Declared { reference, body });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";

    #[test]
    fn rewrites_only_the_documents_that_change() {
        let old = |kind| format!("apiVersion: old/v1\nkind: {kind}\nmetadata: {{name: a}}\n");
        let manifest = format!("---\n{}---\n# kept\n{POD}---\n{}", old("Moved"), old("Gone"));
        let rewritten = rewrite(&manifest, |mut object| {
            if object.reference.kind == "Moved" {
                object.body["apiVersion"] = "new/v1".into();
            }
            Some(object).filter(|object| object.reference.kind != "Gone")
        });
        let versions: Vec<_> = objects(&rewritten).unwrap().into_iter().map(|object| object.api_version).collect();
        assert_eq!(versions, ["new/v1", "v1"]);
        assert!(rewritten.ends_with(&format!("---\n# kept\n{POD}")), "{rewritten}");
    }

    #[test]
    fn lists_objects_through_lists_and_empty_documents() {
        let manifest = "---\n# none\n---\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n";
        let pod = ObjectRef { api_version: "v1".into(), kind: "Pod".into(), name: "a".into(), ..Default::default() };
        assert_eq!(objects(manifest), Some(vec![pod]));
        assert_eq!(objects("kind: List\nitems:\n"), Some(vec![]));
        assert_eq!(objects("kind: Pod\n"), None);
    }

    #[test]
    fn keeps_bodies_however_the_file_was_saved() {
        let clean = format!("---\n{POD}---\n{POD}data:\n  text: |\n    one\n    two\n---\n");
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let found = read(&clean, RELEASE_LIMITS).unwrap();
        assert_eq!(found[1].body["data"]["text"], "one\ntwo\n");
        assert_eq!(read(&saved, RELEASE_LIMITS).unwrap(), found);
    }

    #[test]
    fn reads_streams_of_json_and_keeps_large_integers() {
        let json = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"a\"}, \"id\": 9007199254740993}";
        let found = read(&format!("{json}\n{json}\n---\n{POD}id: 9007199254740993\n"), RELEASE_LIMITS).unwrap();
        assert_eq!(found, vec![found[2].clone(); 3]);
        assert_eq!(found[2].body["id"], 9_007_199_254_740_993_i64);
    }

    #[test]
    fn errors_give_the_document_and_the_line_in_the_whole_text() {
        let error = |text: String| read(&text, RELEASE_LIMITS).unwrap_err().to_string();
        assert!(error(format!("# top\n---\n{POD}---\na:\n\tb: 1\n")).starts_with("document 2, line 8, column 1:"));
        assert_eq!(
            error(format!("{POD}---\napiVersion: v1\nkind: Pod\n")),
            "document 2, line 4: the object has no `metadata.name`, or it is not a string"
        );
        assert_eq!(read(POD, Limits { bytes: 10, depth: 9 }), Err(ManifestError::TooLarge(10)));
    }
}
