//! Provider-defined functions. The CLI calls them without configuring the provider, and only with known arguments.

use super::wire;

/// The type `string`, as the protocol spells it.
const STRING: &[u8] = br#""string""#;

/// A function from any number of texts to one text. The descriptions are Markdown.
pub struct TextFunction {
    pub summary: &'static str,
    pub description: &'static str,
    pub parameter: &'static str,
    pub parameter_description: &'static str,
    /// A null argument is `None`.
    pub call: fn(&[Option<String>]) -> Result<String, ArgumentError>,
}

pub struct ArgumentError {
    /// Counted from zero.
    pub index: usize,
    /// The CLI puts it inside a sentence of its own.
    pub text: String,
}

impl TextFunction {
    pub(super) fn signature(&self) -> wire::Function {
        wire::Function {
            variadic_parameter: Some(wire::Parameter {
                name: self.parameter.to_owned(),
                type_json: STRING.to_vec(),
                allow_null: true,
                description: self.parameter_description.to_owned(),
                markdown: true,
            }),
            result: Some(wire::FunctionResult { type_json: STRING.to_vec() }),
            summary: self.summary.to_owned(),
            description: self.description.to_owned(),
            markdown: true,
        }
    }

    /// `None` if the request does not fit the signature.
    pub(super) fn reply(&self, arguments: &[wire::Packed]) -> Option<wire::CallReply> {
        // OpenTofu sends no bytes for a null.
        let decoded = arguments.iter().map(|argument| match argument.msgpack.as_slice() {
            [] => Some(None),
            bytes => rmp_serde::from_slice(bytes).ok(),
        });
        Some(match (self.call)(&decoded.collect::<Option<Vec<_>>>()?) {
            Ok(text) => {
                wire::CallReply { result: Some(wire::Packed { msgpack: rmp_serde::to_vec(&text).ok()? }), error: None }
            }
            Err(ArgumentError { index, text }) => failure(text, i64::try_from(index).ok()),
        })
    }
}

pub(super) fn failure(text: String, argument: Option<i64>) -> wire::CallReply {
    wire::CallReply { result: None, error: Some(wire::FunctionError { text, argument }) }
}
