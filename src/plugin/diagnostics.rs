//! Building diagnostics and putting them on the wire.

use tf_provider::{AttributePath, AttributePathStep, Diagnostic, Diagnostics};

use super::wire::{self, path_step::Selector};
use crate::redact::scrub;

const MAX_LINE_CHARACTERS: usize = 4000;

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

/// Cuts the middle out of each overlong line. Secrets must be masked first, since a part of one is not recognised.
fn shorten_lines(text: &str) -> String {
    let shorten = |line: &str| {
        let length = line.chars().count();
        if length <= MAX_LINE_CHARACTERS {
            return line.to_owned();
        }
        let kept = MAX_LINE_CHARACTERS / 2;
        let (start, end): (String, String) =
            (line.chars().take(kept).collect(), line.chars().skip(length - kept).collect());
        format!("{start} [{} characters left out] {end}", length - 2 * kept)
    };
    text.split_inclusive('\n').map(shorten).collect()
}

pub(super) fn encode(diagnostics: Diagnostics) -> Vec<wire::Diagnostic> {
    let errors = diagnostics.errors.into_iter().map(|each| (wire::Severity::Error, each));
    let warnings = diagnostics.warnings.into_iter().map(|each| (wire::Severity::Warning, each));
    let encode = |(severity, diagnostic): (wire::Severity, Diagnostic)| wire::Diagnostic {
        severity: severity.into(),
        summary: diagnostic.summary.into_owned(),
        detail: shorten_lines(&scrub(&diagnostic.detail)),
        attribute: (!diagnostic.attribute.steps.is_empty()).then(|| path(diagnostic.attribute)),
    };
    errors.chain(warnings).map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact;

    #[tokio::test]
    async fn a_secret_is_masked_before_its_line_is_cut() {
        let mut diags = Diagnostics::default();
        diags.fail("", "Failed", format!("{}Zq7-hunter2{}\nAdvice.", " ".repeat(1992), " ".repeat(9000)));
        let encoded = redact::scope(async {
            redact::text("Zq7-hunter2");
            encode(diags)
        });
        let detail = &encoded.await[0].detail;
        assert!(!detail.contains("Zq7") && detail.len() < 4100 && detail.ends_with("\nAdvice."), "{detail}");
    }
}
