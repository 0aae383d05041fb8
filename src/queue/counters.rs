//! The metrics of the tasks that this node has handled since it started.

use chrono::Utc;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{End, NewTask, State, TaskStatus};

type ByStream = [(&'static str, String); 1];

pub struct Counters {
    accepted: Family<ByStream, Counter>,
    finished: Family<[(&'static str, String); 2], Counter>,
    faults: Family<ByStream, Counter>,
    durations: Family<ByStream, Histogram>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            accepted: Family::default(),
            finished: Family::default(),
            faults: Family::default(),
            // The buckets reach from 4 ms to over an hour.
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.004, 4.0, 11))),
        }
    }
}

impl Counters {
    /// Starts the counters of failures at zero. An alert on an increase would miss a failure that creates its counter.
    pub(super) fn add_stream(&self, stream: &str) {
        let failed = State::Finished(End::Failed).to_string();
        _ = self.finished.get_or_create(&[("stream", stream.into()), ("state", failed)]);
        _ = self.faults.get_or_create(&[("stream", stream.into())]);
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("tasks_accepted", "Tasks that this node has committed", self.accepted.clone());
        registry.register("tasks_finished", "Tasks that have ended on this node", self.finished.clone());
        registry.register("attempts_failed", "Attempts on this node that another will follow", self.faults.clone());
        registry.register("task_duration_seconds", "From acceptance to the end", self.durations.clone());
    }

    pub(super) fn accepted(&self, task: &NewTask) {
        self.accepted.get_or_create(&[("stream", task.stream.clone())]).inc();
        task.children.iter().for_each(|child| self.accepted(child));
    }

    pub(super) fn attempt_failed(&self, stream: &str) {
        self.faults.get_or_create(&[("stream", stream.into())]).inc();
    }

    pub(super) fn finished(&self, stream: String, status: &TaskStatus) {
        let seconds = (Utc::now() - status.accepted_at).as_seconds_f64().max(0.0);
        self.durations.get_or_create(&[("stream", stream.clone())]).observe(seconds);
        self.finished.get_or_create(&[("stream", stream), ("state", status.state.to_string())]).inc();
    }
}
