//! Finishes a task, or postpones it after a fault. Both the runner and the lane use this.

use std::time::Duration;

use sqlx::PgConnection;

use super::{End, Fault, Kept, Outcome, Queue, State, Task, TaskStatus};

/// Tasks that have finished in a transaction. Pass this to [`Queue::publish`] after the commit.
#[derive(Default)]
pub(super) struct Finished {
    /// The stream and the status of each task.
    statuses: Vec<(String, TaskStatus)>,
    released_watchers: bool,
    has_lane_task: bool,
}

/// Stores the outcomes. Fails if one of the tasks has been cancelled meanwhile, so that its work is rolled back.
pub(super) async fn finish(db: &mut PgConnection, tasks: Vec<(&Task, Outcome)>) -> sqlx::Result<Finished> {
    if tasks.is_empty() {
        return Ok(Finished::default());
    }
    let ids: Vec<i64> = tasks.iter().map(|(task, _)| task.id).collect();
    let watchers: Vec<Option<Vec<i64>>> = sqlx::query_scalar(include_str!("sql/finish.sql"))
        .bind(&ids)
        .bind(tasks.iter().map(|(_, outcome)| State::Finished(outcome.end).as_str()).collect::<Vec<_>>())
        .bind(tasks.iter().map(|(_, outcome)| outcome.report.as_deref()).collect::<Vec<_>>())
        .bind(tasks.iter().map(|(_, outcome)| outcome.error.as_deref()).collect::<Vec<_>>())
        .fetch_all(&mut *db)
        .await?;
    if watchers.len() < tasks.len() {
        return Err(sqlx::Error::RowNotFound);
    }
    let watchers: Vec<i64> = watchers.into_iter().flatten().flatten().collect();
    if !watchers.is_empty() {
        sqlx::query(include_str!("sql/release_watchers.sql")).bind(&watchers).bind(&ids).execute(db).await?;
    }
    let status = |task: &Task, outcome: Outcome| TaskStatus {
        id: task.id,
        identity: task.identity.clone(),
        accepted_at: task.accepted_at,
        state: State::Finished(outcome.end),
        failures: task.failures,
        error: outcome.error,
        report: outcome.report,
        kept: Kept::All,
    };
    let has_lane_task = tasks.iter().any(|(task, _)| task.turn.is_some());
    let statuses = tasks.into_iter().map(|(task, outcome)| (task.stream.clone(), status(task, outcome)));
    Ok(Finished { statuses: statuses.collect(), released_watchers: !watchers.is_empty(), has_lane_task })
}

pub(super) async fn postpone(
    db: &mut PgConnection,
    task: &Task,
    state: State,
    delay: Duration,
    error: Option<&str>,
) -> sqlx::Result<Finished> {
    let query =
        sqlx::query(include_str!("sql/postpone.sql")).bind(task.id).bind(state.as_str()).bind(delay.as_secs_f64());
    query.bind(error).execute(db).await.map(|_| Finished::default())
}

impl Queue {
    /// Schedules another attempt. Fails the task instead if a retry cannot help, or if no attempt is left.
    pub(super) async fn record_fault(
        &self,
        db: &mut PgConnection,
        task: &Task,
        fault: &Fault,
    ) -> sqlx::Result<Finished> {
        // The text may come from a remote server, and Postgres cannot store NUL.
        let error = fault.to_string().replace(char::is_control, " ");
        let (policy, failures) = (self.policy(&task.stream), task.failures.unsigned_abs() + 1);
        let error = match fault {
            Fault::Outage(_) | Fault::LeaseLost => return postpone(db, task, State::Ready, Duration::ZERO, None).await,
            Fault::Large => {
                sqlx::query("UPDATE tasks SET is_large = true WHERE id = $1").bind(task.id).execute(&mut *db).await?;
                return postpone(db, task, State::Ready, Duration::ZERO, None).await;
            }
            Fault::Busy(delay) => return postpone(db, task, State::Waiting, *delay, None).await,
            Fault::Transient(_) if failures < policy.attempts => {
                let delay = policy.delay_after(failures);
                let id = task.identity.correlation_id.as_str();
                tracing::warn!(correlationId = id, stream = task.stream, error, ?delay, "will be tried again");
                self.counters.attempt_failed(&task.stream);
                return postpone(db, task, State::Ready, delay, Some(&error)).await;
            }
            Fault::Transient(_) => format!("{error} (after {failures} attempts)"),
            Fault::Permanent(_) => error,
        };
        finish(db, vec![(task, Outcome { end: End::Failed, report: None, error: Some(error) })]).await
    }

    /// Counts and logs the tasks, and wakes whoever waits for them. Call this after the commit.
    pub(super) fn publish(&self, finished: Finished) {
        if finished.released_watchers {
            self.signals.wake_runner();
        }
        if finished.has_lane_task {
            self.signals.sleepers.notify_one();
        }
        for (stream, status) in finished.statuses {
            self.counters.finished(stream, &status);
            let (id, task, state) = (status.identity.correlation_id.as_str(), status.id, status.state.as_str());
            match status.end() {
                Some(End::Failed) => {
                    tracing::warn!(correlationId = id, task, state, error = status.error, "finished")
                }
                _ => tracing::info!(correlationId = id, task, state, "finished"),
            }
            self.signals.finished(status);
        }
    }
}
