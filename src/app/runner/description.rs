//! The description that Helm is given. It ends with the marker by which a request is found again.
//!
//! Helm keeps a description only on success, but the Operation's command always shows it.

use crate::rancher::action::Operation;

const MARKER_PREFIX: &str = "rancherapps-";

pub fn with_marker(text: Option<&str>, marker: &str) -> String {
    match text {
        Some(text) => format!("{text} ({MARKER_PREFIX}{marker})"),
        None => format!("{MARKER_PREFIX}{marker}"),
    }
}

pub fn marker_of(operation: &Operation) -> Option<&str> {
    marker_in(operation.status.description()?)
}

/// `None` for a description that is not the provider's.
pub fn marker_in(description: &str) -> Option<&str> {
    match description.strip_suffix(')').and_then(|open| open.rsplit_once(" (")) {
        Some((_, last_part)) => last_part.strip_prefix(MARKER_PREFIX),
        None => description.strip_prefix(MARKER_PREFIX),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_hides_or_imitates_the_marker() {
        for text in [None, Some("Fix (urgent)"), Some("rancherapps-other"), Some("As before (rancherapps-other)")] {
            assert_eq!(marker_in(&with_marker(text, "0a1b")), Some("0a1b"));
        }
        for theirs in ["Install complete", "Rollback to 2", "Fix for rancherapps-0a1b", "Fix (urgent)"] {
            assert_eq!(marker_in(theirs), None);
        }
    }
}
