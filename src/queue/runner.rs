//! Claims tasks for the free slots of each stream, and runs them. Their leases are renewed together, and those that
//! end with nothing else to write share a commit.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use sqlx::{Connection, PgConnection};
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::connection::KeptConnection;
use super::finish::{Ended, finish};
use super::floors::DueFloor;
use super::lease::lock_held;
use super::{Fault, Lease, Outcome, Queue, Step, Stop, Task, Worker};

/// How late a backoff or a wait may end, and how late a lost hint from another node is made up for.
const POLL: Duration = Duration::from_millis(250);

struct Runner<W> {
    queue: Arc<Queue>,
    worker: Arc<W>,
    stop: Stop,
    /// Each gives the outcome that is left to commit.
    runs: JoinSet<Option<Outcome>>,
    held: HashMap<task::Id, Held>,
    floor: DueFloor,
    connection: KeptConnection,
}

struct Held {
    lease: Arc<Lease>,
    abandon: CancellationToken,
}

pub(super) async fn run(queue: Arc<Queue>, worker: Arc<impl Worker>, stop: Stop) {
    let mut renewal = interval(queue.options.lease / 4);
    renewal.reset();
    renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut runner = Runner {
        queue,
        worker,
        stop,
        runs: JoinSet::new(),
        held: HashMap::new(),
        floor: DueFloor::default(),
        connection: KeptConnection::default(),
    };
    loop {
        let draining = runner.stop.draining.is_cancelled();
        if draining && runner.runs.is_empty() {
            return;
        }
        if !draining && let Err(error) = runner.claim().await {
            tracing::debug!(%error, "cannot claim tasks");
        }
        tokio::select! {
            Some(first) = runner.runs.join_next_with_id() => runner.reap(first).await,
            _ = renewal.tick() => if let Err(error) = runner.renew().await {
                tracing::warn!(%error, "cannot renew leases");
            },
            () = runner.queue.signals.runner.notified() => {}
            () = runner.stop.draining.cancelled(), if !draining => {}
            () = tokio::time::sleep(POLL) => {}
        }
    }
}

impl<W: Worker> Runner<W> {
    async fn claim(&mut self) -> sqlx::Result<()> {
        let floor = self.connection.run(&self.queue, async |db| self.floor.get(&self.queue, db).await).await?;
        let free = self.queue.options.policies.iter().map(|(stream, policy)| {
            let running = self.held.values().filter(|held| held.lease.task.stream == *stream).count();
            (stream.as_str(), policy.concurrency.saturating_sub(running) as i64)
        });
        let (streams, slots): (Vec<&str>, Vec<i64>) = free.filter(|&(_, slots)| slots > 0).unzip();
        let claim = sqlx::query_as(include_str!("sql/claim.sql")).bind(streams).bind(slots);
        let claim = claim.bind(self.queue.options.lease.as_secs_f64()).bind(floor);
        let tasks: Vec<Task> = self.connection.run(&self.queue, async |db| claim.fetch_all(db).await).await?;
        for task in tasks {
            let span = tracing::info_span!("task", correlationId = task.identity.correlation_id);
            let lease = Arc::new(Lease { task, queue: self.queue.clone() });
            let abandon = self.stop.abandoning.child_token();
            let run = self.runs.spawn(run_task(self.worker.clone(), lease.clone(), abandon.clone()).instrument(span));
            self.held.insert(run.id(), Held { lease, abandon });
        }
        Ok(())
    }

    /// Frees the slots of all runs that have ended.
    async fn reap(&mut self, first: Result<(task::Id, Option<Outcome>), JoinError>) {
        let mut outcomes = Vec::new();
        for ended in [first].into_iter().chain(std::iter::from_fn(|| self.runs.try_join_next_with_id())) {
            let (run, outcome) = ended.unwrap_or_else(|error| (error.id(), None));
            outcomes.extend(self.held.remove(&run).map(|held| held.lease).zip(outcome));
        }
        if outcomes.is_empty() {
            return;
        }
        let queue = &self.queue;
        match self.connection.run(queue, async |db| finish_held(queue, db, &outcomes).await).await {
            Ok(ended) => queue.publish(ended),
            // One by one, so that a fault stays with its own task.
            Err(_) => outcomes.into_iter().for_each(|(lease, outcome)| {
                self.runs.spawn(async move { lease.conclude(Ok(Step::Finish(outcome))).map(|()| None).await });
            }),
        }
    }

    async fn renew(&mut self) -> sqlx::Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let leases = self.held.values().map(|held| (held.lease.task.id, held.lease.task.attempt));
        let (ids, attempts): (Vec<i64>, Vec<i32>) = leases.unzip();
        let renew = sqlx::query_as(include_str!("sql/renew.sql")).bind(ids).bind(attempts);
        let readings: Vec<_> = self.held.values().map(|held| held.lease.task.meter.reading()).collect();
        let renew = renew.bind(self.queue.options.lease.as_secs_f64()).bind(readings);
        let kept: Vec<(i64, i32)> = self.connection.run(&self.queue, async |db| renew.fetch_all(db).await).await?;
        let lost = self.held.values().filter(|held| !kept.contains(&(held.lease.task.id, held.lease.task.attempt)));
        lost.for_each(|held| held.abandon.cancel());
        Ok(())
    }
}

async fn finish_held(queue: &Queue, db: &mut PgConnection, outcomes: &[(Arc<Lease>, Outcome)]) -> sqlx::Result<Ended> {
    let mut transaction = db.begin_with(queue.begin_statement()).await?;
    let held = lock_held(&mut transaction, &outcomes.iter().map(|(lease, _)| &lease.task).collect::<Vec<_>>()).await?;
    let mut outcomes: Vec<_> = outcomes.iter().map(|(lease, outcome)| (&lease.task, outcome.clone())).collect();
    for (task, _) in outcomes.extract_if(.., |(task, _)| !held.contains(&(task.id, task.attempt))) {
        let (id, error) = (task.identity.correlation_id.as_str(), Fault::LeaseLost);
        tracing::warn!(correlationId = id, %error, "the result of a run was not stored");
    }
    let ended = finish(&mut transaction, outcomes).await?;
    transaction.commit().await.map(|()| ended)
}

async fn run_task(worker: Arc<impl Worker>, lease: Arc<Lease>, abandon: CancellationToken) -> Option<Outcome> {
    let policy = lease.queue.policy(&lease.task.stream);
    let result = if lease.task.failures.unsigned_abs() >= policy.attempts {
        Err(Fault::Permanent(format!("its worker died or lost its lease, after {} attempts", policy.attempts)))
    } else {
        let run = timeout(policy.time_limit, AssertUnwindSafe(worker.run(&lease)).catch_unwind());
        match abandon.run_until_cancelled(run).await {
            Some(Ok(Ok(result))) => result,
            Some(Ok(Err(_panic))) => Err(Fault::Transient("the gateway hit a bug; its log has the details".into())),
            Some(Err(_elapsed)) => Err(policy.overrun()),
            // At a stop, this hands the task back without counting a failure.
            None => Err(Fault::LeaseLost),
        }
    };
    if let Ok(Step::Finish(outcome)) = result {
        return Some(outcome);
    }
    lease.conclude(result).await;
    None
}
