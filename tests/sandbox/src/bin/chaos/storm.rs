//! The schedule of passing faults for one step.
//!
//! A fault is drawn from the seed, the request and how often that request has come, so that a replay meets the same
//! faults even when parallel resources interleave differently.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use sandbox::{Agent, CLUSTER, Controls, Fault, Request, Sandbox};

/// Faults pass: a step has at most this many, and only one of them is a hang.
const FAULTS: usize = 9;
const IN_FLIGHT: Duration = Duration::from_millis(1500);
const SLOWEST: Duration = Duration::from_millis(3500);

#[derive(Clone)]
pub struct MetFault {
    pub name: String,
    /// The request that it hit, if any.
    pub request: String,
}

#[derive(Default)]
struct Log {
    faults: Vec<MetFault>,
    requests: usize,
    requests_since_first_write: usize,
}

#[derive(Clone, Default)]
pub struct Storm(Arc<Mutex<Log>>);

impl Storm {
    pub fn begin(sandbox: &Sandbox, seed: u64) -> Self {
        let storm = Self::default();
        let mut rng = Rng::with_seed(seed);
        let (stale, slow) = (rng.u8(..3) == 0, rng.u8(..8) == 0);
        sandbox.set_app_lag(Duration::from_millis(if stale { 1500 } else { 0 }));
        if stale {
            storm.note("StaleApps");
        }
        if slow {
            storm.note("SlowServer");
        }
        let (shared, controls, mut occurrences) = (storm.clone(), sandbox.controls(), HashMap::new());
        sandbox.on_request(move |request| {
            let (mut log, is_write) = (shared.log(), request.method != "GET");
            log.requests += 1;
            log.requests_since_first_write += usize::from(is_write || log.requests_since_first_write > 0);
            let kind = format!("{} {}", request.method, repeatable_part(&request.target));
            let occurrence = *occurrences.entry(kind.clone()).and_modify(|count| *count += 1).or_insert(0_u32);
            let mut hasher = DefaultHasher::new();
            (seed, &kind, occurrence).hash(&mut hasher);
            let mut rng = Rng::with_seed(hasher.finish());
            // Writes are rare and matter most.
            if log.faults.len() >= FAULTS || rng.u8(..100) >= if is_write { 40 } else { 9 } {
                return slow.then(|| Fault::Delay(Duration::from_millis(rng.u64(..400))));
            }
            let has_hung = log.faults.iter().any(|fault| matches!(fault.name.as_str(), "Hang" | "StalledWatch"));
            let (name, fault) = draw(&mut rng, request, &controls, has_hung);
            log.faults.push(MetFault { name: name.to_owned(), request: kind });
            fault
        });
        storm
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().expect("no panic under the lock")
    }

    pub fn note(&self, name: &str) {
        self.log().faults.push(MetFault { name: name.to_owned(), request: String::new() });
    }

    pub fn faults(&self) -> Vec<MetFault> {
        self.log().faults.clone()
    }

    /// Lets a request that is still on its way arrive. No later run could know of it.
    pub fn await_lost_requests(&self) {
        if self.faults().iter().any(|fault| matches!(fault.name.as_str(), "LostInFlight" | "SlowReply")) {
            std::thread::sleep(SLOWEST + IN_FLIGHT);
        }
    }

    /// How many faults may have left a write without its reply, or have stopped the CLI.
    pub fn disruptions(&self) -> usize {
        let disrupts = |fault: &&MetFault| {
            let is_on_write = !fault.request.is_empty() && !fault.request.starts_with("GET");
            is_on_write || fault.name.ends_with("Restart") || fault.name.starts_with("Cli")
        };
        self.faults().iter().filter(disrupts).count()
    }

    pub fn requests(&self) -> usize {
        self.log().requests
    }

    /// Counts the first write too.
    pub fn requests_since_first_write(&self) -> usize {
        self.log().requests_since_first_write
    }

    pub fn end(&self, sandbox: &Sandbox) {
        sandbox.clear_faults();
        sandbox.set_agent(CLUSTER, Agent::Ready);
        sandbox.start_server();
        sandbox.wait_idle();
    }
}

/// A request's target up to the first part that differs from run to run.
fn repeatable_part(target: &str) -> &str {
    let end = ["helm-operation-", "resourceVersion="].iter().filter_map(|part| target.find(part)).min();
    &target[..end.unwrap_or(target.len())]
}

fn draw(rng: &mut Rng, request: &Request, controls: &Controls, has_hung: bool) -> (&'static str, Option<Fault>) {
    let downstream = request.target.starts_with(&format!("/k8s/clusters/{CLUSTER}/"));
    let (outage, soon) = (Duration::from_millis(rng.u64(300..2000)), Duration::from_millis(rng.u64(0..600)));
    let (name, fault) = match rng.u8(..20) {
        0..2 if !has_hung && request.is("GET", "watch=true") => ("StalledWatch", Fault::StallWatch),
        _ if request.is("GET", "watch=true") && rng.bool() => ("DroppedWatch", Fault::DropWatch),
        0 if !has_hung && rng.u8(..4) == 0 => ("Hang", Fault::Hang),
        1 => ("Reset", Fault::Reset),
        2 => ("CutBody", Fault::CutBody),
        3 => ("Ingress502", Fault::IngressHtml(502)),
        4 => ("Ingress503", Fault::IngressHtml(503)),
        5 => ("Ingress404", Fault::IngressHtml(404)),
        6 => ("Throttled429", Fault::TooManyRequests { retry_after: 1 }),
        7 => ("ServerError500", Fault::ServerError),
        8 if downstream => ("Empty404", Fault::EmptyNotFound),
        9 if downstream => ("AgentDisconnected", Fault::AgentDisconnected),
        10 if request.method != "GET" => ("LostInFlight", Fault::LoseRequestInFlight(IN_FLIGHT)),
        11 if request.is("POST", "clusterrepos/") => ("ChartNotServed", Fault::ChartNotServed),
        12 => {
            controls.after(soon, move |controls| controls.restart_server(outage));
            return ("ServerRestart", None);
        }
        13 => {
            controls.set_agent(CLUSTER, Agent::Absent);
            controls.after(outage / 2, |controls| controls.set_agent(CLUSTER, Agent::NoSchemas));
            controls.after(outage, |controls| controls.set_agent(CLUSTER, Agent::Ready));
            return ("AgentRestart", None);
        }
        14 | 15 if request.is("POST", "action=") || request.is("GET", "helm-operation-") => {
            controls.after(soon, Controls::delete_running_pods);
            return ("DeletedPods", None);
        }
        16 | 17 => ("SlowReply", Fault::Delay(Duration::from_millis(rng.u64(1000..SLOWEST.as_millis() as u64)))),
        _ => ("LostReply", Fault::LoseReply),
    };
    (name, Some(fault))
}
