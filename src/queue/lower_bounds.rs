//! Where the lane and the runner begin to read their indexes.
//!
//! While a transaction elsewhere is open, such as a backup's, Postgres keeps the index entry of every task that has
//! finished since. A read from the start of the index would then get slower with each task.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use sqlx::PgConnection;

use super::Queue;
use super::open_writers::OpenWriters;

const INTERVAL: Duration = Duration::from_millis(500);

/// Every task with a lower turn is finished or held back, and no lower turn can still appear.
/// The bound must never be too high, or a load could overtake an earlier one.
#[derive(Default)]
pub(super) struct MinOpenTurn {
    turn: i64,
    /// The last number that `task_numbers` had given out just before `writers` were listed.
    last_number: i64,
    /// The transactions that may still commit a turn up to `last_number`.
    writers: OpenWriters,
    checked_at: Option<Instant>,
}

impl MinOpenTurn {
    pub async fn get(&mut self, db: &mut PgConnection) -> sqlx::Result<i64> {
        if self.checked_at.is_none_or(|checked_at| checked_at.elapsed() > INTERVAL) {
            // A statement locks the table before it takes a turn, so these three queries must run in this order.
            let last_number = sqlx::query_scalar("SELECT last_value FROM task_numbers").fetch_one(&mut *db).await?;
            let writers = OpenWriters::list(&mut *db).await?;
            if self.writers.have_ended_by(&writers) {
                let query = sqlx::query_scalar(include_str!("lane/sql/min_open_turn.sql"));
                self.turn = query.bind(self.turn).bind(self.last_number).fetch_one(db).await?;
                (self.last_number, self.writers) = (last_number, writers);
            }
            self.checked_at = Some(Instant::now());
        }
        Ok(self.turn)
    }
}

/// No task was due earlier at the last check. If an earlier one appears, the next check finds it.
#[derive(Default)]
pub(super) struct MinDueTime {
    due_at: DateTime<Utc>,
    next_check: Option<Instant>,
}

impl MinDueTime {
    pub async fn get(&mut self, queue: &Queue, db: &mut PgConnection) -> sqlx::Result<DateTime<Utc>> {
        let started = Instant::now();
        if self.next_check.is_none_or(|next_check| next_check < started) {
            let earliest = sqlx::query_scalar(include_str!("sql/min_due_time.sql")).bind(queue.stream_names());
            self.due_at = earliest.fetch_one(db).await?;
            // This query does read the index from its start, so it runs less often as it gets slower.
            self.next_check = Some(started + (started.elapsed() * 20).clamp(INTERVAL, 10 * INTERVAL));
        }
        Ok(self.due_at)
    }
}
