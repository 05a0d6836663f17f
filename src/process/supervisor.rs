//! Running a program that must never outlive the provider, and must be able to end in order.
//!
//! The provider starts a copy of itself, in a process group of its own, and holds that copy's standard input open. When
//! the input ends, even through `kill -9`, the copy sends the program SIGTERM. It also holds the program's output,
//! since a Go program dies at once when it writes to a closed pipe.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{sleep, timeout};

/// The provider's commands for the supervisor, and for the step between it and the program.
pub const SUPERVISE: &str = "supervise";
pub const TIE: &str = "tie-to-parent";
/// How long a program may take to end after SIGTERM.
pub const TIME_TO_STOP: Duration = Duration::from_secs(10);
const MAX_LOG_BYTES: u64 = 8 << 20;

/// It goes through a pipe, so `input` can be secret.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: String,
    pub arguments: Vec<String>,
    pub input: String,
    /// After this, it is stopped whatever the provider does.
    pub lifetime: Duration,
    /// How long it may go on once it is to stop, before it gets the signal.
    pub time_to_finish: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    /// `None` after a success.
    pub failure: Option<String>,
    /// Its standard error. The standard output is not kept.
    pub log: String,
}

/// Dropping this stops the program.
pub struct Lifeline(#[expect(dead_code, reason = "it only has to stay open")] ChildStdin);

pub struct Supervised {
    pub lifeline: Lifeline,
    pub supervisor: Supervisor,
}

pub struct Supervisor(Child);

/// The program gets the environment that the caller gives this command.
pub fn command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(SUPERVISE).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // So a Ctrl-C on the terminal reaches only the provider, which decides.
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }
    Ok(command)
}

pub async fn start(mut command: Command, order: &impl Serialize) -> io::Result<Supervised> {
    let mut child = command.spawn()?;
    let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await?;
    Ok(Supervised { lifeline: Lifeline(input), supervisor: Supervisor(child) })
}

impl Supervisor {
    pub async fn report<Report: DeserializeOwned>(self) -> io::Result<Report> {
        let output = self.0.wait_with_output().await?;
        let why = || format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).map_err(|_| io::Error::other(why()))
    }
}

/// In the supervisor: reads the order, does the work and prints its report.
pub fn serve<Order: DeserializeOwned, Report: Serialize>(
    work: impl AsyncFnOnce(Order) -> io::Result<Report>,
) -> io::Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(work(serde_json::from_str(&line)?));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    io::stdout().write_all(&serde_json::to_vec(&report?)?)
}

impl Job {
    pub fn command(&self) -> io::Result<Command> {
        let mut command = tied(&self.program)?;
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        Ok(command)
    }

    pub async fn run(&self, mut command: Command) -> io::Result<Ended> {
        let (input_has_ended, abandoned) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || input_has_ended.send(io::copy(&mut io::stdin(), &mut io::sink())));
        let mut child = command.spawn()?;
        let (Some(mut stdin), Some(mut stderr)) = (child.stdin.take(), child.stderr.take()) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let input = self.input.clone();
        // A program that ends without reading it says why.
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        let log = tokio::spawn(async move {
            let mut log = Vec::new();
            _ = (&mut stderr).take(MAX_LOG_BYTES).read_to_end(&mut log).await;
            _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            log
        });
        let must_stop = async {
            _ = timeout(self.lifetime, abandoned).await;
            sleep(self.time_to_finish).await;
        };
        let status = tokio::select! {
            status = child.wait() => status?,
            () = must_stop => stop(&mut child).await?,
        };
        let log = timeout(TIME_TO_STOP, log).await.ok().and_then(Result::ok).unwrap_or_default();
        Ok(Ended {
            failure: (!status.success()).then(|| status.to_string()),
            log: String::from_utf8_lossy(&log).into_owned(),
        })
    }
}

async fn stop(child: &mut Child) -> io::Result<ExitStatus> {
    #[cfg(unix)]
    if let Some(pid) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
        rustix::process::kill_process(pid, rustix::process::Signal::TERM)?;
        if let Ok(status) = timeout(TIME_TO_STOP, child.wait()).await {
            return status;
        }
    }
    child.kill().await?;
    child.wait().await
}

fn tied(program: &str) -> io::Result<Command> {
    if !cfg!(target_os = "linux") {
        return Ok(Command::new(program));
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args([TIE, program]);
    Ok(command)
}

/// Becomes `program`, which Linux then stops even if the supervisor itself is killed. It returns only with an error.
#[cfg(target_os = "linux")]
pub fn become_tied(program: &OsString, arguments: &[OsString]) -> io::Result<()> {
    use std::os::unix::process::CommandExt;
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
    Err(std::process::Command::new(program).args(arguments).exec())
}

#[cfg(not(target_os = "linux"))]
pub fn become_tied(_: &OsString, _: &[OsString]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
