//! YAML as Helm reads it, which is YAML 1.1 by way of JSON.

mod blank;
mod edit;
mod error;
mod read;
mod scalar;
mod write;

pub use blank::refuse_blank_values;
pub use edit::rewrite;
pub use error::{Problem, YamlError};
pub use read::{Limits, MAX_VALUES_BYTES, RepeatedKeys, parse, parse_for_sending, parse_object, parse_within};
pub use write::to_text;
