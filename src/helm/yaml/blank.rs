//! YAML reads a key with nothing after it as `null`. In a patch, that would remove what someone else has set.

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::{Problem, YamlError};

/// Fails at the first key or item that has no written value. Faults of syntax are left to the reader.
pub fn refuse_blank_values(text: &str) -> Result<(), YamlError> {
    let mut depth = 0_usize;
    let mut previous = Marker::default();
    for (event, span) in Parser::new_from_str(text.trim_start_matches('\u{feff}')).map_while(Result::ok) {
        match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => depth += 1,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => depth = depth.saturating_sub(1),
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, .. } if depth > 0 => {
                return Err(YamlError { line: previous.line(), column: previous.col() + 1, problem: Problem::Blank });
            }
            _ => {}
        }
        if event.is_node() {
            previous = span.start;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_null_that_is_not_written_is_refused() {
        let line = |text: &str| refuse_blank_values(text).err().map(|error| error.line);
        assert_eq!(line("---\n# none\n---\na: null\nb: ~\nc: ''\nd: {}\n---\n"), None);
        assert_eq!(line("a: 1\n---\nenv:\n# - name: DEBUG\n\nimage: app\n"), Some(3));
        assert_eq!(line("\u{feff}data:\r\n  password: #Str0ng\r\n"), Some(2));
        assert_eq!(line("password: &Str0ng"), Some(1));
        assert_eq!(line("{limits: }"), Some(1));
    }
}
