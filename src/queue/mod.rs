//! The durable task table. It knows nothing of what a task means: a job and a report are opaque text.
//!
//! ```text
//!              ┌──── backoff, or handed back at a stop ────┐
//!              ▼                                           │
//! accepted ─ ready ── claimed, with a lease ── running ────┼── succeeded | no_data | failed
//!              ▲                                  │        │                           │
//!              ├── time passed or tasks ended ─ waiting    │                           │
//!              └───────────────────────────────────────────┴───────── retried ─────────┘
//! ```
//!
//! A task with a `turn` is never claimed. The [lane](lane) applies and finishes it in one transaction, or else admits it
//! to be claimed. A running task whose lease has run out, or whose lane has gone, counts a failure
//! and runs again. An operator can [cancel](steering) a task in any unfinished state, which fails it.

mod connection;
mod counters;
mod finish;
mod history;
mod intake;
mod lane;
mod lease;
mod line_up;
mod lower_bounds;
mod meter;
mod operator;
mod polls;
mod readiness;
mod runner;
mod signals;
mod stalls;
mod task;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{PgConnection, PgExecutor, PgPool};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::platform::database::with_short_deadline;
use crate::platform::payloads::Payload;
use crate::platform::supervisor::supervise;
pub use counters::Counters;
pub use history::FinishedRange;
pub use intake::{Conflict, Refusal};
pub use lane::{Footprint, lock_lane, try_lock_lane};
pub use lease::{Lease, LeaseTransaction, Step};
pub use line_up::{NotLinedUp, not_lined_up};
pub use meter::Meter;
pub use signals::Watch;
pub use task::{End, Fault, Identity, Kept, NewTask, Outcome, Policy, Task, TaskStatus};
pub use {TaskStatus as Standing, status as standing}; // SHIM: Standing -> TaskStatus, standing -> status

/// What gives tasks their meaning.
pub trait Worker: Send + Sync + 'static {
    /// Takes a claimed task one step further.
    fn run(&self, lease: &Lease) -> impl Future<Output = Result<Step, Fault>> + Send;

    /// Applies tasks of the lane, in order and inside its transaction, and gives one outcome for each.
    /// `pool` is for what must commit apart from that.
    fn apply(
        &self,
        lane: &mut PgConnection,
        pool: &PgPool,
        tasks: &[Task],
    ) -> impl Future<Output = Result<Vec<Outcome>, Fault>> + Send;

    /// For each of these tasks of the lane. It may take as long as reading their inputs.
    fn footprints(
        &self,
        _pool: &PgPool,
        tasks: &[&Task],
    ) -> impl Future<Output = Result<Vec<Footprint>, Fault>> + Send {
        std::future::ready(Ok(vec![Footprint::Everything; tasks.len()]))
    }
}

pub struct Options {
    /// By stream. A node runs only the streams that it knows.
    pub policies: HashMap<String, Policy>,
    pub lease: Duration,
    pub max_pending_tasks: usize,
    pub max_pending_bytes: usize,
}

pub struct Queue {
    pub counters: Counters,
    pool: PgPool,
    options: Options,
    intake: intake::Intake,
    polls: polls::PollBatcher,
    signals: signals::Signals,
    readiness: readiness::Readiness,
    stalls: stalls::StallDetector,
    outage_grace: runner::OutageGrace,
    /// By stream.
    large_slots: HashMap<String, Arc<Semaphore>>,
    admitted_slots: Semaphore,
}

/// The loops that run tasks on this node.
pub struct Workers {
    tracker: TaskTracker,
    stop: Stop,
}

#[derive(Clone, Default)]
struct Stop {
    /// Claim nothing new, and let the lane run empty.
    draining: CancellationToken,
    /// Let go of what is still running.
    abandoning: CancellationToken,
}

impl Queue {
    /// Takes tasks in. Running them needs [`Self::work`].
    pub fn start(pool: PgPool, options: Options) -> Arc<Self> {
        let slots = |(stream, policy): (&String, &Policy)| (stream.clone(), Semaphore::new(policy.concurrency).into());
        let queue = Arc::new(Self {
            counters: Counters::for_streams(options.policies.keys()),
            intake: intake::Intake::new(&options),
            polls: polls::PollBatcher::new(),
            signals: signals::Signals::default(),
            readiness: readiness::Readiness::default(),
            stalls: stalls::StallDetector::default(),
            outage_grace: runner::OutageGrace::new(),
            large_slots: options.policies.iter().map(slots).collect(),
            admitted_slots: Semaphore::new(lane::admitted::CONCURRENCY),
            pool,
            options,
        });
        queue.spawn_loop("the intake", intake::run);
        queue.spawn_loop("the loop that answers polls", polls::run);
        queue.spawn_loop("the exchange of hints", signals::run);
        queue
    }

