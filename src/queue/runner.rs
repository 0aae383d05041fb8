//! Claims tasks for the free slots of each stream, and runs them. All leases are renewed in one statement. Runs that
//! finish with nothing else to write, or that return a [`Wait`], share a commit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::Either;
use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::connection::DedicatedConnection;
use super::finish::finish;
use super::lane::admitted;
use super::lease::lock_held;
use super::lower_bounds::MinDueTime;
use super::streams::Stream;
use super::{Fault, Lease, Outcome, Queue, Step, Stop, Task, Wait, Worker, wait};
use crate::platform::database::{is_outage, watch_transactions};
use crate::platform::supervisor::catch_panic;

/// The runner looks for due tasks this often. That ends backoffs and sleeps, and makes up for lost hints from other
/// nodes.
const POLL: Duration = Duration::from_millis(250);
/// If a lease could not be renewed because its row was locked, the runner tries again after this time.
const RENEWAL_RETRY: Duration = Duration::from_millis(50);

struct Runner<W> {
    /// Each claim stores this id, so that the runner can find its tasks after an outage.
    id: i64,
    queue: Arc<Queue>,
    worker: Arc<W>,
    stop: Stop,
    runs: JoinSet<RunEnd>,
    active: HashMap<task::Id, ActiveRun>,
    min_due_time: MinDueTime,
    connection: DedicatedConnection,
    /// After an outage, the table may show tasks as claimed by this runner that it is not running. The answer to a
    /// claim may have been lost, or the commit of a run's end.
    may_have_orphans: bool,
}

enum RunEnd {
    /// The runner has yet to commit this.
    Uncommitted(SharedEnd),
    /// The run has committed its own end, or has tried to.
    Concluded(Result<(), Fault>),
}

enum SharedEnd {
    Finish(Outcome),
    Wait(Wait),
}

/// During an outage no node can renew a lease. So for the length of one lease after it, this node takes over no task,
/// which gives the task's node time to renew it or to hand it back.
pub(super) struct OutageGrace {
    /// This is `None` during the outage.
    ends_at: Mutex<Option<Instant>>,
}

impl OutageGrace {
    pub fn new() -> Self {
        Self { ends_at: Mutex::new(Some(Instant::now())) }
    }

    pub fn is_over(&self) -> bool {
        self.ends_at.lock().is_some_and(|at| at <= Instant::now())
    }
}

struct ActiveRun {
    lease: Arc<Lease>,
    abandon: CancellationToken,
}

pub(super) async fn run(queue: Arc<Queue>, worker: Arc<impl Worker>, stop: Stop) {
    let mut renewal = interval(queue.options.lease / 4);
    renewal.reset();
    renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut runner = Runner {
        id: rand::random(),
        // No lease is renewed while we wait, so a silent connection must be given up well before they end.
        connection: DedicatedConnection::new(&queue.pool, queue.options.lease / 2),
        queue,
        worker,
        stop,
        runs: JoinSet::new(),
        active: HashMap::new(),
        min_due_time: MinDueTime::default(),
        may_have_orphans: false,
    };
    loop {
        let draining = runner.stop.draining.is_cancelled();
        if draining && runner.runs.is_empty() {
            return;
        }
        if !draining {
            let claimed = runner.claim().await;
            runner.note_outage(claimed);
        }
        tokio::select! {
            Some(first) = runner.runs.join_next_with_id() => runner.collect_runs(first).await,
            _ = renewal.tick() => match runner.renew().await {
                Ok(true) => {}
                Ok(false) => renewal.reset_after(RENEWAL_RETRY),
                Err(error) => tracing::warn!(%error, "cannot renew leases"),
            },
            () = runner.queue.signals.runner.notified() => {}
            () = runner.stop.draining.cancelled(), if !draining => {}
            () = tokio::time::sleep(POLL) => {}
        }
    }
}

