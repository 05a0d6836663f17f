//! `cargo chaos`: seeded sequences of applies under passing faults, checked against the five promises.

mod judge;
mod script;
mod storm;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use sandbox::{Run, Sandbox, Workspace};
use script::{Cut, Script, Step};
use storm::Storm;

const USAGE: &str = "usage: cargo chaos [SEED | FIRST-LAST] [--jobs N] [--binary PROVIDER]";

type Tally = BTreeMap<String, usize>;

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
    let (count, alone) = (seeds.clone().count(), seeds.start() == seeds.end());
    let (queue, met, failed) = (Mutex::new(seeds), Mutex::new(Tally::new()), Mutex::new(0));
    let next = || queue.lock().expect("no panic under the lock").next();
    std::thread::scope(|threads| {
        for _ in 0..jobs {
            threads.spawn(|| {
                while let Some(seed) = next() {
                    let played = catch_unwind(AssertUnwindSafe(|| play(seed, &provider, &met, alone)));
                    match played.unwrap_or_else(|_| Err("the sandbox gave up; see its message above".to_owned())) {
                        Ok(()) => println!("seed {seed}: ok"),
                        Err(broken) => {
                            println!("seed {seed}: FAILED: {broken}\nReplay it with: cargo chaos {seed}");
                            *failed.lock().expect("no panic under the lock") += 1;
                        }
                    }
                }
            });
        }
    });
    let met: Vec<_> = met.into_inner()?.into_iter().map(|(fault, count)| format!("{fault} {count}")).collect();
    let failed = failed.into_inner()?;
    println!("Faults met: {}\nchaos: {} passed, {failed} failed", met.join(", "), count - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn play(seed: u64, provider: &Path, met: &Mutex<Tally>, verbose: bool) -> Result<(), String> {
    let script = Script::draw(seed);
    let sandbox = Sandbox::start(script.version);
    let workspace = sandbox.workspace(script.cli, provider);
    workspace.env("TF_LOG_PROVIDER", "DEBUG").env("TF_VAR_secret", script::SECRET);
    let mut judge = judge::Judge::new(&sandbox, &workspace);
    for (number, step) in script.steps.iter().enumerate() {
        workspace.write(step.hcl(&sandbox));
        let storm = Storm::begin(&sandbox, seed * 16 + number as u64);
        let runs = perform(&sandbox, &workspace, step, &storm);
        let faults = storm.end(&sandbox);
        let mut met = met.lock().expect("no panic under the lock");
        faults.iter().for_each(|(name, _)| *met.entry(name.clone()).or_default() += 1);
        drop(met);
        let story = || {
            let output: String = runs.iter().map(|run| run.text.as_str()).collect();
            format!("{:?}, {:?}, step {number}: {step:?}\nfaults: {faults:#?}\n{output}", script.version, script.cli)
        };
        judge.check(step, &runs).map_err(|broken| format!("{broken}\n{}", story()))?;
        if verbose {
            println!("{}", story());
        }
    }
    Ok(())
}

/// One run of the CLI, or a cut one and then another.
fn perform(sandbox: &Sandbox, workspace: &Workspace, step: &Step, storm: &Storm) -> Vec<Run> {
    let arguments = [if step.is_destroy() { "destroy" } else { "apply" }, "-auto-approve"];
    let mut runs = Vec::new();
    if let Some((cut, after)) = step.cut {
        let state = workspace.dir().join("terraform.tfstate");
        let backup = std::fs::read(&state).ok();
        let (before, child) = (sandbox.requests().len(), workspace.spawn(&arguments));
        sandbox.wait_until("the moment to cut", || sandbox.requests().len() >= before + after || !child.is_running());
        if child.is_running() {
            storm.note(&format!("Cli{cut:?}"));
            match cut {
                Cut::Interrupt => child.interrupt(),
                Cut::Terminate => child.terminate(),
                Cut::Kill => child.kill(),
            }
        }
        runs.push(child.wait());
        // The CLI empties its state file before each write. Killed right then, it leaves its user to restore the backup.
        if let Some(backup) = backup.filter(|_| matches!(cut, Cut::Kill) && workspace.state().is_null()) {
            storm.note("CliEmptiedState");
            std::fs::write(state, backup).expect("the workspace is writable");
        }
        storm.let_requests_land();
    }
    runs.push(workspace.run(&arguments));
    runs
}
