//! A repository's index, and choosing from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::chart::Chart;
use super::constraint::Requirement;
use super::version::Version;

/// The annotations that decide how a chart is installed. An index can be tens of megabytes, so no others are kept.
const KEPT: [&str; 7] =
    ["auto-install", "certified", "kube-version", "namespace", "rancher-version", "release-name", "requires-gvr"];

#[derive(Debug, Default, Deserialize)]
pub struct Index {
    #[serde(deserialize_with = "super::or_default", default)]
    entries: BTreeMap<String, Versions>,
}

/// Newest first.
#[derive(Debug)]
struct Versions(Vec<Chart>);

struct Slim(Chart);

impl<'de> Deserialize<'de> for Slim {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut chart = Chart::deserialize(from)?;
        let kept = |key: &String| key.strip_prefix("catalog.cattle.io/").is_some_and(|name| KEPT.contains(&name));
        chart.annotations.retain(|key, _| kept(key));
        Ok(Self(chart))
    }
}

impl<'de> Deserialize<'de> for Versions {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let entries: Vec<Option<Slim>> = super::or_default(from)?;
        let mut charts: Vec<Chart> = entries.into_iter().flatten().map(|slim| slim.0).collect();
        charts.sort_by_cached_key(|chart| std::cmp::Reverse(chart.version.parse::<Version>().ok()));
        charts.shrink_to_fit();
        Ok(Self(charts))
    }
}

impl Index {
    /// Every version of `chart`, newest first.
    pub fn versions(&self, chart: &str) -> &[Chart] {
        self.entries.get(chart).map_or(&[], |versions| &versions.0)
    }

    /// The version spelled exactly as `wanted`, or else all that it selects, newest first.
    pub fn candidates(&self, chart: &str, wanted: &Requirement) -> Vec<&Chart> {
        let versions = self.versions(chart);
        match versions.iter().find(|entry| entry.version == wanted.text()) {
            Some(identical) => vec![identical],
            None => versions.iter().filter(|entry| wanted.selects(&entry.version)).collect(),
        }
    }

    /// The best of the candidates.
    pub fn resolve(&self, chart: &str, wanted: &Requirement) -> Option<&Chart> {
        self.candidates(chart, wanted).first().copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }
}

/// Up to five of `names` that `typed` may be a slip for, likeliest first.
pub fn near_names<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let typed = typed.to_lowercase();
    let close = |name: &str| name.contains(&typed) || strsim::damerau_levenshtein(&typed, name) <= 1 + typed.len() / 6;
    let score = |name: &str| strsim::jaro_winkler(&typed, name) + if close(name) { 0.75 } else { 0.0 };
    let mut scored: Vec<_> = names.map(|name| (score(name), name)).filter(|(score, _)| *score > 0.75).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(5).map(|(_, name)| name.to_owned()).collect()
}
