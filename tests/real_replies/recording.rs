//! Reading the recordings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Recording {
    pub request: Request,
    #[serde(flatten)]
    pub reply: Reply,
}

#[derive(Deserialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub body: Option<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub status: u16,
    pub content_type: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// JSON, or the events of a watch.
    #[serde(alias = "events")]
    pub body: Value,
    pub body_text: String,
}

impl Reply {
    /// The body as JSON if it is that, and else as a string.
    pub fn content(&self) -> Value {
        if !self.body.is_null() {
            return self.body.clone();
        }
        serde_json::from_str(&self.body_text).unwrap_or_else(|_| self.body_text.clone().into())
    }
}

/// The start of a name that is in the second folder, whose own name ends with `-more`.
pub const MORE: &str = "more/";

/// The folder, and the rest of the name.
fn locate(name: &str) -> (PathBuf, &str) {
    let first = std::env::var("RANCHER_RECORDINGS").expect("RANCHER_RECORDINGS names the folder of the recordings");
    match name.strip_prefix(MORE) {
        Some(rest) => (format!("{}-more", first.trim_end_matches('/')).into(), rest),
        None => (first.into(), name),
    }
}

pub fn load(name: &str) -> Recording {
    let (folder, stem) = locate(name);
    let bytes = std::fs::read(folder.join(format!("{stem}.json"))).unwrap_or_else(|error| panic!("{name}: {error}"));
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The names that start with `prefix`, sorted.
pub fn names(prefix: &str) -> Vec<String> {
    let (folder, start) = locate(prefix);
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = files.filter_map(|file| Some(format!("{prefix}{}", file.strip_prefix(start)?.strip_suffix(".json")?)));
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}
