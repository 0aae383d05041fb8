//! Claims tasks for the free slots of each stream, runs them, and renews their leases together.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::{self, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::floors::DueFloor;
use super::{Fault, Lease, Queue, Stop, Task, Worker};

/// How late a backoff or a wait may end, and how late a lost hint from another node is made up for.
const POLL: Duration = Duration::from_millis(250);

struct Runner<W> {
    queue: Arc<Queue>,
    worker: Arc<W>,
    stop: Stop,
    runs: JoinSet<()>,
    held: HashMap<task::Id, Held>,
    floor: DueFloor,
}

struct Held {
    lease: Arc<Lease>,
    abandon: CancellationToken,
}

pub(super) async fn run(queue: Arc<Queue>, worker: Arc<impl Worker>, stop: Stop) {
    let mut renewal = interval(queue.options.lease / 4);
    renewal.reset();
    renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut runner =
        Runner { queue, worker, stop, runs: JoinSet::new(), held: HashMap::new(), floor: DueFloor::default() };
    loop {
        let draining = runner.stop.draining.is_cancelled();
        if draining && runner.runs.is_empty() {
            return;
        }
        if !draining && let Err(error) = runner.claim().await {
            tracing::debug!(%error, "cannot claim tasks");
        }
        tokio::select! {
            Some(mut ended) = runner.runs.join_next_with_id() => loop {
                runner.held.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                let Some(next) = runner.runs.try_join_next_with_id() else { break };
                ended = next;
            },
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
        let floor = self.floor.get(&self.queue).await?;
        let free = self.queue.options.policies.iter().map(|(stream, policy)| {
            let running = self.held.values().filter(|held| held.lease.task.stream == *stream).count();
            (stream.as_str(), policy.concurrency.saturating_sub(running) as i64)
        });
        let (streams, slots): (Vec<&str>, Vec<i64>) = free.filter(|&(_, slots)| slots > 0).unzip();
        let claim = sqlx::query_as(include_str!("sql/claim.sql")).bind(streams).bind(slots);
        let tasks: Vec<Task> =
            claim.bind(self.queue.options.lease.as_secs_f64()).bind(floor).fetch_all(&self.queue.pool).await?;
        for task in tasks {
            let span = tracing::info_span!("task", correlationId = task.identity.correlation_id);
            let lease = Arc::new(Lease { task, queue: self.queue.clone() });
            let abandon = self.stop.abandoning.child_token();
            let run = self.runs.spawn(run_task(self.worker.clone(), lease.clone(), abandon.clone()).instrument(span));
            self.held.insert(run.id(), Held { lease, abandon });
        }
        Ok(())
    }

    async fn renew(&self) -> sqlx::Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let leases = self.held.values().map(|held| (held.lease.task.id, held.lease.task.attempt));
        let (ids, attempts): (Vec<i64>, Vec<i32>) = leases.unzip();
        let renew = sqlx::query_as(include_str!("sql/renew.sql")).bind(ids).bind(attempts);
        let readings: Vec<_> = self.held.values().map(|held| held.lease.task.meter.reading()).collect();
        let kept: Vec<(i64, i32)> =
            renew.bind(self.queue.options.lease.as_secs_f64()).bind(readings).fetch_all(&self.queue.pool).await?;
        let lost = self.held.values().filter(|held| !kept.contains(&(held.lease.task.id, held.lease.task.attempt)));
        lost.for_each(|held| held.abandon.cancel());
        Ok(())
    }
}

async fn run_task(worker: Arc<impl Worker>, lease: Arc<Lease>, abandon: CancellationToken) {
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
    if let Err(error) = lease.conclude(result).await {
        tracing::warn!(%error, "the result of a run was not stored");
    }
}
