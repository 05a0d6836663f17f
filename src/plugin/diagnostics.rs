//! Building diagnostics and putting them on the wire.

use std::fmt;

use tf_provider::{AttributePath, AttributePathStep, Diagnostic, Diagnostics};

use super::wire;
use super::wire::path_step::Selector;
use crate::redact::scrub;

const MAX_LINE_CHARACTERS: usize = 4000;
const ITEMS_SHOWN: usize = 30;

/// The first line of an error or a warning, and the attribute that it is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Headline {
    summary: String,
    /// A dotted path such as `timeouts.create`, or empty for the whole block.
    attribute: String,
}

/// Makes a [`Headline`]. A test looks for each use of this, and fails unless the troubleshooting guide has its text.
macro_rules! headline {
    ($summary:literal) => {
        $crate::plugin::Headline::unlisted(format_args!($summary))
    };
}
pub(crate) use headline;

impl Headline {
    /// Only for [`headline!`].
    pub fn unlisted(summary: fmt::Arguments<'_>) -> Self {
        Self { summary: summary.to_string(), attribute: String::new() }
    }

    /// Has the CLI point at `attribute` in the configuration, and quote its line.
    pub fn on(self, attribute: &str) -> Self {
        Self { attribute: attribute.to_owned(), ..self }
    }

    /// Adds what it is about. The CLIs show only the first of several warnings with the same headline.
    pub fn naming(self, subject: impl fmt::Display) -> Self {
        Self { summary: format!("{}: {subject}", self.summary), ..self }
    }

    pub fn summary(&self) -> &str {
        &self.summary
    }

    fn with_detail(self, detail: String) -> Diagnostic {
        let names = self.attribute.split('.').filter(|name| !name.is_empty());
        let steps = names.map(|name| AttributePathStep::Attribute(name.to_owned().into())).collect();
        Diagnostic { summary: self.summary.into(), detail: detail.into(), attribute: AttributePath { steps } }
    }
}

/// An error or a warning whose text is the detail of its diagnostic.
pub trait Reportable: fmt::Display {
    fn headline(&self) -> Headline;
}

/// An error or a warning that nothing has to tell from others.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{detail}")]
pub struct Message {
    headline: Headline,
    detail: String,
}

impl Message {
    pub fn new(headline: Headline, detail: impl ToString) -> Self {
        Self { headline, detail: detail.to_string() }
    }
}

impl Reportable for Message {
    fn headline(&self) -> Headline {
        self.headline.clone()
    }
}

/// One indented line for each item, which the CLIs do not wrap.
pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut lines: Vec<_> = items.into_iter().map(|item| format!("\n  {item}")).collect();
    if lines.len() > ITEMS_SHOWN {
        let more = lines.split_off(ITEMS_SHOWN).len();
        lines.push(format!("\n  and {more} more"));
    }
    lines.concat()
}

/// Adds diagnostics. tf-provider's own helpers append a backtrace when `RUST_BACKTRACE` is set.
pub trait Report {
    fn fail(&mut self, headline: Headline, detail: impl ToString);
    fn warn(&mut self, headline: Headline, detail: impl ToString);
}

impl Report for Diagnostics {
    fn fail(&mut self, headline: Headline, detail: impl ToString) {
        self.add_error(headline.with_detail(detail.to_string()));
    }

    fn warn(&mut self, headline: Headline, detail: impl ToString) {
        self.add_warning(headline.with_detail(detail.to_string()));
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
        diags
            .fail(headline!("Internal error"), format!("{}Zq7-hunter2{}\nAdvice.", " ".repeat(1992), " ".repeat(9000)));
        let encoded = redact::scope(async {
            redact::text("Zq7-hunter2");
            encode(diags)
        });
        let detail = &encoded.await[0].detail;
        assert!(!detail.contains("Zq7") && detail.len() < 4100 && detail.ends_with("\nAdvice."), "{detail}");
    }
}
