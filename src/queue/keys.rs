//! A key is a text that only one task may hold. A task gets its keys from [`super::NewTask::keys`].

use sqlx::PgExecutor;

use super::TaskStatus;
use super::status::select_status;
use crate::platform::database::with_short_deadline;

pub async fn key_holder(db: impl PgExecutor<'_>, key: &str) -> sqlx::Result<Option<TaskStatus>> {
    let query = sqlx::query_as(select_status!("id = (SELECT task_id FROM task_keys WHERE key = $1)")).bind(key);
    with_short_deadline("find a key", query.fetch_optional(db)).await
}

/// Gives a task a key back that it has released. Returns false if another task has taken the key meanwhile.
pub async fn regain_key(db: impl PgExecutor<'_>, task_id: i64, key: &str) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar(include_str!("sql/regain_key.sql")).bind(key).bind(task_id);
    with_short_deadline("take a key", query.fetch_one(db)).await
}

/// Lets a later task use a key that this one holds.
pub async fn release_key(db: impl PgExecutor<'_>, task_id: i64, key: &str) -> sqlx::Result<()> {
    let query = sqlx::query("DELETE FROM task_keys WHERE key = $1 AND task_id = $2");
    with_short_deadline("release a key", query.bind(key).bind(task_id).execute(db)).await.map(drop)
}
