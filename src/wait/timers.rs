//! The clocks of one wait that are shorter than the resource's own.

use std::time::Duration;

use tokio::time::Instant;

use super::probe::CONFIRMATION;
use super::{Clock, Pending};

#[derive(Default)]
pub struct Timers {
    /// When the provider's `timeout` started, moved on by each outage since.
    provider_since: Option<Instant>,
    confirming_since: Option<Instant>,
}

impl Timers {
    /// When waiting for `pending` must end, if before the resource's deadline.
    pub fn limit(&mut self, pending: &Pending, provider_timeout: Duration, has_answered: bool) -> Option<Instant> {
        let now = Instant::now();
        let confirming_since = self.confirming_since.take();
        match pending.clock {
            Clock::Resource => {
                self.provider_since = self.provider_since.filter(|_| pending.outage);
                None
            }
            Clock::Retry => None,
            Clock::Server if has_answered => None,
            Clock::Server | Clock::Provider => Some(*self.provider_since.get_or_insert(now) + provider_timeout),
            Clock::Confirming(_) => Some(*self.confirming_since.insert(confirming_since.unwrap_or(now)) + CONFIRMATION),
        }
    }

    /// Leaves the length of an outage out of the provider's `timeout`.
    pub fn discount(&mut self, outage: Duration) {
        self.provider_since = self.provider_since.map(|since| since + outage);
    }
}
