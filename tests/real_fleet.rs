//! Replays recordings of a real Fleet 0.16 through the verdict.
//!
//! The recordings are not in this repository: `FLEET_RECORDINGS` names their folder, whose README describes them, and the
//! test runs as `cargo test --test real_fleet`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::time::Duration;

use rancherapps::helm::values::Values;
use rancherapps::rollout::spec::{self, FORCE, WRITE_LABEL};
use rancherapps::rollout::{
    FleetObject, FleetSnapshot, JobState, RolloutHistory, RolloutVerdict, StatusBeforeWrite, WantedSpec,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(120);
const RECORDED_LABEL: &str = "fl-token";
/// Without the write label, only a Job ties the Bundles of a GitRepo to its spec. This recording lacks them.
const WITHOUT_JOBS: &str = "gitrepo-errors";

/// The writes that no status shows up in time. The provider never sends them.
const NEVER_SENT: [(&str, &str); 3] =
    [("helmop-revert", "w3"), ("gitrepo-revert", "w3"), ("helmop-secret-values-copied", "w2")];
/// Failed writes that the recording ends before the verdict can: a wrong password that only a cluster reports.
const NEEDS_MORE_TIME: [(&str, &str); 1] = [("helmop-wrong-password", "w3")];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Line {
    t: f64,
    #[serde(rename = "type")]
    event: String,
    object: Value,
    token: String,
    verdict: String,
    version: String,
    spec: Values,
}

/// The newest state of each object, by kind and name.
#[derive(Clone, Default)]
struct Objects(BTreeMap<(String, String), Value>);

impl Objects {
    fn record(&mut self, line: &Line) {
        let Some(kind) = line.object["kind"].as_str() else { return };
        let key = (kind.to_owned(), line.object["metadata"]["name"].to_string());
        match line.event.as_str() {
            "DELETED" => self.0.remove(&key),
            _ => self.0.insert(key, line.object.clone()),
        };
    }

    fn all<T: DeserializeOwned>(&self, kinds: &[&str]) -> Vec<T> {
        let of_kind = self.0.iter().filter(|((kind, _), _)| kinds.contains(&kind.as_str()));
        of_kind.map(|(_, object)| T::deserialize(object).unwrap()).collect()
    }

    fn snapshot(&self, jobs: Jobs) -> Option<FleetSnapshot> {
        let fleet_object: FleetObject = self.all(&["HelmOp", "GitRepo"]).pop()?;
        let job = match jobs {
            Jobs::Read => JobState::among(&self.all(&["Job"]), &fleet_object),
            Jobs::Forbidden => JobState::Unknown,
            Jobs::Ignored => JobState::Ended,
        };
        Some(FleetSnapshot { fleet_object, job, bundles: self.all(&["Bundle"]), absent_clusters: Vec::new() })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Jobs {
    Read,
    Forbidden,
    /// What a wait without the precaution would see.
    Ignored,
}

/// One write, with all lines up to the next write, push or delete.
struct Write {
    file: String,
    sent: Line,
    before: Objects,
    lines: Vec<Line>,
    ends: f64,
}

struct Outcome {
    verdict: RolloutVerdict,
    was_running: bool,
    resolved: Option<String>,
}

fn writes_in(path: PathBuf) -> Vec<Write> {
    let file = path.file_name().unwrap().to_string_lossy().replace(".jsonl.gz", "");
    let text = BufReader::new(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()));
    let (mut writes, mut objects, mut is_open) = (Vec::<Write>::new(), Objects::default(), false);
    for line in text.lines() {
        let line: Line = serde_json::from_str(&line.unwrap().replace(RECORDED_LABEL, WRITE_LABEL)).unwrap();
        objects.record(&line);
        let ends_a_write = matches!(line.event.as_str(), "WRITE" | "PUSH" | "DELETE");
        if let Some(write) = writes.last_mut().filter(|_| is_open) {
            write.ends = line.t;
            write.lines.extend((!ends_a_write).then(|| line.clone()));
        }
        is_open = line.event == "WRITE" || (is_open && !ends_a_write);
        if line.event == "WRITE" {
            let (file, before) = (file.clone(), objects.clone());
            writes.push(Write { file, ends: line.t, sent: line, before, lines: Vec::new() });
        }
    }
    writes
}

fn writes() -> Vec<Write> {
    let folder = std::env::var("FLEET_RECORDINGS").expect("FLEET_RECORDINGS names the folder of recordings");
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "gz"));
    paths.sort();
    assert!(paths.len() >= 33, "only {} recordings", paths.len());
    paths.into_iter().flat_map(writes_in).collect()
}

