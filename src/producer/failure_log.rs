//! Logs a run of failures in two lines, however long it lasts: one when it begins, and one when it ends.

use std::fmt::Display;
use std::time::Duration;

use crate::platform::failures::{FailureStreak, backoff};

pub(super) struct FailureLog {
    /// Names the work in the log, as in "polling fails".
    work: &'static str,
    subject: String,
    streak: FailureStreak,
}

impl FailureLog {
    pub fn new(work: &'static str, subject: impl Into<String>) -> Self {
        Self { work, subject: subject.into(), streak: FailureStreak::default() }
    }

    /// The number of failures since the last success.
    pub fn count(&self) -> u32 {
        self.streak.count()
    }

    pub fn failed(&mut self, error: impl Display) {
        let (subject, error) = (self.subject.as_str(), format!("{error:#}"));
        match self.streak.fail() {
            true => tracing::warn!(subject, error, "{} fails", self.work),
            false => tracing::debug!(subject, error, "{} still fails", self.work),
        }
    }

    pub fn succeeded(&mut self) {
        if let Some(failures) = self.streak.succeed() {
            tracing::info!(subject = self.subject, failures, "{} works again", self.work);
        }
    }

    /// The pause before the next try.
    pub fn delay(&self, first: Duration, longest: Duration) -> Duration {
        backoff(first, longest, self.count())
    }
}