impl<W: Worker> Runner<W> {
    async fn claim(&mut self) -> sqlx::Result<()> {
        let queue = &self.queue;
        let running: Vec<i64> = self.active.values().map(|run| run.lease.task.id).collect();
        if self.may_have_orphans {
            let orphans = sqlx::query_scalar(include_str!("sql/hand_back_orphans.sql")).bind(self.id).bind(&running);
            self.may_have_orphans =
                self.connection.run("hand back tasks", async |db| orphans.fetch_one(db).await).await?;
        }
        let min_due_time =
            self.connection.run("claim tasks", async |db| self.min_due_time.get(queue, db).await).await?;
        let known = queue.streams();
        let (streams, are_large, slots): (Vec<&str>, Vec<bool>, Vec<i64>) = free_slots(&known, &self.active).collect();
        let claim = sqlx::query_as(include_str!("sql/claim.sql")).bind(streams).bind(are_large).bind(slots);
        let claim = claim.bind(queue.options.lease.as_secs_f64()).bind(min_due_time).bind(self.id);
        let claim = claim.bind(queue.outage_grace.is_over()).bind(running);
        let tasks: Vec<Task> = self.connection.run("claim tasks", async |db| claim.fetch_all(db).await).await?;
        for task in tasks {
            let span = tracing::info_span!("task", correlationId = task.identity.correlation_id);
            let lease = Arc::new(Lease::new(queue.clone(), task));
            let abandon = self.stop.abandoning.child_token();
            let run = self.runs.spawn(run_task(self.worker.clone(), lease.clone(), abandon.clone()).instrument(span));
            self.active.insert(run.id(), ActiveRun { lease, abandon });
        }
        Ok(())
    }

    /// Claims write to the database several times a second, so their results show when an outage begins and ends.
    fn note_outage(&mut self, claimed: sqlx::Result<()>) {
        let mut grace_ends_at = self.queue.outage_grace.ends_at.lock();
        match claimed {
            Ok(()) if grace_ends_at.is_none() => {
                tracing::info!("tasks can be claimed again");
                *grace_ends_at = Some(Instant::now() + self.queue.options.lease);
            }
            Ok(()) => {}
            Err(error) => {
                if grace_ends_at.take().is_some() {
                    tracing::warn!(%error, "cannot claim tasks");
                }
                self.may_have_orphans |= is_outage(&error);
            }
        }
    }

    /// Frees the slots of all runs that have ended.
    async fn collect_runs(&mut self, first: Result<(task::Id, RunEnd), JoinError>) {
        let mut ends = Vec::new();
        for joined in [first].into_iter().chain(std::iter::from_fn(|| self.runs.try_join_next_with_id())) {
            let (run, end) = joined.unwrap_or_else(|error| (error.id(), RunEnd::Concluded(Err(error.into()))));
            let active = self.active.remove(&run);
            match end {
                RunEnd::Uncommitted(end) => ends.extend(active.map(|run| (run.lease, end))),
                // After any fault but an outage, the lease expires, and the attempt counts as failed.
                RunEnd::Concluded(result) => self.may_have_orphans |= matches!(result, Err(Fault::Outage(_))),
            }
        }
        if ends.is_empty() {
            return;
        }
        let queue = &self.queue;
        match self.connection.run("finish tasks", async |db| commit_held(queue, db, &ends).await).await {
            Ok(()) => {}
            // Commit each end alone, so that a fault affects only its own task.
            Err(_) => {
                for (lease, end) in ends {
                    let step = match end {
                        SharedEnd::Finish(outcome) => Step::Finish(outcome),
                        SharedEnd::Wait(wait) => Step::Wait(wait),
                    };
                    let run = ActiveRun { lease: lease.clone(), abandon: CancellationToken::new() };
                    let conclude = async move { RunEnd::Concluded(lease.conclude(Ok(step)).await) };
                    self.active.insert(self.runs.spawn(conclude).id(), run);
                }
            }
        }
    }

    /// Renews all leases, and stops the runs that have lost theirs. Returns false if a lease was skipped because its
    /// row was locked.
    async fn renew(&mut self) -> sqlx::Result<bool> {
        if self.active.is_empty() {
            return Ok(true);
        }
        let leases = self.active.values().map(|run| (run.lease.task.id, run.lease.task.attempt));
        let (ids, attempts): (Vec<i64>, Vec<i32>) = leases.unzip();
        let renew = sqlx::query_as(include_str!("sql/renew.sql")).bind(ids).bind(attempts);
        let activities: Vec<_> = self.active.values().map(|run| run.lease.task.meter.activity()).collect();
        let renew = renew.bind(self.queue.options.lease.as_secs_f64()).bind(activities);
        let still_held: Vec<(i64, i32, bool)> =
            self.connection.run("renew leases", async |db| renew.fetch_all(db).await).await?;
        let is_held = |task: &Task| still_held.iter().any(|&(id, attempt, _)| (id, attempt) == (task.id, task.attempt));
        self.active.values().filter(|run| !is_held(&run.lease.task)).for_each(|run| run.abandon.cancel());
        Ok(still_held.iter().all(|&(_, _, is_renewed)| is_renewed))
    }
}

