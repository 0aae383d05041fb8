//! Why a run did not bring its task further.

use std::time::Duration;

use crate::platform::database::is_outage;
use crate::platform::supervisor::Panic;

/// Whoever first sees a failure says whether a retry can help. Only the queue schedules retries.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Permanent(String),
    /// The database is down, which is not the task's fault.
    #[error("{0}")]
    Outage(String),
    /// Nothing has failed, but the task must wait this long for a resource, such as a connection to a server.
    #[error("waiting for a turn")]
    Busy(Duration),
    /// Nothing has failed, but the task is large, and must wait for a slot for such tasks.
    #[error("waiting for a slot for large tasks")]
    Large,
    #[error("another worker has taken over the task")]
    LeaseLost,
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        if is_outage(&error) { Self::Outage(error.to_string()) } else { Self::Transient(error.to_string()) }
    }
}

impl From<Panic> for Fault {
    fn from(panic: Panic) -> Self {
        Self::Transient(panic.to_string())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Transient(error.to_string())
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Permanent(format!("the stored task cannot be read: {error}"))
    }
}

impl From<tokio::task::JoinError> for Fault {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Transient(error.to_string())
    }
}
