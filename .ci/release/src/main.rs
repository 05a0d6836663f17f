//! `cargo release-files`: builds the provider and writes its release files into `dist/`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use release_files::{NAME, Release, platform};
use serde_json::Value;

const USAGE: &str = "usage: cargo release-files [--target TRIPLE] [--sign GPG_KEY] [--no-build]";

fn main() -> Result<()> {
    let (mut target, mut key, mut builds) = (None, None, true);
    let mut arguments = std::env::args().skip(1);
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--target" => target = Some(arguments.next().context(USAGE)?),
            "--sign" => key = Some(arguments.next().context(USAGE)?),
            "--no-build" => builds = false,
            _ => bail!(USAGE),
        }
    }
    let metadata: Value =
        serde_json::from_str(&output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?)?;
    let package = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == NAME);
    let version =
        package.and_then(|package| package["version"].as_str()).context("the provider is not in this workspace")?;
    let folder = Path::new(metadata["workspace_root"].as_str().context("no workspace")?).join("dist");
    let release = Release { folder, version: version.to_owned() };
    if builds {
        let target = target.map_or_else(|| output(Command::new("rustc").args(["--print", "host-tuple"])), Ok)?;
        let platform = platform(&target)?;
        release.add(&build(&target)?, &platform)?;
    }
    release.seal(key.as_deref())?;
    println!("The release files of {version} are in {}", release.folder.display());
    Ok(())
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// The C runtime is linked in for Windows, as it is for musl by default. Never for glibc: a static glibc still loads the
/// machine's own modules to look up a host, and can crash with them.
fn build(target: &str) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo.args([
        "build",
        "--release",
        "--locked",
        "-p",
        NAME,
        "--target",
        target,
        "--message-format=json-render-diagnostics",
    ]);
    if target.contains("windows") {
        cargo.env("RUSTFLAGS", "-C target-feature=+crt-static");
    }
    let messages = output(&mut cargo)?;
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .next_back()
        .context("cargo built no binary")
}
