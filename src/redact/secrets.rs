//! Finding secrets in a message, in the forms in which Helm, Kubernetes and Go templates print them.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::unescape::{Symbol, is_layout, unescaped, verbatim};

pub const MASK: &str = "(sensitive)";
/// Shorter texts are masked only as whole words, or `1` would shred every message.
const DISTINCTIVE: usize = 6;
/// The start of a secret is masked from this length on, since templates cut names to fit.
const TELLING_PREFIX: usize = 16;
/// The search skips over a match of this length, so that a long and repetitive secret does not take quadratic time.
const LONG_MATCH: usize = 256;

/// The characters that are compared: lower case, and without those that only lay a text out.
struct Essence {
    characters: Vec<char>,
    /// For each of them, its place among the symbols.
    places: Vec<usize>,
}

impl Essence {
    fn of(symbols: &[Symbol]) -> Self {
        let places: Vec<_> = (0..symbols.len()).filter(|place| !is_layout(symbols[*place].character)).collect();
        let lower = |character: char| character.to_lowercase().next().unwrap_or(character);
        Self { characters: places.iter().map(|place| lower(symbols[*place].character)).collect(), places }
    }
}

#[derive(Default)]
pub struct Secrets {
    /// The essences of all forms, by their first [`DISTINCTIVE`] characters.
    by_start: HashMap<Vec<char>, BTreeSet<Vec<char>>>,
    /// Forms whose essence is too short to be found inside a word, though they themselves are not.
    literal: BTreeSet<String>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        for form in forms(secret) {
            for symbols in [verbatim(&form), unescaped(&form)] {
                let essence = Essence::of(&symbols).characters;
                if essence.len() < DISTINCTIVE && form.len() >= DISTINCTIVE {
                    self.literal.insert(form.clone());
                }
                if essence.len() >= DISTINCTIVE || essence.iter().any(|character| character.is_alphanumeric()) {
                    let start = essence[..essence.len().min(DISTINCTIVE)].to_vec();
                    self.by_start.entry(start).or_default().insert(essence);
                }
            }
        }
    }

    /// The length of the longest secret at `start`.
    fn longest_at(&self, symbols: &[Symbol], essence: &Essence, start: usize) -> Option<usize> {
        let rest = &essence.characters[start..];
        let matched = |form: &Vec<char>| {
            let length = form.iter().zip(rest).take_while(|(ours, theirs)| ours == theirs).count();
            // Helm's YAML errors show the first seven characters of a value.
            let is_abbreviated = rest[length..].starts_with(&['.'; 3]);
            (length == form.len() || length >= TELLING_PREFIX || is_abbreviated).then_some(length)
        };
        let long_forms = rest.get(..DISTINCTIVE).and_then(|start| self.by_start.get(start));
        long_forms.into_iter().flatten().filter_map(matched).max().or_else(|| {
            let first = essence.places[start];
            if continues_word(symbols[..first].iter().rev()) {
                return None;
            }
            (1..DISTINCTIVE.min(rest.len() + 1)).rfind(|length| {
                let last = essence.places[start + length - 1];
                self.by_start.contains_key(&rest[..*length]) && !continues_word(symbols[last + 1..].iter())
            })
        })
    }

    fn mark(&self, symbols: &[Symbol], essence: &Essence, hidden: &mut [bool]) {
        let mut start = 0;
        while start < essence.places.len() {
            let length = self.longest_at(symbols, essence, start).unwrap_or(0);
            if length > 0 {
                let (first, last) = (essence.places[start], essence.places[start + length - 1]);
                hidden[symbols[first].source.start..symbols[last].source.end].fill(true);
            }
            start += if length > LONG_MATCH { length - TELLING_PREFIX } else { 1 };
        }
    }
}

/// Whether the symbols next to a match belong to the same word, or to a version such as `1.2.3`.
fn continues_word<'a>(mut neighbours: impl Iterator<Item = &'a Symbol>) -> bool {
    match neighbours.next().map(|symbol| symbol.character) {
        Some('.') => neighbours.next().is_some_and(|symbol| symbol.character.is_ascii_digit()),
        next => next.is_some_and(char::is_alphanumeric),
    }
}

/// The texts that show `secret` and are not merely an escaped or folded copy of it.
fn forms(secret: &str) -> Vec<String> {
    let mut forms: Vec<String> = secret.lines().map(|line| line.trim().to_owned()).collect();
    // Helm holds every number as a float, and Go prints a large one with an exponent.
    if let Some(number) = secret.parse::<f64>().ok().filter(|number| number.is_finite()) {
        let scientific = format!("{number:e}");
        if let Some((digits, Ok(power))) =
            scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>()))
        {
            forms.extend([format!("{digits}e{power:+03}"), format!("{digits}e{power:+}")]);
        }
        forms.push(number.to_string());
        forms.extend((number.fract() == 0.0).then(|| format!("{number:.0}")));
    }
    forms.push(STANDARD_NO_PAD.encode(secret));
    // Inside a longer base64 text a secret can start at any of three alignments.
    for skipped in 0..3 {
        let rest = secret.as_bytes().get(skipped..).unwrap_or_default();
        let encoded = STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]);
        forms.extend((encoded.len() >= DISTINCTIVE).then_some(encoded));
    }
    if secret.len() >= DISTINCTIVE {
        forms.push(secret.bytes().map(|byte| format!("{byte:02x}")).collect());
    }
    forms
}

