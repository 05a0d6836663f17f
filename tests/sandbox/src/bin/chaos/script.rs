//! What a seed does: its Rancher, its CLI, and its sequence of configurations.

use std::collections::BTreeMap;

use fastrand::Rng;
use sandbox::{CLUSTER, Cli, Sandbox, Version};

/// Sent as a write-only value; it must turn up nowhere but in Helm's records.
pub const SECRET: &str = "chaos-secret-71d3";

/// What Helm is given for an app. A change to it is worth one run.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// `gadgets` has a companion.
    pub chart: &'static str,
    pub version: &'static str,
    pub catalog: usize,
    pub replicas: u32,
    /// A hook that keeps the revision pending for a second.
    pub slow: bool,
    pub secret: bool,
}

#[derive(Clone, Debug)]
pub struct App {
    pub content: Content,
    /// Names its catalog by a literal string.
    literal: bool,
    wait: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Interrupt,
    Terminate,
    Kill,
}

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub catalogs: usize,
    pub apps: BTreeMap<String, App>,
    /// Adds an app whose chart does not exist.
    pub doomed: bool,
    /// How the CLI is cut short, and after how many requests.
    pub cut: Option<(Cut, usize)>,
    destroy: bool,
}

pub struct Script {
    pub version: Version,
    pub cli: Cli,
    pub steps: Vec<Step>,
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

fn draw_version(rng: &mut Rng, chart: &str) -> &'static str {
    if chart == "web" { pick(rng, ["1.0.0", "1.1.0", "2.0.0+up0.3.0"]) } else { pick(rng, ["1.0.0", "2.0.0"]) }
}

fn draw_app(rng: &mut Rng, catalogs: usize) -> App {
    let chart = pick(rng, ["web", "web", "web", "gadgets"]);
    let (version, catalog) = (draw_version(rng, chart), rng.usize(..catalogs));
    let content = Content { chart, version, catalog, replicas: 1, slow: rng.bool(), secret: rng.bool() };
    App { content, literal: rng.bool(), wait: true }
}

impl Script {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (version, cli, cuts) = (pick(rng, Version::ALL), pick(rng, Cli::ALL), rng.u8(..5) < 2);
        let mut step = Step { catalogs: rng.usize(1..=2), ..Step::default() };
        step.apps = (0..rng.usize(1..=3)).map(|n| (format!("app{n}"), draw_app(rng, step.catalogs))).collect();
        let mut steps = vec![step.clone()];
        for round in 0..rng.usize(1..=2) {
            step.apps.retain(|_, app| {
                match rng.u8(..8) {
                    0..3 => app.content.replicas += 1,
                    3..5 => app.content.version = draw_version(rng, app.content.chart),
                    5 => app.wait = !app.wait,
                    6 => return false,
                    _ => {}
                }
                true
            });
            if rng.u8(..4) == 0 {
                step.apps.insert(format!("late{round}"), draw_app(rng, step.catalogs));
            }
            steps.push(Step { doomed: rng.u8(..6) == 0, ..step.clone() });
        }
        steps.push(Step { destroy: true, ..step });
        for step in steps.iter_mut().filter(|_| cuts) {
            step.cut = rng.bool().then(|| (pick(rng, [Cut::Interrupt, Cut::Terminate, Cut::Kill]), rng.usize(1..45)));
        }
        Self { version, cli, steps }
    }
}

impl Step {
    pub fn is_destroy(&self) -> bool {
        self.destroy
    }

    /// The apps that must exist after it.
    pub fn wanted(&self) -> BTreeMap<String, Content> {
        self.apps.iter().filter(|_| !self.destroy).map(|(name, app)| (name.clone(), app.content.clone())).collect()
    }

    pub fn hcl(&self, sandbox: &Sandbox) -> String {
        // Longer than any fault lasts, and short enough to search for a lost request without stalling the run.
        let mut hcl =
            "provider \"rancherapps\" { timeout = \"10s\" }\nvariable \"secret\" { ephemeral = true }\n".to_owned();
        let mut resource = |kind: &str, name: &str, body: String| {
            let timeouts = "timeouts {\ncreate = \"3m\"\nupdate = \"3m\"\ndelete = \"3m\"\n}";
            hcl += &format!(
                "resource \"rancherapps_{kind}\" \"{name}\" {{\ncluster_id = \"{CLUSTER}\"\nname = \"{name}\"\n{body}\n{timeouts}\n}}\n"
            );
        };
        for name in (0..self.catalogs).map(|n| format!("repo{n}")) {
            resource("catalog", &name, format!("url = {:?}", sandbox.repo(&name).url()));
        }
        for (name, App { content, literal, wait }) in &self.apps {
            let Content { chart, version, catalog, replicas, slow, secret } = content;
            let repo =
                if *literal { format!("\"repo{catalog}\"") } else { format!("rancherapps_catalog.repo{catalog}.name") };
            let hooks = if *slow { ", hooks: {pre-install: {seconds: 1}, pre-upgrade: {seconds: 1}}" } else { "" };
            let secret = if *secret { "values_wo = yamlencode({password = var.secret})" } else { "" };
            let body = format!(
                "namespace = \"shop\"\nrepo_name = {repo}\nchart_name = {chart:?}\nchart_version = {version:?}\n\
                 wait = {wait}\nvalues = \"{{replicas: {replicas}{hooks}}}\"\n{secret}"
            );
            resource("app", name, body);
        }
        if self.doomed {
            resource("app", "doomed", "namespace = \"shop\"\nrepo_name = \"repo0\"\nchart_name = \"wbe\"".to_owned());
        }
        hcl
    }
}
