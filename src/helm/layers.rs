//! Merging texts of values, as Helm merges the files of `-f a -f b`.

use super::values::Values;
use super::yaml::{self, MAX_VALUES_BYTES, YamlError};

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Problem {
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error("with this text, the merged values are over 1 MiB, the most that Rancher can pass to Helm")]
    TooLarge,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LayerError {
    /// Of the text, counted from zero.
    pub index: usize,
    pub problem: Problem,
}

/// The merged values as YAML. A null stays in the result, so that it still removes the chart's default.
pub fn merge<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<String, LayerError> {
    let mut merged = Values::default();
    for (index, text) in texts.into_iter().enumerate() {
        let layer = yaml::parse(text).map_err(|error| LayerError { index, problem: error.into() })?;
        merged = merged.merged(&layer);
        if merged.size() > MAX_VALUES_BYTES {
            return Err(LayerError { index, problem: Problem::TooLarge });
        }
    }
    Ok(yaml::to_text(&merged))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_the_place_and_quotes_nothing() {
        for broken in ["b: \"hush", "b: *hush", "b: hush: x", "b: [hush", "b: !!int hush", "b: \"\\qhush\"", "b: @hush"]
        {
            let LayerError { index, problem } = merge(["a: 1", &format!("a: 2\n{broken}")]).unwrap_err();
            let message = problem.to_string();
            assert!(index == 1 && message.starts_with("line 2,") && !message.contains("hush"), "{broken}: {message}");
        }
    }

    #[test]
    fn the_limit_is_on_the_result() {
        let half = |key: &str| format!("{key}: {}", "x".repeat(MAX_VALUES_BYTES / 2));
        assert!(merge([half("a").as_str(), &half("a")]).is_ok());
        assert_eq!(merge([half("a").as_str(), &half("b")]), Err(LayerError { index: 1, problem: Problem::TooLarge }));
    }
}
