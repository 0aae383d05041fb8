//! Runs the queue's tally of finished tasks, and notes each sink's last success and failure in the table `sinks`.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use super::Period;
use crate::queue::history::{self, FinishedJob};
use crate::queue::{End, State};
use crate::workflows::{Job, distribute};

pub struct Tally(history::Tally);

impl Tally {
    pub fn new() -> Self {
        Self(history::Tally::new(Period::ALL.map(|period| period.bucket_seconds).into()))
    }

    /// Counts the tasks that had finished by the previous call.
    pub async fn run_once(&self, pool: &PgPool) -> sqlx::Result<()> {
        let Some(until) = self.0.clock.settled_time(pool).await? else { return Ok(()) };
        while let Some((mut range, deliveries)) = self.0.count_next(pool, until, distribute::STREAM).await? {
            note_sinks(&mut range.transaction, deliveries).await?;
            range.transaction.commit().await?;
        }
        Ok(())
    }
}

async fn note_sinks(db: &mut PgConnection, deliveries: Vec<FinishedJob>) -> sqlx::Result<()> {
    let (mut sinks, mut ids, mut successes, mut ends) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for task in deliveries {
        if let Ok(Job::Deliver(deliver)) = serde_json::from_str(&task.job) {
            sinks.push(deliver.sink_name());
            ids.push(task.correlation_id);
            successes.push(task.state == State::Finished(End::Succeeded));
            ends.push(task.finished_at);
        }
    }
    let note = sqlx::query(include_str!("sql/note_sinks.sql")).bind(sinks).bind(ids).bind(successes).bind(ends);
    note.execute(db).await.map(drop)
}

/// Forgets the sinks that have had no delivery since `before`.
pub async fn prune_sinks(pool: &PgPool, before: DateTime<Utc>) -> sqlx::Result<()> {
    let query = sqlx::query("DELETE FROM sinks WHERE greatest(last_success, last_failure) < $1");
    query.bind(before).execute(pool).await.map(drop)
}
