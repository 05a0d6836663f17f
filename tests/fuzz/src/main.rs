//! Fuzzes the law named in `LAW`. The parsers are pure, so they are compiled in without the rest of the provider.
#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../../src/helm/mod.rs"]
mod helm;
#[path = "../../../src/provider/ids.rs"]
mod ids;
#[path = "../../properties/laws.rs"]
mod laws;

use std::sync::LazyLock;

static LAW: LazyLock<laws::Law> = LazyLock::new(|| {
    let name = std::env::var("LAW").unwrap_or_default();
    laws::LAWS.into_iter().find(|(law, _)| *law == name).expect("LAW names one of the laws").1
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    LAW(text);
});