    fn spawn_loop<F>(self: &Arc<Self>, name: &'static str, run: fn(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let queue = self.clone();
        tokio::spawn(supervise(name, move || run(queue.clone())));
    }

    pub fn work(self: &Arc<Self>, worker: impl Worker) -> Workers {
        let (worker, tracker, stop) = (Arc::new(worker), TaskTracker::new(), Stop::default());
        let parts = || (self.clone(), worker.clone(), stop.clone());
        let (queue, runs, stopped) = parts();
        tracker.spawn(supervise("the runner", move || runner::run(queue.clone(), runs.clone(), stopped.clone())));
        let (queue, applies, stopped) = parts();
        tracker.spawn(supervise("the lane", move || lane::run(queue.clone(), applies.clone(), stopped.clone())));
        tracker.close();
        Workers { tracker, stop }
    }

    fn streams(&self) -> Vec<&str> {
        self.options.policies.keys().map(String::as_str).collect()
    }

    fn policy(&self, stream: &str) -> Policy {
        self.options.policies.get(stream).copied().unwrap_or_default()
    }
}

impl Workers {
    /// Lets work finish for `grace`, then hands back the rest.
    pub async fn stop(self, grace: Duration) {
        self.stop.draining.cancel();
        if tokio::time::timeout(grace, self.tracker.wait()).await.is_err() {
            self.stop.abandoning.cancel();
            // If the database is away, the leases run out by themselves.
            _ = tokio::time::timeout(Duration::from_secs(3), self.tracker.wait()).await;
        }
    }
}

/// For each task that may yet run again in the lane with an earlier turn: when it first ran, and that turn.
pub async fn retryable_turns(db: impl PgExecutor<'_>) -> sqlx::Result<Vec<(chrono::DateTime<chrono::Utc>, i64)>> {
    sqlx::query_as(include_str!("lane/sql/retryable_turns.sql")).fetch_all(db).await
}

/// When the task first ran, if it has had a turn in the lane.
pub async fn first_run_in_lane(
    db: impl PgExecutor<'_>,
    task_id: i64,
) -> sqlx::Result<Option<chrono::DateTime<chrono::Utc>>> {
    let query =
        sqlx::query_scalar("SELECT coalesce(started_at, accepted_at) FROM tasks WHERE id = $1 AND num_nulls(turn) = 0");
    with_short_deadline("read a task", query.bind(task_id).fetch_optional(db)).await
}

/// The task that a client sent under this id.
pub async fn find(db: impl PgExecutor<'_>, correlation_id: &str) -> sqlx::Result<Option<TaskStatus>> {
    let query = concat!(include_str!("sql/status.sql"), "WHERE from_client AND correlation_id = $1");
    with_short_deadline("find a task", sqlx::query_as(query).bind(correlation_id).fetch_optional(db)).await
}

pub async fn status(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<TaskStatus> {
    let query = sqlx::query_as(concat!(include_str!("sql/status.sql"), "WHERE id = $1")).bind(task_id);
    with_short_deadline("read a task", query.fetch_one(db)).await
}

/// The children that a task waits for, in the order in which it made them.
pub async fn children(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Vec<TaskStatus>> {
    // The sum keeps the planner from walking the primary key for its order.
    let query = concat!(include_str!("sql/status.sql"), "WHERE parent_id = $1 AND NOT follows_parent ORDER BY id + 0");
    with_short_deadline("read a task's steps", sqlx::query_as(query).bind(task_id).fetch_all(db)).await
}

pub async fn payload(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Option<Payload>> {
    let query = sqlx::query_as("SELECT payload, payload_file FROM task_inputs WHERE task_id = $1").bind(task_id);
    let columns = with_short_deadline("read a payload", query.fetch_optional(db)).await?;
    Ok(columns.and_then(|(inline, file_name)| Payload::from_columns(inline, file_name)))
}

/// The task that holds one of its [`NewTask::keys`].
pub async fn key_holder(db: impl PgExecutor<'_>, key: &str) -> sqlx::Result<Option<TaskStatus>> {
    let query = concat!(include_str!("sql/status.sql"), "WHERE id = (SELECT task_id FROM task_keys WHERE key = $1)");
    with_short_deadline("find a key", sqlx::query_as(query).bind(key).fetch_optional(db)).await
}

/// Takes a key again that the task has released. False if another task holds it by now.
pub async fn regain_key(db: impl PgExecutor<'_>, task_id: i64, key: &str) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar(include_str!("sql/regain_key.sql")).bind(key).bind(task_id);
    with_short_deadline("take a key", query.fetch_one(db)).await
}

/// Lets a later task use a key that this one holds.
pub async fn release_key(db: impl PgExecutor<'_>, task_id: i64, key: &str) -> sqlx::Result<()> {
    let query = sqlx::query("DELETE FROM task_keys WHERE key = $1 AND task_id = $2");
    with_short_deadline("release a key", query.bind(key).bind(task_id).execute(db)).await.map(drop)
}
