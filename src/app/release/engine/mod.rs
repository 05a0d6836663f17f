//! The decision: from what was observed, what is wanted and what this run has done, to the next step.
//!
//! Nothing here does I/O or reads a clock. `docs/guides/recovery.md` tells users what comes of it.

mod model;
mod next;
mod objects;
#[cfg(test)]
mod tests;

pub use model::*;
pub use next::{MAX_RESTARTS, next};
