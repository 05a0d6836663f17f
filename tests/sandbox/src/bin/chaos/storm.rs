//! The schedule of passing faults for one step.
//!
//! A fault is drawn from the seed, the request and how often that request has come, so that a replay meets the same
//! faults even when parallel resources interleave differently.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use sandbox::{Agent, CLUSTER, Controls, Fault, Request, Sandbox};

/// Faults pass: a step has at most this many, and only one of them is a hang.
const FAULTS: usize = 9;
const IN_FLIGHT: Duration = Duration::from_millis(1500);

/// Each fault's name, and the request that it hit.
type Met = Vec<(String, String)>;

pub struct Storm(Arc<Mutex<Met>>);

impl Storm {
    pub fn begin(sandbox: &Sandbox, seed: u64) -> Self {
        let storm = Self(Arc::default());
        let stale = Rng::with_seed(seed).u8(..3) == 0;
        sandbox.set_app_lag(Duration::from_millis(if stale { 1500 } else { 0 }));
        if stale {
            storm.note("StaleApps");
        }
        let (met, controls, mut occurrences) = (storm.0.clone(), sandbox.controls(), HashMap::new());
        sandbox.on_request(move |request| {
            // Operations have random names.
            let kind =
                format!("{} {}", request.method, request.target.split("helm-operation-").next().unwrap_or_default());
            let occurrence = *occurrences.entry(kind.clone()).and_modify(|count| *count += 1).or_insert(0_u32);
            let mut hasher = DefaultHasher::new();
            (seed, &kind, occurrence).hash(&mut hasher);
            let mut rng = Rng::with_seed(hasher.finish());
            let mut met = met.lock().expect("no panic under the lock");
            // Writes are rare and matter most.
            if met.len() >= FAULTS || rng.u8(..100) >= if request.method == "GET" { 9 } else { 40 } {
                return None;
            }
            let (name, fault) = draw(&mut rng, request, &controls, met.iter().any(|(name, _)| name == "Hang"));
            met.push((name.to_owned(), kind));
            fault
        });
        storm
    }

    pub fn note(&self, name: &str) {
        self.0.lock().expect("no panic under the lock").push((name.to_owned(), String::new()));
    }

    /// A request that a dead CLI left in flight has no trace yet that the next run could find.
    pub fn let_requests_land(&self) {
        if self.0.lock().expect("no panic under the lock").iter().any(|(name, _)| name == "LostInFlight") {
            std::thread::sleep(IN_FLIGHT * 2);
        }
    }

    pub fn end(self, sandbox: &Sandbox) -> Met {
        sandbox.clear_faults();
        sandbox.set_agent(CLUSTER, Agent::Ready);
        sandbox.start_server();
        sandbox.wait_idle();
        self.0.lock().expect("no panic under the lock").clone()
    }
}

fn draw(rng: &mut Rng, request: &Request, controls: &Controls, has_hung: bool) -> (&'static str, Option<Fault>) {
    let downstream = request.target.starts_with(&format!("/k8s/clusters/{CLUSTER}/"));
    let (outage, soon) = (Duration::from_millis(rng.u64(300..2000)), Duration::from_millis(rng.u64(0..600)));
    let (name, fault) = match rng.u8(..18) {
        _ if request.is("GET", "watch=true") && rng.bool() => ("DroppedWatch", Fault::DropWatch),
        0 if !has_hung && rng.bool() => ("Hang", Fault::Hang),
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
        _ => ("LostReply", Fault::LoseReply),
    };
    (name, Some(fault))
}
