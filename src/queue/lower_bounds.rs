//! Where the lane and the runner begin to read their indexes.
//!
//! While a transaction elsewhere is open, such as a backup's, Postgres keeps the entry of every task that has ended
//! since. Reading from the start would then take longer with each task.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use sqlx::PgConnection;

use super::Queue;

const INTERVAL: Duration = Duration::from_millis(500);

/// No task with a lower turn is open and not held back, or ever will be. This must be exact, or a load could overtake an earlier one.
#[derive(Default)]
pub(super) struct MinOpenTurn {
    turn: i64,
    /// The last number that had been drawn, and the transactions that might still commit one up to it.
    drawn: (i64, Vec<String>),
    checked: Option<Instant>,
}

impl MinOpenTurn {
    pub async fn get(&mut self, db: &mut PgConnection) -> sqlx::Result<i64> {
        if self.checked.is_none_or(|checked| checked.elapsed() > INTERVAL) {
            // A statement locks the table before it draws a turn, so the order of these three matters.
            let number = sqlx::query_scalar("SELECT last_value FROM task_numbers").fetch_one(&mut *db).await?;
            let writers: Vec<String> =
                sqlx::query_scalar(include_str!("sql/open_writers.sql")).fetch_all(&mut *db).await?;
            if !self.drawn.1.iter().any(|writer| writers.contains(writer)) {
                let lowest =
                    sqlx::query_scalar(include_str!("lane/sql/min_open_turn.sql")).bind(self.turn).bind(self.drawn.0);
                (self.turn, self.drawn) = (lowest.fetch_one(db).await?, (number, writers));
            }
            self.checked = Some(Instant::now());
        }
        Ok(self.turn)
    }
}

/// No task was due earlier at the last look. One that turns up below it is found at the next.
#[derive(Default)]
pub(super) struct MinDueTime {
    due_at: DateTime<Utc>,
    next_look: Option<Instant>,
}

impl MinDueTime {
    pub async fn get(&mut self, queue: &Queue, db: &mut PgConnection) -> sqlx::Result<DateTime<Utc>> {
        let started = Instant::now();
        if self.next_look.is_none_or(|next_look| next_look < started) {
            let earliest = sqlx::query_scalar(include_str!("sql/min_due_time.sql")).bind(queue.streams());
            self.due_at = earliest.fetch_one(db).await?;
            // This does read from the start, so it is done less often as it gets slower.
            self.next_look = Some(started + (started.elapsed() * 20).clamp(INTERVAL, 10 * INTERVAL));
        }
        Ok(self.due_at)
    }
}
