//! `cargo bench`: this provider and the real rancher2, side by side on the sandbox, through the real CLI.
//!
//! `cargo bench -- WORD` runs only the scenarios with that word in their name. `--only-ours` leaves rancher2
//! out, and `--binary PATH` measures another build. `--earlier PATH` names an earlier release's binary, for the
//! scenario `earlier`. Memory and CPU come from Linux's `/proc`.

mod drift;
mod fleet;
mod lists;
mod local;
mod manifests;
mod meter;
mod operations;
mod review;
mod scale;
mod speed;
mod undo;

use std::path::PathBuf;
use std::sync::LazyLock;

use sandbox::{Cli, Sandbox, Workspace};

const APPLY: [&str; 2] = ["apply", "-auto-approve"];

struct Options {
    binary: PathBuf,
    earlier: Option<PathBuf>,
    providers: &'static [Provider],
    words: Vec<String>,
}

static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let mut options = Options {
        binary: env!("CARGO_BIN_EXE_terraform-provider-rancherapps").into(),
        earlier: None,
        providers: &[Provider::Ours, Provider::Rancher2],
        words: Vec::new(),
    };
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--binary" => options.binary = arguments.next().expect("--binary needs a path").into(),
            "--earlier" => options.earlier = Some(arguments.next().expect("--earlier needs a path").into()),
            "--only-ours" => options.providers = &[Provider::Ours],
            // Cargo passes this.
            "--bench" => {}
            flag if flag.starts_with('-') => {
                panic!("usage: cargo bench -- [--only-ours] [--binary PATH] [--earlier PATH] [WORD...]")
            }
            _ => options.words.push(argument),
        }
    }
    options
});

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Ours,
    Rancher2,
}

impl Provider {
    /// Measures the providers one after the other, ours first.
    fn each<T>(measure: impl FnMut(Self) -> T) -> Vec<T> {
        OPTIONS.providers.iter().copied().map(measure).collect()
    }

    /// As [`Provider::each`], but at the same time. For scenarios that count requests or mostly wait.
    fn each_at_once<T: Send>(measure: impl Fn(Self) -> T + Sync) -> Vec<T> {
        std::thread::scope(|threads| {
            let measure = &measure;
            let running = Self::each(|provider| threads.spawn(move || measure(provider)));
            running.into_iter().map(|thread| thread.join().expect("the scenario ends")).collect()
        })
    }

    fn spell(self, hcl: &str) -> String {
        if self == Self::Ours { hcl.to_owned() } else { sandbox::as_rancher2(hcl) }
    }

    fn workspace(self, sandbox: &Sandbox, hcl: &str) -> Workspace {
        let workspace = sandbox.workspace(Cli::Tofu, &OPTIONS.binary).with_real_binaries();
        workspace.write(self.spell(hcl));
        workspace
    }
}

/// A resource block; `;` separates the lines of `body`.
fn resource(kind: &str, label: &str, body: &str) -> String {
    format!("resource \"rancherapps_{kind}\" \"{label}\" {{\n{}\n}}\n", body.replace("; ", "\n"))
}

/// What our figure must not exceed.
enum Target {
    None,
    AtMost(f64),
    /// This share of rancher2's figure.
    ShareOfRancher2(f64),
}

/// Prints a line of the table: figures for ours and rancher2, the target, and whether it is met.
fn row(measure: &str, figures: impl IntoIterator<Item = f64>, digits: usize, unit: &str, target: Target) {
    let mut figures = figures.into_iter();
    let (ours, theirs) = (figures.next().expect("ours is always measured"), figures.next());
    let show = |figure: f64| format!("{figure:.digits$} {unit}").trim().to_owned();
    let verdict = |met| if met { "met" } else { "**missed**" };
    let (target, verdict) = match (target, theirs) {
        (Target::AtMost(most), _) => (format!("{most} {unit}").trim().to_owned(), verdict(ours <= most)),
        (Target::ShareOfRancher2(share), Some(theirs)) => {
            (format!("{share} of rancher2; is {:.2}", ours / theirs), verdict(ours <= share * theirs))
        }
        (Target::None | Target::ShareOfRancher2(_), _) => (String::new(), ""),
    };
    println!("| {measure} | {} | {} | {target} | {verdict} |", show(ours), theirs.map(show).unwrap_or_default());
}

fn binary_size() {
    let sizes = Provider::each(|provider| {
        let path = if provider == Provider::Ours { OPTIONS.binary.clone() } else { sandbox::tools::rancher2() };
        std::fs::metadata(path).unwrap().len() as f64 / 1048576.0
    });
    row("Binary", sizes, 1, "MiB", Target::AtMost(20.0));
}

fn main() {
    let scenarios: &[(&str, fn())] = &[
        ("lifecycle", speed::lifecycle),
        ("app-requests", operations::app_requests),
        ("operation-end", operations::operation_end),
        ("agent-ready", speed::agent_ready),
        ("absent-agent", scale::absent_agent),
        ("plan", scale::plan),
        ("earlier", scale::plan_beside_earlier),
        ("drift", drift::plan),
        ("manifest-plan", manifests::plan),
        ("manifest-apply", manifests::apply),
        ("local-install", local::install),
        ("local-plan", local::plan),
        ("undo-image", undo::bad_image),
        ("undo-interrupt", undo::revert),
        ("review", review::one_chart_everywhere),
        ("large-index", scale::large_index),
        ("fleet", fleet::wait),
        ("list-clusters", lists::clusters),
        ("binary", binary_size),
    ];
    let words = &OPTIONS.words;
    println!("| Measure | rancherapps | rancher2 | Target | |\n|-|-:|-:|-|-|");
    for (name, scenario) in scenarios {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            scenario();
        }
    }
}
