//! Deletes what no delta needs any more. A function that returns `true` has deleted one batch, and there may be more.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use crate::queue;

/// Deletes the marks of consumers that have not run since this time. A consumer that comes back starts with a full run.
pub async fn idle_marks(pool: &PgPool, before: DateTime<Utc>) -> sqlx::Result<()> {
    let forget = sqlx::query_as(include_str!("sql/prune_idle_marks.sql")).bind(before);
    let forgotten: Vec<(String, String)> = forget.fetch_all(pool).await?;
    for (uid, feed) in forgotten {
        tracing::warn!(uid, feed, "forgot a delta that was idle for longer than retention.idle_deltas");
    }
    Ok(())
}

/// Deletes the tombstones of records that were deleted before this time, once every mark of the feed has passed them.
pub async fn deleted_records(pool: &PgPool, feed: &str, before: DateTime<Utc>) -> sqlx::Result<bool> {
    let mut transaction = pool.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'").await?;
    // A load relies on being the only writer. If one is running, leave the pruning to the next round.
    if !queue::try_lock_lane(&mut transaction).await? {
        return Ok(false);
    }
    let prune = sqlx::query_scalar(include_str!("sql/prune_deleted.sql")).bind(feed).bind(before);
    let pruned: Vec<DateTime<Utc>> = prune.fetch_all(&mut *transaction).await?;
    super::versions::prune::release_versions(&mut transaction, feed, &pruned, &[]).await?;
    transaction.commit().await.map(|()| !pruned.is_empty())
}

/// Deletes the keys whose deletion a delta has sent and its consumer has confirmed.
pub async fn delta_keys(pool: &PgPool) -> sqlx::Result<bool> {
    Ok(sqlx::query(include_str!("sql/prune_delta_keys.sql")).execute(pool).await?.rows_affected() > 0)
}
