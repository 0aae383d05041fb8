//! Finds the tasks that may need an operator. None of these reads touches a finished task that went well.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgConnection};

use crate::queue::{State, TaskStatus};

#[derive(FromRow)]
pub struct TroubledTask {
    #[sqlx(flatten)]
    pub status: TaskStatus,
    pub stream: String,
    pub job: String,
    pub parent_id: Option<i64>,
    pub follows_parent: bool,
    /// One of the tasks that it has waited for has failed too.
    pub has_failed_step: bool,
    pub is_cancelled: bool,
    pub needs_data: bool,
    /// The streams that the task and the tasks above it entered by and run on.
    pub streams: Vec<String>,
    /// The correlation id of the topmost task above it, or else its own.
    pub root_correlation_id: String,
}

/// Returns about `limit` tasks that finished after `from` and by `to`, and that failed, had no data or tell of a
/// refusal. The earliest come first, each with its `finished_at`. No further task has the time of the last one.
pub async fn ended_badly(
    db: &mut PgConnection,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
    limit: i64,
) -> sqlx::Result<Vec<(i64, DateTime<Utc>)>> {
    sqlx::query_as(include_str!("sql/ended_badly.sql")).bind(from).bind(to).bind(limit).fetch_all(db).await
}

/// Returns the unfinished tasks that have had at least this many failed attempts. It reads all unfinished tasks.
pub async fn keep_failing(db: &mut PgConnection, failures: i32) -> sqlx::Result<Vec<i64>> {
    sqlx::query_scalar("SELECT id FROM open_tasks WHERE failures >= $1").bind(failures).fetch_all(db).await
}

/// Returns the tasks in the order of `ids`, without those whose history has been pruned.
pub async fn troubled_tasks(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<Vec<TroubledTask>> {
    sqlx::query_as(include_str!("sql/troubled_tasks.sql")).bind(ids).fetch_all(db).await
}

/// Returns the state of each task, without those that were cancelled or whose history has been pruned.
pub async fn live_states(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<Vec<(i64, State)>> {
    sqlx::query_as(include_str!("sql/live_states.sql")).bind(ids).fetch_all(db).await
}

#[derive(FromRow)]
pub struct PausedStream {
    pub name: String,
    pub paused_by: String,
    /// Since when the pause has held up a task.
    pub holding_since: Option<DateTime<Utc>>,
}

pub async fn paused_streams(db: &mut PgConnection) -> sqlx::Result<Vec<PausedStream>> {
    sqlx::query_as(include_str!("sql/paused_streams.sql")).fetch_all(db).await
}
