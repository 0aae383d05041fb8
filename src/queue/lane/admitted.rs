//! Runs a large task that the lane has admitted. The runner claims it and keeps its lease, as for any other task.

use crate::queue::{Fault, Lease, Step, Task, Worker};

/// The number of admitted tasks that run at a time on each node. Each needs a thread for reading, and holds chunks of
/// records in memory.
pub(in crate::queue) const CONCURRENCY: usize = 2;

pub(in crate::queue) async fn run(worker: &impl Worker, lease: &Lease) -> Result<Step, Fault> {
    let _slot = lease.queue.admitted_slots.acquire().await;
    let mut transaction = lease.begin_long().await?;
    super::locks::share_admitted(&mut transaction).await?;
    let outcome = worker.apply(&mut transaction, lease.pool(), std::slice::from_ref(&lease.task)).await?.remove(0);
    lease.lock(&mut transaction).await.map(|()| Step::FinishWith(transaction, outcome))
}

/// Whether the task has been interrupted so often that it may be the cause. A further outage then counts as a failed
/// attempt.
pub(in crate::queue) fn may_cause_outages(task: &Task) -> bool {
    task.turn.is_some() && task.attempt.abs_diff(task.failures) > super::UNCOUNTED_OUTAGES
}
