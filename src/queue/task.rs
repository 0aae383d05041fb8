use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use super::Meter;
use crate::platform::failures::backoff;
use crate::platform::payloads::Payload;

/// Whose task this is, and what they call it.
#[derive(Clone, Debug, Default, FromRow)]
pub struct Identity {
    pub correlation_id: String,
    pub business_task_id: Option<String>,
    pub reply_to: Option<String>,
    pub owner: String,
    /// Only a client's task uses up its correlation id. The gateway's own tasks borrow one, for their logs.
    pub from_client: bool,
}

#[derive(Debug, Default)]
pub struct NewTask {
    pub identity: Identity,
    pub entry_stream: String,
    pub stream: String,
    /// It reports on its parent: that never waits for it, and it runs again when that is retried.
    pub follows_parent: bool,
    /// Goes straight to the lane.
    pub in_lane: bool,
    pub job: String,
    /// What was asked, for people to read.
    pub request: Option<String>,
    pub payload: Option<Payload>,
    /// Each may be held by one task only.
    pub keys: Vec<String>,
    /// Committed together with this task.
    pub children: Vec<NewTask>,
}

/// A task as its worker sees it.
#[derive(Debug)]
pub struct Task {
    pub id: i64,
    pub parent_id: Option<i64>,
    pub identity: Identity,
    pub stream: String,
    pub attempt: i32,
    pub failures: i32,
    /// By the database's clock, like `now`.
    pub accepted_at: DateTime<Utc>,
    pub now: DateTime<Utc>,
    /// Its place in the lane, once it has lined up. A task that is claimed with one has been admitted.
    pub turn: Option<i64>,
    /// If it has been retried: its turn before that, or its id if it had none.
    pub first_turn: Option<i64>,
    /// An earlier run has found that it needs a slot for large tasks.
    pub is_large: bool,
    pub job: String,
    pub payload: Option<Payload>,
    /// What [`super::Lease::save`] has written.
    pub progress: Option<String>,
    /// The report of the run before a retry.
    pub earlier_report: Option<String>,
    pub meter: Meter,
}

impl FromRow<'_, PgRow> for Task {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            parent_id: row.try_get("parent_id")?,
            identity: Identity::from_row(row)?,
            stream: row.try_get("stream")?,
            attempt: row.try_get("attempt")?,
            failures: row.try_get("failures")?,
            accepted_at: row.try_get("accepted_at")?,
            now: row.try_get("now")?,
            turn: row.try_get("turn")?,
            first_turn: row.try_get("first_turn")?,
            is_large: row.try_get("is_large")?,
            job: row.try_get("job")?,
            payload: Payload::from_columns(row.try_get("payload")?, row.try_get("payload_file")?),
            progress: row.try_get("progress")?,
            earlier_report: row.try_get("report")?,
            meter: Meter::default(),
        })
    }
}

/// A task as someone who asks after it sees it.
#[derive(Clone, Debug, FromRow)]
pub struct TaskStatus {
    pub id: i64,
    #[sqlx(flatten)]
    pub identity: Identity,
    pub accepted_at: DateTime<Utc>,
    pub state: String,
    /// The failed attempts that were followed by another.
    pub failures: i32,
    /// The last fault, also of a task that will be tried again.
    pub error: Option<String>,
    pub report: Option<String>,
    pub kept: Kept,
}

/// What retention has left of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[repr(i16)]
pub enum Kept {
    Ids = 0,
    /// Nothing to retry it with.
    History = 1,
    All = 2,
}

impl TaskStatus {
    /// What an operator calls it. The gateway's own tasks need their number, and no correlation id holds a slash.
    pub fn reference(&self) -> String {
        let id = &self.identity.correlation_id;
        if self.identity.from_client { id.clone() } else { format!("{id}/{}", self.id) }
    }

    pub fn end(&self) -> Option<End> {
        [End::Succeeded, End::NoData, End::Failed].into_iter().find(|end| end.state() == self.state)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Succeeded,
    NoData,
    Failed,
}

impl End {
    pub(super) fn state(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::NoData => "no_data",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub end: End,
    pub report: Option<String>,
    pub error: Option<String>,
}

impl Outcome {
    pub fn new(end: End, report: Option<String>) -> Self {
        Self { end, report, error: None }
    }
}

/// Whoever first sees a failure says whether a retry can help. Only the queue schedules retries.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Permanent(String),
    /// The database is away, which is no fault of the task.
    #[error("{0}")]
    Outage(String),
    /// Nothing has failed, but the task must wait this long for its turn somewhere.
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
        if crate::platform::database::is_outage(&error) {
            Self::Outage(error.to_string())
        } else {
            Self::Transient(error.to_string())
        }
    }
}

impl From<crate::platform::supervisor::Panic> for Fault {
    fn from(panic: crate::platform::supervisor::Panic) -> Self {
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

/// How the tasks of one stream are run.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Tasks at a time on each node, and as many large ones beside them. The lane is always one.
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
    /// Doubles with each failure. The jitter keeps tasks that failed together from coming back together.
    pub(super) fn delay_after(&self, failures: u32) -> Duration {
        backoff(self.first_delay, self.longest_delay, failures).mul_f64(rand::random_range(0.75..=1.0))
    }

    pub(super) fn overrun(&self) -> Fault {
        Fault::Permanent(format!("it ran longer than its stream's time_limit of {:?}", self.time_limit))
    }
}
