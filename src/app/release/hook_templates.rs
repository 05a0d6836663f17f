//! Finds the templates of a chart that have a claim as a hook, by their text and without Helm.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::helm::archive::Archive;
use crate::helm::values::Values;
use crate::kube::guard::ON_SUCCESS;
use crate::object::CLAIM;

pub const HOOK: &str = "helm.sh/hook";

/// The templates of a chart and its subcharts that make claims.
#[derive(Default)]
pub struct ClaimTemplates {
    pub hooks: Vec<Template>,
    /// The paths of those that make a claim which is not a hook.
    pub plain: BTreeSet<String>,
}

/// A template that has a claim as a hook, by its own text or by values that it reads.
pub struct Template {
    /// As Helm writes it.
    pub path: String,
    /// The document that holds the claim.
    pub text: String,
}

/// How well the name of a claim fits a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// The template computes the whole name.
    Unknown,
    /// It computes a part of the name, and the rest is the same.
    Partial,
    Exact,
}

impl Template {
    pub fn fit(&self, claim: &str) -> Fit {
        let names = self.text.lines().filter_map(|line| line.trim_start().strip_prefix("name:"));
        names.map(|name| fit(name, claim)).max().unwrap_or(Fit::Unknown)
    }

    /// Whether the claim's name stands in the template in quotes, as a default does.
    pub fn quotes(&self, claim: &str) -> bool {
        self.text.contains(&format!("\"{claim}\""))
    }

    /// Whether Helm deletes the claim when the hooks have succeeded, whatever the values are.
    pub fn is_temporary(&self) -> bool {
        let is_conditional =
            |line: &str| line.contains("{{") && line.split([' ', '{', '-']).any(|it| it == "if" || it == "with");
        let metadata = || lines(&self.text).skip_while(|line| *line != "metadata:").take_while(|line| *line != "spec:");
        metadata().any(|line| line.contains(ON_SUCCESS)) && !metadata().any(is_conditional)
    }
}

fn fit(written: &str, claim: &str) -> Fit {
    let written = written.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
    match (written.split_once("{{"), written.rsplit_once("}}")) {
        (Some(("", _)), Some((_, ""))) => Fit::Unknown,
        (Some((start, _)), Some((_, end))) if claim.starts_with(start) && claim.ends_with(end) => Fit::Partial,
        _ if written == claim => Fit::Exact,
        _ => Fit::No,
    }
}

/// The keys that lead to each map of annotations in `values` which makes an object a hook of `event`.
fn hook_annotations<'a>(values: &'a Value, event: &str) -> Vec<Vec<&'a str>> {
    let mut found = Vec::new();
    for (key, value) in values.as_object().into_iter().flatten() {
        if key == HOOK && value.as_str().is_some_and(|events| events.contains(event)) {
            found.push(Vec::new());
        }
        found.extend(hook_annotations(value, event).into_iter().map(|keys| [vec![key.as_str()], keys].concat()));
    }
    found
}

impl ClaimTemplates {
    /// With the hooks of `event`, for the user's `values`.
    pub fn of(archive: &Archive, values: &Values, event: &str) -> Self {
        let mut found = Self::default();
        found.add(archive, &archive.name, &[&Value::Object(values.members().clone())], event);
        found
    }

    /// `given` are the values that this chart gets from the user and from the charts above it.
    fn add(&mut self, archive: &Archive, folder: &str, given: &[&Value], event: &str) {
        let defaults = Value::Object(archive.default_values().unwrap_or_default().members().clone());
        let layers = [given, &[&defaults]].concat();
        let from_values: Vec<_> = layers.iter().flat_map(|values| hook_annotations(values, event)).collect();
        let is_claim = |document: &&str| lines(document).any(|line| line.starts_with("kind:") && line.contains(CLAIM));
        let is_hook = |document: &str| {
            let reads = |keys: &Vec<&str>| keys.iter().all(|key| document.contains(&format!(".{key}")));
            lines(document).any(|line| line.contains(HOOK) && line.contains(event)) || from_values.iter().any(reads)
        };
        for (path, bytes) in archive.files.iter().filter(|(path, _)| !path.ends_with(".md")) {
            for document in String::from_utf8_lossy(bytes).split("\n---").filter(is_claim) {
                let path = format!("{folder}/{path}");
                if is_hook(document) {
                    self.hooks.push(Template { path, text: document.to_owned() });
                } else {
                    self.plain.insert(path);
                }
            }
        }
        for subchart in archive.all_subcharts() {
            let globals: Vec<_> = layers.iter().map(|values| serde_json::json!({"global": values["global"]})).collect();
            let given: Vec<_> = layers.iter().map(|values| &values[subchart.key]).chain(&globals).collect();
            self.add(subchart.archive, &format!("{folder}/charts/{}", subchart.key), &given, event);
        }
    }
}

/// Those that are not comments.
fn lines(document: &str) -> impl Iterator<Item = &str> {
    document.lines().map(str::trim_end).filter(|line| !line.trim_start().starts_with('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_fits_by_the_part_that_the_template_does_not_compute() {
        let fit = |metadata: &str| Template { path: String::new(), text: metadata.to_owned() }.fit("db-data");
        assert_eq!(fit("  name: \"db-data\" # the volume\r\n"), Fit::Exact);
        assert_eq!(fit("  name: db-cache"), Fit::No);
        assert_eq!(fit("  name: {{ .Release.Name }}-data"), Fit::Partial);
        assert_eq!(fit("  name: {{ .Release.Name }}-cache"), Fit::No);
        assert_eq!(fit("  name: {{ include \"claim\" . }}"), Fit::Unknown);
        assert_eq!(fit("metadata: {{ include \"metadata\" . }}"), Fit::Unknown);
    }

    #[test]
    fn a_claim_is_temporary_only_if_no_condition_decides_that() {
        let is_temporary = |annotation: &str| {
            let text = format!("{{{{ if .Values.on }}}}\nmetadata:\n  annotations:\n    {annotation}\nspec:\n");
            Template { path: String::new(), text }.is_temporary()
        };
        let policy = "helm.sh/hook-delete-policy: hook-succeeded";
        assert!(is_temporary(policy));
        assert!(!is_temporary(&["{{- if .Values.scratch }}", policy, "{{- end }}"].join("\n")));
        assert!(!is_temporary("helm.sh/hook-delete-policy: before-hook-creation"));
    }
}
