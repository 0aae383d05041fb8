//! Removes a task in stages, together with the tasks under it, once the last of them has finished long enough ago.
//!
//! The task's row stays until the last stage. So the one unique index goes on refusing its correlation id, and intake
//! needs no second look-up.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use super::FinishedRange;
use super::cursor::Cursor;
use crate::platform::payloads::Payload;

const BATCH: i64 = 1_000;

/// Says what a stage removes. A task goes through the stages in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PruneStage {
    /// The payloads of tasks that have not failed.
    Payloads,
    /// The payloads of failed tasks, which then cannot be retried any more.
    FailedPayloads,
    /// All but the ids and the state.
    History,
    Ids,
}

/// Tasks that are about to go through a stage.
pub struct PruneBatch {
    stage: PruneStage,
    range: FinishedRange,
    /// The tasks of the families whose topmost task has not failed.
    succeeded: Vec<i64>,
    /// The tasks of the other families.
    failed: Vec<i64>,
}

impl PruneStage {
    /// Takes the next batch of the tasks that finished by `before`. Returns `None` if there is none.
    pub async fn next_batch(self, pool: &PgPool, before: DateTime<Utc>) -> sqlx::Result<Option<PruneBatch>> {
        let (cursor, previous) = match self {
            Self::Payloads => (Cursor::Payloads, Cursor::Tally),
            Self::FailedPayloads => (Cursor::FailedPayloads, Cursor::Payloads),
            Self::History => (Cursor::History, Cursor::FailedPayloads),
            Self::Ids => (Cursor::Ids, Cursor::History),
        };
        // No cursor may overtake the one before it, whichever nodes move them.
        let until = before.min(previous.reached(pool).await?);
        let Some(mut range) = cursor.next(pool, until, BATCH).await? else { return Ok(None) };
        let families = sqlx::query_as(include_str!("sql/finished_families.sql")).bind(range.from).bind(range.to);
        let (succeeded, failed) = families.fetch_one(&mut *range.transaction).await?;
        Ok(Some(PruneBatch { stage: self, range, succeeded, failed }))
    }
}

impl PruneBatch {
    pub fn task_ids(&self) -> Vec<i64> {
        [&self.succeeded[..], &self.failed].concat()
    }

    /// Commits the stage. Returns the payload files that have lost their task, for the caller to delete.
    pub async fn prune(self) -> sqlx::Result<Vec<Payload>> {
        let (all, FinishedRange { mut transaction, from, to }) = (self.task_ids(), self.range);
        let (db, mut files) = (&mut *transaction, Vec::new());
        match self.stage {
            PruneStage::Payloads => files = drop_payloads(db, &self.succeeded).await?,
            PruneStage::FailedPayloads => {
                sqlx::query(include_str!("sql/forbid_retry.sql")).bind(all).execute(&mut *db).await?;
                files = drop_payloads(db, &self.failed).await?;
            }
            PruneStage::History => {
                sqlx::query(include_str!("sql/drop_history.sql")).bind(all).bind(from).bind(to).execute(db).await?;
            }
            PruneStage::Ids => _ = sqlx::query(include_str!("sql/drop_ids.sql")).bind(all).execute(db).await?,
        }
        transaction.commit().await?;
        Ok(files.into_iter().map(Payload::File).collect())
    }
}

/// Returns the names of the payloads' files.
async fn drop_payloads(db: &mut PgConnection, task_ids: &[i64]) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar(include_str!("sql/drop_payloads.sql")).bind(task_ids).fetch_all(db).await
}

/// Returns those of the file names that are no task's payload.
pub async fn unowned_payload_files(pool: &PgPool, names: &[String]) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar(include_str!("sql/unowned_payload_files.sql")).bind(names).fetch_all(pool).await
}
