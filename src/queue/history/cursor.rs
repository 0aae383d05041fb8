//! Cursors that pass each finished task once, in the order of `finished_at`, however many nodes take part.
//!
//! The table `walks` holds the time that each cursor has reached.

use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool, Postgres, Transaction};

const SERIALIZATION_FAILURE: &str = "40001";

/// The tally comes first, and each stage of pruning follows the cursor before it.
#[derive(Clone, Copy)]
pub(super) enum Cursor {
    Tally,
    Payloads,
    FailedPayloads,
    History,
    Ids,
}

/// The tasks that finished after `from` and no later than `to`. Committing the transaction moves the cursor past them.
pub struct FinishedRange {
    pub transaction: Transaction<'static, Postgres>,
    pub(super) from: DateTime<Utc>,
    pub(super) to: DateTime<Utc>,
}

impl Cursor {
    fn name(self) -> &'static str {
        match self {
            Self::Tally => "tally",
            Self::Payloads => "payloads",
            Self::FailedPayloads => "failed_payloads",
            Self::History => "history",
            Self::Ids => "ids",
        }
    }

    pub async fn reached(self, db: impl PgExecutor<'_>) -> sqlx::Result<DateTime<Utc>> {
        sqlx::query_scalar("SELECT reached FROM walks WHERE name = $1").bind(self.name()).fetch_one(db).await
    }

    /// Takes about `count` further tasks that finished by `until`.
    /// Returns `None` if there is none, or if another node has just taken them.
    pub async fn next(self, pool: &PgPool, until: DateTime<Utc>, count: i64) -> sqlx::Result<Option<FinishedRange>> {
        // With one snapshot, a write fails if its task has been retried meanwhile, and so cannot harm that task.
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = '20s'";
        let mut transaction = pool.begin_with(begin).await?;
        let advance = sqlx::query_as(include_str!("sql/advance_cursor.sql")).bind(self.name()).bind(until).bind(count);
        match advance.fetch_optional(&mut *transaction).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(SERIALIZATION_FAILURE) => Ok(None),
            advanced => Ok(advanced?.map(|(from, to)| FinishedRange { transaction, from, to })),
        }
    }
}
