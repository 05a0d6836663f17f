//! Pinned programs, installed into a cache folder on first use.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{Cli, Version};

/// The version of the API server behind every cluster.
pub const KUBERNETES_VERSION: &str = "1.30.3";
/// The version of the rancher2 provider.
pub const RANCHER2_VERSION: &str = "13.1.4";
/// The versions of the helm provider, one for each major version.
pub const HELM_PROVIDER_VERSIONS: [&str; 2] = ["2.17.0", "3.1.2"];

/// The cache folder: `$RANCHERAPPS_SANDBOX_CACHE`, or else `rancherapps-sandbox` in the user's cache.
pub fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let dir = variable("RANCHERAPPS_SANDBOX_CACHE").unwrap_or_else(|| {
        let base = variable("XDG_CACHE_HOME").or_else(|| variable("HOME").map(|home| home.join(".cache")));
        base.unwrap_or_else(env::temp_dir).join("rancherapps-sandbox")
    });
    std::path::absolute(dir).expect("the cache folder has a path")
}

/// The Helm that plays the one in this Rancher's shell image.
pub fn helm(version: Version) -> PathBuf {
    let pin = match version {
        Version::V2_6 => "3.9.0",
        Version::V2_9 => "3.17.3",
        Version::V2_15 => "4.2.0",
    };
    conda("kubernetes-helm", pin).join("bin/helm")
}

/// OpenTofu or Terraform.
pub fn cli(cli: Cli) -> PathBuf {
    match cli {
        Cli::Tofu => conda("opentofu", "1.11.5").join("bin/tofu"),
        Cli::Terraform => conda("terraform", "1.15.5").join("bin/terraform"),
        Cli::OldestTerraform => conda("terraform", "1.8.5").join("bin/terraform"),
    }
}

/// The real kubectl. It has kustomize built in.
pub fn kubectl() -> PathBuf {
    conda("kubernetes-client", "1.34.3").join("bin/kubectl")
}

/// The binary of the real rancher2 provider.
pub fn rancher2() -> PathBuf {
    provider("rancher2", RANCHER2_VERSION)
}

pub(crate) fn provider(name: &str, version: &str) -> PathBuf {
    let package = format!("terraform-provider-{name}");
    let is_provider = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().contains(&package));
    files_under(&conda(&package, version).join("plugins"))
        .into_iter()
        .find(is_provider)
        .expect("the package holds a provider")
}

pub(crate) fn etcd() -> PathBuf {
    conda("etcd", "3.4.16").join("bin/etcd")
}

pub(crate) fn kubernetes(program: &str) -> PathBuf {
    conda("kubernetes-server", KUBERNETES_VERSION).join("bin").join(program)
}

pub(crate) fn docker_registry() -> PathBuf {
    on_path("docker-registry").unwrap_or_else(|| {
        let hint = "install docker-registry (the CNCF Distribution registry) and put it on PATH";
        installed("docker-registry", |dir| unpack_debian("docker-registry", dir).context(hint))
            .join("usr/bin/docker-registry")
    })
}

/// Every file below `dir`, sorted.
pub(crate) fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap_or_else(|error| panic!("cannot list {}: {error}", dir.display()));
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Runs a command to its end, and fails with its output.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{program} failed: {stdout}{stderr}");
    Ok(())
}

fn conda(package: &str, version: &str) -> PathBuf {
    installed(&format!("{package}-{version}"), |dir| {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path).context(
            "the sandbox takes its programs from conda-forge, and found none of micromamba, mamba and conda on PATH; \
             see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html",
        )?;
        run(Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "--prefix"])
            .arg(dir)
            .arg(format!("{package}={version}")))
    })
}

/// The cache's folder `name`, filled by `install` unless some process has done so already.
fn installed(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> PathBuf {
    let dir = cache().join(name);
    let marker = dir.join(".complete");
    let fill = || -> Result<()> {
        fs::create_dir_all(cache())?;
        let lock = File::create(cache().join("install.lock"))?;
        lock.lock()?;
        if !marker.exists() {
            eprintln!("sandbox: installing {name} into {}", cache().display());
            if dir.exists() {
                fs::remove_dir_all(&dir)?;
            }
            install(&dir)?;
            File::create(&marker)?;
        }
        Ok(())
    };
    if !marker.exists() {
        fill().unwrap_or_else(|error| panic!("cannot install {name}: {error:#}"));
    }
    dir
}

/// Unpacks a Debian package without privileges, using package lists of its own.
fn unpack_debian(package: &str, dir: &Path) -> Result<()> {
    let work = tempfile::tempdir_in(cache())?;
    for folder in ["lists/partial", "cache/archives/partial"] {
        fs::create_dir_all(work.path().join(folder))?;
    }
    for args in [&["update"][..], &["download", package]] {
        run(Command::new("apt-get")
            .current_dir(work.path())
            .arg(format!("-oDir::State::Lists={}/lists", work.path().display()))
            .arg(format!("-oDir::Cache={}/cache", work.path().display()))
            .args(args))?;
    }
    let archive = files_under(work.path()).into_iter().find(|path| path.extension().is_some_and(|it| it == "deb"));
    run(Command::new("dpkg").arg("-x").arg(archive.context("apt-get downloaded no package")?).arg(dir))
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}
