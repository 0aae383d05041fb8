//! The single writer lane, across all nodes.
//!
//! Under a transaction's advisory lock, the next tasks are applied in turn, and their effects and results commit
//! together. So they need no claim, take effect exactly once, and share a commit when they are small.

use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{Connection, FromRow, PgConnection, Postgres, Row};
use tokio::time::{sleep, timeout};

use super::finish::finish;
use super::{Fault, Queue, Stop, Task, Worker};

const LARGEST_BATCH: i64 = 256;
const POLL: Duration = Duration::from_millis(500);
const LOCK_RETRY: Duration = Duration::from_millis(20);

struct Lane<W> {
    queue: Arc<Queue>,
    worker: Arc<W>,
    /// Kept, because the pool would test it before and after each use.
    connection: Option<PoolConnection<Postgres>>,
    /// After a batch has failed, this many tasks go one by one, so that the fault lands on the right one.
    suspects: usize,
}

pub(super) async fn run(queue: Arc<Queue>, worker: Arc<impl Worker>, stop: Stop) {
    let mut lane = Lane { queue, worker, connection: None, suspects: 0 };
    let mut in_outage = false;
    loop {
        let is_last_round = stop.draining.is_cancelled();
        let pause = match stop.abandoning.run_until_cancelled(lane.run_once()).await {
            Some(Ok(pause)) => {
                if std::mem::take(&mut in_outage) {
                    tracing::info!("the database is back");
                }
                pause
            }
            Some(Err(error)) => {
                if !std::mem::replace(&mut in_outage, true) {
                    tracing::warn!(%error, "tasks are waiting for the database");
                }
                lane.disconnect();
                POLL
            }
            None => return lane.disconnect(),
        };
        if !pause.is_zero() {
            if is_last_round {
                return;
            }
            tokio::select! {
                () = lane.queue.signals.lane.notified(), if pause != LOCK_RETRY => {}
                () = stop.draining.cancelled() => {}
                () = sleep(pause) => {}
            }
        }
    }
}

impl<W: Worker> Lane<W> {
    /// Applies one batch, and says how long to wait before the next.
    async fn run_once(&mut self) -> Result<Duration, Fault> {
        let connection = match self.connection.take() {
            Some(connection) => self.connection.insert(connection),
            None => self.connection.insert(self.queue.pool.acquire().await?),
        };
        let mut transaction = connection.begin_with(self.queue.begin_statement()).await?;
        let locked = super::try_lock_lane(&mut transaction).await?;
        let limit = if self.suspects > 0 { 1 } else { LARGEST_BATCH };
        let (tasks, more) = if locked { next_batch(&mut transaction, limit).await? } else { (Vec::new(), false) };
        let Some(first) = tasks.first() else {
            transaction.rollback().await?;
            return Ok(if locked { POLL } else { LOCK_RETRY });
        };
        self.suspects = self.suspects.saturating_sub(1);

        let policy = self.queue.policy(&first.stream);
        let applied = async {
            let outcomes = tokio::select! {
                outcomes = timeout(policy.time_limit, self.worker.apply(&mut transaction, &tasks)) => outcomes,
                () = show_until_cancelled(&self.queue, first) => return Err(Fault::LeaseLost),
            };
            let ended = finish(&mut transaction, &tasks, outcomes.map_err(|_| policy.overrun())??).await?;
            transaction.commit().await?;
            Ok(ended)
        };
        match applied.await {
            Ok(ended) => {
                self.queue.publish(ended);
                Ok(if more { Duration::ZERO } else { POLL })
            }
            Err(fault @ Fault::Outage(_)) => Err(fault),
            Err(fault) => self.blame(&tasks, &fault).await.map(|()| Duration::ZERO),
        }
    }

    async fn blame(&mut self, tasks: &[Task], fault: &Fault) -> Result<(), Fault> {
        self.disconnect();
        let [task] = tasks else {
            self.suspects = tasks.len();
            return Ok(());
        };
        let mut transaction = self.queue.pool.begin_with(self.queue.begin_statement()).await?;
        // Another node may have applied the task since the failed transaction let go of the lock.
        sqlx::query("SELECT pg_advisory_xact_lock('tasks'::regclass::oid::bigint)").execute(&mut *transaction).await?;
        if super::standing(&mut *transaction, task.id).await?.end().is_none() {
            let ended = self.queue.record_fault(&mut transaction, task, fault).await?;
            transaction.commit().await?;
            self.queue.publish(ended);
        }
        Ok(())
    }

    /// The connection may be in the middle of a statement, so it cannot go back to the pool.
    fn disconnect(&mut self) {
        drop(self.connection.take().map(PoolConnection::detach));
    }
}

/// Shows that a task is running and how far it is, if it lasts. Its own transaction can show nothing before the end.
async fn show_until_cancelled(queue: &Queue, task: &Task) {
    loop {
        sleep(POLL).await;
        let show = sqlx::query(include_str!("sql/show_running.sql")).bind(task.id).bind(task.now);
        if show.bind(task.meter.reading()).execute(&queue.pool).await.is_ok_and(|shown| shown.rows_affected() == 0) {
            return;
        }
    }
}

/// The tasks to apply now, and whether more are behind them.
async fn next_batch(db: &mut PgConnection, limit: i64) -> sqlx::Result<(Vec<Task>, bool)> {
    let rows = sqlx::query(include_str!("sql/next_in_lane.sql")).bind(limit).fetch_all(db).await?;
    let mut tasks: Vec<Task> = Vec::with_capacity(rows.len());
    let is_large = |task: &Task| task.payload.as_ref().is_some_and(|payload| payload.inline().is_none());
    for row in &rows {
        // A task in backoff holds up those behind it, which may depend on it.
        if !row.try_get("is_due")? {
            return Ok((tasks, false));
        }
        // A large task goes alone, so that small ones before it do not wait for its commit.
        let task = Task::from_row(row)?;
        if tasks.first().is_some_and(|first| is_large(first) || is_large(&task)) {
            return Ok((tasks, true));
        }
        tasks.push(task);
    }
    Ok((tasks, rows.len() as i64 == limit))
}