impl Write {
    fn is_among(&self, writes: &[(&str, &str)]) -> bool {
        writes.contains(&(&self.file, &self.sent.token))
    }

    fn name(&self) -> String {
        format!("{} {} (should be {})", self.file, self.sent.token, self.sent.verdict)
    }

    /// Judges after each line and after each second of silence, and stops at the first verdict.
    fn replay(&self, jobs: Jobs, as_seen: impl Fn(FleetSnapshot) -> FleetSnapshot) -> Outcome {
        let before = self.before.snapshot(jobs).map(&as_seen).as_ref().map(StatusBeforeWrite::of).unwrap_or_default();
        let (mut history, mut objects) = (RolloutHistory::new(before, 1, PATIENCE), self.before.clone());
        let mut outcome =
            Outcome { verdict: RolloutVerdict::Pending(String::new()), was_running: false, resolved: None };
        for (index, line) in self.lines.iter().enumerate() {
            objects.record(line);
            outcome.was_running |= line.event == "RUNNING";
            // A client reads its own write, where a watch can still be behind.
            let is_written =
                |snapshot: &FleetSnapshot| spec::write_id(&snapshot.fleet_object) == Some(&self.sent.token);
            let Some(snapshot) = objects.snapshot(jobs).filter(is_written).map(&as_seen) else { continue };
            let next = self.lines.get(index + 1).map_or(self.ends, |next| next.t);
            for time in std::iter::successors(Some(line.t), |time| Some(time + 1.0).filter(|time| *time < next)) {
                outcome.verdict = history.classify(&snapshot, Duration::from_secs_f64((time - self.sent.t).max(0.0)));
                // Most recordings go on before Fleet's next poll, which only confirms the commit's name.
                if matches!(&outcome.verdict, RolloutVerdict::Pending(why) if why.ends_with("yet to poll the repository"))
                {
                    outcome.verdict = RolloutVerdict::Ready;
                }
                outcome.resolved = snapshot.resolved().map(str::to_owned);
                if !matches!(outcome.verdict, RolloutVerdict::Pending(_)) {
                    return outcome;
                }
            }
        }
        outcome
    }

    fn is_right(&self, outcome: &Outcome) -> bool {
        match (self.sent.verdict.as_str(), &outcome.verdict) {
            ("ready", RolloutVerdict::Ready) => {
                outcome.was_running
                    && (self.sent.version.is_empty() || outcome.resolved == Some(self.sent.version.clone()))
            }
            ("failed", RolloutVerdict::Failed(..)) | ("pending", RolloutVerdict::Pending(_)) => true,
            ("failed", RolloutVerdict::Pending(_)) => self.is_among(&NEEDS_MORE_TIME),
            _ => false,
        }
    }
}

