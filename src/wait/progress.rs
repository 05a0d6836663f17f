//! Lines on the terminal that say what a long wait is for. The CLI shows nothing of a resource until that has ended.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use crate::redact;
use crate::shared::lock;

/// How long a resource works in silence.
pub(super) const QUIET_TIME: Duration = Duration::from_secs(15);
/// A shorter wait is only a step on the way.
pub(super) const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const WIDTH: usize = 600;

/// It prints nothing until it is opened.
#[derive(Default)]
pub struct Progress(Mutex<Option<Terminal>>);

struct Terminal {
    device: File,
    /// Resources that wait for the same cluster have the same line, and so share it.
    printed: HashSet<String>,
}

impl Progress {
    /// Whether a person is likely to be watching.
    pub fn is_wanted_by_default() -> bool {
        let is_automated =
            ["CI", "TF_IN_AUTOMATION"].iter().any(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty()));
        !is_automated && !cli_prints_json()
    }

    /// Without a terminal, this does nothing.
    pub fn open(&self) {
        let device = File::options().write(true).open(if cfg!(windows) { "CONOUT$" } else { "/dev/tty" });
        *lock(&self.0) = device.ok().map(|device| Terminal { device, printed: HashSet::new() });
    }

    pub(super) fn is_open(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub(super) fn print_once(&self, text: &str) {
        if let Some(terminal) = &mut *lock(&self.0)
            && terminal.printed.insert(text.to_owned())
        {
            _ = terminal.device.write_all(format!("rancherapps: {}\n", printable(text)).as_bytes());
        }
    }
}

fn printable(text: &str) -> String {
    redact::one_line(text, WIDTH).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A program may then be reading the terminal. Only Linux shows the arguments of the CLI.
fn cli_prints_json() -> bool {
    #[cfg(unix)]
    let arguments = std::fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id())).unwrap_or_default();
    #[cfg(not(unix))]
    let arguments = Vec::new();
    let more = std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TF_CLI_ARGS"));
    let all = more
        .fold(String::from_utf8_lossy(&arguments).into_owned(), |all, (_, more)| all + " " + &more.to_string_lossy());
    all.split(['\0', ' ']).any(|word| matches!(word, "-json" | "--json"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_line_has_no_secret_and_cannot_steer_the_terminal() {
        redact::scope(async {
            redact::text("hunter-two");
            let line = printable("first\u{1b}[2J\r\nlast hunter-two\u{202e}");
            assert!(line.starts_with("first [2J last ") && line.is_ascii() && !line.contains("hunter"), "{line}");
        })
        .await;
    }
}
