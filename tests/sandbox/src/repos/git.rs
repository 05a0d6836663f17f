//! A git repository of charts, served by git's dumb HTTP protocol.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::site::{Host, Shelf, Site};
use crate::world::lock;
use crate::{Chart, net, tools};

/// A real git repository on a loopback port, with the branch `master`.
#[derive(Clone)]
pub struct GitRepo {
    site: Arc<Site>,
    shelf: Arc<Mutex<Shelf>>,
}

impl GitRepo {
    pub(super) fn start(host: Host, name: &str) -> Result<Self> {
        let shelf = Shelf::with_standard_charts(host.dir.join("git").join(name))?;
        tools::run(git_command(&shelf.dir).args(["init", "--initial-branch=master"]))?;
        commit(&shelf.dir)?;
        let site = Site::start(host, &format!("{name}.git"), shelf.dir.join(".git"))?;
        Ok(Self { site, shelf: Arc::new(Mutex::new(shelf)) })
    }

    /// The URL for a catalog.
    pub fn url(&self) -> String {
        self.site.url.clone()
    }

    /// Commits a chart to `master`.
    pub fn publish(&self, chart: Chart) {
        let mut shelf = lock(&self.shelf);
        shelf.add(&[chart]).and_then(|()| commit(&shelf.dir)).expect("the chart is committed");
    }

    /// Commits files, given by path and content, to `master`, and tags the commit. Returns its hash.
    pub fn commit_files(&self, files: &[(&str, &str)], tag: &str) -> String {
        let dir = &lock(&self.shelf).dir;
        let write = || {
            for (path, content) in files {
                let path = dir.join(path);
                std::fs::create_dir_all(path.parent().unwrap_or(dir))?;
                std::fs::write(path, content)?;
            }
            commit(dir)?;
            tools::run(git_command(dir).args(["tag", tag]))?;
            tools::run(git_command(dir).arg("update-server-info"))?;
            anyhow::Ok(String::from_utf8(git_command(dir).args(["rev-parse", "HEAD"]).output()?.stdout)?)
        };
        write().expect("the files are committed").trim().to_owned()
    }

    /// Commits an index without charts to `master`.
    pub fn clear(&self) {
        let mut shelf = lock(&self.shelf);
        shelf.clear().and_then(|()| commit(&shelf.dir)).expect("the index is committed");
    }

    /// Creates a branch at the present commit of `master`, or moves it there.
    pub fn branch(&self, name: &str) {
        let dir = &lock(&self.shelf).dir;
        for args in [&["branch", "--force", name][..], &["update-server-info"]] {
            tools::run(git_command(dir).args(args)).expect("the branch is written");
        }
    }

    /// Makes every request answer 503, or undoes that.
    pub fn set_broken(&self, broken: bool) {
        lock(&self.site.behaviour).broken = broken;
    }

    /// Demands basic authentication from now on.
    pub fn require_auth(&self, username: &str, password: &str) {
        lock(&self.site.behaviour).authorization = Some(net::basic_auth(username, password));
    }
}

fn commit(dir: &Path) -> Result<()> {
    let steps: [&[&str]; 4] = [
        &["add", "."],
        &[
            "-c",
            "user.name=Sandbox",
            "-c",
            "user.email=sandbox@example.com",
            "commit",
            "--allow-empty",
            "-m",
            "Publish",
        ],
        &["repack", "-d"],
        &["update-server-info"],
    ];
    steps.into_iter().try_for_each(|args| tools::run(git_command(dir).args(args)))
}

/// Git without the user's configuration, proxies or prompts.
pub(crate) fn git_command(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
    command
}
