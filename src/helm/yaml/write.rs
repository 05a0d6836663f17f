//! Writes values as block YAML that Helm reads back unchanged.

use serde_json::{Map, Value};

use super::scalar::{self, Plain};
use crate::helm::values::Values;

/// Longer keys must be introduced by `?`.
const MAX_SIMPLE_KEY: usize = 1000;

/// `values` as YAML, keys sorted.
pub fn to_text(values: &Values) -> String {
    if values.is_empty() { "{}\n".to_owned() } else { block(values.members(), 0) }
}

/// The lines of a map whose keys stand at `indent`.
pub(super) fn block(members: &Map<String, Value>, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let entry = |(key, value): (&String, &Value)| {
        let key = text(key);
        let key = if key.len() > MAX_SIMPLE_KEY { format!("? {key}\n{margin}") } else { key };
        format!("{margin}{key}:{}", after_indicator(value, indent + 2))
    };
    members.iter().map(entry).collect()
}

fn after_indicator(value: &Value, indent: usize) -> String {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(members) if !members.is_empty() => format!("\n{}", block(members, indent)),
        Value::Array(items) if !items.is_empty() => {
            let item = |item| format!("{margin}- {}", after_indicator(item, indent + 2).trim_start());
            format!("\n{}", items.iter().map(item).collect::<String>())
        }
        Value::String(lines) if fits_a_literal_block(lines) => {
            format!(" |\n{}", lines.lines().map(|line| format!("{margin}{line}\n")).collect::<String>())
        }
        _ => format!(" {}\n", inline(value)),
    }
}

fn fits_a_literal_block(lines: &str) -> bool {
    lines.starts_with(|c: char| c.is_ascii_graphic())
        && lines.strip_suffix('\n').is_some_and(|body| body.ends_with(|c: char| c.is_ascii_graphic()))
        && lines.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic())
}

/// A scalar or an empty collection on one line.
pub(super) fn inline(value: &Value) -> String {
    match value {
        Value::String(string) => text(string),
        other => other.to_string(),
    }
}

fn text(string: &str) -> String {
    let plain = string.starts_with(|c: char| c.is_ascii_alphanumeric() || "/(_".contains(c))
        && string.chars().all(|c| c.is_ascii_alphanumeric() || " ./()_-+=@".contains(c))
        && !string.ends_with(' ')
        && scalar::resolve(string) == Plain::Text;
    if plain {
        return string.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    format!("\"{}\"", string.chars().map(escape).collect::<String>())
}
