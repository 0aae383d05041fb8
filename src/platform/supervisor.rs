//! Keeps a bug in one place from stopping the rest: panics are logged and caught, and loops start again.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use futures_util::FutureExt;

/// Keeps a loop that panics at once from filling the log.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// A panic that was caught. The text is for the sender of the task.
#[derive(Debug, thiserror::Error)]
#[error("the gateway hit a bug; its log has the details")]
pub struct Panic;

/// Sends panics to the log. By default they go only to standard error, without the task's id and not in the log's
/// format.
pub fn log_panics() {
    panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        tracing::error!(location, cause = panic.payload_as_str(), "the gateway panicked, which is a bug");
    }));
}

pub fn catch_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, Panic>> {
    AssertUnwindSafe(work).catch_unwind().map(|result| result.map_err(|_| Panic))
}

pub fn catch_blocking_panic<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| Panic)
}

/// Runs a loop until it returns, and starts it again after each panic.
pub async fn supervise<F: Future<Output = ()>>(name: impl Display, mut start: impl FnMut() -> F) {
    while catch_panic(start()).await.is_err() {
        tracing::error!("{name} has stopped, and starts again");
        tokio::time::sleep(RESTART_PAUSE).await;
    }
}
