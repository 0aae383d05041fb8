//! Removes the versions that were replaced longer ago than the retention period.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use super::block;
use crate::records::key;
use crate::records::row::moment;

/// Prunes the next blocks of a feed that were stored before this time. Returns whether there may be more.
pub async fn blocks(pool: &PgPool, feed: &str, before: DateTime<Utc>) -> sqlx::Result<bool> {
    let mut transaction = pool.begin().await?;
    // Lock the feed's row, so that two nodes cannot release the same version twice.
    let lock = "INSERT INTO feed_states (feed) VALUES ($1) ON CONFLICT (feed) DO UPDATE SET feed = $1
                RETURNING coalesce(pruned_until, 'epoch')";
    let pruned_until: DateTime<Utc> = sqlx::query_scalar(lock).bind(feed).fetch_one(&mut *transaction).await?;
    let next = sqlx::query_as(include_str!("../sql/blocks_to_prune.sql")).bind(feed).bind(pruned_until).bind(before);
    let blocks: Vec<(DateTime<Utc>, DateTime<Utc>, Vec<u8>)> = next.fetch_all(&mut *transaction).await?;
    let Some(&(last, stored_at, _)) = blocks.last() else { return Ok(false) };

    let (mut released, mut older_keys, mut older_digests) = (Vec::new(), Vec::new(), Vec::new());
    for (.., body) in &blocks {
        for entry in block::entries(body)? {
            released.extend(entry.replaced_versions().map(|version| moment(version.changed_at)));
            if let Some(row) = entry.older() {
                older_digests.push(key::hash(&[&row.body]).cast_signed());
                older_keys.push(entry.key.into_owned());
            }
        }
    }
    let prune =
        sqlx::query(include_str!("../sql/prune_blocks.sql")).bind(feed).bind(pruned_until).bind(last).bind(stored_at);
    prune.bind(older_keys).bind(older_digests).execute(&mut *transaction).await?;
    release_versions(&mut transaction, feed, &released, &blocks.iter().map(|(stamp, ..)| *stamp).collect::<Vec<_>>())
        .await?;
    transaction.commit().await.map(|()| true)
}

/// Lowers `kept_versions` by one for each stamp in `released`. Then deletes the blocks among those and among `pruned`
/// that have neither a body nor a kept version.
pub(in crate::records) async fn release_versions(
    db: &mut sqlx::PgConnection,
    feed: &str,
    released: &[DateTime<Utc>],
    pruned: &[DateTime<Utc>],
) -> sqlx::Result<()> {
    sqlx::query(include_str!("../sql/release_versions.sql")).bind(feed).bind(released).execute(&mut *db).await?;
    let forget =
        "DELETE FROM version_blocks WHERE feed = $1 AND changed_at = ANY ($2) AND body IS NULL AND kept_versions <= 0";
    sqlx::query(forget).bind(feed).bind([released, pruned].concat()).execute(db).await.map(drop)
}
