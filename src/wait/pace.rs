//! How long to pause between probes. The only user of the `backoff` crate, and only for its arithmetic.

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

const JITTER: f64 = 0.1;

/// Pauses that double, with jitter.
pub struct Pace(ExponentialBackoff);

impl Default for Pace {
    fn default() -> Self {
        Self::from(Duration::from_millis(100))
    }
}

impl Pace {
    pub fn from(first: Duration) -> Self {
        let mut builder = ExponentialBackoffBuilder::new();
        builder.with_initial_interval(first).with_multiplier(2.0).with_randomization_factor(JITTER);
        Self(builder.with_max_elapsed_time(None).build())
    }

    /// The next pause, never above `cap`.
    pub fn next(&mut self, cap: Duration) -> Duration {
        self.0.max_interval = cap.div_f64(1.0 + JITTER);
        self.0.current_interval = self.0.current_interval.min(self.0.max_interval);
        self.0.next_backoff().map_or(cap, |pause| pause.min(cap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_a_cap_that_may_change() {
        let mut pace = Pace::default();
        let mut next = |cap| pace.next(Duration::from_secs(cap)).as_millis();
        assert!((89..=111).contains(&next(5)));
        assert!((179..=221).contains(&next(5)));
        assert!((4000..=5000).contains(&(0..8).map(|_| next(5)).fold(0, |_, last| last)));
        assert!((800..=1000).contains(&next(1)));
    }
}
