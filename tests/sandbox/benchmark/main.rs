//! `cargo bench`: this provider and the real rancher2, side by side on the sandbox, through the real CLI.
//!
//! `cargo bench -- WORD` runs only the scenarios with that word in their name. Memory and CPU come from Linux's `/proc`.

mod fleet;
mod meter;
mod speed;

use sandbox::{Cli, Sandbox, Workspace};

const BINARY: &str = env!("CARGO_BIN_EXE_terraform-provider-rancherapps");

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Ours,
    Rancher2,
}

impl Provider {
    const BOTH: [Self; 2] = [Self::Ours, Self::Rancher2];

    fn spell(self, hcl: &str) -> String {
        if self == Self::Ours { hcl.to_owned() } else { sandbox::as_rancher2(hcl) }
    }

    fn workspace(self, sandbox: &Sandbox, hcl: &str) -> Workspace {
        let workspace = sandbox.workspace(Cli::Tofu, BINARY).with_real_binaries();
        workspace.write(self.spell(hcl));
        workspace
    }
}

/// A resource block; `;` separates the lines of `body`.
fn resource(kind: &str, label: &str, body: &str) -> String {
    format!("resource \"rancherapps_{kind}\" \"{label}\" {{\n{}\n}}\n", body.replace("; ", "\n"))
}

/// Prints a line of the table: figures for ours and rancher2, the target, and whether it is met.
fn row(measure: &str, figures: [f64; 2], digits: usize, unit: &str, target: Option<(&str, bool)>) {
    let [ours, theirs] = figures.map(|figure| format!("{figure:.digits$} {unit}").trim().to_owned());
    let (target, met) = target.map_or(("", ""), |(target, met)| (target, if met { "met" } else { "**missed**" }));
    println!("| {measure} | {ours} | {theirs} | {target} | {met} |");
}

fn binary_size() {
    let sizes = [BINARY.into(), sandbox::tools::rancher2()]
        .map(|path| std::fs::metadata(path).unwrap().len() as f64 / 1048576.0);
    row("Binary", sizes, 1, "MiB", Some(("15 MiB", sizes[0] <= 15.0)));
}

fn main() {
    let scenarios: [(&str, fn()); 7] = [
        ("lifecycle", speed::lifecycle),
        ("operation-end", speed::operation_end),
        ("agent-ready", speed::agent_ready),
        ("absent-agent", fleet::absent_agent),
        ("plan", fleet::plan),
        ("large-index", fleet::large_index),
        ("binary", binary_size),
    ];
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Measure | rancherapps | rancher2 | Target | |\n|-|-:|-:|-|-|");
    for (name, scenario) in scenarios {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            scenario();
        }
    }
}
