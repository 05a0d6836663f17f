//! Seeded property tests for the parsers. `tests/fuzz/` runs the same laws under a fuzzer.

mod laws;

use rancherapps::helm;
use rancherapps::ids;

const CASES: usize = 20_000;

/// Strings the pieces together at random, and checks the law on each result.
fn holds(name: &str, pieces: &[&str]) {
    let (_, law) = laws::LAWS.into_iter().find(|(law, _)| *law == name).unwrap();
    let mut rng = fastrand::Rng::with_seed(2026);
    let mut accepted = 0;
    for _ in 0..CASES {
        let text: String = (0..rng.usize(1..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        accepted += usize::from(std::panic::catch_unwind(|| law(&text)).unwrap_or_else(|_| panic!("for {text:?}")));
    }
    assert!((CASES / 100..CASES * 99 / 100).contains(&accepted), "{accepted} accepted: the cases test too little");
}

#[test]
fn values() {
    let keys = ["a: ", "\nb: ", "\n  c: ", "\n  - ", "\n<<: ", "\non: ", "\n1.50: ", "\n\t", "\n---\n", " # note"];
    let scalars =
        ["&x ", "*x", "|\n  text\n", "[1, no]", "{k: 0x1F}", "'q'", "\"\\u0085\"", "1e3", "~", "é", "!!str ", "{}"];
    holds("values", &[&keys[..], &scalars[..]].concat());
}

#[test]
fn versions() {
    holds("version", &["1", "0", "007", ".2", ".30", "v", "-rc", "-", "+up1", ".", "x", "18446744073709551615"]);
}

#[test]
fn constraints() {
    holds("constraint", &["1", "0.1", "1.2.3", ".x", "*", "-0", " ", ",", "||", " - ", ">=", "<", "!=", "~", "^", "v"]);
}

#[test]
fn durations() {
    holds("duration", &["1", "90", "0", ".5", "s", "m", "h", "ms", "µs", "d", " ", "-", "99999999"]);
}

#[test]
fn ids() {
    holds("id", &["c-m-abc", "local", ".", "/", ":", "ns", "-", "A", "é", "%2F", "a-name-of-twenty-six-bytes"]);
}
