//! The lane applies tasks in the order of their turns, across all nodes. A task may overtake another only if their
//! footprints do not conflict.
//!
//! One node at a time holds the lane's [lock](locks) and [chooses](choice) the tasks that may run. It applies the small
//! ones itself, and commits their effects together with their results. So these tasks need no claim, take effect
//! exactly once, and share a commit. A large task is *admitted* instead: it [runs beside the lane](admitted), and holds
//! back the tasks that conflict with its [`Footprint`].

pub(super) mod admitted;
mod choice;
mod footprint;
mod locks;
mod scan;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use sqlx::Connection;
use tokio::time::{sleep, timeout};

pub use footprint::Footprint;
pub use locks::{lock_lane, try_lock_lane};
pub use turns::{first_run_in_lane, retryable_turns};

use super::connection::DedicatedConnection;
use super::finish::{Finished, finish};
use super::lower_bounds::MinOpenTurn;
use super::{Fault, Queue, Stop, Task, Worker};
use crate::platform::database::{TransactionMarker, watch_transactions, with_deadline};
use crate::platform::failures::FailureStreak;
use crate::platform::supervisor::catch_panic;
use choice::Choice;

/// A batch that takes longer is rolled back, and its tasks run in smaller batches. A task that is too slow even alone
/// is admitted.
const BATCH_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BATCH: usize = 256;
const POLL: Duration = Duration::from_millis(500);
const LOCK_RETRY: Duration = Duration::from_millis(20);
/// While tasks keep arriving and nobody waits for one, the lane pauses this long, so that more of them share a batch.
const BATCH_DELAY: Duration = Duration::from_millis(10);
/// Other nodes leave a task alone for this long after it was last shown as running. If only the lane's connection was
/// lost, that gives the task's own node time to hand it back.
const TAKEOVER_DELAY: Duration = Duration::from_secs(2);
/// This many outages during one task do not count as failed attempts. Further ones do, because the task itself may be
/// what ends the session.
const UNCOUNTED_OUTAGES: u32 = 3;

/// How long the lane waits before its next round.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    None,
    For(Duration),
    /// The wait ends when a task arrives on this node, or after [`POLL`].
    UntilWoken,
}

/// The tasks that run one at a time, so that a fault or a crash is counted against the task that causes it.
#[derive(Clone, Copy, PartialEq)]
enum Suspects {
    None,
    /// Those of the next batch. After a start, one of them may be what crashed the previous process.
    NextBatch,
    /// Those up to this turn. Other nodes may apply them meanwhile, which clears them too.
    UpTo(Option<i64>),
}

struct Lane<W> {
    queue: Arc<Queue>,
    worker: Arc<W>,
    connection: DedicatedConnection,
    suspects: Suspects,
    /// The size is halved when a batch takes too long, and grows again with each success.
    batch_size: usize,
    min_turn: MinOpenTurn,
    scanner: scan::Scanner,
    /// The task that this node may have shown as running. After an outage it stays here until it has been handed back.
    current: Option<i64>,
    /// The id of the last task that an outage has interrupted, and how often that has happened to it.
    outages: (i64, u32),
}

pub(super) async fn run(queue: Arc<Queue>, worker: Arc<impl Worker>, stop: Stop) {
    let mut lane = Lane {
        connection: DedicatedConnection::new(&queue.pool, queue.options.lease),
        queue: queue.clone(),
        worker,
        suspects: Suspects::NextBatch,
        batch_size: MAX_BATCH,
        min_turn: MinOpenTurn::default(),
        scanner: scan::Scanner::default(),
        current: None,
        outages: (0, 0),
    };
    let mut outage = FailureStreak::default();
    loop {
        let is_last_round = stop.draining.is_cancelled();
        let round = watch_transactions("apply loads", &queue.pool, queue.options.lease, Box::pin(lane.run_once()));
        let pause = match stop.abandoning.run_until_cancelled(round).await {
            Some(Ok(pause)) => {
                if outage.succeed().is_some() {
                    tracing::info!("the database is back");
                }
                pause
            }
            Some(Err(error)) => {
                if outage.fail() {
                    tracing::warn!(%error, "tasks are waiting for the database");
                }
                lane.disconnect();
                Pause::UntilWoken
            }
            None => {
                _ = timeout(POLL, lane.hand_back()).await;
                return lane.disconnect();
            }
        };
        let length = match pause {
            Pause::None => continue,
            _ if is_last_round => return,
            Pause::For(length) => length,
            Pause::UntilWoken => POLL,
        };
        tokio::select! {
            () = lane.queue.signals.lane.notified(), if pause == Pause::UntilWoken => {}
            () = stop.draining.cancelled() => {}
            () = sleep(length) => {}
        }
    }
}

