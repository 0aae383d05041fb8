//! Handles the tasks that are on their way to the lane. The caller decides which of them must wait for which.

use sqlx::{FromRow, PgExecutor};
use tokio::sync::futures::Notified;

use super::Queue;
use crate::platform::database::with_short_deadline;

/// An unfinished task outside the lane, on a stream that is not paused.
#[derive(FromRow)]
pub struct NotLinedUp {
    pub id: i64,
    pub job: String,
    pub has_payload: bool,
    /// The task's last run returned [`super::Step::Sleep`].
    pub is_sleeping: bool,
    /// The task's last run returned [`super::Step::LineUp`].
    pub wants_turn: bool,
}

/// Lists, in the order of acceptance, the tasks that want a turn, and the clients' tasks that sleep or whose job has
/// this prefix.
pub async fn not_lined_up(db: impl PgExecutor<'_>, job_prefix: &str) -> sqlx::Result<Vec<NotLinedUp>> {
    let query = sqlx::query_as(include_str!("sql/not_lined_up.sql")).bind(job_prefix);
    with_short_deadline("list the waiting loads", query.fetch_all(db)).await
}

impl Queue {
    /// Resolves when a task on this node begins to sleep or to want a turn.
    pub(crate) fn task_began_waiting(&self) -> Notified<'_> {
        self.signals.waiting.notified()
    }

    /// Puts tasks that want a turn at the back of the lane, in the order of their acceptance.
    pub(crate) async fn line_up(&self, ids: &[i64]) -> sqlx::Result<()> {
        if !ids.is_empty() {
            let line_up = sqlx::query(include_str!("sql/line_up.sql")).bind(ids);
            with_short_deadline("line up loads", line_up.execute(&self.pool)).await?;
            self.signals.wake_lane();
        }
        Ok(())
    }

    /// Ends the sleep of tasks.
    pub(crate) async fn wake(&self, ids: &[i64]) -> sqlx::Result<()> {
        if !ids.is_empty() {
            let wake = sqlx::query(include_str!("sql/wake.sql")).bind(ids);
            with_short_deadline("wake tasks", wake.execute(&self.pool)).await?;
            self.signals.wake_runner();
        }
        Ok(())
    }
}
