//! The checks and the preview of a plan, on public charts.
//!
//! Those are not in this repository. `REAL_CHARTS` names a folder that holds charts, each as a `.tgz` or as a folder,
//! and the test runs as `cargo test --test real_charts`.
#![cfg(unix)]

mod preview;
mod schemas;

use std::path::PathBuf;

/// Every chart in `REAL_CHARTS`, sorted.
fn charts() -> Vec<PathBuf> {
    let folder = std::env::var("REAL_CHARTS").expect("REAL_CHARTS names a folder of charts");
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.join("Chart.yaml").exists() || path.extension().is_some_and(|end| end == "tgz"));
    paths.sort();
    assert!(!paths.is_empty(), "REAL_CHARTS holds no chart");
    paths
}