/// `message` with each of the secrets in `sets` masked.
pub fn mask(message: &str, sets: &[&Secrets]) -> String {
    let mut hidden = vec![false; message.len()];
    for symbols in [verbatim(message), unescaped(message)] {
        let essence = Essence::of(&symbols);
        sets.iter().for_each(|secrets| secrets.mark(&symbols, &essence, &mut hidden));
    }
    for literal in sets.iter().flat_map(|secrets| &secrets.literal) {
        message.match_indices(literal).for_each(|(start, _)| hidden[start..start + literal.len()].fill(true));
    }
    let mut masked = String::with_capacity(message.len());
    for (at, character) in message.char_indices() {
        if !hidden[at] {
            masked.push(character);
        } else if at == 0 || !hidden[at - 1] {
            masked.push_str(MASK);
        }
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secret: &str, message: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add(secret);
        mask(message, &[&secrets])
    }

    #[test]
    fn masks_what_helm_and_templates_make_of_a_secret() {
        let cases = [
            ("hunter2!", "hunter2!"),
            ("hunter2!", "HUNTER2!"),
            ("hunter2!", "68756e7465723221"),
            (r"Zq7\hunter2", r"Zq7\\\\hunter2"),
            (r"Zq7\new", r"Zq7\\\\\\\\new"),
            (r#"a"b<cdef"#, r#"a\\\"b\\u003ccdef"#),
            (r#"a"b<c&d'e"#, "a&#34;b&lt;c&amp;d&#39;e"),
            ("a<b='c'd", r"a\u003Cb\u003D\'c\'d"),
            ("it's mine", "it''s mine"),
            ("p@ss wörd/1", "p%40ss+w%C3%B6rd%2F1"),
            ("bell\u{7}\u{85}😀-end", r"bell\a\N\U0001F600-end"),
            ("a long phrase that is folded", "a long phrase\n    that is\\\n    \\ folded"),
            ("12345678", "1.2345678e+07"),
            ("123456789012345678901", "123456789012345680000"),
            ("0.00001234", "1.234e-05"),
            ("a-secret-that-a-template-cuts-short", "a-secret-that-a-temp"),
            (r#"'"+\'""#, r#"'"+\'""#),
        ];
        for (secret, printed) in cases {
            assert_eq!(masked(secret, &format!("got <{printed}>")), "got <(sensitive)>", "{printed}");
        }
        assert_eq!(masked("hunter2!", "xhunter2!x"), "x(sensitive)x");
        assert_eq!(masked("Zq7hunter2Zq7", "!!str `Zq7hunt...` into"), "!!str `(sensitive)...` into");
        assert_eq!(masked("first-line\nsecond-line", "  second-line\r\n"), "  (sensitive)\r\n");
    }

    #[test]
    fn no_stack_of_escapes_shows_a_secret() {
        let escapes: [fn(&str) -> String; 5] = [
            |text| serde_json::Value::from(text).to_string(),
            |text| text.replace('\\', r"\\").replace('<', r"\u003c").replace('&', r"\u0026").replace('\n', r"\n"),
            |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;").replace('\'', "&#39;"),
            |text| url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
            |text| format!("'{}'", text.replace('\'', "''")),
        ];
        let pieces = ["\\", "\"", "'", "<", "&", "%", "n", "u", "41", " ", "é", "+", "\t", "amp;"];
        let mut rng = fastrand::Rng::with_seed(2026);
        for _ in 0..2000 {
            let middle: String = (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let secret = format!("QQQ{middle}ZZZ");
            let printed = (0..rng.usize(1..4)).fold(secret.clone(), |text, _| escapes[rng.usize(..5)](&text));
            let shown = masked(&secret, &printed);
            assert!(!shown.contains(['Q', 'Z']), "{secret} as {printed} gives {shown}");
        }
    }

    #[test]
    fn masks_base64_at_every_alignment() {
        for prefix in ["", "u", "u:", "us:"] {
            let encoded = STANDARD_NO_PAD.encode(format!("{prefix}correct-horse-battery@host"));
            let shown = masked("correct-horse-battery", &encoded).replace(MASK, "");
            assert!(shown.len() <= 15, "{shown}");
        }
    }

    #[test]
    fn masks_short_secrets_only_as_words() {
        assert_eq!(masked("abc", r"abc abcd é\nabc."), r"(sensitive) abcd é\n(sensitive).");
        assert_eq!(masked("1", "1 of 1.2.1 or 11"), "(sensitive) of 1.2.1 or 11");
        assert_eq!(masked("", "nothing"), "nothing");
    }
}