impl Suspects {
    fn of(batch: &[Task]) -> Self {
        Self::UpTo(batch.iter().filter_map(|task| task.turn).max())
    }
}

impl<W: Worker> Lane<W> {
    /// Applies one batch, and says how long to wait before the next.
    async fn run_once(&mut self) -> Result<Pause, Fault> {
        self.hand_back().await?;
        let (connection, marker) = (self.connection.get().await?, TransactionMarker::for_new_transaction());
        let min_turn = self.min_turn.get(connection).await?;
        let mut transaction = connection.begin_with(marker.begin(&self.queue.begin_statement().0)).await?;
        if !locks::try_lock_batches(&mut transaction).await? {
            return Ok(transaction.rollback().await.map(|()| Pause::For(LOCK_RETRY))?);
        }
        let has_scanned = self.scanner.store(&mut transaction, &*self.worker).await?;
        let limit = if matches!(self.suspects, Suspects::UpTo(_)) { 1 } else { self.batch_size };
        let Choice { batch: mut tasks, was_interrupted, has_admitted, mut has_more, needs_scan } =
            choice::choose(&mut transaction, &self.queue.pool, &*self.worker, min_turn, limit).await?;
        if self.suspects == Suspects::NextBatch && !tasks.is_empty() && !was_interrupted {
            (self.suspects, has_more) = (Suspects::of(&tasks), true);
            tasks.truncate(1);
        }
        match needs_scan {
            true => self.scanner.begin(&mut transaction, &self.queue, &self.worker).await?,
            false => self.scanner.stop(),
        }
        let pause = if has_more || has_scanned { Pause::None } else { Pause::UntilWoken };
        let Some(first) = tasks.first().filter(|_| !was_interrupted) else {
            let fault = Fault::Transient("its node died or lost the database while it ran".into());
            let interrupted = tasks.first().filter(|_| self.queue.outage_grace.is_over());
            let finished = match interrupted {
                Some(task) => self.queue.record_fault(&mut transaction, task, &fault).await?,
                None => Finished::default(),
            };
            transaction.commit().await?;
            self.queue.publish(finished);
            if has_admitted {
                self.queue.signals.wake_runner();
            }
            if tasks.is_empty() && !has_more {
                self.suspects = Suspects::None;
            }
            return Ok(match interrupted {
                Some(_) => Pause::None,
                None if was_interrupted => Pause::UntilWoken,
                None => pause,
            });
        };
        self.current = Some(first.id);
        // The task is shown as running before it starts, so that the attempt counts even if it crashes the process.
        if self.suspects != Suspects::None || first.failures > 0 {
            show_running(&self.queue, first).await?;
        }
        if matches!(self.suspects, Suspects::UpTo(last) if first.turn >= last) {
            self.suspects = Suspects::None;
        }

        let applied = async {
            let apply = self.worker.apply(&mut transaction, &self.queue.pool, &tasks);
            let outcomes = tokio::select! {
                outcomes = timeout(BATCH_TIMEOUT, catch_panic(apply)) => outcomes,
                () = show_until_cancelled(&self.queue, first) => return Err(Fault::LeaseLost),
            };
            let outcomes = outcomes.map_err(|_| Fault::Large)???;
            let finished = finish(&mut transaction, tasks.iter().zip(outcomes).collect()).await?;
            transaction.commit().await?;
            Ok(finished)
        };
        let applied = applied.await;
        drop(marker);
        if !matches!(applied, Err(Fault::Outage(_))) {
            self.current = None;
        }
        match applied {
            Ok(finished) => {
                self.queue.publish(finished);
                if has_admitted {
                    self.queue.signals.wake_runner();
                }
                self.batch_size = MAX_BATCH.min(self.batch_size + self.batch_size.div_ceil(4));
                let may_gather = pause == Pause::UntilWoken && tasks.len() > 1 && !self.queue.signals.is_watched();
                Ok(if may_gather { Pause::For(BATCH_DELAY) } else { pause })
            }
            Err(fault @ Fault::Outage(_)) => Err(fault),
            Err(fault) => {
                let lease = self.queue.options.lease;
                with_deadline("record a load's fault", lease, self.handle_failed_batch(&tasks, &fault)).await?;
                Ok(Pause::None)
            }
        }
    }

