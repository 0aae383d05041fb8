//! Sums up finished tasks in bulk, in the background, so that no task pays for an index entry or a counter of its own.
//!
//! - `task_counts` has the numbers of succeeded and failed tasks, in buckets of time.
//! - `task_spans` says, for each thousand tasks, between which times those of one stream or owner finished. A search
//!   uses it to skip the times that hold no such task.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgPool};

use super::cursor::Cursor;
use super::{FinishedJob, FinishedRange, SettledClock};
use crate::platform::database::with_short_deadline;

const BATCH: i64 = 20_000;

/// The clients' tasks that finished in one interval. A task without data counts as succeeded.
#[derive(FromRow)]
pub struct Bucket {
    pub start: DateTime<Utc>,
    pub succeeded: i64,
    pub failed: i64,
}

pub struct Tally {
    /// Each task is counted in one bucket of each of these widths.
    bucket_seconds: Vec<i32>,
    /// Tells how far the tally may go.
    pub clock: SettledClock,
}

impl Tally {
    pub fn new(bucket_seconds: Vec<i32>) -> Self {
        Self { bucket_seconds, clock: SettledClock::default() }
    }

    /// Counts the next batch of the tasks that finished by `until`. The caller commits the range. It also gets the
    /// batch's tasks of one `stream`, so that it can sum them up in the same transaction.
    pub async fn count_next(
        &self,
        pool: &PgPool,
        until: DateTime<Utc>,
        stream: &str,
    ) -> sqlx::Result<Option<(FinishedRange, Vec<FinishedJob>)>> {
        let Some(mut range) = Cursor::Tally.next(pool, until, BATCH).await? else { return Ok(None) };
        let query = sqlx::query_as(include_str!("sql/tally.sql")).bind(range.from).bind(range.to);
        let jobs = query.bind(&self.bucket_seconds).bind(stream).fetch_all(&mut *range.transaction).await?;
        Ok(Some((range, jobs)))
    }
}

/// Returns the last `count` buckets of a width that the [`Tally`] keeps.
pub async fn buckets(pool: &PgPool, seconds: i32, count: i32) -> sqlx::Result<Vec<Bucket>> {
    let query = sqlx::query_as(include_str!("sql/buckets.sql")).bind(seconds).bind(count);
    with_short_deadline("read the charts", query.fetch_all(pool)).await
}

/// Deletes old buckets, and one batch of the spans that ended before `before`. Returns whether there may be more.
pub async fn prune_tally(pool: &PgPool, before: DateTime<Utc>) -> sqlx::Result<bool> {
    Ok(sqlx::query(include_str!("sql/prune_tally.sql")).bind(before).execute(pool).await?.rows_affected() > 0)
}
