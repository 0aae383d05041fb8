//! Sends one job's POSTs to its consumer, in order, and counts the messages.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, Next};
use super::config::OnUnavailable;
use super::failure_log::FailureLog;
use super::job::Job;
use super::post_builder::{Post, PostBuilder};
use super::store::Progress;
use super::{Producer, pause, successful};
use crate::queue::Fault;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// How long a POST in flight may take once the job is stopped. If it is cut off, it is sent again.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// In discard mode, the consumer counts as down after this many failures in a row.
const DOWN_AFTER: u32 = 3;

pub(super) struct JobSender {
    pub job: Job,
    number: i64,
    producer: Arc<Producer>,
    backlog: Arc<Backlog>,
    failures: Mutex<FailureLog>,
    /// In discard mode, the messages before this position arrived while the consumer was down, and are dropped.
    down_until: AtomicI64,
}

enum Failure {
    /// The consumer has rejected this body. It is dropped, so that it does not hold up the later ones.
    Rejected(Fault),
    Unavailable(Fault),
}

impl JobSender {
    pub fn new(job: Job, number: i64, producer: Arc<Producer>, backlog: Arc<Backlog>) -> Self {
        let failures = Mutex::new(FailureLog::new("delivery", &job.id));
        Self { job, number, producer, backlog, failures, down_until: AtomicI64::new(0) }
    }

    pub async fn run(self, progress: Arc<Mutex<Progress>>, stop: CancellationToken) {
        let posts = PostBuilder::new(&self, progress.lock().position).posts();
        let deliveries = posts.take_until(stop.clone().cancelled_owned()).map(|post| self.deliver(post, &stop));
        let count = async {
            let mut deliveries = pin!(deliveries.buffered(self.job.concurrency));
            while let Some(Some((post, is_sent))) = deliveries.next().await {
                let mut progress = progress.lock();
                progress.position = post.end;
                progress.dropped += post.missed;
                if is_sent {
                    progress.sent += post.messages as i64;
                    progress.sent_bytes += post.body.len() as i64;
                } else {
                    progress.dropped += post.messages as i64;
                }
            }
        };
        tokio::select! {
            () = count => {}
            () = async { stop.cancelled().await; sleep(STOP_GRACE).await } => {}
        }
        self.backlog.report_position(self.number, None);
    }

    /// Reads the backlog at a position, and tells the backlog's source how far this job has come.
    pub async fn read(&self, position: i64) -> Option<Next> {
        let report =
            |bytes| self.backlog.report_position(self.number, (self.failures.lock().count() == 0).then_some(bytes));
        let head = self.backlog.head();
        if position >= head.messages {
            report(head.bytes);
        }
        let next = self.backlog.read(position).await;
        if let Some(Next::Batch(numbered)) = &next {
            report(numbered.end.bytes);
        }
        next
    }

    /// Returns the POST and whether it was sent, or `None` if the job is stopped before it is either sent or dropped.
    async fn deliver(&self, post: Post, stop: &CancellationToken) -> Option<(Post, bool)> {
        while post.messages > 0 && post.end > self.backlog.floor().max(self.down_until.load(Ordering::Relaxed)) {
            let arrived = self.backlog.head().messages;
            let fault = match self.send(&post).await {
                Ok(()) => {
                    self.failures.lock().succeeded();
                    return Some((post, true));
                }
                Err(Failure::Rejected(fault)) => {
                    self.failures.lock().failed(format_args!("{fault}. What it rejects is dropped"));
                    break;
                }
                Err(Failure::Unavailable(fault)) => fault,
            };
            self.backlog.report_position(self.number, None);
            let (failures, delay) = {
                let mut failures = self.failures.lock();
                failures.failed(fault);
                (failures.count(), failures.delay(FIRST_DELAY, MAX_DELAY))
            };
            if self.job.info_type.on_unavailable == OnUnavailable::Discard {
                // Skip the backlog while the consumer is down, to save CPU for other jobs.
                if failures >= DOWN_AFTER {
                    self.down_until.fetch_max(arrived, Ordering::Relaxed);
                    pause(FIRST_DELAY, stop).await;
                }
                break;
            }
            pause(delay, stop).await.then_some(())?;
        }
        Some((post, false))
    }

    async fn send(&self, post: &Post) -> Result<(), Failure> {
        let Producer { config, direct, proxied, .. } = &*self.producer;
        let client = if self.job.info_type.use_http_proxy { proxied } else { direct };
        let request = client
            .post(self.job.target.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static(self.job.content_type()))
            .timeout(config.settings.delivery_timeout)
            .body(post.body.clone());
        let response = self.producer.send(request).await.map_err(Failure::Unavailable)?;
        // Any other status may be temporary. It can come from a consumer that is being deployed, or from a proxy in
        // front of it.
        let is_rejected = matches!(response.status().as_u16(), 400 | 413 | 415 | 422);
        let failure = if is_rejected { Failure::Rejected } else { Failure::Unavailable };
        let mut response = successful(response).await.map_err(failure)?;
        // The connection is used again only if the answer has been read.
        while let Ok(Some(_)) = response.chunk().await {}
        tracing::debug!(job = self.job.id, messages = post.messages, "delivered");
        Ok(())
    }
}
