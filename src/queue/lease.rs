//! A worker's claim on a task. Every write checks the lease, so a worker that has lost it can write nothing.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgExecutor, PgPool, Postgres, SqlSafeStr, Transaction};
use tokio::sync::OwnedSemaphorePermit;

use super::finish::{Finished, finish, postpone};
use super::insert::insert;
use super::{Fault, NewTask, Outcome, Queue, State, Task, Wait, wait};
use crate::platform::database::{TransactionMarker, with_deadline};
use crate::platform::payloads::Payload;

pub struct Lease {
    pub task: Task,
    pub(super) queue: Arc<Queue>,
    large_slot: OnceLock<OwnedSemaphorePermit>,
}

/// A transaction that [`Lease::begin`] has started.
#[derive(Debug)]
pub struct LeaseTransaction {
    transaction: Transaction<'static, Postgres>,
    _marker: TransactionMarker,
}

impl LeaseTransaction {
    pub async fn commit(self) -> sqlx::Result<()> {
        self.transaction.commit().await
    }
}

impl Deref for LeaseTransaction {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.transaction
    }
}

impl DerefMut for LeaseTransaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }
}

/// Says what happens to a task after a run. A waiting task holds neither a slot nor a connection.
#[derive(Debug)]
pub enum Step {
    Finish(Outcome),
    /// Finish in a transaction from [`Lease::begin`], together with what it has written.
    FinishWith(LeaseTransaction, Outcome),
    /// Run again after this time.
    Sleep(Duration),
    /// Run again when the parent has ended.
    AwaitParent,
    /// Add these children and save this progress, then run again when all children have ended.
    AwaitChildren(Vec<NewTask>, String),
    Wait(Wait),
    /// Wait until [`Queue::line_up`] puts the task at the back of the lane.
    LineUp,
}

impl Lease {
    pub(super) fn new(queue: Arc<Queue>, task: Task) -> Self {
        let lease = Self { task, queue, large_slot: OnceLock::new() };
        if lease.task.is_large {
            // If another run has taken the last slot, this run finds that out when it asks for one.
            _ = lease.take_large_slot();
        }
        lease
    }

    /// Moves this run to a slot for large tasks, so that it keeps no small task waiting.
    pub fn take_large_slot(&self) -> Result<(), Fault> {
        if !self.has_large_slot() {
            let slots = self.queue.streams()[&self.task.stream].large_slots.clone();
            _ = self.large_slot.set(slots.try_acquire_owned().map_err(|_| Fault::Large)?);
            self.queue.signals.runner.notify_one();
        }
        Ok(())
    }

    pub(super) fn has_large_slot(&self) -> bool {
        self.large_slot.get().is_some()
    }

    /// The pool is for reads, for which the caller sets a deadline. Writes go through [`Self::begin`].
    pub fn pool(&self) -> &PgPool {
        &self.queue.pool
    }

    /// Begins a transaction that can commit only while no other worker has the task.
    pub async fn begin(&self) -> Result<LeaseTransaction, Fault> {
        let mut transaction = self.begin_on(self.queue.pool.acquire().await?).await?;
        self.lock(&mut transaction).await.map(|()| transaction)
    }

    /// Begins a transaction that does not lock the task, so that the lease can still be renewed. The caller must call
    /// [`Self::lock`] before it commits.
    pub(super) async fn begin_long(&self) -> Result<LeaseTransaction, Fault> {
        let mut connection = self.queue.pool.acquire().await?;
        // The transaction may be dropped in the middle of a statement, and the connection is then of no further use.
        connection.close_on_drop();
        self.begin_on(connection).await
    }

    async fn begin_on(&self, connection: PoolConnection<Postgres>) -> Result<LeaseTransaction, Fault> {
        let marker = TransactionMarker::for_new_transaction();
        let begin = marker.begin(&self.queue.begin_statement().0).into_sql_str();
        Ok(LeaseTransaction { transaction: Transaction::begin(connection, Some(begin)).await?, _marker: marker })
    }

    /// Keeps other workers from taking the task over until the transaction ends. Fails if one already has.
    pub(super) async fn lock(&self, db: &mut PgConnection) -> Result<(), Fault> {
        if lock_held(db, &[&self.task]).await?.is_empty() { Err(Fault::LeaseLost) } else { Ok(()) }
    }

