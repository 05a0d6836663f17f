//! A running CLI, and assertions on how it ended.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use tempfile::NamedTempFile;

/// A running CLI. Dropping it kills its process group.
pub struct Child {
    process: process::Child,
    output: NamedTempFile,
    started: Instant,
}

impl Child {
    pub(super) fn start(mut command: Command) -> io::Result<Self> {
        let output = NamedTempFile::new()?;
        let started = Instant::now();
        let process = command
            .process_group(0)
            .stdout(output.as_file().try_clone()?)
            .stderr(output.as_file().try_clone()?)
            .spawn()?;
        Ok(Self { process, output, started })
    }

    /// The CLI's process id, which is also that of its group.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Sends SIGINT to the CLI and its providers, as Ctrl-C does.
    pub fn interrupt(&self) {
        self.signal_group(Signal::INT);
    }

    /// Sends SIGTERM to the CLI and its providers.
    pub fn terminate(&self) {
        self.signal_group(Signal::TERM);
    }

    /// Sends SIGKILL to the CLI and its providers.
    pub fn kill(&self) {
        self.signal_group(Signal::KILL);
    }

    /// Sends SIGKILL to the CLI alone. Its providers live on until this is dropped or waited for.
    pub fn kill_cli_only(&self) {
        let _ = kill_process(self.pid(), Signal::KILL);
    }

    /// Whether the CLI has not ended yet.
    pub fn is_running(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
        matches!(waitid(WaitId::Pid(self.pid()), options), Ok(None))
    }

    /// The output so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).expect("the output is readable")).into_owned()
    }

    /// Waits for the CLI to end, then kills whatever it left behind.
    pub fn wait(mut self) -> Run {
        // Not reaped yet, so that the group's id cannot pass to a stranger before the kill.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(self.pid()), options)).expect("the CLI can be waited for");
        let elapsed = self.started.elapsed();
        self.kill();
        let status = self.process.wait().expect("the CLI can be waited for");
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        Run { code, text: self.text(), elapsed }
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    fn signal_group(&self, signal: Signal) {
        // The group may have ended already.
        let _ = kill_process_group(self.pid(), signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
        let is_unreaped = waitid(WaitId::Pid(self.pid()), options).is_ok();
        if is_unreaped {
            self.kill();
            let _ = self.process.wait();
        }
    }
}

/// A finished command. The assertions chain, and print the output when they fail.
#[derive(Clone, Debug)]
pub struct Run {
    /// The exit code, or 128 plus the signal that ended it.
    pub code: i32,
    /// Standard output and standard error, interleaved.
    pub text: String,
    /// How long it ran.
    pub elapsed: Duration,
}

impl Run {
    /// The text with every run of whitespace collapsed, which undoes the wrapping of diagnostics.
    pub fn flat(&self) -> String {
        flatten(&self.text)
    }

    /// Asserts exit code 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, "success")
    }

    /// Asserts that a plan is empty.
    #[track_caller]
    pub fn unchanged(self) -> Self {
        self.exits(0, "an empty plan")
    }

    /// Asserts that a plan has changes.
    #[track_caller]
    pub fn changed(self) -> Self {
        self.exits(2, "a plan with changes")
    }

    /// Asserts exit code 1, and then as [`Run::says`].
    #[track_caller]
    pub fn fails_with(self, phrases: &[&str]) -> Self {
        self.exits(1, "an error").says(phrases)
    }

    /// Asserts that the output holds every phrase, however it is wrapped.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        let flat = self.flat();
        for phrase in phrases {
            assert!(flat.contains(&flatten(phrase)), "expected {phrase:?} in:\n{}", self.text);
        }
        self
    }

    /// Asserts that the output holds none of the phrases.
    #[track_caller]
    pub fn never_says(self, phrases: &[&str]) -> Self {
        let flat = self.flat();
        for phrase in phrases {
            assert!(!flat.contains(&flatten(phrase)), "did not expect {phrase:?} in:\n{}", self.text);
        }
        self
    }

    #[track_caller]
    fn exits(self, code: i32, meaning: &str) -> Self {
        assert!(self.code == code, "expected {meaning}, got exit code {}:\n{}", self.code, self.text);
        self
    }
}

fn flatten(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
