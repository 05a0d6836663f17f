//! Getting the two providers ready for the commands that drive them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The top of the checkout.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Builds the provider with cargo and returns the binary.
pub fn build_provider() -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--bin", "terraform-provider-rancherapps", "--message-format=json-render-diagnostics"]);
    // Build scripts watch the variables that `cargo run` sets, and would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.current_dir(checkout()).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "the provider does not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last()
        .context("cargo built no binary")
}

/// A configuration for this provider with rancher2's type names.
pub fn as_rancher2(hcl: &str) -> String {
    let renamed =
        hcl.replace("rancherapps_catalog", "rancher2_catalog_v2").replace("rancherapps_app", "rancher2_app_v2");
    renamed.replace("provider \"rancherapps\"", "provider \"rancher2\"")
}
