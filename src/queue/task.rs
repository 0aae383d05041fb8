//! A task as it is submitted, as its worker gets it, and as its worker ends it.

use chrono::{DateTime, Utc};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use super::{End, Meter};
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
