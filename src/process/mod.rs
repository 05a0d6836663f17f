//! Running another program to its end, within limits.

pub mod relay;
pub mod supervisor;

use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::redact;

const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// One byte more than this is read, so that the caller can tell.
    pub output_bytes: usize,
}

/// Fails with [`io::ErrorKind::TimedOut`] if the program takes too long, and then ends it.
pub async fn run(command: &mut Command, input: &[u8], limits: Limits) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let write = async {
        if let Some(mut stdin) = stdin {
            // A program that ends without reading it says why.
            _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let stdout = read_up_to(stdout, limits.output_bytes as u64 + 1);
    let all = async { tokio::try_join!(write, stdout, read_end(stderr), child.wait()) };
    let ((), stdout, stderr, status) = tokio::time::timeout(limits.time, all).await??;
    Ok(Output { status, stdout, stderr })
}

/// Takes Rancher's credentials out of the environment of a program that the user has named.
pub fn withhold_credentials(command: &mut Command) {
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        if name.to_string_lossy().starts_with("RANCHER_") || redact::holds_credentials(&value) {
            command.env_remove(name);
        }
    }
}

/// The last part of what a program says, however much that is.
async fn read_end(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let (Some(mut pipe), mut end) = (pipe, Vec::new()) else { return Ok(Vec::new()) };
    while pipe.read_buf(&mut end).await? > 0 {
        if end.len() > 2 * MAX_ERROR_BYTES {
            end.drain(..end.len() - MAX_ERROR_BYTES);
        }
    }
    Ok(end)
}

async fn read_up_to(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
