//! Undoes the escaping of Go, JSON, JavaScript, YAML, HTML and URLs, however often each was applied.
//!
//! A secret and a message both go through this, so it need not be exact, only the same for both.

use std::ops::Range;

/// Real messages nest two or three kinds of escaping.
const MAX_PASSES: usize = 6;
const ENTITIES: [(&str, char); 5] = [("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&quot;", '"'), ("&apos;", '\'')];

/// A character, and the bytes of the original text that stand for it.
#[derive(Clone)]
pub struct Symbol {
    pub character: char,
    pub source: Range<usize>,
}

/// An escape sequence of `length` symbols.
struct Escape {
    meaning: char,
    length: usize,
}

pub fn verbatim(text: &str) -> Vec<Symbol> {
    text.char_indices().map(|(at, character)| Symbol { character, source: at..at + character.len_utf8() }).collect()
}

pub fn unescaped(text: &str) -> Vec<Symbol> {
    let mut symbols = verbatim(text);
    for _ in 0..MAX_PASSES {
        let length = symbols.len();
        symbols = unescape_once(&symbols);
        if symbols.len() == length {
            break;
        }
    }
    symbols
}

/// Whether quoting, folding or indenting can add or remove this character.
pub fn is_layout(character: char) -> bool {
    character.is_whitespace() || character.is_control() || matches!(character, '\\' | '"' | '\'' | '+')
}

fn unescape_once(mut rest: &[Symbol]) -> Vec<Symbol> {
    let mut result = Vec::with_capacity(rest.len());
    while let Some(first) = rest.first() {
        let escape = match first.character {
            '\\' => Some(backslashes(rest)),
            '%' => percent_encoded(rest),
            '&' => entity(rest),
            _ => None,
        };
        let Escape { meaning, length } = escape.unwrap_or(Escape { meaning: first.character, length: 1 });
        result.push(Symbol { character: meaning, source: first.source.start..rest[length - 1].source.end });
        rest = &rest[length..];
    }
    result
}

fn number(symbols: &[Symbol], digits: Range<usize>, radix: u32) -> Option<u32> {
    let append =
        |number: u32, symbol: &Symbol| number.checked_mul(radix)?.checked_add(symbol.character.to_digit(radix)?);
    symbols.get(digits)?.iter().try_fold(0, append)
}

/// Each round of quoting doubles the backslashes, so their number means nothing.
fn backslashes(symbols: &[Symbol]) -> Escape {
    let count = symbols.iter().take_while(|symbol| symbol.character == '\\').count();
    let code_point = |digits: usize| {
        let length = count + 1 + digits;
        Some(Escape { meaning: char::from_u32(number(symbols, count + 1..length, 16)?)?, length })
    };
    let escape = match symbols.get(count).map(|symbol| symbol.character) {
        Some('x') => code_point(2),
        Some('u') => code_point(4),
        Some('U') => code_point(8),
        Some(letter) if "0abefnrtvLNP_".contains(letter) => Some(Escape { meaning: ' ', length: count + 1 }),
        _ => None,
    };
    escape.unwrap_or(Escape { meaning: '\\', length: count })
}

fn percent_encoded(symbols: &[Symbol]) -> Option<Escape> {
    let mut bytes = Vec::new();
    for triple in symbols.chunks(3).take(4).take_while(|triple| triple[0].character == '%') {
        bytes.push(u8::try_from(number(triple, 1..3, 16)?).ok()?);
        if let Ok(text) = std::str::from_utf8(&bytes) {
            return Some(Escape { meaning: text.chars().next()?, length: 3 * bytes.len() });
        }
    }
    None
}

fn entity(symbols: &[Symbol]) -> Option<Escape> {
    let end = symbols.iter().take(10).position(|symbol| symbol.character == ';')?;
    let text: String = symbols[..=end].iter().map(|symbol| symbol.character).collect();
    let meaning = if text.starts_with("&#") {
        char::from_u32(number(symbols, 2..end, 10)?)?
    } else {
        ENTITIES.iter().find(|(name, _)| *name == text)?.1
    };
    Some(Escape { meaning, length: end + 1 })
}
