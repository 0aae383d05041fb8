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
//! A task with a `turn` is never claimed. The [lane](lane) applies and finishes it in one transaction, and shows it
//! as `running` only if that lasts. A running task whose lease has run out, or whose lane has gone, counts a failure
//! and runs again. An operator can [cancel](steering) a task in any unfinished state, which fails it.

mod connection;
mod counters;
mod finder;
mod finish;
mod floors;
mod intake;
mod lane;
mod lease;
mod meter;
mod runner;
mod signals;
mod steering;
mod task;
mod walk;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{PgConnection, PgExecutor, PgPool};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::payloads::Payload;
pub use counters::Counters;
pub use intake::{Conflict, Refusal};
pub use lease::{Lease, Step};
pub use meter::Meter;
pub use signals::Watch;
pub use task::{End, Fault, Identity, Kept, NewTask, Outcome, Policy, Standing, Task};
pub use walk::Stretch;

/// What gives tasks their meaning.
pub trait Worker: Send + Sync + 'static {
    /// Takes a claimed task one step further.
    fn run(&self, lease: &Lease) -> impl Future<Output = Result<Step, Fault>> + Send;

    /// Applies tasks of the lane, in order and inside its transaction, and gives one outcome for each.
    fn apply(
        &self,
        lane: &mut PgConnection,
        tasks: &[Task],
    ) -> impl Future<Output = Result<Vec<Outcome>, Fault>> + Send;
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
    finder: finder::Finder,
    signals: signals::Signals,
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
        let (intake, arrivals) = intake::Intake::new(&options);
        let counters = Counters::for_streams(options.policies.keys());
        let queue = Arc::new(Self {
            counters,
            finder: finder::Finder::start(pool.clone()),
            pool,
            options,
            intake,
            signals: signals::Signals::default(),
        });
        tokio::spawn(intake::run(queue.clone(), arrivals));
        tokio::spawn(signals::run(queue.clone()));
        queue
    }

    pub fn work(self: &Arc<Self>, worker: impl Worker) -> Workers {
        let (worker, tracker, stop) = (Arc::new(worker), TaskTracker::new(), Stop::default());
        tracker.spawn(runner::run(self.clone(), worker.clone(), stop.clone()));
        tracker.spawn(lane::run(self.clone(), worker, stop.clone()));
        tracker.close();
        Workers { tracker, stop }
    }

    /// Whether a task could be committed now.
    pub async fn is_ready(&self) -> bool {
        let writable = sqlx::query_scalar("SELECT current_setting('transaction_read_only') = 'off'");
        self.intake.has_room() && writable.fetch_one(&self.pool).await.unwrap_or(false)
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

/// Keeps the lane out until the transaction ends. False if it is at work.
pub async fn try_lock_lane(db: &mut PgConnection) -> sqlx::Result<bool> {
    // Each schema is a gateway of its own, so the lock is named after its task table.
    sqlx::query_scalar("SELECT pg_try_advisory_xact_lock('tasks'::regclass::oid::bigint)").fetch_one(db).await
}

/// Waits for the lane, and then keeps it out until the transaction ends.
pub async fn lock_lane(db: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock('tasks'::regclass::oid::bigint)").execute(db).await.map(drop)
}

/// For each task that may yet run again in the lane with an earlier turn: when it first ran, and that turn.
pub async fn retryable_turns(db: impl PgExecutor<'_>) -> sqlx::Result<Vec<(chrono::DateTime<chrono::Utc>, i64)>> {
    sqlx::query_as(include_str!("sql/retryable_turns.sql")).fetch_all(db).await
}

/// When the task first ran, if it has had a turn in the lane.
pub async fn first_run_in_lane(
    db: impl PgExecutor<'_>,
    task_id: i64,
) -> sqlx::Result<Option<chrono::DateTime<chrono::Utc>>> {
    let query =
        sqlx::query_scalar("SELECT coalesce(started_at, accepted_at) FROM tasks WHERE id = $1 AND num_nulls(turn) = 0");
    query.bind(task_id).fetch_optional(db).await
}

/// The task that a client sent under this id.
pub async fn find(db: impl PgExecutor<'_>, correlation_id: &str) -> sqlx::Result<Option<Standing>> {
    let query = concat!(include_str!("sql/standing.sql"), "WHERE from_client AND correlation_id = $1");
    sqlx::query_as(query).bind(correlation_id).fetch_optional(db).await
}

pub async fn standing(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Standing> {
    sqlx::query_as(concat!(include_str!("sql/standing.sql"), "WHERE id = $1")).bind(task_id).fetch_one(db).await
}

/// The children that a task waits for, in the order in which it made them.
pub async fn children(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Vec<Standing>> {
    // The sum keeps the planner from walking the primary key for its order.
    let query =
        concat!(include_str!("sql/standing.sql"), "WHERE parent_id = $1 AND NOT follows_parent ORDER BY id + 0");
    sqlx::query_as(query).bind(task_id).fetch_all(db).await
}

pub async fn payload(db: impl PgExecutor<'_>, task_id: i64) -> sqlx::Result<Option<Payload>> {
    let query = sqlx::query_as("SELECT payload, payload_file FROM task_inputs WHERE task_id = $1").bind(task_id);
    Ok(query.fetch_optional(db).await?.and_then(|(inline, file_name)| Payload::from_columns(inline, file_name)))
}

/// The jobs of clients' unfinished tasks outside the lane that were accepted before this one, and whether each has its payload.
pub async fn not_lined_up(db: impl PgExecutor<'_>, before_task: i64) -> sqlx::Result<Vec<(String, bool)>> {
    sqlx::query_as(include_str!("sql/not_lined_up.sql")).bind(before_task).fetch_all(db).await
}

/// The task that holds one of its [`NewTask::keys`].
pub async fn key_holder(db: impl PgExecutor<'_>, key: &str) -> sqlx::Result<Option<Standing>> {
    let query = concat!(include_str!("sql/standing.sql"), "WHERE id = (SELECT task_id FROM task_keys WHERE key = $1)");
    sqlx::query_as(query).bind(key).fetch_optional(db).await
}

/// Takes a key again that the task has released. False if another task holds it by now.
pub async fn regain_key(db: impl PgExecutor<'_>, task_id: i64, key: &str) -> sqlx::Result<bool> {
    sqlx::query_scalar(include_str!("sql/regain_key.sql")).bind(key).bind(task_id).fetch_one(db).await
}

/// Lets a later task use a key that this one holds.
pub async fn release_key(db: impl PgExecutor<'_>, task_id: i64, key: &str) -> sqlx::Result<()> {
    let query = sqlx::query("DELETE FROM task_keys WHERE key = $1 AND task_id = $2");
    query.bind(key).bind(task_id).execute(db).await.map(drop)
}
