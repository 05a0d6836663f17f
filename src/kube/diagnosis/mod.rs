//! Says which objects are not ready, and the root cause below each.
//!
//! `collect` reads a [`causes::PodSnapshot`] from the cluster, `causes` explains it, and this file prints the result.
//! During a long wait, `monitor` watches the cluster and keeps `evidence` of what may be deleted before the end.

mod causes;
mod collect;
mod evidence;
mod monitor;
mod stuck;
#[cfg(test)]
mod tests;

use std::fmt;

pub use collect::diagnose;
pub use monitor::Monitor;
pub use stuck::{Rollout, StuckPods};

use crate::object::ObjectRef;
use crate::redact::one_line;

/// Objects are shown with their causes while the text stays within this many lines. The rest are only named.
const MAX_LINES: usize = 24;
const MAX_CAUSES: usize = 3;
const MAX_NAMED: usize = 20;
const LOG_LINES: usize = 5;
const MESSAGE_WIDTH: usize = 400;
const LOG_WIDTH: usize = 160;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    findings: Vec<Finding>,
}

/// One object that is not ready.
#[derive(Clone, Debug, PartialEq)]
struct Finding {
    object: ObjectRef,
    state: String,
    causes: Vec<Cause>,
}

/// One reason, with all the pods that share it.
#[derive(Clone, Debug, Default, PartialEq)]
struct Cause {
    /// Empty where the cause lies with the object itself, as when its pods are refused.
    pods: Vec<String>,
    container: Option<String>,
    /// Equal for pods that have the same problem, even if their messages differ.
    category: String,
    message: String,
    log: Vec<String>,
}

/// Stays the same while pods come and go with one problem.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CauseKey {
    object: ObjectRef,
    container: Option<String>,
    category: String,
}

impl Diagnosis {
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// For the end of a message: a blank line and the text, or nothing.
    pub fn paragraph(&self) -> String {
        if self.is_empty() { String::new() } else { format!("\n\n{self}") }
    }

    /// Each cause on one line, for the log.
    fn reasons(&self) -> Vec<(CauseKey, String)> {
        let mut reasons = Vec::new();
        for Finding { object, causes, .. } in &self.findings {
            for cause in causes {
                let key = CauseKey {
                    object: object.clone(),
                    container: cause.container.clone(),
                    category: cause.category.clone(),
                };
                reasons.push((key, format!("{object}: {cause}")));
            }
        }
        reasons
    }

    /// Objects with a known cause come first.
    fn ordered(&self) -> impl Iterator<Item = &Finding> {
        let (explained, unexplained): (Vec<_>, Vec<_>) =
            self.findings.iter().partition(|finding| !finding.causes.is_empty());
        explained.into_iter().chain(unexplained)
    }
}

/// Every line below the heading is indented, so that Terraform does not wrap it.
impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        let mut lines = vec!["These objects are not ready:".to_owned()];
        let mut named = Vec::new();
        for finding in self.ordered() {
            let detail = finding.lines();
            if lines.len() + detail.len() <= MAX_LINES {
                lines.extend(detail);
            } else {
                named.push(finding.object.to_string());
            }
        }
        if named.len() > MAX_NAMED {
            let unnamed = named.split_off(MAX_NAMED).len();
            named.push(format!("and {unnamed} more"));
        }
        if !named.is_empty() {
            lines.push(format!("  Also not ready: {}", named.join(", ")));
        }
        out.write_str(&lines.join("\n"))
    }
}

impl Finding {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("  {}: {}", self.object, one_line(&self.state, MESSAGE_WIDTH))];
        for cause in self.causes.iter().take(MAX_CAUSES) {
            lines.push(format!("    {cause}"));
            lines.extend(cause.log.iter().map(|line| format!("      | {}", one_line(line, LOG_WIDTH))));
        }
        lines
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((first, others)) = self.pods.split_first() {
            write!(out, "Pod {first}")?;
            if !others.is_empty() {
                write!(out, " and {} more", others.len())?;
            }
            if let Some(container) = &self.container {
                write!(out, ", container {container}")?;
            }
            out.write_str(": ")?;
        }
        out.write_str(&one_line(&self.message, MESSAGE_WIDTH))
    }
}
