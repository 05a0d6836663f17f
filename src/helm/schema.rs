//! Judging values by the `values.schema.json` of a chart and of its subcharts, as Helm does.

use std::collections::BTreeSet;
use std::fmt;

use boon::{Compiler, Draft, ErrorKind, InstanceToken, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::coalesce::{Enabled, Nulls};
use super::values::{KeyPath, Values};

pub const FILE: &str = "values.schema.json";
const ADDRESS: &str = "file:///values.schema.json";

/// The Helm that Rancher runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HelmMajor {
    Three,
    Four,
}

impl HelmMajor {
    /// For a schema that names none.
    fn draft(self) -> Draft {
        match self {
            Self::Three => Draft::V7,
            Self::Four => Draft::V2020_12,
        }
    }

    /// The rules that its releases have had, the likeliest first.
    fn null_rules(self) -> [Nulls; 2] {
        match self {
            Self::Three => [Nulls::RemoveDefaults, Nulls::RemoveAnyKey],
            Self::Four => [Nulls::DroppedFromDefaults, Nulls::RemoveAnyKey],
        }
    }
}

/// Never quotes a value, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub path: KeyPath,
    pub problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.0.is_empty() {
            true => write!(out, "at the top level: {}", self.problem),
            false => write!(out, "{}: {}", self.path, self.problem),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct SchemaVerdict {
    pub violations: BTreeSet<Violation>,
    /// Why some schema could not be used.
    pub unusable: Option<String>,
}

impl SchemaVerdict {
    fn add(&mut self, path: KeyPath, problem: impl Into<String>) {
        self.violations.insert(Violation { path, problem: problem.into() });
    }
}

/// Values are refused only if every release of `helm` would refuse them.
pub fn check(chart: &Enabled, given: &Values, helm: HelmMajor) -> SchemaVerdict {
    let classify = |nulls| {
        let mut verdict = SchemaVerdict::default();
        let values = Value::Object(chart.coalesce(given.members().clone(), nulls));
        check_chart(chart, &values, &KeyPath::default(), helm, &mut verdict);
        verdict
    };
    let [likely, other] = helm.null_rules();
    let mut verdict = classify(likely);
    if !verdict.violations.is_empty() && classify(other).violations.is_empty() {
        verdict.violations.clear();
    }
    verdict
}

fn check_chart(chart: &Enabled, values: &Value, path: &KeyPath, helm: HelmMajor, verdict: &mut SchemaVerdict) {
    if let Some(schema) = chart.archive.files.get(FILE).filter(|schema| !schema.is_empty()) {
        let mut schemas = Schemas::new();
        match compile(schema, helm, &mut schemas) {
            Ok(index) => schemas.validate(values, index).err().iter().for_each(|error| collect(error, path, verdict)),
            Err(why) => verdict.unusable = Some(format!("the {FILE} of the chart {} {why}", chart.archive.name)),
        }
    }
    for subchart in &chart.subcharts {
        let path = path.child(subchart.key);
        match &values[subchart.key] {
            inner @ Value::Object(_) => check_chart(subchart, inner, &path, helm, verdict),
            Value::Null => {}
            _ => verdict.add(path, "a subchart needs a map"),
        }
    }
}

fn compile(schema: &[u8], helm: HelmMajor, schemas: &mut Schemas) -> Result<boon::SchemaIndex, String> {
    let schema = serde_json::from_slice(schema).map_err(|error| format!("is not JSON ({error})"))?;
    let mut compiler = Compiler::new();
    // A loader without schemes reads neither files nor the network.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.set_default_draft(helm.draft());
    let explain = |error| match error {
        boon::CompileError::LoadUrlError { url, .. } => format!("refers to {url}, which the provider does not fetch"),
        other => format!("cannot be used ({other})"),
    };
    compiler.add_resource(ADDRESS, schema).map_err(explain)?;
    compiler.compile(ADDRESS, schemas).map_err(explain)
}

fn collect(error: &ValidationError, chart_path: &KeyPath, verdict: &mut SchemaVerdict) {
    let is_choice = matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_) | ErrorKind::PropertyName { .. });
    if !error.causes.is_empty() && !is_choice {
        return error.causes.iter().for_each(|cause| collect(cause, chart_path, verdict));
    }
    let path = error.instance_location.tokens.iter().fold(chart_path.clone(), |path, token| match token {
        InstanceToken::Prop(key) => path.child(key),
        InstanceToken::Item(index) => path.child(&index.to_string()),
    });
    match &error.kind {
        ErrorKind::AdditionalProperties { got } => {
            got.iter().for_each(|key| verdict.add(path.child(key), "the schema does not allow this key"));
        }
        ErrorKind::Required { want } => {
            want.iter().for_each(|key| verdict.add(path.child(key), "the schema requires this key"));
        }
        kind => verdict.add(path, describe(kind)),
    }
}

