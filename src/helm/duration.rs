//! Durations in Go's syntax, which Terraform's `timeouts` and Helm both use.

use std::time::Duration;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a duration above zero such as \"90s\", \"10m\" or \"1h30m\" (units: ms, s, m, h; no spaces)")]
pub struct DurationError(pub String);

/// Parses a positive duration of at most Go's range, about 292 years.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    nanoseconds(text.trim()).map(Duration::from_nanos).ok_or_else(|| DurationError(text.to_owned()))
}

fn nanoseconds(text: &str) -> Option<u64> {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut total = 0.0;
    while !rest.is_empty() {
        let (amount, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        total += amount.parse::<f64>().ok()? * scale;
        rest = tail;
    }
    (1.0..i64::MAX as f64).contains(&total).then_some(total.round() as u64)
}

/// `duration` to the nearest second, as `1h2m3s`.
pub fn format(duration: Duration) -> String {
    let seconds = duration.as_secs_f64().round() as u64;
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_go() {
        assert_eq!(parse("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse(".5m"), Ok(Duration::from_secs(30)));
        assert_eq!(parse("1µs"), Ok(Duration::from_micros(1)));
        for text in ["", "10", "1d", "1h 30m", "-5s", "0s", "m", "1..2s", "9999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
