//! What an unquoted scalar means to Helm.

use serde_json::Value;

use super::Problem;
use crate::helm::values::number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plain {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text,
}

pub fn resolve(text: &str) -> Plain {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Plain::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Plain::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Plain::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Plain::Float(f64::NAN),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => Plain::Float(f64::INFINITY),
        _ if text.starts_with('.') => float(text).unwrap_or(Plain::Text),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or(Plain::Text)
        }
        _ => Plain::Text,
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Plain> {
    let magnitude = unsigned(text).to_ascii_lowercase();
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, magnitude.strip_prefix(prefix)?)))
        .filter(|_| magnitude != "0")
        .unwrap_or((10, &magnitude));
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    (value >= i128::from(i64::MIN)).then_some(Plain::Integer(value))
}

/// Rust's float syntax is Go's here, apart from words such as `inf`, which are not finite.
fn float(text: &str) -> Option<Plain> {
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Plain::Float)
}

impl Plain {
    pub fn into_value(self, text: &str) -> Result<Value, Problem> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => truth.into(),
            Self::Integer(integer) => number(integer as f64),
            Self::Float(float) if float.is_finite() => number(float),
            Self::Float(_) => return Err(Problem::NotFinite),
            Self::Text => text.into(),
        })
    }

    /// Keys are resolved like values and then turned back into text, so `on:` is the key `true`.
    pub fn into_key(self, text: &str) -> Result<String, Problem> {
        Ok(match self {
            Self::Null => return Err(Problem::BadKey),
            Self::Bool(truth) => truth.to_string(),
            Self::Integer(integer) => integer.to_string(),
            Self::Float(float) if float.is_finite() => float_key(float as f32),
            Self::Float(_) => return Err(Problem::NotFinite),
            Self::Text => text.to_owned(),
        })
    }
}

/// Go's shortest `%g` form.
fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    match parts {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => float.to_string(),
    }
}
