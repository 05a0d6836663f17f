//! The function `merge_values`.

use crate::helm::layers::{self, LayerError};
use crate::plugin::{ArgumentError, TextFunction};

pub const FUNCTION: TextFunction = TextFunction {
    summary: "Merges layers of chart values, as Helm does.",
    description: "Merges texts of chart values as `helm -f a -f b` merges files, and returns YAML text for `values`, \
         `sensitive_values` or `values_wo`. Later texts win. Maps are merged at every depth. A list, or any other \
         value, replaces what was there. A `null` stays in the result, where it removes the chart's default. The result \
         has sorted keys and no comments, and is sensitive or ephemeral if any argument is.",
    parameter: "text",
    parameter_description: "Values as YAML or JSON, in one document of at most 1 MiB. An empty text or `null` adds \
         nothing. To pass a list of texts, write `...` after it.",
    call,
};

fn call(texts: &[Option<String>]) -> Result<String, ArgumentError> {
    layers::merge(texts.iter().map(|text| text.as_deref().unwrap_or_default())).map_err(
        |LayerError { index, problem }| ArgumentError { index, text: format!("argument {}, {problem}", index + 1) },
    )
}
