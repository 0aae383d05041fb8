//! Counts the unfinished tasks of each stream, across all nodes.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgPool};

use crate::platform::database::with_short_deadline;

#[derive(Serialize, Deserialize, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct StreamState {
    pub name: String,
    pub paused_by: Option<String>,
    pub paused_at: Option<DateTime<Utc>>,
    /// The number of unfinished tasks that run on the stream.
    pub depth: i64,
    pub running: i64,
    /// The number of unfinished tasks whose last attempt failed.
    pub retrying: i64,
    /// The correlation id of the oldest unfinished task.
    pub oldest_id: Option<String>,
    pub oldest_at: Option<DateTime<Utc>>,
}

/// Returns one state for each name, in the same order. Any other stream that has tasks or is paused follows them.
pub async fn streams(pool: &PgPool, names: &[&str]) -> sqlx::Result<Vec<StreamState>> {
    let query = sqlx::query_as(include_str!("sql/streams.sql")).bind(names);
    with_short_deadline("read the streams", query.fetch_all(pool)).await
}
