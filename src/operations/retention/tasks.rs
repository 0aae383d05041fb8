//! A task goes in stages, together with the tasks under it, once the last of them has ended long enough ago.
//!
//! Its row stays to the last stage, so that the one unique index goes on refusing its id at no cost to intake.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use crate::platform::payloads::{Payload, Payloads};
use crate::queue::FinishedRange;

const BATCH: i64 = 1_000;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Payloads,
    FailedPayloads,
    History,
    Ids,
}

impl Stage {
    /// Takes one batch of tasks through this stage, and says whether there may be more.
    pub async fn prune(self, pool: &PgPool, payloads: &Payloads, before: DateTime<Utc>) -> sqlx::Result<bool> {
        let (walk, earlier_walk) = match self {
            Self::Payloads => ("payloads", "tally"),
            Self::FailedPayloads => ("failed_payloads", "payloads"),
            Self::History => ("history", "failed_payloads"),
            Self::Ids => ("ids", "history"),
        };
        // No walk overtakes the one before it, whichever nodes run them.
        let until = sqlx::query_scalar("SELECT least(reached, $2) FROM walks WHERE name = $1").bind(earlier_walk);
        let until = until.bind(before).fetch_one(pool).await?;
        let Some(FinishedRange { mut transaction, from, to }) = FinishedRange::next(pool, walk, until, BATCH).await?
        else {
            return Ok(false);
        };
        let families =
            sqlx::query_as(include_str!("../../queue/history/sql/finished_families.sql")).bind(from).bind(to);
        let (succeeded, failed): (Vec<i64>, Vec<i64>) = families.fetch_one(&mut *transaction).await?;
        let (db, all, mut files) = (&mut *transaction, [&succeeded[..], &failed].concat(), Vec::new());
        match self {
            Self::Payloads => files = drop_payloads(db, &succeeded).await?,
            Self::FailedPayloads => {
                let give_up = sqlx::query("UPDATE tasks SET kept = 1 WHERE id = ANY ($1) AND state || '' = 'failed'");
                give_up.bind(all).execute(&mut *db).await?;
                files = drop_payloads(db, &failed).await?;
            }
            Self::History => {
                // One load may have millions, so these commit on their own.
                let failures = || sqlx::query(include_str!("sql/drop_failed_records.sql")).bind(&all);
                while failures().execute(pool).await?.rows_affected() > 0 {}
                sqlx::query(include_str!("../../queue/history/sql/drop_history.sql"))
                    .bind(all)
                    .bind(from)
                    .bind(to)
                    .execute(db)
                    .await?;
            }
            Self::Ids => {
                _ = sqlx::query(include_str!("../../queue/history/sql/drop_ids.sql")).bind(all).execute(db).await?
            }
        }
        transaction.commit().await?;
        // What a kill leaves here, the sweep of the payload folder finds.
        let payloads = payloads.clone();
        let discard = move || files.into_iter().for_each(|name| payloads.discard(&Payload::File(name)));
        _ = tokio::task::spawn_blocking(discard).await;
        Ok(true)
    }
}

/// Returns the files that they were in.
async fn drop_payloads(db: &mut PgConnection, tasks: &[i64]) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar(include_str!("../../queue/history/sql/drop_payloads.sql")).bind(tasks).fetch_all(db).await
}
