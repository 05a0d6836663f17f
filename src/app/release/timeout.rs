//! How much time a Helm run gets.

use std::time::Duration;

use crate::wait::{Budget, Waiter};

/// How much of the remaining time one Helm run may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    All,
    /// The rest is for a second run, such as a rollback.
    Half,
}

/// Helm's `--timeout`. It ends a little before the resource's time, so that Helm's own error is what the user sees.
///
/// Time spent waiting does not cut it below a minute, since that would fail a healthy release. It is never so long that
/// Rancher would kill the pod first.
pub fn helm_timeout(budget: Budget, remaining: Duration, share: Share) -> Duration {
    const DEFAULT: Duration = Duration::from_secs(600);
    const LONGEST: Duration = Duration::from_secs(55 * 60);
    const SHORTEST: Duration = Duration::from_secs(5);
    const MINUTE: Duration = Duration::from_secs(60);
    let within = |time: Duration| {
        let time = if share == Share::Half { time / 2 } else { time };
        time.saturating_sub((time / 10).clamp(Duration::from_secs(3), MINUTE))
    };
    let floor = within(budget.length).clamp(SHORTEST, MINUTE);
    within(remaining).clamp(floor, if budget.explicit { LONGEST } else { DEFAULT })
}

/// Whether waiting has used up so much time that the provider would not see a Helm run end.
pub fn is_too_late(waiter: &Waiter) -> bool {
    waiter.remaining() < (waiter.policy.budget.length / 4).min(Duration::from_secs(30))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(length: u64, explicit: bool, remaining: u64, share: Share) -> u64 {
        let budget = Budget { length: Duration::from_secs(length), setting: "", explicit };
        helm_timeout(budget, Duration::from_secs(remaining), share).as_secs()
    }

    #[test]
    fn helms_timeout_ends_before_the_resources() {
        assert_eq!(seconds(1800, false, 1800, Share::All), 600);
        assert_eq!(seconds(1200, true, 1200, Share::All), 1140);
        assert_eq!(seconds(1200, true, 1200, Share::Half), 540);
    }

    #[test]
    fn helms_timeout_is_never_hopeless_or_past_the_pods_hour() {
        assert_eq!(seconds(1200, false, 2, Share::All), 60);
        assert_eq!(seconds(20, true, 1, Share::All), 17);
        assert_eq!(seconds(1, true, 1, Share::Half), 5);
        assert_eq!(seconds(4 * 3600, true, 4 * 3600, Share::All), 3300);
    }
}
