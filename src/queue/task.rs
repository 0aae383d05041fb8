//! A task as it is submitted, as its worker gets it, and as its worker ends it.

use chrono::{DateTime, Utc};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use super::{End, Meter};
use crate::platform::payloads::Payload;

/// Says who owns a task, and by which ids they know it.
#[derive(Clone, Debug, Default, FromRow)]
pub struct Identity {
    pub correlation_id: String,
    pub business_task_id: Option<String>,
    pub reply_to: Option<String>,
    pub owner: String,
    /// Only a client's task uses up its correlation id. The gateway's own tasks borrow an id for their log lines.
    pub from_client: bool,
}

#[derive(Debug, Default)]
pub struct NewTask {
    pub identity: Identity,
    pub entry_stream: String,
    pub stream: String,
    /// The task reports on its parent, as a notification does. The parent never waits for it, and a retry of the parent
    /// runs it again.
    pub follows_parent: bool,
    /// The task gets a turn in the lane as soon as it is accepted.
    pub in_lane: bool,
    /// If the task ends without data, a retry of its parent runs it again.
    pub needs_data: bool,
    pub job: String,
    /// The request, for people to read.
    pub request: Option<String>,
    pub payload: Option<Payload>,
    /// Only one task may hold a key. If one of these is taken, the task is refused.
    pub keys: Vec<String>,
    /// These tasks are committed together with this one.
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
    /// This time and `now` come from the database's clock.
    pub accepted_at: DateTime<Utc>,
    pub now: DateTime<Utc>,
    /// The task's place in the lane, once it has lined up. If the runner has claimed a task with a turn, the lane has
    /// admitted it.
    pub turn: Option<i64>,
    /// Set if the task has been retried. It is the turn before the first retry, or the task's id if it had no turn.
    pub first_turn: Option<i64>,
    /// An earlier run has found that the task needs a slot for large tasks.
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
