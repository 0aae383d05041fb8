//! Wakes whoever waits for work or for the end of a task. On this node that happens in memory. Other nodes get a
//! NOTIFY, which many events share.
//!
//! NOTIFY is only a hint. Every node also polls, so a lost listener only causes a delay.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::postgres::PgListener;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::status::select_status;
use super::{NewTask, Queue, Sleeper, TaskStatus};
use crate::platform::database::with_deadline;

const HINT_PAUSE: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Signals {
    pub runner: Notify,
    pub lane: Notify,
    pub waiting: Notify,
    pub sleepers: Notify,
    pub new_sleepers: Mutex<Vec<Sleeper>>,
    other_nodes: Notify,
    /// The watchers of each correlation id.
    watches: Mutex<HashMap<String, watch::Sender<Option<TaskStatus>>>>,
}

impl Signals {
    pub fn wake_runner(&self) {
        self.runner.notify_one();
        self.other_nodes.notify_one();
    }

    pub fn wake_lane(&self) {
        self.lane.notify_one();
    }

    pub fn is_watched(&self) -> bool {
        !self.watches.lock().is_empty()
    }

    pub fn announce(&self, task: &NewTask) {
        if task.in_lane {
            self.wake_lane()
        } else {
            self.wake_runner()
        }
        task.children.iter().for_each(|child| self.announce(child));
    }

    pub fn finished(&self, status: TaskStatus) {
        self.other_nodes.notify_one();
        self.tell_watchers(status);
    }

    fn tell_watchers(&self, status: TaskStatus) {
        if status.identity.from_client
            && let Some(watchers) = self.watches.lock().get(&status.identity.correlation_id)
        {
            watchers.send_replace(Some(status));
        }
    }
}

/// Waits for the end of a client's task, without holding a connection.
pub struct Watch<'a> {
    signals: &'a Signals,
    correlation_id: String,
    ended: watch::Receiver<Option<TaskStatus>>,
}

impl Queue {
    /// Call this before submitting the task or reading its state, so that its end cannot be missed.
    pub(crate) fn watch(&self, correlation_id: &str) -> Watch<'_> {
        let ended = self.signals.watches.lock().entry(correlation_id.to_owned()).or_default().subscribe();
        Watch { signals: &self.signals, correlation_id: correlation_id.to_owned(), ended }
    }

    /// Finds the watched tasks that have ended on other nodes.
    async fn poll_watches(&self) -> sqlx::Result<()> {
        let ids: Vec<String> = self.signals.watches.lock().keys().cloned().collect();
        if !ids.is_empty() {
            let query = select_status!("from_client AND correlation_id = ANY ($1) AND finished_at IS NOT NULL");
            let ended = sqlx::query_as(query).bind(ids).fetch_all(&self.pool);
            let ended: Vec<TaskStatus> = with_deadline("look for ended tasks", self.options.lease, ended).await?;
            ended.into_iter().for_each(|status| self.signals.tell_watchers(status));
        }
        Ok(())
    }
}

impl Watch<'_> {
    pub async fn ended(&mut self) -> Option<TaskStatus> {
        self.ended.changed().await.ok()?;
        self.ended.borrow().clone()
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watches = self.signals.watches.lock();
        // The receiver is dropped under the lock. If the last two watchers leave together, exactly one of them then
        // finds the channel unused.
        self.ended = watch::channel(None).1;
        if watches.get(&self.correlation_id).is_some_and(|watchers| watchers.receiver_count() == 0) {
            watches.remove(&self.correlation_id);
        }
    }
}

pub(super) async fn run(queue: Arc<Queue>) {
    let node = rand::random::<u64>().to_string();
    let hinted = Notify::new();
    let send_hints = async {
        loop {
            queue.signals.other_nodes.notified().await;
            let notify = sqlx::query("SELECT pg_notify('eaglegate', $1)").bind(&node).execute(&queue.pool);
            _ = with_deadline("send a hint", queue.options.lease, notify).await;
            sleep(HINT_PAUSE).await;
        }
    };
    let receive_hints = async {
        loop {
            _ = listen(&queue, &node, &hinted).await;
            sleep(POLL).await;
        }
    };
    let poll = async {
        loop {
            _ = timeout(POLL, hinted.notified()).await;
            _ = queue.poll_watches().await;
        }
    };
    tokio::join!(send_hints, receive_hints, poll);
}

async fn listen(queue: &Queue, node: &str, hinted: &Notify) -> sqlx::Result<()> {
    // A dropped listener waits for Postgres's answer without a limit, and keeps its connection meanwhile. It gets a
    // pool of its own, so that a silent connection takes no place from the workers.
    let pool = queue.pool.options().clone().max_connections(1);
    let pool = pool.connect_lazy_with(queue.pool.connect_options().as_ref().clone());
    let (mut listener, lease) = (PgListener::connect_with(&pool).await?, queue.options.lease);
    listener.eager_reconnect(false);
    loop {
        // Listening again changes nothing, and shows whether a quiet connection is alive.
        with_deadline("listen for hints", lease, sqlx::raw_sql("LISTEN eaglegate").execute(&mut listener)).await?;
        while let Ok(hint) = timeout(lease, listener.try_recv()).await {
            let Some(hint) = hint? else { return Ok(()) };
            if hint.payload() != node {
                queue.signals.runner.notify_one();
                queue.signals.sleepers.notify_one();
                hinted.notify_one();
            }
        }
    }
}
