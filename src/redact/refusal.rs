//! Takes the values out of Kubernetes' refusals. Terraform does not tell a provider which of them are sensitive.

const HIDDEN: &str = "(not shown)";

/// Each is followed by one value in the syntax of Go or JSON, and perhaps by the rule that it breaks.
const BEFORE_A_VALUE: [&str; 6] = [
    ": Invalid value: ",
    ": Unsupported value: ",
    ": Duplicate value: ",
    ": Not found: ",
    "parsing time ",
    "invalid duration ",
];

/// Each follows the rule, and starts a dump or a diff whose end cannot be told.
const BEFORE_A_DUMP: [&str; 5] =
    [", got &", ", error found in #", "core.PodSpec{", "core.PersistentVolumeClaimSpec{", "@@ -"];

/// `message` with the object, the field and the rule of each refusal, but not the value. It is safe to repeat.
pub fn without_values(message: &str) -> String {
    let mut text = message.to_owned();
    for sign in BEFORE_A_VALUE {
        let mut start = 0;
        while let Some(found) = text[start..].find(sign) {
            start += found + sign.len();
            let value = first_value(&text[start..]);
            let mut rest = text[start + value.len()..].to_owned();
            if value.starts_with('"') {
                // The rule of a custom resource can end with the value again.
                rest = rest.replace(&format!(": {value}"), &format!(": {HIDDEN}"));
            }
            text.replace_range(start.., &format!("{HIDDEN}{rest}"));
        }
    }
    for sign in BEFORE_A_DUMP {
        while let Some(start) = text.find(sign) {
            let ends = ["\n\n", "\nError:"].into_iter().filter_map(|next| text[start..].find(next));
            let end = ends.min().map_or(text.len(), |length| start + length);
            text.replace_range(start..end, " (the values are not shown)");
        }
    }
    text
}

/// The value with which `text` starts. One that is never closed takes the rest of the line.
fn first_value(text: &str) -> &str {
    let (mut depth, mut is_quoted) = (0, false);
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\n' => return &text[..at],
            '\\' if is_quoted => _ = characters.next(),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' if depth > 0 => depth -= 1,
            // Go writes `interface {}` with a space.
            ':' | ',' | ']' | ' ' if depth == 0 && !text[at..].starts_with(" {") => return &text[..at],
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_any_form_is_left_out_and_the_rule_stays() {
        let values = [
            r#""TOKEN""#,
            r#""{\"data\":{\"a\":\"TOKEN: é, ]\\\\\"}}""#,
            "-8080",
            r#"core.PodTemplateSpec{Name:"TOKEN}", Args:[]string(nil), At:time.Date(1, time.January)}"#,
            r#"map[string]interface {}{"name":"TOKEN"}"#,
            r#"{"matchLabels":{"a":"TOKEN"}}"#,
        ];
        let refusal = |value: &str| {
            format!(
                "Job \"a\" is invalid: [spec.a: Invalid value: {value}: field is immutable, spec.b: Unsupported value: \
                 {value}: supported values: \"TCP\", spec.c: Duplicate value: {value}] && d: Not found: {value}\nAdvice."
            )
        };
        for value in values.into_iter().chain([HIDDEN]) {
            assert_eq!(without_values(&refusal(value)), refusal(HIDDEN));
        }
    }

    #[test]
    fn a_repeated_escaped_or_dumped_value_is_left_out() {
        let cases = [
            (r#"a: Invalid value: "TOKEN": a in body must be of type date: "TOKEN""#, "must be of type date"),
            (r#"level=WARN error="a: Invalid value: \"a TOKEN\": no""#, "a: Invalid value"),
            ("a: Invalid value: \"cut TOKEN\nAdvice.", "\nAdvice."),
            (
                ".data.a: expected map, got &{one\nTOKEN}\n\nAdvice.",
                "expected map (the values are not shown)\n\nAdvice.",
            ),
            ("spec: Forbidden: spec is immutable\n  core.PodSpec{\n- \"TOKEN\"\n}\nError: no", "\nError: no"),
            ("spec: Forbidden: spec is immutable\n@@ -1,2 +1,2 @@\n+ \"TOKEN\"", "spec is immutable"),
        ];
        for (refusal, kept) in cases {
            let shown = without_values(refusal);
            assert!(!shown.contains("TOKEN") && shown.contains(kept), "{shown}");
            assert_eq!(without_values(&shown), shown);
        }
    }
}
