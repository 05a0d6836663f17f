//! Measuring one run of the CLI and the provider processes under it.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use sandbox::Workspace;

pub struct Measured {
    pub seconds: f64,
    /// The highest resident set of any provider process.
    pub peak_mib: f64,
    /// Of all provider processes together.
    pub cpu_seconds: f64,
    /// Of the CLI's own process.
    pub cli_cpu_seconds: f64,
    /// Each line of output, with when it came.
    pub lines: Vec<(Instant, String)>,
}

fn tasks(process: &str, file: &str) -> Vec<(String, String)> {
    let folders = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let read = |task: fs::DirEntry| {
        Some((task.file_name().into_string().ok()?, fs::read_to_string(task.path().join(file)).ok()?))
    };
    folders.filter_map(read).collect()
}

fn first_number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok()
}

/// The processor time of each thread, by its id.
fn nanoseconds_of(process: &str) -> impl Iterator<Item = (String, f64)> {
    tasks(process, "schedstat").into_iter().filter_map(|(id, text)| Some((id, first_number(&text)?)))
}

/// Runs the CLI, which must succeed, and samples its providers every 10 ms.
pub fn measure(workspace: &Workspace, arguments: &[&str]) -> Measured {
    let started = Instant::now();
    let mut cli = workspace.command(arguments).stdout(Stdio::piped()).spawn().expect("the CLI starts");
    let output = BufReader::new(cli.stdout.take().expect("a pipe"));
    let reader = std::thread::spawn(move || {
        let lines: Vec<_> = output.lines().map_while(Result::ok).map(|line| (Instant::now(), line)).collect();
        (lines, started.elapsed())
    });
    let (mut peak_kib, mut nanoseconds) = (0_f64, HashMap::new());
    let mut cli_nanoseconds = HashMap::new();
    while !reader.is_finished() {
        cli_nanoseconds.extend(nanoseconds_of(&cli.id().to_string()));
        for (_, children) in tasks(&cli.id().to_string(), "children") {
            for child in children.split_whitespace() {
                let status = fs::read_to_string(format!("/proc/{child}/status")).unwrap_or_default();
                // Until it has called exec, a child shows the CLI's memory.
                if status.starts_with("Name:\tterraform-provi") {
                    peak_kib = peak_kib
                        .max(status.split_once("VmHWM:").and_then(|(_, rest)| first_number(rest)).unwrap_or(0.0));
                    nanoseconds.extend(nanoseconds_of(child));
                }
            }
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let (lines, elapsed) = reader.join().expect("the reader ends");
    assert!(cli.wait().expect("the CLI ends").success(), "{arguments:?} failed: {lines:#?}");
    let [cpu_seconds, cli_cpu_seconds] = [nanoseconds, cli_nanoseconds].map(|all| all.values().sum::<f64>() / 1e9);
    Measured { seconds: elapsed.as_secs_f64(), peak_mib: peak_kib / 1024.0, cpu_seconds, cli_cpu_seconds, lines }
}

/// By the nearest rank.
pub fn percentile(samples: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}
