//! The files of a release, named as both registries expect.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

pub const NAME: &str = "terraform-provider-rancherapps";
/// Without it, the registries assume protocol 5.
const MANIFEST: &str = "{\"version\":1,\"metadata\":{\"protocol_versions\":[\"6.0\"]}}\n";

pub struct Release {
    pub folder: PathBuf,
    pub version: String,
}

/// A Rust target as Go's `OS_ARCH`.
pub fn platform(target: &str) -> Result<String> {
    let find = |names: &[(&str, &'static str)]| names.iter().find(|(rust, _)| target.contains(rust)).map(|(_, go)| *go);
    let system = find(&[("linux", "linux"), ("darwin", "darwin"), ("windows", "windows"), ("freebsd", "freebsd")]);
    let processor = find(&[("x86_64", "amd64"), ("aarch64", "arm64"), ("i686", "386")]);
    system
        .zip(processor)
        .map(|(system, processor)| format!("{system}_{processor}"))
        .with_context(|| format!("no registry name is known for {target}"))
}

impl Release {
    fn file(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{NAME}_{}_{suffix}", self.version))
    }

    /// Zips `binary` for `platform`. Times are fixed, so the same binary gives the same zip.
    pub fn add(&self, binary: &Path, platform: &str) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut zip = zip::ZipWriter::new(File::create(self.file(&format!("{platform}.zip")))?);
        let suffix = if platform.starts_with("windows") { ".exe" } else { "" };
        zip.start_file(
            format!("{NAME}_v{}{suffix}", self.version),
            SimpleFileOptions::default().unix_permissions(0o755),
        )?;
        std::io::copy(&mut File::open(binary).with_context(|| format!("cannot read {}", binary.display()))?, &mut zip)?;
        zip.finish()?;
        Ok(())
    }

    /// Writes the manifest and the checksums of every zip in the folder, and signs those with a GPG `key`.
    pub fn seal(&self, key: Option<&str>) -> Result<()> {
        let prefix = format!("{NAME}_{}_", self.version);
        let listed = fs::read_dir(&self.folder).with_context(|| format!("cannot read {}", self.folder.display()))?;
        let mut names: Vec<_> = listed.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| name.starts_with(&prefix) && name.ends_with(".zip"));
        ensure!(!names.is_empty(), "{} holds no zip of version {}", self.folder.display(), self.version);
        names.sort();
        fs::write(self.file("manifest.json"), MANIFEST)?;
        names.push(format!("{prefix}manifest.json"));
        let line = |name: &String| Ok(format!("{:x}  {name}\n", Sha256::digest(fs::read(self.folder.join(name))?)));
        fs::write(self.file("SHA256SUMS"), names.iter().map(line).collect::<Result<String>>()?)?;

        let signature = self.file("SHA256SUMS.sig");
        if signature.exists() {
            fs::remove_file(&signature)?;
        }
        if let Some(key) = key {
            let mut gpg = Command::new("gpg");
            gpg.args(["--batch", "--no-armor", "--local-user", key, "--output"]).arg(&signature);
            let status = gpg.arg("--detach-sign").arg(self.file("SHA256SUMS")).status().context("cannot run gpg")?;
            ensure!(status.success(), "gpg could not sign with the key {key:?}");
        }
        Ok(())
    }
}
