//! The concurrency, time limit and retries of a stream.

use std::time::Duration;

use super::Fault;
use crate::platform::failures::backoff;

/// How the tasks of one stream are run.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The number of tasks that run at a time on each node. As many large tasks may run beside them. The lane ignores
    /// this number.
    pub concurrency: usize,
    pub time_limit: Duration,
    pub attempts: u32,
    pub first_delay: Duration,
    pub longest_delay: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            concurrency: 8,
            time_limit: Duration::from_secs(6 * 3_600),
            attempts: 5,
            first_delay: Duration::from_secs(1),
            longest_delay: Duration::from_secs(300),
        }
    }
}

impl Policy {
    /// The delay doubles with each failure. The jitter keeps tasks that failed together from running again together.
    pub(super) fn delay_after(&self, failures: u32) -> Duration {
        backoff(self.first_delay, self.longest_delay, failures).mul_f64(rand::random_range(0.75..=1.0))
    }

    pub(super) fn overrun(&self) -> Fault {
        Fault::Permanent(format!("it ran longer than its stream's time_limit of {:?}", self.time_limit))
    }
}
