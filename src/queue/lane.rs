//! The single writer lane, across all nodes.
//!
//! Under a transaction's advisory lock, the next tasks are applied in turn, and their effects and results commit
//! together. So they need no claim, take effect exactly once, and share a commit when they are small.

use std::sync::Arc;
use std::time::Duration;

use sqlx::{Connection, FromRow, PgConnection, Row};
use tokio::time::{sleep, timeout};

use super::connection::KeptConnection;
use super::finish::finish;
use super::floors::TurnFloor;
use super::{Fault, Queue, Stop, Task, Worker};
use crate::database::{Marker, watch_transactions, with_deadline};
use crate::supervisor::catch_panic;

const LARGEST_BATCH: usize = 256;
const POLL: Duration = Duration::from_millis(500);
const LOCK_RETRY: Duration = Duration::from_millis(20);
/// While tasks stream in and nobody waits for one, they gather for so long and share a batch.
const GATHER: Duration = Duration::from_millis(10);
/// Other nodes leave a task alone for so long after it was last shown as running. If only the lane's connection
/// was lost, its own node so gets to hand it back.
const HOLD: Duration = Duration::from_secs(2);
/// A task may be what ends its session each time. So further outages during it count as failed attempts.
const FREE_OUTAGES: u32 = 3;

struct Lane<W> {
    queue: Arc<Queue>,
    worker: Arc<W>,
    connection: KeptConnection,
    /// After a batch has failed, this many tasks go one by one, so that the fault lands on the right one.
    /// So does the first batch after a start, since it may be what ended the process before.
    suspects: usize,
    floor: TurnFloor,
    /// The task that may be shown as running. After an outage it stays here until it is handed back.
    current: Option<i64>,
    /// The last task that an outage has cut off, and how often.
    outages: (i64, u32),
}

#[derive(Default)]
struct Batch {
    tasks: Vec<Task>,
    has_more: bool,
    /// The first task is shown as running, so its node has died or has lost the database.
    was_cut_off: bool,
}

pub(super) async fn run(queue: Arc<Queue>, worker: Arc<impl Worker>, stop: Stop) {
    let mut lane = Lane {
        connection: KeptConnection::new(&queue.pool, queue.options.lease),
        queue: queue.clone(),
        worker,
        suspects: LARGEST_BATCH,
        floor: TurnFloor::default(),
        current: None,
        outages: (0, 0),
    };
    let mut in_outage = false;
    loop {
        let is_last_round = stop.draining.is_cancelled();
        let round = watch_transactions("apply loads", &queue.pool, queue.options.lease, Box::pin(lane.run_once()));
        let pause = match stop.abandoning.run_until_cancelled(round).await {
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
            None => {
                _ = timeout(POLL, lane.hand_back()).await;
                return lane.disconnect();
            }
        };
        if !pause.is_zero() {
            if is_last_round {
                return;
            }
            tokio::select! {
                () = lane.queue.signals.lane.notified(), if pause == POLL => {}
                () = stop.draining.cancelled() => {}
                () = sleep(pause) => {}
            }
        }
    }
}

impl<W: Worker> Lane<W> {
    /// Applies one batch, and says how long to wait before the next.
    async fn run_once(&mut self) -> Result<Duration, Fault> {
        self.hand_back().await?;
        let (connection, marker) = (self.connection.get().await?, Marker::for_new_transaction());
        let floor = self.floor.get(connection).await?;
        let mut transaction = connection.begin_with(marker.begin(&self.queue.begin_statement().0)).await?;
        let locked = super::try_lock_lane(&mut transaction).await?;
        let limit = if self.suspects > 0 { 1 } else { LARGEST_BATCH };
        let Batch { tasks, has_more, was_cut_off } =
            if locked { next_batch(&mut transaction, floor, limit).await? } else { Batch::default() };
        let Some(first) = tasks.first() else {
            transaction.rollback().await?;
            if locked {
                self.suspects = 0;
            }
            return Ok(if locked { POLL } else { LOCK_RETRY });
        };
        if was_cut_off && !self.queue.outage_grace.is_over() {
            transaction.rollback().await?;
            return Ok(POLL);
        }
        if was_cut_off {
            let fault = Fault::Transient("its node died or lost the database while it ran".into());
            let ended = self.queue.record_fault(&mut transaction, first, &fault).await?;
            transaction.commit().await?;
            self.queue.publish(ended);
            return Ok(Duration::ZERO);
        }
        self.current = Some(first.id);
        // Shown at once, so that the attempt counts even if it ends the process at once.
        if self.suspects > 0 || first.failures > 0 {
            show_running(&self.queue, first).await?;
        }
        self.suspects = self.suspects.saturating_sub(1);

        let policy = self.queue.policy(&first.stream);
        let applied = async {
            let outcomes = tokio::select! {
                outcomes = timeout(policy.time_limit, catch_panic(self.worker.apply(&mut transaction, &tasks))) => outcomes,
                () = show_until_cancelled(&self.queue, first) => return Err(Fault::LeaseLost),
            };
            let outcomes = outcomes.map_err(|_| policy.overrun())???;
            let ended = finish(&mut transaction, tasks.iter().zip(outcomes).collect()).await?;
            transaction.commit().await?;
            Ok(ended)
        };
        let applied = applied.await;
        drop(marker);
        if !matches!(applied, Err(Fault::Outage(_))) {
            self.current = None;
        }
        match applied {
            Ok(ended) => {
                self.queue.publish(ended);
                Ok(match has_more {
                    true => Duration::ZERO,
                    false if tasks.len() > 1 && !self.queue.signals.is_watched() => GATHER,
                    false => POLL,
                })
            }
            Err(fault @ Fault::Outage(_)) => Err(fault),
            Err(fault) => {
                with_deadline("record a load's fault", self.queue.options.lease, self.blame(&tasks, &fault)).await?;
                Ok(Duration::ZERO)
            }
        }
    }

