//! Durations as Go reads and prints them.

use std::time::Duration;

pub(crate) fn parse(text: &str) -> Option<Duration> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (mut rest, mut millis) = (if text == "0" { "0s" } else { text }, 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let units = [("h", 3.6e6), ("m", 6e4), ("s", 1e3), ("ms", 1.0), ("us", 1e-3), ("µs", 1e-3), ("ns", 1e-6)];
        millis += number.parse::<f64>().ok()? * units.iter().find(|(name, _)| *name == unit)?.1;
        rest = tail;
        if rest.is_empty() {
            return Some(Duration::from_millis(millis.round() as u64));
        }
    }
}

/// 600 seconds are `10m0s`.
pub(crate) fn print(duration: Duration) -> String {
    let millis = duration.as_millis();
    let seconds = (millis % 60_000) as f64 / 1000.0;
    match (millis / 3_600_000, millis / 60_000 % 60) {
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m{seconds}s"),
        (hours, minutes) => format!("{hours}h{minutes}m{seconds}s"),
    }
}