fn assert_all_right<'a>(outcomes: impl Iterator<Item = (&'a Write, Outcome)>, at_least: usize) {
    let outcomes: Vec<_> = outcomes.collect();
    let wrong = outcomes.iter().filter(|(write, outcome)| !write.is_right(outcome));
    let wrong: Vec<_> = wrong.map(|(write, outcome)| format!("{}: {:?}", write.name(), outcome.verdict)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    println!("{} writes", outcomes.len());
    assert!(outcomes.len() >= at_least, "only {} writes", outcomes.len());
}

#[test]
fn every_write_gets_its_verdict() {
    let writes = writes();
    let sent = writes.iter().filter(|write| !write.is_among(&NEVER_SENT));
    assert_all_right(sent.map(|write| (write, write.replay(Jobs::Read, |snapshot| snapshot))), 100);
}

#[test]
fn a_parent_from_a_manifest_gets_the_same_verdict_without_the_write_label() {
    let without_label = |mut snapshot: FleetSnapshot| {
        snapshot.fleet_object.metadata.labels.remove(WRITE_LABEL);
        snapshot
            .fleet_object
            .spec
            .remove(&rancherapps::helm::values::KeyPath(vec!["labels".into(), WRITE_LABEL.into()]));
        snapshot
    };
    let changes_the_spec = |write: &&Write| {
        let before = write.before.snapshot(Jobs::Read);
        before.is_none_or(|before| spec::canonical(&before.fleet_object.spec) != spec::canonical(&write.sent.spec))
    };
    let writes = writes();
    let sent = writes.iter().filter(|write| !write.is_among(&NEVER_SENT) && write.file != WITHOUT_JOBS);
    let replay = |write: &Write| {
        let mut outcome = write.replay(Jobs::Read, without_label);
        // For git and for a range of versions, ready must last for longer than some recordings do.
        if matches!(&outcome.verdict, RolloutVerdict::Pending(why) if why.starts_with("every cluster is ready")) {
            outcome.verdict = RolloutVerdict::Ready;
        }
        outcome
    };
    assert_all_right(sent.filter(changes_the_spec).map(|write| (write, replay(write))), 80);
}

#[test]
fn the_provider_raises_force_sync_generation_where_a_recorded_write_fooled_the_wait() {
    let writes = writes();
    let fooling: Vec<_> = writes.iter().filter(|write| write.is_among(&NEVER_SENT)).collect();
    assert_eq!(fooling.len(), NEVER_SENT.len());
    for write in fooling {
        let outcome = write.replay(Jobs::Read, |snapshot| snapshot);
        assert!(outcome.verdict == RolloutVerdict::Ready && !outcome.was_running, "{} fools no one", write.name());

        let snapshot = write.before.snapshot(Jobs::Read).unwrap();
        let mut spec = write.sent.spec.clone();
        if spec::canonical(&spec) == spec::canonical(&snapshot.fleet_object.spec) {
            // The provider writes only if something has changed, so the user changes a label with the Secret.
            spec = spec.merged(&serde_norway::from_str("labels: {secret-version: '2'}").unwrap());
        }
        let wanted = WantedSpec {
            kind: snapshot.fleet_object.kind,
            spec,
            write_id: Some(write.sent.token.clone()),
            needs_helm: false,
        };
        let change = wanted.change(Some(&snapshot.fleet_object), &StatusBeforeWrite::of(&snapshot)).unwrap();
        let force = |spec| spec::field(spec, FORCE).as_i64().unwrap_or(0);
        assert!(force(&change.spec) > force(&snapshot.fleet_object.spec), "{}", write.name());
    }
}

#[test]
fn a_job_that_fails_late_is_seen_with_and_without_the_right_to_read_jobs() {
    let writes = writes();
    let write = writes.iter().find(|write| write.is_among(&[("gitrepo-ready-too-early", "w2")])).unwrap();
    let verdict = |jobs| write.replay(jobs, |snapshot| snapshot).verdict;
    assert_eq!(verdict(Jobs::Ignored), RolloutVerdict::Ready);
    assert!(matches!(verdict(Jobs::Read), RolloutVerdict::Failed(..)));
    assert!(matches!(verdict(Jobs::Forbidden), RolloutVerdict::Failed(..)));
}

#[test]
fn the_spec_that_fleet_stores_is_no_drift() {
    for write in writes() {
        let mut objects = write.before.clone();
        write.lines.iter().for_each(|line| objects.record(line));
        let stored = objects.snapshot(Jobs::Read).unwrap().fleet_object.spec;
        assert_eq!(spec::canonical(&stored), spec::canonical(&write.sent.spec), "{}", write.name());
    }
}

#[test]
fn an_edited_secret_is_named_and_its_data_is_not() {
    let writes = writes();
    let write = writes.iter().find(|write| write.is_among(&[("helmop-edited-object", "w2")])).unwrap();
    let RolloutVerdict::Pending(why) = write.replay(Jobs::Read, |snapshot| snapshot).verdict else {
        panic!("not pending")
    };
    assert!(why.contains("Secret fl-edit/fl-edit-pw") && !why.contains("c2FtcGxl"), "{why}");
}
