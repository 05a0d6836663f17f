//! The `install` command: copies this binary into a filesystem mirror.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::io;
use std::path::{Path, PathBuf};

/// Each CLI resolves `rancherapps/rancherapps` under its own host.
const HOSTS: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("Cannot find your home folder. Name the mirror: terraform-provider-rancherapps install FOLDER")]
    NoHome,
    #[error("Cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

/// Installs into `mirror`, or the one that both CLIs search by default, and returns the copies.
pub fn install(mirror: Option<PathBuf>) -> Result<Vec<PathBuf>, InstallError> {
    let mirror = mirror.or_else(default_mirror).ok_or(InstallError::NoHome)?;
    let version = env!("CARGO_PKG_VERSION");
    let file = format!("{}_v{version}{EXE_SUFFIX}", env!("CARGO_PKG_NAME"));
    let copy = |host| {
        let folder =
            [host, "rancherapps", "rancherapps", version, &platform()].iter().fold(mirror.clone(), |a, b| a.join(b));
        let path = folder.join(&file);
        replace(&folder, &path).map(|()| path.clone()).map_err(|cause| InstallError::Write { path, cause })
    };
    HOSTS.into_iter().map(copy).collect()
}

fn default_mirror() -> Option<PathBuf> {
    if cfg!(windows) {
        Some(PathBuf::from(std::env::var_os("APPDATA")?).join("terraform.d").join("plugins"))
    } else {
        Some(std::env::home_dir()?.join(".terraform.d").join("plugins"))
    }
}

/// In Go's names.
fn platform() -> String {
    let architecture = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{}_{architecture}", if OS == "macos" { "darwin" } else { OS })
}

/// Renames into place, because the old copy may be running.
fn replace(folder: &Path, path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    std::fs::copy(std::env::current_exe()?, &draft)?;
    Ok(draft.persist(path)?)
}
