//! Takes one job's parcels to its consumer, in order, and keeps count.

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
use super::failure_log::Trouble;
use super::job::Job;
use super::post_builder::{Packer, Parcel};
use super::store::Progress;
use super::{Producer, pause, successful};
use crate::queue::Fault;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// How long a POST in flight may take once the job is stopped. If it is cut off, it is sent again.
const LAST_CALL: Duration = Duration::from_secs(2);
/// In discard mode, this many failures in a row show that the consumer is away.
const AWAY_AFTER: u32 = 3;

pub(super) struct Courier {
    pub job: Job,
    number: i64,
    producer: Arc<Producer>,
    backlog: Arc<Backlog>,
    trouble: Mutex<Trouble>,
    /// In discard mode, the messages before this position came while the consumer was away.
    away_until: AtomicI64,
}

enum Failure {
    /// The consumer objects to this body, which must not hold up the ones behind it.
    Rejected(Fault),
    Unavailable(Fault),
}

impl Courier {
    pub fn new(job: Job, number: i64, producer: Arc<Producer>, backlog: Arc<Backlog>) -> Self {
        let trouble = Mutex::new(Trouble::new("delivery", &job.id));
        Self { job, number, producer, backlog, trouble, away_until: AtomicI64::new(0) }
    }

    pub async fn run(self, progress: Arc<Mutex<Progress>>, stop: CancellationToken) {
        let parcels = Packer::new(&self, progress.lock().position).parcels();
        let deliveries = parcels.take_until(stop.clone().cancelled_owned()).map(|parcel| self.deliver(parcel, &stop));
        let count = async {
            let mut deliveries = pin!(deliveries.buffered(self.job.concurrency));
            while let Some(Some((parcel, is_sent))) = deliveries.next().await {
                let mut progress = progress.lock();
                progress.position = parcel.end;
                progress.dropped += parcel.missed;
                if is_sent {
                    progress.sent += parcel.messages as i64;
                    progress.sent_bytes += parcel.body.len() as i64;
                } else {
                    progress.dropped += parcel.messages as i64;
                }
            }
        };
        tokio::select! {
            () = count => {}
            () = async { stop.cancelled().await; sleep(LAST_CALL).await } => {}
        }
        self.backlog.report(self.number, None);
    }

    /// Reads the backlog, and lets its source know how far this job is.
    pub async fn read(&self, position: i64) -> Option<Next> {
        let report = |bytes| self.backlog.report(self.number, (self.trouble.lock().failures() == 0).then_some(bytes));
        let head = self.backlog.head();
        if position >= head.messages {
            report(head.bytes);
        }
        let next = self.backlog.read(position).await;
        if let Some(Next::Batch(entry)) = &next {
            report(entry.end.bytes);
        }
        next
    }

    /// The parcel and whether it was sent, or `None` if the job is stopped before that is settled.
    async fn deliver(&self, parcel: Parcel, stop: &CancellationToken) -> Option<(Parcel, bool)> {
        while parcel.messages > 0 && parcel.end > self.backlog.floor().max(self.away_until.load(Ordering::Relaxed)) {
            let arrived = self.backlog.head().messages;
            let fault = match self.post(&parcel).await {
                Ok(()) => {
                    self.trouble.lock().ended();
                    return Some((parcel, true));
                }
                Err(Failure::Rejected(fault)) => {
                    self.trouble.lock().failed(format_args!("{fault}. What it rejects is dropped"));
                    break;
                }
                Err(Failure::Unavailable(fault)) => fault,
            };
            self.backlog.report(self.number, None);
            let (failures, delay) = {
                let mut trouble = self.trouble.lock();
                trouble.failed(fault);
                (trouble.failures(), trouble.delay(FIRST_DELAY, LONGEST_DELAY))
            };
            if self.job.info_type.on_unavailable == OnUnavailable::Discard {
                // To try each message on a dead consumer would take the processor from the living.
                if failures >= AWAY_AFTER {
                    self.away_until.fetch_max(arrived, Ordering::Relaxed);
                    pause(FIRST_DELAY, stop).await;
                }
                break;
            }
            pause(delay, stop).await.then_some(())?;
        }
        Some((parcel, false))
    }

    async fn post(&self, parcel: &Parcel) -> Result<(), Failure> {
        let Producer { config, direct, proxied, .. } = &*self.producer;
        let client = if self.job.info_type.use_http_proxy { proxied } else { direct };
        let request = client
            .post(self.job.target.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static(self.job.content_type()))
            .timeout(config.settings.delivery_timeout)
            .body(parcel.body.clone());
        let response = self.producer.send(request).await.map_err(Failure::Unavailable)?;
        // Any other status may come from a consumer that is being deployed, or from a proxy before it.
        let is_rejected = matches!(response.status().as_u16(), 400 | 413 | 415 | 422);
        let failure = if is_rejected { Failure::Rejected } else { Failure::Unavailable };
        let mut response = successful(response).await.map_err(failure)?;
        // The connection is used again only if the answer has been read.
        while let Ok(Some(_)) = response.chunk().await {}
        tracing::debug!(job = self.job.id, messages = parcel.messages, "delivered");
        Ok(())
    }
}
