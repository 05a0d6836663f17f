//! What was seen during a wait, kept because a failed hook or a clean-up deletes it. Nothing here does I/O.

use std::collections::BTreeMap;

use super::causes::{PodSnapshot, Suspect, is_unready};
use super::{Diagnosis, Finding};
use crate::object::ObjectRef;
use crate::rancher::WatchEvent;
use crate::rancher::pods::{Event, Pod};

const DELETED: &str = "it was not ready, and has been deleted since";

#[derive(Default)]
pub struct Evidence {
    /// The unready pods and the latest warnings of the whole namespace.
    pub snapshot: PodSnapshot,
    /// The objects that are waited for, once they are known. None of them has been read.
    pub suspects: Vec<Suspect>,
    /// The last finding with a cause for each object that has not recovered since.
    kept: BTreeMap<ObjectRef, Finding>,
}

impl Evidence {
    pub fn record_pod(&mut self, change: WatchEvent<Pod>) {
        let (WatchEvent::Present(pod) | WatchEvent::Deleted(pod)) = &change;
        self.snapshot.pods.retain(|known| known.metadata.uid != pod.metadata.uid);
        let WatchEvent::Present(pod) = change else { return };
        if pod.metadata.deletion_timestamp.is_some() {
            return;
        }
        if is_unready(&pod) {
            self.snapshot.pods.push(pod);
            return;
        }
        for owner in self.suspects.iter().filter(|suspect| suspect.owns(&pod)) {
            self.kept.remove(&owner.object);
            self.snapshot.events.retain(|event| !owner.covers(&event.involved_object));
        }
        // A Job keeps the pods of its failed attempts after one has succeeded.
        if pod.status.phase == "Succeeded" {
            let owners = &pod.metadata.owner_references;
            self.snapshot.pods.retain(|known| known.metadata.owner_references != *owners);
        }
    }

    pub fn record_event(&mut self, event: Event) {
        self.snapshot
            .events
            .retain(|known| known.involved_object != event.involved_object || known.reason != event.reason);
        self.snapshot.events.push(event);
    }

    /// The objects for which a cause shows now.
    pub fn explain(&mut self) -> Diagnosis {
        let mut diagnosis = self.snapshot.explain(&self.suspects);
        diagnosis.findings.retain(|finding| !finding.causes.is_empty());
        self.keep(&diagnosis);
        diagnosis
    }

    fn keep(&mut self, diagnosis: &Diagnosis) {
        for finding in &diagnosis.findings {
            if self.kept.get(&finding.object).is_none_or(|kept| finding.depth() >= kept.depth()) {
                self.kept.insert(finding.object.clone(), finding.clone());
            }
        }
    }

    /// Completes a full look at the cluster with what was seen earlier of the objects and pods that are gone.
    pub fn complete(&mut self, observe: Observation) -> Diagnosis {
        let Observation { mut diagnosis, ready, missing } = observe;
        self.kept.retain(|object, _| !ready.contains(object));
        for kept in self.kept.values() {
            match diagnosis.findings.iter_mut().find(|finding| finding.object == kept.object) {
                // A Job that gives up can delete its pods. Any other owner's pods of today say what is wrong today.
                Some(found) if kept.object.kind == "Job" && found.depth() < kept.depth() => {
                    found.causes = kept.causes.clone();
                }
                Some(_) => {}
                None if missing.contains(&kept.object) => {
                    diagnosis.findings.push(Finding { state: DELETED.to_owned(), ..kept.clone() });
                }
                None => diagnosis.findings.push(kept.clone()),
            }
        }
        self.keep(&diagnosis);
        diagnosis
    }
}

/// The result of reading every object once. One that could not be read is in none of its parts.
#[derive(Default)]
pub struct Observation {
    pub diagnosis: Diagnosis,
    pub ready: Vec<ObjectRef>,
    pub missing: Vec<ObjectRef>,
}

/// How far below an object its explanation goes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    Object,
    Pod,
    Log,
}

impl Finding {
    fn depth(&self) -> Depth {
        if self.causes.iter().any(|cause| !cause.log.is_empty()) {
            Depth::Log
        } else if self.causes.iter().any(|cause| !cause.pods.is_empty()) {
            Depth::Pod
        } else {
            Depth::Object
        }
    }
}
