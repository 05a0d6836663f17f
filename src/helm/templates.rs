//! What can be told about a chart's templates without rendering them.

use serde_json::Value;

use super::archive::Archive;
use super::coalesce::{Enabled, Nulls};
use super::values::Values;

/// The text inside each `{{ }}`, without comments.
fn actions(template: &str) -> impl Iterator<Item = &str> {
    let inside = template.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    inside.map(|action| action.trim_matches('-').trim()).filter(|action| !action.starts_with("/*"))
}

/// Whether any template of the chart or its subcharts uses a function or a field called `name`.
pub fn uses(archive: &Archive, name: &str) -> bool {
    let has_it = |action: &str| action.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == name);
    let mut templates = archive.files.iter().filter(|(path, _)| path.starts_with("templates/"));
    templates.any(|(_, content)| actions(&String::from_utf8_lossy(content)).any(has_it))
        || archive.subcharts.iter().any(|subchart| uses(subchart, name))
}

/// Those of the CRDs `names` that the chart surely does not render with these values.
pub fn missing_crds(chart: &Enabled, given: &Values, mut names: Vec<String>) -> Vec<String> {
    let values = Value::Object(chart.coalesce(given.members().clone(), Nulls::RemoveDefaults));
    let values_text = values.to_string();
    // The group is often a variable, but hardly ever the plural.
    names.retain(|name| {
        let plural = name.split('.').next().unwrap_or(name);
        !values_text.contains(name.as_str()) && !may_define(chart, &values, plural)
    });
    names
}

fn may_define(chart: &Enabled, values: &Value, plural: &str) -> bool {
    const KIND: &str = "CustomResourceDefinition";
    let reads_files = uses(chart.archive, "Files");
    let may_hold_it = |path: &str, content: &[u8]| {
        let is_template = path.starts_with("templates/");
        let Ok(text) = str::from_utf8(content) else { return reads_files && !path.ends_with(".png") };
        let has_computed_name = || text.lines().any(|line| line.contains("plural:") && line.contains("{{"));
        (is_template || reads_files)
            && text.contains(KIND)
            && (text.contains(plural) || has_computed_name())
            && !(is_template && is_switched_off(text, values))
    };
    chart.archive.files.iter().any(|(path, content)| may_hold_it(path, content))
        || chart.subcharts.iter().any(|subchart| may_define(subchart, &values[subchart.key], plural))
}

/// Whether the whole template is inside one `if` on values, or on an `or` of values, that are all false.
fn is_switched_off(template: &str, values: &Value) -> bool {
    let is_blank =
        |text: &str| text.lines().map(str::trim).all(|line| ["", "---"].contains(&line) || line.starts_with('#'));
    let before = template.split("{{").next().unwrap_or_default();
    let after = template.rsplit("}}").next().unwrap_or_default();
    let is_false = |operand: &str| {
        let path = operand.strip_prefix(".Values.");
        path.is_some_and(|path| path.split('.').fold(values, |value, key| &value[key]) == false)
    };
    let mut actions = actions(template);
    let Some(condition) = actions.next().and_then(|first| first.strip_prefix("if ")) else { return false };
    if !is_blank(before) || !is_blank(after) || !condition.trim_start_matches("or ").split_whitespace().all(is_false) {
        return false;
    }
    let mut depth = 1;
    for action in actions {
        match action.split_whitespace().next() {
            _ if depth == 0 => return false,
            Some("else") if depth == 1 => return false,
            Some("if" | "with" | "range" | "define" | "block") => depth += 1,
            Some("end") => depth -= 1,
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::archive::tests::chart;
    use crate::helm::yaml::parse;

    const CRD: &str = "kind: CustomResourceDefinition\nmetadata:\n  name: cogs.{{ .Values.group }}\n";

    fn is_missing(files: &[(&str, &str)], given: &str) -> bool {
        let (archive, given) = (chart(files), parse(given).unwrap());
        !missing_crds(&Enabled::of(&archive, &given).unwrap(), &given, vec!["cogs.a.io".to_owned()]).is_empty()
    }

    #[test]
    fn a_crd_is_missing_if_no_template_can_hold_it() {
        assert!(!is_missing(&[("templates/crd.yaml", CRD)], ""));
        assert!(is_missing(&[("crds/crd.yaml", CRD), ("templates/role.yaml", "resources: [cogs]")], ""));
        assert!(!is_missing(&[("files/crd.yaml", CRD), ("templates/all.yaml", "{{ .Files.Get $path }}")], ""));
    }

    #[test]
    fn a_crd_is_missing_if_values_switch_its_whole_template_off() {
        let guarded =
            format!("{{{{- if or .Values.a .Values.b.c }}}}\n{CRD}{{{{ with .X }}}}{{{{ end }}}}{{{{- end }}}}\n");
        assert!(is_missing(&[("templates/crd.yaml", &guarded)], "{a: false, b: {c: false}}"));
        assert!(!is_missing(&[("templates/crd.yaml", &guarded)], "{a: false, b: {c: true}}"));
        let otherwise = format!("{{{{ if .Values.a }}}}{{{{ else }}}}{CRD}{{{{ end }}}}");
        assert!(!is_missing(&[("templates/crd.yaml", &otherwise)], "a: false"));
    }
}
