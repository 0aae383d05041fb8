//! Walks that pass each ended task once, in the order of their ends, however many nodes take part.

use chrono::{DateTime, Utc};
use sqlx::{PgPool, Postgres, Transaction};

/// The tasks that ended after `from` and by `to`. Committing the transaction moves the walk past them.
pub struct FinishedRange {
    pub transaction: Transaction<'static, Postgres>,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl FinishedRange {
    /// About `length` tasks that ended by `until`. `None` if there is none, or another node has just taken them.
    pub async fn next(pool: &PgPool, walk: &str, until: DateTime<Utc>, length: i64) -> sqlx::Result<Option<Self>> {
        // One snapshot, so that a write to a task that has been retried meanwhile fails.
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = '20s'";
        let mut transaction = pool.begin_with(begin).await?;
        let advance = sqlx::query_as(include_str!("sql/advance_cursor.sql")).bind(walk).bind(until).bind(length);
        match advance.fetch_optional(&mut *transaction).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("40001") => Ok(None),
            advanced => Ok(advanced?.map(|(from, to)| Self { transaction, from, to })),
        }
    }
}