    /// Returns the progress that earlier runs have saved.
    pub fn progress<T: serde::de::DeserializeOwned + Default>(&self) -> Result<T, Fault> {
        Ok(self.task.progress.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// Commits how far the task has come. The fields of `progress` are added to those that were saved before.
    pub async fn save(&self, progress: &impl serde::Serialize) -> Result<(), Fault> {
        let progress = serde_json::to_string(progress)?;
        with_deadline("save a task's progress", self.queue.options.lease, self.set_progress(self.pool(), &progress))
            .await
    }

    /// Commits a payload that the task got after its acceptance, together with the progress that records this.
    pub async fn attach(&self, payload: &Payload, progress: &impl serde::Serialize) -> Result<(), Fault> {
        self.attach_in(self.begin().await?, payload, progress).await
    }

    /// Commits such a payload, and gives the task a key like those of [`NewTask::keys`].
    pub async fn attach_with_key(&self, payload: &Payload, key: &str) -> Result<(), Fault> {
        let mut transaction = self.begin().await?;
        let hold = sqlx::query("INSERT INTO task_keys VALUES ($1, $2)").bind(key).bind(self.task.id);
        hold.execute(&mut *transaction).await?;
        self.attach_in(transaction, payload, &serde_json::Map::new()).await
    }

    async fn attach_in(
        &self,
        mut transaction: LeaseTransaction,
        payload: &Payload,
        progress: &impl serde::Serialize,
    ) -> Result<(), Fault> {
        self.set_progress(&mut *transaction, &serde_json::to_string(progress)?).await?;
        let query = sqlx::query("UPDATE task_inputs SET payload = $2, payload_file = $3 WHERE task_id = $1");
        query.bind(self.task.id).bind(payload.inline()).bind(payload.file_name()).execute(&mut *transaction).await?;
        self.note(&mut transaction, "Stored its file").await?;
        Ok(transaction.commit().await?)
    }

    /// Adds an event to the task's timeline.
    pub async fn note(&self, db: &mut PgConnection, step: &str) -> sqlx::Result<()> {
        let query = sqlx::query("INSERT INTO task_events (task_id, text) VALUES ($1, $2)");
        query.bind(self.task.id).bind(step).execute(db).await.map(drop)
    }

    async fn set_progress(&self, db: impl PgExecutor<'_>, progress: &str) -> Result<(), Fault> {
        let query = sqlx::query(include_str!("sql/save_progress.sql")).bind(self.task.id).bind(self.task.attempt);
        (query.bind(progress).execute(db).await?.rows_affected() == 1).then_some(()).ok_or(Fault::LeaseLost)
    }

    /// Commits the end of this run. If that fails, the task runs again.
    pub(super) async fn conclude(&self, result: Result<Step, Fault>) -> Result<(), Fault> {
        let commit = with_deadline("store the result of a run", self.queue.options.lease, self.commit(result));
        commit.await.inspect_err(|error| tracing::warn!(%error, "the result of a run was not stored"))
    }

    async fn commit(&self, result: Result<Step, Fault>) -> Result<(), Fault> {
        let (queue, task) = (&self.queue, &self.task);
        let (mut transaction, result) = match result {
            Ok(Step::FinishWith(transaction, outcome)) => (transaction, Ok(Step::Finish(outcome))),
            other => (self.begin().await?, other),
        };
        let db = &mut *transaction;
        let mut finished = Finished::default();
        let awaiting = |ids: Vec<i64>| sqlx::query(include_str!("sql/await.sql")).bind(task.id).bind(ids);
        match &result {
            Ok(Step::AwaitParent) => _ = awaiting(task.parent_id.into_iter().collect()).execute(db).await?,
            Ok(Step::AwaitChildren(children, progress)) => {
                self.set_progress(&mut *db, progress).await?;
                insert(db, &children.iter().map(|child| (Some(task.id), child)).collect::<Vec<_>>()).await?;
                let all = sqlx::query_scalar("SELECT id FROM tasks WHERE parent_id = $1 AND NOT follows_parent");
                awaiting(all.bind(task.id).fetch_all(&mut *db).await?).execute(db).await?;
            }
            Ok(Step::Wait(wait)) => wait::store(db, &[(task, wait)]).await?,
            Ok(Step::LineUp) => {
                let await_turn = "UPDATE tasks SET state = 'waiting', due_at = 'infinity', awaited = 0 WHERE id = $1";
                sqlx::query(await_turn).bind(task.id).execute(db).await?;
            }
            Ok(Step::Sleep(delay)) => finished = postpone(db, task, State::Waiting, *delay, None).await?,
            Ok(Step::Finish(outcome) | Step::FinishWith(_, outcome)) => {
                finished = finish(db, vec![(task, outcome.clone())]).await?
            }
            Err(fault) => finished = queue.record_fault(db, task, fault).await?,
        }
        transaction.commit().await?;
        queue.publish(finished);
        match result {
            _ if task.turn.is_some() => queue.signals.wake_lane(),
            Ok(Step::LineUp | Step::Sleep(_)) => queue.signals.waiting.notify_one(),
            Ok(Step::AwaitChildren(children, _)) => children.iter().for_each(|child| queue.announce(child)),
            Ok(Step::Wait(wait)) => queue.announce_wait(task, &wait),
            _ => {}
        }
        Ok(())
    }
}

/// Locks the tasks that no other worker has taken over, and returns their ids and attempts.
pub(super) async fn lock_held(db: &mut PgConnection, tasks: &[&Task]) -> sqlx::Result<Vec<(i64, i32)>> {
    let (ids, attempts): (Vec<i64>, Vec<i32>) = tasks.iter().map(|task| (task.id, task.attempt)).unzip();
    sqlx::query_as(include_str!("sql/lock_held.sql")).bind(ids).bind(attempts).fetch_all(db).await
}

impl Queue {
    /// Returns a BEGIN with a statement timeout, so that a suspended node cannot hold locks for longer than a lease.
    /// The pool's settings limit the transaction's idle time.
    pub(super) fn begin_statement(&self) -> sqlx::AssertSqlSafe<String> {
        sqlx::AssertSqlSafe(format!("BEGIN; SET LOCAL statement_timeout = {}", self.options.lease.as_millis()))
    }
}
