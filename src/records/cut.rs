//! Deletes what a stored batch or transaction has beyond its new version.

use std::sync::Arc;

use sqlx::PgConnection;

use super::Feed;

/// Records to delete from a stored batch or transaction.
pub struct BatchCut {
    pub feed: Arc<Feed>,
    pub key: String,
    /// Those from this `seq` on.
    pub first: i32,
    /// Only those of this security.
    pub security: Option<String>,
}

pub async fn cut_batches(db: &mut PgConnection, cuts: &[BatchCut]) -> sqlx::Result<()> {
    /// No statement of the lane may outlast a lease, however large the batch.
    const SLICE: u64 = 100_000;
    let cut_slice = || {
        sqlx::query(include_str!("sql/cut_batches.sql"))
            .bind(cuts.iter().map(|cut| cut.key.as_str()).collect::<Vec<_>>())
            .bind(cuts.iter().map(|cut| cut.feed.name.as_str()).collect::<Vec<_>>())
            .bind(cuts.iter().map(|cut| cut.first).collect::<Vec<_>>())
            .bind(cuts.iter().map(|cut| cut.security.as_deref()).collect::<Vec<_>>())
            .bind(SLICE.cast_signed())
    };
    while !cuts.is_empty() && cut_slice().execute(&mut *db).await?.rows_affected() == SLICE {}
    Ok(())
}
