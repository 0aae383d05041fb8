//! Tells when tasks had their turn in the lane. A retry or an undo needs the history since then.

use chrono::{DateTime, Utc};
use sqlx::PgExecutor;

use crate::platform::database::with_short_deadline;

/// Returns the first start and the first turn of each task that has been retried and is unfinished, or can be retried.
pub async fn retryable_turns(db: impl PgExecutor<'_>) -> sqlx::Result<Vec<(DateTime<Utc>, i64)>> {
    sqlx::query_as(include_str!("sql/retryable_turns.sql")).fetch_all(db).await
}

/// Returns when the task first ran, or `None` if it has had no turn in the lane.
pub async fn first_run_in_lane(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Option<DateTime<Utc>>> {
    let query = "SELECT coalesce(started_at, accepted_at) FROM tasks WHERE id = $1 AND turn IS NOT NULL";
    with_short_deadline("read a task", sqlx::query_scalar(query).bind(task_id).fetch_optional(db)).await
}
