//! Looks up single tasks.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgExecutor};

use super::{End, Identity, State};
use crate::platform::database::with_short_deadline;
use crate::platform::payloads::Payload;

/// The statement that reads the [`TaskStatus`] of each task that meets a condition.
macro_rules! select_status {
    ($condition:literal) => {
        concat!(include_str!("sql/status.sql"), "WHERE ", $condition)
    };
}
pub(super) use select_status;

/// What a poll learns about a task.
#[derive(Clone, Debug, FromRow)]
pub struct TaskStatus {
    pub id: i64,
    #[sqlx(flatten)]
    pub identity: Identity,
    pub accepted_at: DateTime<Utc>,
    pub state: State,
    /// The number of failed attempts that were followed by another attempt.
    pub failures: i32,
    /// The last fault. A task that will be tried again has one too.
    pub error: Option<String>,
    pub report: Option<String>,
    pub kept: Kept,
}

/// What retention has left of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[repr(i16)]
pub enum Kept {
    /// Only its ids and its state are left.
    Ids = 0,
    /// Its history is left, but not the input that a retry would need.
    History = 1,
    All = 2,
}

impl TaskStatus {
    /// The name by which an operator refers to the task. The gateway's own tasks share a correlation id, so a slash
    /// and their id are added. No correlation id holds a slash.
    pub fn reference(&self) -> String {
        let id = &self.identity.correlation_id;
        if self.identity.from_client { id.clone() } else { format!("{id}/{}", self.id) }
    }

    /// Returns `None` while the task is unfinished.
    pub fn end(&self) -> Option<End> {
        match self.state {
            State::Finished(end) => Some(end),
            State::Ready | State::Running | State::Waiting => None,
        }
    }
}

/// Finds the task that a client sent under this correlation id.
pub async fn find(db: impl PgExecutor<'_>, correlation_id: &str) -> sqlx::Result<Option<TaskStatus>> {
    let query = sqlx::query_as(select_status!("from_client AND correlation_id = $1")).bind(correlation_id);
    with_short_deadline("find a task", query.fetch_optional(db)).await
}

pub async fn status(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<TaskStatus> {
    let query = sqlx::query_as(select_status!("id = $1")).bind(task_id);
    with_short_deadline("read a task", query.fetch_one(db)).await
}

/// Returns the children that a task waits for, in the order in which it made them.
pub async fn children(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Vec<TaskStatus>> {
    let query = sqlx::query_as(select_status!("parent_id = $1 AND NOT follows_parent")).bind(task_id);
    let mut children: Vec<TaskStatus> = with_short_deadline("read a task's steps", query.fetch_all(db)).await?;
    // With ORDER BY, the planner might read the whole primary key to get that order.
    children.sort_by_key(|child| child.id);
    Ok(children)
}

pub async fn payload(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Option<Payload>> {
    let query = sqlx::query_as("SELECT payload, payload_file FROM task_inputs WHERE task_id = $1").bind(task_id);
    let columns = with_short_deadline("read a payload", query.fetch_optional(db)).await?;
    Ok(columns.and_then(|(inline, file_name)| Payload::from_columns(inline, file_name)))
}