/// Lists the free slots: the stream, whether they are its slots for large tasks, and their number.
fn free_slots<'a>(
    streams: &'a HashMap<String, Stream>,
    active: &HashMap<task::Id, ActiveRun>,
) -> impl Iterator<Item = (&'a str, bool, i64)> {
    let free = streams.iter().flat_map(|(stream, Stream { policy, large_slots })| {
        // Admitted tasks have slots of their own.
        let leases = active.values().map(|run| &run.lease).filter(|lease| lease.task.turn.is_none());
        let small = leases.filter(|lease| lease.task.stream == *stream && !lease.has_large_slot()).count();
        [(false, policy.concurrency.saturating_sub(small)), (true, large_slots.available_permits())]
            .map(|(is_large, slots)| (stream.as_str(), is_large, slots as i64))
    });
    free.filter(|&(_, _, slots)| slots > 0)
}

/// Commits the ends of the runs that still hold their leases.
async fn commit_held(queue: &Queue, db: &mut PgConnection, ends: &[(Arc<Lease>, SharedEnd)]) -> sqlx::Result<()> {
    let mut transaction = db.begin_with(queue.begin_statement()).await?;
    let held = lock_held(&mut transaction, &ends.iter().map(|(lease, _)| &lease.task).collect::<Vec<_>>()).await?;
    let (mut outcomes, mut waits) = (Vec::new(), Vec::new());
    for (task, end) in ends.iter().map(|(lease, end)| (&lease.task, end)) {
        match end {
            _ if !held.contains(&(task.id, task.attempt)) => {
                let (id, error) = (task.identity.correlation_id.as_str(), Fault::LeaseLost);
                tracing::warn!(correlationId = id, %error, "the result of a run was not stored");
            }
            SharedEnd::Finish(outcome) => outcomes.push((task, outcome.clone())),
            SharedEnd::Wait(wait) => waits.push((task, wait)),
        }
    }
    let finished = finish(&mut transaction, outcomes).await?;
    wait::store(&mut transaction, &waits).await?;
    transaction.commit().await?;
    waits.into_iter().for_each(|(task, wait)| queue.announce_wait(task, wait));
    queue.publish(finished);
    Ok(())
}

async fn run_task(worker: Arc<impl Worker>, lease: Arc<Lease>, abandon: CancellationToken) -> RunEnd {
    let policy = lease.queue.policy(&lease.task.stream);
    let result = if lease.task.failures.unsigned_abs() >= policy.attempts {
        Err(Fault::Permanent(format!("its worker died or lost its lease, after {} attempts", policy.attempts)))
    } else {
        // A job's future is large, so it is boxed. Each wrapper would otherwise hold another copy of it on the stack.
        let run = match lease.task.turn {
            Some(_) => Either::Left(Box::pin(admitted::run(&*worker, &lease))),
            None => Either::Right(Box::pin(worker.run(&lease))),
        };
        let run = watch_transactions("run a task", lease.pool(), lease.queue.options.lease, run);
        match abandon.run_until_cancelled(timeout(policy.time_limit, catch_panic(run))).await {
            Some(Ok(Ok(result))) => result,
            Some(Ok(Err(panic))) => Err(panic.into()),
            Some(Err(_elapsed)) => Err(policy.overrun()),
            // At a stop, this hands the task back without counting a failure.
            None => Err(Fault::LeaseLost),
        }
    };
    match result {
        Err(Fault::Outage(cause)) if admitted::may_cause_outages(&lease.task) => {
            RunEnd::Concluded(lease.conclude(Err(Fault::Transient(cause))).await)
        }
        Ok(Step::Finish(outcome)) => RunEnd::Uncommitted(SharedEnd::Finish(outcome)),
        Ok(Step::Wait(wait)) => RunEnd::Uncommitted(SharedEnd::Wait(wait)),
        other => RunEnd::Concluded(lease.conclude(other).await),
    }
}
