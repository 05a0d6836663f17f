//! How an install or an upgrade will change a release's objects, found by rendering the chart with the user's Helm.

mod api_versions;
mod diff;
mod effects;
mod template;

use std::time::Duration;

pub use diff::{Diff, Objects};
use serde_json::Value;
pub use template::Rendering;

use super::program::{HelmError, Program};
use super::values::{KeyPaths, Values};

/// What to preview.
pub struct PreviewRequest<'a> {
    pub rendering: Rendering<'a>,
    pub values: &'a Values,
    /// The paths in `values` that are secret.
    pub secret_paths: &'a KeyPaths,
    /// The manifest of the installed revision; empty for an install.
    pub installed: &'a str,
    /// The installed manifest may hold secrets that `secret_paths` does not lead to.
    pub installed_is_secret: bool,
    /// The templates read the clock.
    pub uses_time: bool,
}

/// Renders up to three times: with the values, again to find what is random, and with other secrets to find what is
/// made from them.
pub async fn preview(helm: &Program, request: PreviewRequest<'_>) -> Result<Diff, HelmError> {
    let namespace = request.rendering.namespace;
    let render = async |values| {
        let manifest = template::template(helm, &request.rendering, values).await?;
        Objects::read(&manifest, namespace).map_err(HelmError::Manifest)
    };
    let installed = Objects::read(request.installed, namespace).map_err(HelmError::Installed)?;
    let rendered = render(request.values).await?;
    let mut diff = Diff::between(&installed, &rendered);
    drop(installed);
    if diff.changes_fields() {
        if request.uses_time {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        diff.mark_unstable(&rendered, &render(request.values).await?);
    }
    let other_secrets = with_other_secrets(request.values, request.secret_paths);
    if diff.changes_fields() && other_secrets != *request.values {
        // If the chart refuses them, no field is known to be free of secrets.
        diff.hide_differences(&rendered, &render(&other_secrets).await.unwrap_or_default());
    }
    if request.installed_is_secret {
        diff.hide_installed_values();
    }
    Ok(diff)
}

fn with_other_secrets(values: &Values, secret_paths: &KeyPaths) -> Values {
    let mut other = values.clone();
    for path in secret_paths {
        values.get(path).into_iter().for_each(|secret| other.set(path, altered(secret)));
    }
    other
}

/// A value of the same shape that shares no letter or digit with `secret`, so that any part of it renders differently.
fn altered(secret: &Value) -> Value {
    let next = |letter: char| match letter {
        'z' => 'a',
        'Z' => 'A',
        '9' => '0',
        _ if letter.is_ascii_alphanumeric() => char::from(letter as u8 + 1),
        _ if letter.is_ascii() => letter,
        _ => 'x',
    };
    match secret {
        Value::String(text) => text.chars().map(next).collect::<String>().into(),
        Value::Number(number) => (number.as_f64().unwrap_or_default() + 1.0).into(),
        Value::Bool(flag) => (!flag).into(),
        Value::Array(items) => items.iter().map(altered).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), altered(value))).collect(),
        Value::Null => Value::Null,
    }
}
