//! Fuzzes the law named in `LAW`. The property tests use the same laws, and so keep them compiling.
#![no_main]

#[path = "../../properties/laws.rs"]
mod laws;

use std::sync::LazyLock;

use rancherapps::helm;
use rancherapps::ids;

static LAW: LazyLock<laws::Law> = LazyLock::new(|| {
    let name = std::env::var("LAW").unwrap_or_default();
    laws::LAWS.into_iter().find(|(law, _)| *law == name).expect("LAW names one of the laws").1
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    LAW(text);
});
