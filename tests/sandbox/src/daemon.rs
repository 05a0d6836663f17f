//! Server processes that cannot outlive their owner.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

/// Kills the program when standard input closes, which also happens if the owning process is killed.
const SUPERVISOR: &str = r#""$@" </dev/null & child=$!; read -r _; kill -9 "$child"; wait "$child""#;

/// A running server, ended on drop.
pub(crate) struct Daemon(Child);

impl Daemon {
    pub fn start(program: &Path, args: &[impl AsRef<OsStr>], dir: &Path, log: &str) -> Result<Self> {
        let log = File::create(dir.join(log))?;
        let child = Command::new("/bin/sh")
            .args(["-c", SUPERVISOR, "sandbox"])
            .arg(program)
            .args(args)
            .current_dir(dir)
            .env_clear()
            // Memory is cheaper here than collecting it, and one thread than waking another.
            .envs([("GOGC", "400"), ("GOMAXPROCS", "1")])
            .envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok(Self(child))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // `wait` closes standard input first.
        let _ = self.0.wait();
    }
}
