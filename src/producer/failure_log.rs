//! A run of failures of one partner: two lines in the log however long it lasts, and growing pauses.

use std::fmt::Display;
use std::time::Duration;

pub(super) struct Trouble {
    /// What fails, as in "polling".
    work: &'static str,
    subject: String,
    failures: u32,
}

impl Trouble {
    pub fn new(work: &'static str, subject: impl Into<String>) -> Self {
        Self { work, subject: subject.into(), failures: 0 }
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn failed(&mut self, error: impl Display) {
        let (subject, error) = (self.subject.as_str(), format!("{error:#}"));
        match self.failures {
            0 => tracing::warn!(subject, error, "{} fails", self.work),
            _ => tracing::debug!(subject, error, "{} still fails", self.work),
        }
        self.failures = self.failures.saturating_add(1);
    }

    pub fn ended(&mut self) {
        let failures = std::mem::take(&mut self.failures);
        if failures > 0 {
            tracing::info!(subject = self.subject, failures, "{} works again", self.work);
        }
    }

    /// Doubles with each failure.
    pub fn delay(&self, first: Duration, longest: Duration) -> Duration {
        first.saturating_mul(1 << self.failures.saturating_sub(1).min(30)).min(longest)
    }
}
