//! Detects two things that hold up ready tasks: a stream that makes no progress, and a clock that has stepped back.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Queue;

const LEASES_UNTIL_STALLED: u32 = 3;

/// The key is a stream that has ready tasks, and a text that changes whenever the stream makes progress.
#[derive(Default)]
pub(super) struct StallDetector(Mutex<HashMap<(String, String), Unchanged>>);

struct Unchanged {
    /// This is measured by the node's monotonic clock, which cannot step.
    since: Instant,
    is_stalled: bool,
}

impl Queue {
    /// Logs when a stream stalls or recovers, and takes on the streams that have tasks but no definition. Returns how
    /// long to wait before the next call.
    pub(crate) async fn find_stalls(&self) -> sqlx::Result<Duration> {
        let started = Instant::now();
        let found: Vec<(String, String)> =
            sqlx::query_as(include_str!("sql/stream_progress.sql")).fetch_all(&self.pool).await?;
        found.iter().for_each(|(stream, _)| self.adopt_stream(stream));
        let mut streams = self.stalls.0.lock();
        for ((stream, _), unchanged) in streams.extract_if(|progress, _| !found.contains(progress)) {
            if unchanged.is_stalled {
                tracing::info!(stream, "a stream is no longer stalled");
            }
        }
        for (stream, progress) in found {
            let fresh = Unchanged { since: Instant::now(), is_stalled: false };
            let unchanged = streams.entry((stream.clone(), progress)).or_insert(fresh);
            if !unchanged.is_stalled && unchanged.since.elapsed() > self.options.lease * LEASES_UNTIL_STALLED {
                unchanged.is_stalled = true;
                let seconds = unchanged.since.elapsed().as_secs();
                tracing::warn!(stream, seconds, "a stream is stalled: it has ready tasks and makes no progress");
            }
        }
        // The query reads all open tasks. With a long backlog it runs less often, so that it does not slow the workers.
        Ok((self.options.lease / 4).max(started.elapsed() * 20))
    }

    /// Returns how long a stream has made no progress, if it is stalled.
    pub(crate) fn stalled_for(&self, stream: &str) -> Option<Duration> {
        let streams = self.stalls.0.lock();
        let stalled = streams.iter().filter(|((name, _), unchanged)| name == stream && unchanged.is_stalled);
        stalled.map(|(_, unchanged)| unchanged.since.elapsed()).max()
    }

    pub(crate) fn stalled_streams(&self) -> Vec<String> {
        self.stream_names().into_iter().filter(|name| self.stalled_for(name).is_some()).collect()
    }

    /// If the database's clock has stepped back, moves the due times back with it. Call this about once a second.
    pub(crate) async fn follow_clock(&self) -> sqlx::Result<()> {
        let follow = sqlx::query_scalar(include_str!("sql/follow_clock.sql")).bind(self.options.lease.as_secs_f64());
        let step: Option<f64> = follow.fetch_one(&self.pool).await?;
        if let Some(seconds) = step {
            tracing::warn!(seconds, "the database's clock has stepped back, and the tasks' due times have followed it");
            self.wake_workers();
        }
        Ok(())
    }
}
