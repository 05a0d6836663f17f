//! `cargo chaos`: seeded edits to two configurations, applied under passing faults and checked against the promises.

mod config;
mod editor;
mod environment;
mod fleet;
mod judge;
mod manifest;
mod object;
mod patch;
mod play;
mod precious;
mod remains;
mod script;
mod step;
mod storm;
mod stranger;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use config::Config;
use environment::Environment;
use play::Player;
use precious::Precious;
use sandbox::{Run, Version};
use script::Script;
use step::Expected;
use storm::Storm;

const USAGE: &str = "usage: cargo chaos [SEED | FIRST-LAST] [--jobs N] [--binary PROVIDER]";

/// What the jobs share.
#[derive(Default)]
struct Progress {
    waiting: Vec<u64>,
    failed: Vec<u64>,
    edits: BTreeMap<String, usize>,
    faults: BTreeMap<String, usize>,
}

impl Progress {
    /// Prefers a seed for the Rancher that the job is already running.
    fn take_seed(&mut self, running: Option<Version>) -> Option<u64> {
        let fitting = self.waiting.iter().position(|seed| Some(Script::new(*seed).version) == running);
        (!self.waiting.is_empty()).then(|| self.waiting.remove(fitting.unwrap_or(0)))
    }
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().expect("no panic under the lock")
}

fn main() -> Result<ExitCode> {
    let (mut seeds, mut jobs, mut binary) = (1..=20_u64, 8_usize, None);
    let mut arguments = std::env::args().skip(1);
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--jobs" => jobs = arguments.next().context(USAGE)?.parse().context(USAGE)?,
            "--binary" => binary = Some(PathBuf::from(arguments.next().context(USAGE)?)),
            range => {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                seeds = first.parse().context(USAGE)?..=last.parse().context(USAGE)?;
            }
        }
    }
    if seeds.is_empty() || jobs == 0 {
        bail!(USAGE);
    }
    let provider = binary.map_or_else(sandbox::build_provider, Ok)?;
    let count = seeds.clone().count();
    let progress = Mutex::new(Progress { waiting: seeds.collect(), ..Progress::default() });
    std::thread::scope(|threads| {
        for _ in 0..jobs {
            threads.spawn(|| work(&provider, &progress, count == 1));
        }
    });
    let Progress { mut failed, edits, faults, .. } = progress.into_inner()?;
    for (title, tally) in [("Edits applied", edits), ("Faults met", faults)] {
        let counts: Vec<_> = tally.into_iter().map(|(name, count)| format!("{name} {count}")).collect();
        println!("{title}: {}", counts.join(", "));
    }
    failed.sort_unstable();
    println!("chaos: {} passed, {} failed {failed:?}", count - failed.len(), failed.len());
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// One job. Its seeds take turns in its sandbox, so that no seed meets another's faults and each replays alone.
fn work(provider: &Path, progress: &Mutex<Progress>, verbose: bool) {
    let mut kept: Option<Environment> = None;
    loop {
        let running = kept.as_ref().map(|environment| environment.sandbox.version());
        let Some(seed) = lock(progress).take_seed(running) else { return };
        let script = Script::new(seed);
        let reusable = kept.take().filter(|_| running == Some(script.version));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut environment = reusable.unwrap_or_else(|| Environment::start(script.version, provider));
            environment.reset(seed, script.cli);
            let verdict = play_seed(seed, script, &environment, progress, verbose);
            kept = Some(environment);
            verdict
        }));
        match outcome.unwrap_or_else(|_| Err("the sandbox gave up; see its message above".to_owned())) {
            Ok(()) => println!("seed {seed}: ok"),
            Err(broken) => {
                println!("seed {seed}: FAILED: {broken}\nReplay it with: cargo chaos {seed}");
                lock(progress).failed.push(seed);
            }
        }
    }
}

fn play_seed(
    seed: u64,
    mut script: Script,
    environment: &Environment,
    progress: &Mutex<Progress>,
    verbose: bool,
) -> Result<(), String> {
    let mut judge = judge::Judge::new(environment);
    let mut precious = Precious::new(environment);
    let mut configs = <[Config; 2]>::default();
    let mut history = Vec::new();
    while let Some(step) = script.next_step(&configs) {
        let storm = Storm::begin(&environment.sandbox, seed * 16 + history.len() as u64);
        let mut player = Player::new(environment, &step, &storm, &mut precious);
        let (outcome, played) = (player.play(), player.played);
        let (edit, faults) = (format!("{:?}({})", step.edit, step.kind), storm.faults());
        history.push(format!("{edit} in workspace {}, {:?}, cut: {:?}", step.workspace, step.policy(), step.cut));
        {
            let mut progress = lock(progress);
            *progress.edits.entry(edit).or_default() += 1;
            faults.iter().for_each(|fault| *progress.faults.entry(fault.name.clone()).or_default() += 1);
        }
        let story = || {
            let output: String = played.runs.iter().map(transcript).collect();
            let faults: String = faults.iter().map(|fault| format!("  {} {}\n", fault.name, fault.request)).collect();
            let (version, cli, config) = (script.version, script.cli, &step.after[step.workspace]);
            format!("{version:?}, {cli:?}, steps: {history:#?}\n{config:?}\nfaults:\n{faults}{output}")
        };
        outcome
            .and_then(|()| judge.check(&step, &played, &precious))
            .map_err(|broken| format!("{broken}\n{}", story()))?;
        if verbose {
            println!("{}", story());
        }
        if played.refused && matches!(step.expected, Expected::SuccessOr(_)) {
            break;
        }
        precious.add_data(&step);
        configs = played.configs;
    }
    Ok(())
}

/// A run's output, without the CLI's log of starting and stopping the provider.
fn transcript(run: &Run) -> String {
    let lines = run.text.lines().filter(|line| !line.contains(" provider: ") && !line.contains(" provider.stdio: "));
    lines.fold(format!("--- a run that ended with {}\n", run.code), |text, line| text + line + "\n")
}