    async fn blame(&mut self, tasks: &[Task], fault: &Fault) -> Result<(), Fault> {
        self.disconnect();
        let [task] = tasks else {
            self.suspects = tasks.len();
            return Ok(());
        };
        let mut transaction = self.queue.pool.begin_with(self.queue.begin_statement()).await?;
        // Since the failed transaction let go of the lock, another node may have applied the task or counted the attempt.
        super::lock_lane(&mut transaction).await?;
        let standing = super::standing(&mut *transaction, task.id).await?;
        if standing.end().is_none() && (standing.failures == task.failures || matches!(fault, Fault::Permanent(_))) {
            let ended = self.queue.record_fault(&mut transaction, task, fault).await?;
            transaction.commit().await?;
            self.queue.publish(ended);
        }
        Ok(())
    }

    /// Neither a stop nor an outage is a failure of the task.
    async fn hand_back(&mut self) -> sqlx::Result<()> {
        let Some(id) = self.current else { return Ok(()) };
        let outages = if self.outages.0 == id { self.outages.1 + 1 } else { 1 };
        if outages <= FREE_OUTAGES {
            let ready =
                sqlx::query("UPDATE tasks SET state = 'ready', due_at = now() WHERE id = $1 AND state = 'running'");
            self.connection.run("hand back a load", async |db| ready.bind(id).execute(db).await).await?;
        } else {
            self.suspects = LARGEST_BATCH;
        }
        (self.current, self.outages) = (None, (id, outages));
        Ok(())
    }

    fn disconnect(&mut self) {
        self.connection.close();
        // After a crash, Postgres may give out numbers again that were never committed.
        self.floor = TurnFloor::default();
    }
}

/// Shows that a task is running and how far it is, if it lasts. Its own transaction can show nothing before the end.
async fn show_until_cancelled(queue: &Queue, task: &Task) {
    loop {
        sleep(POLL).await;
        if matches!(show_running(queue, task).await, Ok(false)) {
            return;
        }
    }
}

/// False if it has ended.
async fn show_running(queue: &Queue, task: &Task) -> sqlx::Result<bool> {
    let show = sqlx::query(include_str!("sql/show_running.sql")).bind(task.id).bind(task.now);
    let show = show.bind(task.meter.reading()).bind(HOLD.as_secs_f64()).execute(&queue.pool);
    Ok(with_deadline("show a load as running", queue.options.lease, show).await?.rows_affected() == 1)
}

async fn next_batch(db: &mut PgConnection, floor: i64, limit: usize) -> sqlx::Result<Batch> {
    let rows = sqlx::query(include_str!("sql/next_in_lane.sql")).bind(limit as i64).bind(floor).fetch_all(db).await?;
    let was_cut_off = rows.first().map_or(Ok(false), |row| row.try_get("was_cut_off"))?;
    let mut batch = Batch { tasks: Vec::with_capacity(rows.len()), has_more: rows.len() == limit, was_cut_off };
    // A large task, so that small ones before it do not wait for its commit. One that has failed, to bear its own faults.
    let goes_alone =
        |task: &Task| task.failures > 0 || task.payload.as_ref().is_some_and(|each| each.inline().is_none());
    for row in &rows {
        // A task in backoff holds up those behind it, which may depend on it.
        if !row.try_get("is_due")? {
            return Ok(Batch { has_more: false, ..batch });
        }
        let task = Task::from_row(row)?;
        if batch.tasks.first().is_some_and(|first| goes_alone(first) || goes_alone(&task)) {
            return Ok(Batch { has_more: true, ..batch });
        }
        batch.tasks.push(task);
    }
    Ok(batch)
}
