//! Finds out whether a task could be committed now, by trying it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::ensure;
use sqlx::Connection;
use tokio::sync::Mutex;

use super::insert::insert;
use super::{NewTask, Queue};
use crate::platform::database::with_deadline;
use crate::platform::payloads::{INLINE_LIMIT, Payload};

/// The check needs no sign-in, so its result is reused for this long to limit the load.
const REUSE_FOR: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Readiness {
    /// A commit or a probe has failed, and no probe has succeeded since.
    has_failed: AtomicBool,
    /// The time at which the last probe ended, and its error if it failed.
    last_probe: Mutex<Option<(Instant, Option<String>)>>,
}

impl Readiness {
    pub fn note_failed_commit(&self) {
        self.has_failed.store(true, Relaxed);
    }
}

impl Queue {
    pub(crate) async fn check_ready(&self) -> anyhow::Result<()> {
        ensure!(self.intake.has_capacity(), "too many requests are waiting for their commit");
        let mut last_probe = self.readiness.last_probe.lock().await;
        let has_failed = self.readiness.has_failed.load(Relaxed);
        let recent = last_probe.take_if(|(at, problem)| at.elapsed() < REUSE_FOR && problem.is_some() == has_failed);
        let probe = match recent {
            Some(probe) => probe,
            None => {
                let probe = with_deadline("check readiness", self.options.lease, self.probe(has_failed)).await;
                self.readiness.has_failed.store(probe.is_err(), Relaxed);
                (Instant::now(), probe.err().map(|error| error.to_string()))
            }
        };
        match &last_probe.insert(probe).1 {
            Some(problem) => anyhow::bail!("the database takes no task: {problem}"),
            None => Ok(()),
        }
    }

    /// Inserts a task, rolls that back, and commits. The commit waits for the disk and the standby like any other.
    async fn probe(&self, with_payload: bool) -> sqlx::Result<()> {
        // On a full disk, a small row may still fit into a page that has room, so only a payload proves that there is
        // space. Each payload leaves work for the vacuum, so a probe has one only after a failure.
        let payload = with_payload.then(|| Payload::Inline(vec![0; INLINE_LIMIT].into()));
        let mut transaction = self.pool.begin().await?;
        let mut savepoint = Connection::begin(&mut *transaction).await?;
        insert(&mut savepoint, &[(None, &NewTask { payload, ..NewTask::default() })]).await?;
        savepoint.rollback().await?;
        transaction.commit().await
    }
}