fn describe(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::Type { got, want } => {
            let wanted: Vec<_> = want.iter().map(|kind| kind.to_string()).collect();
            format!("must be of type {}, not {got}", wanted.join(" or "))
        }
        ErrorKind::Format { want, .. } => format!("is not a valid {want}"),
        ErrorKind::Pattern { want, .. } => format!("must match the pattern {want}"),
        ErrorKind::Minimum { want, .. } => format!("must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("must be greater than {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("must be less than {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("must be a multiple of {want}"),
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => "has none of the forms that the schema allows".to_owned(),
        ErrorKind::FalseSchema | ErrorKind::Not => "the schema does not allow this".to_owned(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::archive::Archive;
    use crate::helm::archive::tests::chart;
    use crate::helm::yaml::parse;

    fn verdict(archive: &Archive, given: &str, helm: HelmMajor) -> SchemaVerdict {
        let given = parse(given).unwrap();
        check(&Enabled::of(archive, &given).unwrap(), &given, helm)
    }

    fn violations(archive: &Archive, given: &str) -> Vec<String> {
        verdict(archive, given, HelmMajor::Four).violations.iter().map(Violation::to_string).collect()
    }

    #[test]
    fn judges_the_values_together_with_the_defaults_and_quotes_none() {
        let schema = r#"{"additionalProperties": false, "required": ["size"], "properties": {
            "size": {"type": "integer", "minimum": 1}, "key": {"pattern": "^a"}}}"#;
        let archive = chart(&[("values.yaml", "size: 1"), (FILE, schema)]);
        assert_eq!(violations(&archive, ""), [""; 0]);
        assert_eq!(violations(&archive, "size: 2.0"), [""; 0]);
        assert_eq!(violations(&archive, "size: null"), ["size: the schema requires this key"]);
        assert_eq!(
            violations(&archive, "{size: many, key: hunter2, sise: 1}"),
            [
                "key: must match the pattern ^a",
                "sise: the schema does not allow this key",
                "size: must be of type integer, not string"
            ]
        );
    }

    #[test]
    fn a_subchart_counts_under_its_alias_while_it_is_on() {
        let archive = chart(&[
            ("Chart.yaml", "{name: top, dependencies: [{name: db, alias: store, condition: store.use}]}"),
            ("charts/db/Chart.yaml", "name: db"),
            ("charts/db/values.schema.json", r#"{"properties": {"size": {"maximum": 3}}}"#),
        ]);
        assert_eq!(violations(&archive, "store: {size: 4}"), ["store.size: must be at most 3"]);
        assert_eq!(violations(&archive, "store: {size: 4, use: false}"), [""; 0]);
    }

    #[test]
    fn a_schema_that_names_no_draft_is_read_as_that_helm_reads_it() {
        let archive = chart(&[(FILE, r#"{"properties": {"mail": {"format": "email"}}}"#)]);
        assert_eq!(verdict(&archive, "mail: nobody", HelmMajor::Three).violations.len(), 1);
        assert_eq!(verdict(&archive, "mail: nobody", HelmMajor::Four), SchemaVerdict::default());
    }

    #[test]
    fn nothing_outside_the_schema_is_loaded() {
        let outside = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&outside, "false").unwrap();
        let address = url::Url::from_file_path(outside.path()).unwrap();
        let verdict = verdict(&chart(&[(FILE, &format!(r#"{{"$ref": "{address}"}}"#))]), "", HelmMajor::Four);
        assert!(verdict.violations.is_empty());
        assert!(verdict.unusable.unwrap().ends_with("which the provider does not fetch"));
    }
}
