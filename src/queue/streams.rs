//! The streams that this node runs tasks of, each with its policy.
//!
//! A stream is never taken off this list, so the tasks of a stream that is no longer defined still come to their end.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Semaphore;

use super::{Policy, Queue};

#[derive(Default)]
pub(super) struct Streams(RwLock<Arc<HashMap<String, Stream>>>);

#[derive(Clone)]
pub(super) struct Stream {
    pub policy: Policy,
    /// The slots for large tasks.
    pub large_slots: Arc<Semaphore>,
}

impl Queue {
    /// Adds streams, or gives them other policies. A task that is running keeps its slot and its time limit.
    pub(crate) fn set_policies(&self, policies: HashMap<String, Policy>) {
        let mut streams = self.streams.0.write();
        for (name, policy) in policies {
            self.counters.add_stream(&name);
            let same_slots = streams.get(&name).filter(|known| known.policy.concurrency == policy.concurrency);
            let large_slots =
                same_slots.map_or_else(|| Semaphore::new(policy.concurrency).into(), |known| known.large_slots.clone());
            Arc::make_mut(&mut streams).insert(name, Stream { policy, large_slots });
        }
        self.signals.runner.notify_one();
    }

    /// Takes on a stream that has tasks, if this node has no definition of it.
    pub(super) fn adopt_stream(&self, name: &str) {
        let mut streams = self.streams.0.write();
        if !streams.contains_key(name) {
            tracing::info!(stream = name, "a stream has tasks but no definition, so they run with the defaults");
            let policy = Policy::default();
            let large_slots = Semaphore::new(policy.concurrency).into();
            Arc::make_mut(&mut streams).insert(name.into(), Stream { policy, large_slots });
        }
    }

    pub(super) fn streams(&self) -> Arc<HashMap<String, Stream>> {
        self.streams.0.read().clone()
    }

    pub(super) fn stream_names(&self) -> Vec<String> {
        self.streams().keys().cloned().collect()
    }

    pub(super) fn policy(&self, stream: &str) -> Policy {
        self.streams.0.read().get(stream).map(|stream| stream.policy).unwrap_or_default()
    }
}