    /// Records the fault of a task that ran alone. The tasks of a larger batch run again, in smaller batches or singly.
    async fn handle_failed_batch(&mut self, tasks: &[Task], fault: &Fault) -> Result<(), Fault> {
        self.disconnect();
        let [task] = tasks else {
            match fault {
                Fault::Large => self.batch_size = tasks.len() / 2,
                _ => self.suspects = Suspects::of(tasks),
            }
            return Ok(());
        };
        let mut transaction = self.queue.pool.begin_with(self.queue.begin_statement()).await?;
        // The failed transaction has released the lock, so another node may have applied the task or counted the
        // attempt.
        locks::lock_batches(&mut transaction).await?;
        let status = super::status(&mut *transaction, task.id).await?;
        let is_in_lane =
            sqlx::query_scalar("SELECT admitted_turn IS NULL AND finished_at IS NULL FROM tasks WHERE id = $1");
        let is_in_lane: bool = is_in_lane.bind(task.id).fetch_one(&mut *transaction).await?;
        if is_in_lane && (status.failures == task.failures || matches!(fault, Fault::Permanent(_))) {
            let finished = self.queue.record_fault(&mut transaction, task, fault).await?;
            transaction.commit().await?;
            self.queue.publish(finished);
        }
        Ok(())
    }

    /// Makes the current task ready again after a stop or an outage, neither of which counts as its failure.
    async fn hand_back(&mut self) -> sqlx::Result<()> {
        let Some(id) = self.current else { return Ok(()) };
        let outages = if self.outages.0 == id { self.outages.1 + 1 } else { 1 };
        if outages <= UNCOUNTED_OUTAGES {
            let ready = sqlx::query(include_str!("sql/hand_back.sql"));
            self.connection.run("hand back a load", async |db| ready.bind(id).execute(db).await).await?;
        } else {
            self.suspects = Suspects::NextBatch;
        }
        (self.current, self.outages) = (None, (id, outages));
        Ok(())
    }

    fn disconnect(&mut self) {
        self.connection.close();
        // After a crash, Postgres may give out uncommitted turns again, so the lower bound no longer holds.
        self.min_turn = MinOpenTurn::default();
    }
}

/// Shows a slow task as running, with its progress, and returns if the task is cancelled. This uses another connection,
/// because the lane's transaction can show nothing before it commits.
async fn show_until_cancelled(queue: &Queue, task: &Task) {
    loop {
        sleep(POLL).await;
        if matches!(show_running(queue, task).await, Ok(false)) {
            return;
        }
    }
}

/// Returns false if the task has finished meanwhile.
async fn show_running(queue: &Queue, task: &Task) -> sqlx::Result<bool> {
    let show = sqlx::query(include_str!("sql/show_running.sql")).bind(task.id).bind(task.now);
    let show = show.bind(task.meter.activity()).bind(TAKEOVER_DELAY.as_secs_f64()).execute(&queue.pool);
    Ok(with_deadline("show a load as running", queue.options.lease, show).await?.rows_affected() == 1)
}
