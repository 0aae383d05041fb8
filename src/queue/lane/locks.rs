//! The lane's two advisory locks. Each is held until its transaction ends.
//!
//! The node that chooses and applies a batch holds the *lane lock*. The admitted tasks that are running share the
//! *admitted lock*.

use sqlx::{PgConnection, PgPool};

use crate::queue::Queue;

// Each schema is a gateway of its own, so the keys come from the oid of its task table.
macro_rules! key {
    (lane) => {
        "'tasks'::regclass::oid::bigint"
    };
    (admitted) => {
        concat!(key!(lane), " + (1::bigint << 32)")
    };
}

const LOCK_LANE: &str = concat!("SELECT pg_advisory_xact_lock(", key!(lane), ")");
const TRY_LOCK_LANE: &str = concat!("SELECT pg_try_advisory_xact_lock(", key!(lane), ")");
const LOCK_ADMITTED: &str = concat!("SELECT pg_advisory_xact_lock(", key!(admitted), ")");
const TRY_LOCK_ADMITTED: &str = concat!("SELECT pg_try_advisory_xact_lock(", key!(admitted), ")");
const TRY_SHARE_ADMITTED: &str = concat!("SELECT pg_try_advisory_xact_lock_shared(", key!(admitted), ")");
const EVICT: &str = concat!("WITH lane(key) AS (SELECT ", key!(lane), ")\n", include_str!("sql/evict.sql"));

/// Waits for the lane lock. Admitted tasks go on running.
pub(super) async fn lock_batches(db: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query(LOCK_LANE).execute(db).await.map(drop)
}

/// Takes the lane lock. Returns false if another session holds it.
pub(super) async fn try_lock_batches(db: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar(TRY_LOCK_LANE).fetch_one(db).await
}

/// Waits for as long as the records are being rekeyed. It polls, because one statement may not take longer than a lease.
pub(super) async fn share_admitted(db: &mut PgConnection) -> sqlx::Result<()> {
    while !sqlx::query_scalar::<_, bool>(TRY_SHARE_ADMITTED).fetch_one(&mut *db).await? {
        tokio::time::sleep(super::LOCK_RETRY).await;
    }
    Ok(())
}

/// Keeps all tasks of the lane from running until the transaction ends. Returns false if one is running.
pub async fn try_lock_lane(db: &mut PgConnection) -> sqlx::Result<bool> {
    Ok(try_lock_batches(db).await? && sqlx::query_scalar(TRY_LOCK_ADMITTED).fetch_one(db).await?)
}

/// Waits for the running tasks of the lane, and keeps all others from running until the transaction ends.
/// The caller is about to change what tasks write and read, so this also forgets their footprints.
pub async fn lock_lane(db: &mut PgConnection) -> sqlx::Result<()> {
    lock_batches(db).await?;
    sqlx::query(LOCK_ADMITTED).execute(&mut *db).await?;
    let forget = "UPDATE tasks SET footprint = '?' WHERE finished_at IS NULL AND footprint IS NOT NULL";
    sqlx::query(forget).execute(db).await.map(drop)
}

impl Queue {
    /// Ends the sessions that lock tasks or the lane for a node that has gone silent in the middle of a statement.
    /// Postgres applies no timeout while it waits to read COPY data or to send rows. Call this about once a second.
    pub(crate) async fn evict_silent_nodes(&self, db: &PgPool) -> sqlx::Result<()> {
        sqlx::query(EVICT).bind(self.options.lease.as_secs_f64()).execute(db).await.map(drop)
    }
}
