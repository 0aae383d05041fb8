//! What an operator can do to tasks and streams. Each action commits together with its line in the audit trail.
//!
//! Workers skip the tasks of a paused stream as soon as the pause is committed. [`Queue::park`] then moves those tasks
//! aside in the index, so that the workers need not skip a growing backlog again and again.

use std::time::Duration;

use super::finish::finish;
use super::{End, Outcome, Queue, Task, TaskStatus};
use crate::platform::audit;
use crate::platform::database::with_deadline;

/// The deadline is long because resuming a stream rewrites all of its backlog.
const DEADLINE: Duration = Duration::from_secs(120);

/// Whether the task's latest retry was forced. What that allows is for its worker to say.
pub async fn is_forced(db: impl sqlx::PgExecutor<'_>, task_id: i64) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT is_forced FROM tasks WHERE id = $1").bind(task_id).fetch_one(db).await
}

impl Queue {
    /// Runs a failed task again from the step that failed. If the task has not failed, its failed notifications run
    /// again. A task in backoff gets its next attempt now. Returns false if there was nothing to retry.
    pub(crate) async fn retry(&self, task: &TaskStatus, by: &str, is_forced: bool) -> sqlx::Result<bool> {
        let retry = async {
            let mut transaction = self.pool.begin().await?;
            let query = |statement| sqlx::query(statement).bind(task.id).bind(by);
            let mut changes = 0;
            for query in
                [query(include_str!("sql/end_backoff.sql")), query(include_str!("sql/retry.sql")).bind(is_forced)]
            {
                changes += query.execute(&mut *transaction).await?.rows_affected();
            }
            if changes == 0 {
                return Ok(false);
            }
            audit::record(
                &mut *transaction,
                by,
                if is_forced { "retried by force" } else { "retried" },
                &task.reference(),
            )
            .await?;
            transaction.commit().await?;
            self.wake_workers();
            Ok(true)
        };
        with_deadline("retry a task", DEADLINE, retry).await
    }

    /// Fails a task and all tasks that it waits for. Their workers can write nothing more. Returns false if the task
    /// has already finished.
    pub(crate) async fn cancel(&self, task: &TaskStatus, by: &str, key_to_release: Option<&str>) -> sqlx::Result<bool> {
        let cancel = async {
            let mut transaction = self.pool.begin().await?;
            let mut family: Vec<Task> = Vec::new();
            // A task may add children while we wait for its lock, so we repeat until no new one appears.
            loop {
                let lock = sqlx::query_as(include_str!("sql/lock_to_cancel.sql")).bind(task.id);
                let known = std::mem::replace(&mut family, lock.fetch_all(&mut *transaction).await?);
                if known.len() == family.len() {
                    break;
                }
            }
            if family.is_empty() {
                return Ok(false);
            }
            // The queries of `history/trouble.rs` know a cancelled task by this text.
            let outcome = Outcome { end: End::Failed, report: None, error: Some(format!("it was cancelled by {by}")) };
            let finished =
                finish(&mut transaction, family.iter().map(|task| (task, outcome.clone())).collect()).await?;
            if let Some(key) = key_to_release {
                super::release_key(&mut *transaction, task.id, key).await?;
            }
            audit::record(&mut *transaction, by, "cancelled", &task.reference()).await?;
            transaction.commit().await?;
            self.publish(finished);
            self.wake_workers();
            Ok(true)
        };
        with_deadline("cancel a task", DEADLINE, cancel).await
    }

    /// Pauses the tasks that entered by this stream or run on it. A running task goes on until it finishes or waits.
    pub(crate) async fn pause(&self, stream: &str, by: &str) -> sqlx::Result<()> {
        let pause = async {
            let mut transaction = self.pool.begin().await?;
            let pause = sqlx::query("INSERT INTO paused_streams VALUES ($1, $2) ON CONFLICT DO NOTHING");
            if pause.bind(stream).bind(by).execute(&mut *transaction).await?.rows_affected() == 1 {
                audit::record(&mut *transaction, by, "paused", stream).await?;
            }
            transaction.commit().await
        };
        with_deadline("pause a stream", DEADLINE, pause).await
    }

    pub(crate) async fn resume(&self, stream: &str, by: &str) -> sqlx::Result<()> {
        let resume = async {
            let mut transaction = self.pool.begin().await?;
            let resume = sqlx::query("DELETE FROM paused_streams WHERE name = $1").bind(stream);
            if resume.execute(&mut *transaction).await?.rows_affected() == 1 {
                sqlx::query(include_str!("sql/unpark.sql")).bind(stream).execute(&mut *transaction).await?;
                audit::record(&mut *transaction, by, "resumed", stream).await?;
            }
            transaction.commit().await?;
            self.wake_workers();
            Ok(())
        };
        with_deadline("resume a stream", DEADLINE, resume).await
    }

    /// Moves the tasks of paused streams aside in the index. Call this about once a second.
    pub(crate) async fn park(&self) -> sqlx::Result<()> {
        sqlx::query(include_str!("sql/park.sql")).bind(self.stream_names()).execute(&self.pool).await.map(drop)
    }

    pub(super) fn wake_workers(&self) {
        self.signals.wake_runner();
        self.signals.wake_lane();
    }
}
