//! Polls one topic of the DMaaP Message Router. The router counts messages as delivered when it answers, so a reply
//! that we drop is lost.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use reqwest::Url;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backlog::Backlog;
use super::batch::{Batch, Reply};
use super::config::InfoType;
use super::failure_log::FailureLog;
use super::{Producer, pause, store, successful, unanswered};

const DEFAULT_WAIT_MS: u32 = 15_000;
/// The router may take this much longer than the time that it was asked to wait.
const MARGIN: Duration = Duration::from_secs(30);
/// More than ten empty polls a minute trip the router's rate limit.
const EMPTY_POLL_PERIOD: Duration = Duration::from_millis(6_500);
const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(30);

/// Types that name the same URL share its polls, and each gets every message.
pub(super) struct Poller {
    pub producer: Arc<Producer>,
    pub types: Vec<(Arc<InfoType>, Arc<Backlog>)>,
}

impl Poller {
    /// Polls until `stop` is cancelled. A poll in flight is always completed, since its messages would be lost.
    pub async fn run(self, mut url: Url, stop: CancellationToken) {
        let deadline = MARGIN + ensure_wait(&mut url);
        let mut failures = FailureLog::new("polling", url.path());
        loop {
            let wanted = select_all(self.types.iter().map(|(_, backlog)| Box::pin(backlog.wait_for_demand())));
            if stop.run_until_cancelled(wanted).await.is_none() {
                return;
            }
            let started = Instant::now();
            match self.poll(&url, deadline).await {
                Ok(messages) => {
                    failures.succeeded();
                    tracing::debug!(topic = url.path(), messages, "polled");
                    if messages == 0 {
                        pause(EMPTY_POLL_PERIOD.saturating_sub(started.elapsed()), &stop).await;
                    }
                }
                Err(error) => {
                    failures.failed(error);
                    pause(failures.delay(FIRST_DELAY, MAX_DELAY), &stop).await;
                }
            }
        }
    }

    /// Polls once, and returns the number of messages.
    async fn poll(&self, url: &Url, deadline: Duration) -> anyhow::Result<usize> {
        let request = self.producer.direct.get(url.clone()).timeout(deadline);
        let mut response = successful(self.producer.send(request).await?).await?;
        let limit = self.producer.config.settings.max_message_size.0 as usize;
        let (mut reply, mut messages) = (Reply::new(limit, response.content_length().unwrap_or(0) as usize), 0);
        let received: anyhow::Result<()> = async {
            while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
                if let Some(batch) = reply.push(&chunk)? {
                    messages += self.publish(batch).await;
                }
            }
            Ok(())
        }
        .await;
        let (batch, damage) = reply.finish();
        messages += self.publish(batch).await;
        let Some(error) = received.err().or(damage.map(Into::into)) else { return Ok(messages) };
        tracing::error!(topic = url.path(), kept = messages, error = error.to_string(), "the rest of a reply is lost");
        for (info_type, _) in &self.types {
            store::count_broken_reply(&self.producer.pool, &info_type.id).await?;
        }
        Err(error)
    }

    async fn publish(&self, batch: Batch) -> usize {
        let batch = Arc::new(batch);
        for (info_type, backlog) in self.types.iter().filter(|_| batch.count() > 0) {
            backlog.append(batch.clone(), info_type.on_unavailable, None).await;
        }
        batch.count()
    }
}

/// Adds a `timeout` to the URL for a long poll, unless it has one. Returns how long the router will wait.
fn ensure_wait(url: &mut Url) -> Duration {
    let given = url.query_pairs().find(|(key, _)| key == "timeout").map(|(_, value)| value.parse().ok());
    if given.is_none() {
        url.query_pairs_mut().append_pair("timeout", &DEFAULT_WAIT_MS.to_string());
    }
    Duration::from_millis(given.flatten().unwrap_or(DEFAULT_WAIT_MS).into())
}
