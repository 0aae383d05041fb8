//! The messages of one type, in order. A job that keeps up reads them from memory, and a job that lags reads them from
//! Postgres.
//!
//! A *position* is a count of messages. The *head* is the end of the backlog, and the *floor* is its start.

pub(super) mod table;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use window::Window;
pub(super) use window::{NumberedBatch, Offset};

use super::batch::Batch;
use super::config::OnUnavailable;
use super::failure_log::FailureLog;
use crate::queue::history::Position;

/// How many bytes a source may be ahead of its fastest job.
const MAX_LEAD: i64 = 1 << 20;
/// A source waits no longer than this, because the Message Router forgets a consumer after two minutes.
const MAX_WAIT_FOR_DEMAND: Duration = Duration::from_secs(60);
const DATABASE_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Backlog {
    type_id: String,
    pool: PgPool,
    window: watch::Sender<Window>,
    /// The number of bytes that each job has read, by the job's number. Jobs whose consumer is down are left out.
    readers: watch::Sender<HashMap<i64, i64>>,
    /// Lets one source append at a time. For a moment after a reload, a type may have two sources.
    appending: Mutex<()>,
}

pub(super) enum Next {
    Batch(NumberedBatch),
    /// The messages before this position are gone.
    Gap(i64),
}

impl Backlog {
    pub fn new(type_id: String, pool: PgPool) -> Self {
        Self { type_id, pool, window: Default::default(), readers: Default::default(), appending: Mutex::new(()) }
    }

    pub fn head(&self) -> Offset {
        self.window.borrow().head
    }

    pub fn floor(&self) -> i64 {
        self.window.borrow().floor
    }

    pub fn advance(&self, head: Offset, floor: i64) {
        self.window.send_modify(|window| window.advance(head, floor));
    }

    pub fn close(&self) {
        self.window.send_modify(|window| window.is_closed = true);
    }

    /// Adds a batch. No other copy of it exists, so this keeps trying through an outage of the database.
    pub async fn append(&self, batch: Arc<Batch>, mode: OnUnavailable, last_task: Option<Position>) {
        let _turn = self.appending.lock().await;
        let (head, keep) = (self.head(), mode == OnUnavailable::Retry);
        // Without readers, only the database knows whether there is a job.
        let end = if keep || last_task.is_some() || self.readers.borrow().is_empty() {
            self.with_retries(|| table::append(&self.pool, &self.type_id, head, &batch, keep, last_task)).await
        } else {
            Offset { messages: head.messages + batch.count() as i64, bytes: head.bytes + batch.body.len() as i64 }
        };
        self.window.send_modify(|window| window.push(NumberedBatch { batch, end }));
    }

    /// Waits for the batch at a position. Returns `None` once the backlog is closed and has been read to its end.
    pub async fn read(&self, position: i64) -> Option<Next> {
        let mut changes = self.window.subscribe();
        let in_memory_from = {
            let window = changes.wait_for(|window| window.head.messages > position || window.is_closed).await.ok()?;
            match window.after(position) {
                _ if position >= window.head.messages => return None,
                _ if position < window.floor => return Some(Next::Gap(window.floor)),
                Some(numbered) if numbered.start() <= position => return Some(Next::Batch(numbered.clone())),
                later => later.map_or(window.head.messages, NumberedBatch::start),
            }
        };
        Some(match self.with_retries(|| table::after(&self.pool, &self.type_id, position)).await {
            Some(numbered) if numbered.start() <= position => Next::Batch(numbered),
            later => Next::Gap(later.map_or(in_memory_from, |numbered| numbered.start().min(in_memory_from))),
        })
    }

    /// Notes how many bytes a job has read. `None` means that the source should not wait for this job.
    pub fn report_position(&self, job: i64, bytes: Option<i64>) {
        self.readers.send_modify(|readers| match bytes {
            Some(bytes) => _ = readers.insert(job, bytes),
            None => _ = readers.remove(&job),
        });
    }

    /// Waits until some job is ready for more. Messages that no consumer can take yet are safest at their source.
    pub async fn wait_for_demand(&self) {
        let (near, mut readers) = (self.head().bytes - MAX_LEAD, self.readers.subscribe());
        let is_wanted = |readers: &HashMap<_, i64>| readers.is_empty() || readers.values().any(|bytes| *bytes >= near);
        _ = timeout(MAX_WAIT_FOR_DEMAND, readers.wait_for(is_wanted)).await;
    }

    async fn with_retries<T, E: std::fmt::Display, F: Future<Output = Result<T, E>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> T {
        let mut failures = FailureLog::new("the backlog", &self.type_id);
        loop {
            match attempt().await {
                Ok(done) => {
                    failures.succeeded();
                    return done;
                }
                Err(error) => failures.failed(error),
            }
            sleep(DATABASE_PAUSE).await;
        }
    }
}
