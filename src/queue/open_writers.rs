//! Tells when all transactions that were writing to the task table at some moment have ended.
//!
//! A transaction takes a turn or a `finished_at` before it commits, so rows become visible out of that order. But each
//! statement locks the table before it takes such a value. So once all who held the lock at one moment have ended, no
//! row with an earlier value can still appear.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgExecutor};

#[derive(Clone, Default, FromRow)]
pub(super) struct OpenWriters {
    pub listed_at: DateTime<Utc>,
    transactions: Vec<String>,
}

impl OpenWriters {
    pub async fn list(db: impl PgExecutor<'_>) -> sqlx::Result<Self> {
        sqlx::query_as(include_str!("sql/open_writers.sql")).fetch_one(db).await
    }

    /// Whether each of these transactions had committed or rolled back when `later` was listed.
    pub fn have_ended_by(&self, later: &Self) -> bool {
        !self.transactions.iter().any(|transaction| later.transactions.contains(transaction))
    }
}
