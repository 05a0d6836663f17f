//! A chart's metadata, and what Rancher's `catalog.cattle.io/` annotations in it ask of a client.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::constraint::{Constraint, Requirement};
use super::or_default;
use super::version::Version;

pub type Annotations = BTreeMap<String, String>;

/// `Chart.yaml`, as an index and a release record hold it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub version: String,
    #[serde(deserialize_with = "text")]
    pub app_version: String,
    #[serde(deserialize_with = "text")]
    pub kube_version: String,
    #[serde(deserialize_with = "super::or_default")]
    pub deprecated: bool,
    #[serde(deserialize_with = "texts")]
    pub annotations: Annotations,
}

/// Helm reads an unquoted `1.16` or `true` in `Chart.yaml` as text, but Rancher can pass it on as it is.
fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Value::deserialize(from).map(as_text)
}

fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Annotations, D::Error> {
    let values: BTreeMap<String, Value> = or_default(from)?;
    Ok(values.into_iter().map(|(key, value)| (key, as_text(value))).collect())
}

/// A chart that must be installed first.
#[derive(Clone, Debug)]
pub struct CrdChart {
    pub chart: String,
    pub version: Requirement,
}

/// The versions that a chart's constraints are checked against. Either may be unknown or not SemVer.
#[derive(Clone, Debug, Default)]
pub struct Platform {
    pub kubernetes: String,
    pub rancher: String,
}

impl Chart {
    /// The non-empty annotation `catalog.cattle.io/NAME`.
    pub fn catalog_annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(&format!("catalog.cattle.io/{name}")).map(|text| text.trim()).filter(|t| !t.is_empty())
    }

    fn listed(&self, name: &str) -> impl Iterator<Item = &str> {
        self.catalog_annotation(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    fn fixed(&self, name: &str) -> Option<&str> {
        self.catalog_annotation(name).filter(|_| self.catalog_annotation("certified") == Some("rancher"))
    }

    /// The release name that a chart certified by Rancher insists on.
    pub fn fixed_name(&self) -> Option<&str> {
        self.fixed("release-name")
    }

    /// The namespace that a chart certified by Rancher insists on.
    pub fn fixed_namespace(&self) -> Option<&str> {
        self.fixed("namespace")
    }

    pub fn crd_charts(&self) -> Vec<CrdChart> {
        let crd_chart = |item: &str| {
            let (chart, version) = item.split_once('=').map_or((item, ""), |(chart, v)| (chart.trim(), v.trim()));
            let version = match version {
                "" | "latest" => Requirement::default(),
                "match" | "matching" => Requirement::exactly(&self.version),
                exact => Requirement::exactly(exact),
            };
            CrdChart { chart: chart.to_owned(), version }
        };
        self.listed("auto-install").map(crd_chart).filter(|crd_chart| crd_chart.chart != self.name).collect()
    }

    /// `requires-gvr` (`GROUP.kind/VERSION`) as API version and lower-case kind.
    pub fn required_kinds(&self) -> Vec<(String, String)> {
        let kind = |item: &str| {
            let (schema, version) = item.split_once('/')?;
            Some(match schema.rsplit_once('.') {
                Some((group, kind)) => (format!("{group}/{version}"), kind.to_owned()),
                None => (version.to_owned(), schema.to_owned()),
            })
        };
        self.listed("requires-gvr").filter_map(kind).collect()
    }

    /// Why this version does not fit `platform`. As in Rancher, what cannot be parsed passes.
    pub fn exclusion(&self, platform: &Platform) -> Option<String> {
        let rules = [
            ("Kubernetes", Some(self.kube_version.as_str()), &platform.kubernetes, "the cluster runs"),
            ("Kubernetes", self.catalog_annotation("kube-version"), &platform.kubernetes, "the cluster runs"),
            ("Rancher", self.catalog_annotation("rancher-version"), &platform.rancher, "the server runs"),
        ];
        rules.into_iter().find_map(|(product, rule, actual, whose)| {
            let (constraint, version): (Constraint, Version) = (rule?.parse().ok()?, actual.parse().ok()?);
            (!constraint.admits(&version)).then_some(format!("needs {product} {}, and {whose} {actual}", rule?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(annotations: &[(&str, &str)]) -> Chart {
        let annotations = annotations.iter().map(|(k, v)| (format!("catalog.cattle.io/{k}"), v.to_string())).collect();
        Chart { name: "main".into(), version: "1.0.0+up2".into(), annotations, ..Chart::default() }
    }

    #[test]
    fn reads_every_companion_form() {
        let found = chart(&[("auto-install", "a=match, b=1.29.000,c,d=latest,e=matching")]).crd_charts();
        let found: Vec<_> = found.iter().map(|crd_chart| (&*crd_chart.chart, crd_chart.version.text())).collect();
        assert_eq!(found, [("a", "1.0.0+up2"), ("b", "1.29.000"), ("c", ""), ("d", ""), ("e", "1.0.0+up2")]);
    }

    #[test]
    fn reads_unquoted_numbers_and_booleans_as_text() {
        let chart: Chart = serde_json::from_str(r#"{"appVersion": 1.16, "annotations": {"hidden": true}}"#).unwrap();
        assert_eq!((chart.app_version.as_str(), chart.annotations["hidden"].as_str()), ("1.16", "true"));
    }

    #[test]
    fn only_rancher_certified_charts_fix_names() {
        assert_eq!(chart(&[("certified", "rancher"), ("release-name", "x")]).fixed_name(), Some("x"));
        assert_eq!(chart(&[("certified", "partner"), ("release-name", "x")]).fixed_name(), None);
    }

    #[test]
    fn explains_an_exclusion() {
        let platform = Platform { kubernetes: "v1.30.4-eks-1".into(), rancher: "v2.9.3".into() };
        assert_eq!(chart(&[("kube-version", ">= 1.23.0-0 < 1.31.0-0")]).exclusion(&platform), None);
        let why = chart(&[("rancher-version", "< 2.6.0-0")]).exclusion(&platform);
        assert_eq!(why.unwrap(), "needs Rancher < 2.6.0-0, and the server runs v2.9.3");
    }
}
