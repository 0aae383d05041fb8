//! Removes what no delta needs any more. A call that returns `true` has done one batch, and there may be more.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use crate::queue;

/// Forgets the consumers that have not asked since this time. One that comes back starts with a full run.
pub async fn idle_marks(pool: &PgPool, before: DateTime<Utc>) -> sqlx::Result<()> {
    let forget = sqlx::query_as(include_str!("sql/prune_idle_marks.sql")).bind(before);
    let forgotten: Vec<(String, String)> = forget.fetch_all(pool).await?;
    for (uid, feed) in forgotten {
        tracing::warn!(uid, feed, "forgot a delta that was idle for longer than retention.idle_deltas");
    }
    Ok(())
}

/// The remains of records that were deleted before this time, and that every mark of the feed has passed.
pub async fn deleted_records(pool: &PgPool, feed: &str, before: DateTime<Utc>) -> sqlx::Result<bool> {
    let mut transaction = pool.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'").await?;
    // A load relies on being the only writer. If one is running, the next round will do.
    if !queue::try_lock_lane(&mut transaction).await? {
        return Ok(false);
    }
    let prune = sqlx::query_scalar(include_str!("sql/prune_deleted.sql")).bind(feed).bind(before);
    let pruned: Vec<DateTime<Utc>> = prune.fetch_all(&mut *transaction).await?;
    super::versions::prune::count_off(&mut transaction, feed, &pruned, &[]).await?;
    transaction.commit().await.map(|()| !pruned.is_empty())
}

/// The keys whose leaving a consumer has confirmed.
pub async fn delta_keys(pool: &PgPool) -> sqlx::Result<bool> {
    Ok(sqlx::query(include_str!("sql/prune_delta_keys.sql")).execute(pool).await?.rows_affected() > 0)
}
