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
mod fault;
mod finish;
pub(crate) mod history;
mod intake;
mod keys;
mod lane;
mod lease;
mod line_up;
mod lower_bounds;
mod meter;
mod open_writers;
mod operator;
mod policy;
mod polls;
mod readiness;
mod runner;
mod signals;
mod stalls;
mod state;
mod status;
mod task;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{PgConnection, PgPool};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::platform::supervisor::supervise;
pub use counters::Counters;
pub use fault::Fault;
pub use intake::{Conflict, Refusal};
pub(crate) use keys::{key_holder, regain_key, release_key};
pub use lane::Footprint;
pub(crate) use lane::{first_run_in_lane, lock_lane, retryable_turns, try_lock_lane};
pub use lease::{Lease, LeaseTransaction, Step};
pub(crate) use line_up::{NotLinedUp, not_lined_up};
pub use meter::Meter;
pub use policy::Policy;
pub use signals::Watch;
pub use state::{End, State};
pub use status::{Kept, TaskStatus, status};
pub(crate) use status::{children, find, payload};
pub use task::{Identity, NewTask, Outcome, Task};

pub(crate) use status::{TaskStatus as Standing, status as standing}; // SHIM: Standing -> TaskStatus, standing -> status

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
