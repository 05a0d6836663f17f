//! Building diagnostics and putting them on the wire.

use tf_provider::{AttributePath, AttributePathStep, Diagnostic, Diagnostics};

use super::wire::{self, path_step::Selector};
use crate::redact::scrub;

/// Adds diagnostics. tf-provider's own helpers append a backtrace when `RUST_BACKTRACE` is set.
///
/// `attribute` is a dotted path such as `timeouts.create`, or empty for the whole block.
pub trait Report {
    fn fail(&mut self, attribute: &str, summary: &str, detail: impl ToString);
    fn warn(&mut self, attribute: &str, summary: &str, detail: impl ToString);
}

fn diagnostic(attribute: &str, summary: &str, detail: String) -> Diagnostic {
    let names = attribute.split('.').filter(|name| !name.is_empty());
    let steps = names.map(|name| AttributePathStep::Attribute(name.to_owned().into())).collect();
    Diagnostic { summary: summary.to_owned().into(), detail: detail.into(), attribute: AttributePath { steps } }
}

impl Report for Diagnostics {
    fn fail(&mut self, attribute: &str, summary: &str, detail: impl ToString) {
        self.add_error(diagnostic(attribute, summary, detail.to_string()));
    }

    fn warn(&mut self, attribute: &str, summary: &str, detail: impl ToString) {
        self.add_warning(diagnostic(attribute, summary, detail.to_string()));
    }
}

pub(super) fn path(path: AttributePath) -> wire::Path {
    let step = |step| match step {
        AttributePathStep::Attribute(name) => Selector::Attribute(name.into_owned()),
        AttributePathStep::Key(key) => Selector::Key(key.into_owned()),
        AttributePathStep::Index(index) => Selector::Index(index),
    };
    wire::Path { steps: path.steps.into_iter().map(|each| wire::PathStep { selector: Some(step(each)) }).collect() }
}

pub(super) fn encode(diagnostics: Diagnostics) -> Vec<wire::Diagnostic> {
    let errors = diagnostics.errors.into_iter().map(|each| (wire::Severity::Error, each));
    let warnings = diagnostics.warnings.into_iter().map(|each| (wire::Severity::Warning, each));
    let encode = |(severity, diagnostic): (wire::Severity, Diagnostic)| wire::Diagnostic {
        severity: severity.into(),
        summary: diagnostic.summary.into_owned(),
        detail: scrub(&diagnostic.detail),
        attribute: (!diagnostic.attribute.steps.is_empty()).then(|| path(diagnostic.attribute)),
    };
    errors.chain(warnings).map(encode).collect()
}
