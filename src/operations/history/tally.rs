//! Sums up ended tasks in bulk, behind the workers, so that no task pays for an index entry or a counter of its own.
//!
//! - `task_counts` has the numbers for the charts, in buckets of each [`Period`]'s width.
//! - `task_spans` says, for each thousand tasks, between which times those of one stream or owner ended.
//! - `sinks` has each sink's last success and failure.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use super::Period;
use crate::queue::Stretch;
use crate::workflows::{Job, distribute};

const LONGEST_STRETCH: i64 = 20_000;

pub async fn run_once(pool: &PgPool) -> sqlx::Result<()> {
    let settled = sqlx::query_scalar(include_str!("sql/settled.sql")).fetch_one(pool).await?;
    while let Some(Stretch { mut transaction, from, to }) =
        Stretch::next(pool, "tally", settled, LONGEST_STRETCH).await?
    {
        let tally = sqlx::query_as(include_str!("sql/tally.sql")).bind(from).bind(to);
        let tally = tally.bind(Period::ALL.map(|period| period.bucket_seconds)).bind(distribute::STREAM);
        let deliveries: Vec<(String, String, bool, DateTime<Utc>)> = tally.fetch_all(&mut *transaction).await?;
        let (mut sinks, mut ids, mut successes, mut ends) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (job, id, succeeded, end) in deliveries {
            if let Ok(Job::Deliver(deliver)) = serde_json::from_str(&job) {
                sinks.push(deliver.sink_name());
                ids.push(id);
                successes.push(succeeded);
                ends.push(end);
            }
        }
        let note = sqlx::query(include_str!("sql/note_sinks.sql")).bind(sinks).bind(ids).bind(successes).bind(ends);
        note.execute(&mut *transaction).await?;
        transaction.commit().await?;
    }
    Ok(())
}

/// Removes one batch of what no page shows any more, and says whether there may be more.
pub async fn prune(pool: &PgPool, before: DateTime<Utc>) -> sqlx::Result<bool> {
    Ok(sqlx::query(include_str!("sql/prune_tally.sql")).bind(before).execute(pool).await?.rows_affected() > 0)
}
