//! The durable task table. No other module reads or writes it. The queue does not know what a task means, and treats a
//! job and a report as opaque text.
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
//! The [runner] claims tasks, except those with a `turn`. The [lane] applies and finishes such a task in one
//! transaction, or else admits it, so that the runner can claim it. If the lease of a running task expires, or the
//! lane's node is lost, the attempt counts as failed and the task runs again. An [operator] can cancel any unfinished
//! task, which fails it.
//!
//! A connection plans each statement once, perhaps while the table is empty, and that plan must still be good when the
//! table is large. So some statements have a fence, such as `OFFSET 0`, with a comment on what it prevents.
//! `tests/gateway/queue_plans.rs` checks the plans.

mod connection;
mod counters;
mod fault;
mod finish;
pub(crate) mod history;
mod insert;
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
mod streams;
mod task;
mod wait;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{PgConnection, PgPool};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::platform::supervisor::supervise;
use counters::Counters;
pub use fault::Fault;
pub use intake::{Conflict, Refusal};
pub(crate) use keys::{key_holder, regain_key, release_key};
pub use lane::Footprint;
pub(crate) use lane::{first_run_in_lane, lock_lane, retryable_turns, try_lock_lane};
pub use lease::{Lease, Step};
pub(crate) use line_up::{NotLinedUp, not_lined_up};
pub(crate) use meter::Meter;
pub(crate) use operator::is_forced;
pub use policy::Policy;
pub(crate) use signals::Watch;
pub use state::{End, State};
pub use status::{Kept, TaskStatus, status};
pub(crate) use status::{children, find, payload};
pub use task::{Identity, NewTask, Outcome, Task};
pub(crate) use wait::{Sleeper, sleepers};
pub use wait::{Until, Wait};

/// Gives tasks their meaning. The queue calls it to run them.
pub trait Worker: Send + Sync + 'static {
    /// Takes a claimed task one step further.
    fn run(&self, lease: &Lease) -> impl Future<Output = Result<Step, Fault>> + Send;

    /// Applies tasks of the lane in order, inside the lane's transaction, and returns one outcome for each. `pool` is
    /// for writes that must commit apart from that transaction.
    fn apply(
        &self,
        lane: &mut PgConnection,
        pool: &PgPool,
        tasks: &[Task],
    ) -> impl Future<Output = Result<Vec<Outcome>, Fault>> + Send;

    /// Returns the footprint of each of these tasks of the lane. It may take as long as reading their inputs.
    fn footprints(
        &self,
        _pool: &PgPool,
        tasks: &[&Task],
    ) -> impl Future<Output = Result<Vec<Footprint>, Fault>> + Send {
        std::future::ready(Ok(vec![Footprint::Everything; tasks.len()]))
    }

    /// Returns a text that changes whenever the footprint of a task may change.
    fn footprint_rules(&self, _lane: &mut PgConnection) -> impl Future<Output = sqlx::Result<String>> + Send {
        std::future::ready(Ok(String::new()))
    }
}

pub struct Options {
    /// The policy of each stream, at the start.
    pub policies: HashMap<String, Policy>,
    pub lease: Duration,
    pub max_pending_tasks: usize,
    pub max_pending_bytes: usize,
}

pub struct Queue {
    pub(crate) counters: Counters,
    pool: PgPool,
    options: Options,
    intake: intake::Intake,
    polls: polls::PollBatcher,
    signals: signals::Signals,
    readiness: readiness::Readiness,
    stalls: stalls::StallDetector,
    outage_grace: runner::OutageGrace,
    streams: streams::Streams,
    admitted_slots: Semaphore,
}

/// The loops that run tasks on this node.
pub struct Workers {
    tracker: TaskTracker,
    stop: Stop,
}

#[derive(Clone, Default)]
struct Stop {
    /// Tells the runner to claim nothing new, and the lane to stop once it is empty.
    draining: CancellationToken,
    /// Tells both to hand back what is still running.
    abandoning: CancellationToken,
}

impl Queue {
    /// Starts to accept tasks. They run only after a call of [`Self::work`].
    pub fn start(pool: PgPool, options: Options) -> Arc<Self> {
        let queue = Arc::new(Self {
            counters: Counters::default(),
            intake: intake::Intake::new(&options),
            polls: polls::PollBatcher::new(),
            signals: signals::Signals::default(),
            readiness: readiness::Readiness::default(),
            stalls: stalls::StallDetector::default(),
            outage_grace: runner::OutageGrace::new(),
            streams: streams::Streams::default(),
            admitted_slots: Semaphore::new(lane::admitted::CONCURRENCY),
            pool,
            options,
        });
        queue.set_policies(queue.options.policies.clone());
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
}

impl Workers {
    /// Lets running tasks finish for up to `grace`, and then hands back the rest.
    pub async fn stop(self, grace: Duration) {
        self.stop.draining.cancel();
        if tokio::time::timeout(grace, self.tracker.wait()).await.is_err() {
            self.stop.abandoning.cancel();
            // If the database is down, nothing can be handed back, and the leases expire by themselves.
            _ = tokio::time::timeout(Duration::from_secs(3), self.tracker.wait()).await;
        }
    }
}
