//! Keeps one async task running for each key. If the config of a key changes, its task is stopped, and a new one starts
//! only after the old one has ended.

use std::collections::HashMap;
use std::hash::Hash;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::platform::supervisor::catch_panic;

pub(super) struct Supervisor<K, C> {
    children: HashMap<K, Child<C>>,
    stop_all: CancellationToken,
}

struct Child<C> {
    config: C,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl<K: Eq + Hash, C: PartialEq> Supervisor<K, C> {
    pub fn new(stop_all: CancellationToken) -> Self {
        Self { children: HashMap::new(), stop_all }
    }

    /// Stops the tasks that differ from `wanted`, and starts those that are missing. Call this repeatedly, because a
    /// replacement starts only in a later call.
    pub fn assign<F>(&mut self, wanted: HashMap<K, C>, mut start: impl FnMut(&K, &C, CancellationToken) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        for (_, child) in self.children.iter().filter(|(key, child)| wanted.get(key) != Some(&child.config)) {
            child.stop.cancel();
        }
        self.children.retain(|_, child| !(child.stop.is_cancelled() && child.task.is_finished()));
        for (key, config) in wanted.into_iter().filter(|_| !self.stop_all.is_cancelled()) {
            self.children.entry(key).or_insert_with_key(|key| {
                let stop = self.stop_all.child_token();
                let (work, stopped) = (start(key, &config, stop.clone()), stop.clone());
                // A task that has panicked counts as stopped, so the next assignment starts it again.
                let task = tokio::spawn(async move { catch_panic(work).await.unwrap_or_else(|_| stopped.cancel()) });
                let task = AbortOnDropHandle::new(task);
                Child { config, stop, task }
            });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.children.values().all(|child| child.task.is_finished())
    }

    pub async fn stop(&mut self) {
        self.stop_all.cancel();
        for (_, child) in self.children.drain() {
            _ = child.task.await;
        }
    }
}
