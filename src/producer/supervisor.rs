//! Keeps one task running for each key. A task whose orders change is stopped, and has ended before its successor begins.

use std::collections::HashMap;
use std::hash::Hash;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::platform::supervisor::catch_panic;

pub(super) struct Crew<K, O> {
    members: HashMap<K, Member<O>>,
    stop_all: CancellationToken,
}

struct Member<O> {
    orders: O,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl<K: Eq + Hash, O: PartialEq> Crew<K, O> {
    pub fn new(stop_all: CancellationToken) -> Self {
        Self { members: HashMap::new(), stop_all }
    }

    pub fn assign<F>(&mut self, wanted: HashMap<K, O>, mut start: impl FnMut(&K, &O, CancellationToken) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        for (_, member) in self.members.iter().filter(|(key, member)| wanted.get(key) != Some(&member.orders)) {
            member.stop.cancel();
        }
        self.members.retain(|_, member| !(member.stop.is_cancelled() && member.task.is_finished()));
        for (key, orders) in wanted.into_iter().filter(|_| !self.stop_all.is_cancelled()) {
            self.members.entry(key).or_insert_with_key(|key| {
                let stop = self.stop_all.child_token();
                let (work, stopped) = (start(key, &orders, stop.clone()), stop.clone());
                // A task that has panicked counts as stopped, so the next assignment starts it again.
                let task = tokio::spawn(async move { catch_panic(work).await.unwrap_or_else(|_| stopped.cancel()) });
                let task = AbortOnDropHandle::new(task);
                Member { orders, stop, task }
            });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.members.values().all(|member| member.task.is_finished())
    }

    pub async fn stop(&mut self) {
        self.stop_all.cancel();
        for (_, member) in self.members.drain() {
            _ = member.task.await;
        }
    }
}
