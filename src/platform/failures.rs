//! Helps a loop that meets the same failure in every round: it logs the failure once, and waits longer each time.

use std::time::Duration;

/// Counts the failures since the last success. The caller does the logging, so that a line keeps its module's level.
#[derive(Default)]
pub struct FailureStreak {
    count: u32,
}

impl FailureStreak {
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Counts a failure. Returns true if it begins a streak.
    pub fn fail(&mut self) -> bool {
        self.count = self.count.saturating_add(1);
        self.count == 1
    }

    /// Ends the streak. Returns its length, if there was one.
    pub fn succeed(&mut self) -> Option<u32> {
        Some(std::mem::take(&mut self.count)).filter(|count| *count > 0)
    }

    /// Counts the result of a round. Returns its error only if that begins a streak.
    pub fn first_error<'a, T, E>(&mut self, result: &'a Result<T, E>) -> Option<&'a E> {
        if result.is_ok() {
            self.succeed();
        }
        result.as_ref().err().filter(|_| self.fail())
    }
}

/// The pause after this many failures in a row. It starts at `first`, and doubles with each failure up to `longest`.
pub fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(longest)
}
