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

#[derive(Default, Deserialize)]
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

fn folder() -> PathBuf {
    std::env::var_os("RANCHER_RECORDINGS").expect("RANCHER_RECORDINGS names the folder of the recordings").into()
}

pub fn load(name: &str) -> Recording {
    let bytes = std::fs::read(folder().join(format!("{name}.json"))).unwrap_or_else(|error| panic!("{name}: {error}"));
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The names that start with `prefix`, sorted.
pub fn names(prefix: &str) -> Vec<String> {
    let files = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = files.filter_map(|file| file.strip_suffix(".json").map(String::from));
    let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
    names.sort();
    names
}
