//! Fleet's messages without the objects that they quote. Fleet and Helm mask nothing, not even a Secret's data.

/// Each starts a quoted object, patch or web page.
const OPENINGS: [&str; 4] = ["{\"", "{\\\"", "map[", "<html"];
const LEFT_OUT: &str = "(left out)";

/// A message on one line, without all from its first quotation to the end of its last. The cause often comes after that.
pub fn printable(text: &str) -> String {
    let (head, quoted) =
        text.split_at(OPENINGS.iter().filter_map(|start| text.find(start)).min().unwrap_or(text.len()));
    let gap = (!quoted.is_empty()).then_some(LEFT_OUT);
    let words = head.split_whitespace().chain(gap).chain(after_quotations(quoted).split_whitespace());
    words.collect::<Vec<_>>().join(" ").replace(&format!("{LEFT_OUT} :"), &format!("{LEFT_OUT}:"))
}

/// Empty unless the last quotation is seen to end. One that was cut short ends nowhere.
fn after_quotations(quoted: &str) -> &str {
    let closing = match quoted {
        _ if quoted.contains("<html") => "</html>",
        _ if quoted.rfind("map[") > quoted.rfind('}') => "]",
        _ => "}",
    };
    let is_balanced = |opening, closing| quoted.matches(opening).count() <= quoted.matches(closing).count();
    match quoted.rsplit_once(closing) {
        Some((_, rest)) if is_balanced('{', '}') && is_balanced('[', ']') => rest.trim_start_matches(['"', '\\']),
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_message_stays_and_its_quotations_do_not() {
        let cases = [
            (
                r#"Invalid value: {"a":{"b":"hush}"}}: field is immutable"#,
                "Invalid value: (left out): field is immutable",
            ),
            (r#"patch "{\"data\":{\"a\":\"hush\"}}": denied"#, "patch \" (left out): denied"),
            ("cannot use map[a:hush b:[hush]] as a text", "cannot use (left out) as a text"),
            ("got <html>hush</html>\nfrom the proxy", "got (left out) from the proxy"),
            (r#"cut short: {"a":{"b":1},"c":"hush"#, "cut short: (left out)"),
            ("two\nlines", "two lines"),
        ];
        for (text, expected) in cases {
            assert_eq!(printable(text), expected);
        }
    }
}
