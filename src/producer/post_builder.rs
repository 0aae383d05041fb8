//! Turns a job's part of the backlog into the bodies of its POSTs: filtered, and one by one, by poll or buffered.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use serde::de::IgnoredAny;
use tokio::time::{Instant, timeout_at};

use super::backlog::{Entry, Next};
use super::config::Delivery;
use super::filter::Kept;
use super::job_sender::Courier;

/// A buffer that holds this many bytes is sent, whatever its `maxSize`.
const FULL: usize = 16 << 20;

/// What a job does with the messages up to `end`. Those that are neither in it nor missed were filtered out.
#[derive(Default)]
pub(super) struct Parcel {
    pub body: Bytes,
    pub messages: usize,
    /// How many were gone from the backlog.
    pub missed: i64,
    pub end: i64,
}

pub(super) struct Packer<'a> {
    courier: &'a Courier,
    position: i64,
    entry: Option<Entry>,
}

impl<'a> Packer<'a> {
    pub fn new(courier: &'a Courier, position: i64) -> Self {
        Self { courier, position, entry: None }
    }

    /// They end when the backlog is closed.
    pub fn parcels(self) -> BoxStream<'a, Parcel> {
        Box::pin(stream::unfold(self, |mut packer| async { Some((packer.next().await?, packer)) }))
    }

    async fn next(&mut self) -> Option<Parcel> {
        let (job, start) = (&self.courier.job, self.position);
        let (mut parcel, mut array, mut deadline) = (Parcel::default(), Vec::new(), None);
        let most = job.buffering.map_or(if job.sends_arrays() { usize::MAX } else { 1 }, |buffer| buffer.max_size);
        while parcel.messages < most && (deadline.is_none() || array.len() < FULL) {
            let Some(entry) = self.entry.as_ref().filter(|entry| self.position < entry.end.messages) else {
                self.entry = None;
                let is_complete = self.position > start && deadline.is_none();
                if is_complete || !self.read(deadline, &mut parcel).await {
                    break;
                }
                continue;
            };
            if job.takes_whole_batches() && self.position == entry.start() {
                (parcel.body, parcel.messages) = (entry.batch.body.clone(), entry.batch.count());
                self.position = entry.end.messages;
                break;
            }
            if let Some(message) = self.message(entry) {
                parcel.messages += 1;
                deadline = deadline.or_else(|| job.buffering.map(|buffer| Instant::now() + buffer.max_time()));
                if job.sends_arrays() {
                    array.push(if array.is_empty() { b'[' } else { b',' });
                    array.extend_from_slice(&message);
                } else {
                    parcel.body = message;
                }
            }
            self.position += 1;
            // Filtering a long batch must not keep the other jobs from this thread.
            tokio::task::coop::consume_budget().await;
        }
        if !array.is_empty() {
            array.push(b']');
            parcel.body = array.into();
        }
        (self.position > start).then_some(Parcel { end: self.position, ..parcel })
    }

    /// False if nothing has come in time, or ever will.
    async fn read(&mut self, deadline: Option<Instant>, parcel: &mut Parcel) -> bool {
        let next = self.courier.read(self.position);
        let next = match deadline {
            // A busy topic always has something ready, and would never let the time run out.
            Some(deadline) if deadline <= Instant::now() => None,
            Some(deadline) => timeout_at(deadline, next).await.ok().flatten(),
            None => next.await,
        };
        match next {
            Some(Next::Batch(entry)) => self.entry = Some(entry),
            Some(Next::Gap(end)) => parcel.missed += end - std::mem::replace(&mut self.position, end),
            None => return false,
        }
        true
    }

    /// The message at our position in the form in which it is sent, unless it is filtered out.
    fn message(&self, entry: &Entry) -> Option<Bytes> {
        let (job, batch, index) = (&self.courier.job, &entry.batch, (self.position - entry.start()) as usize);
        let part = match job.filter.as_ref().map_or(Kept::All, |filter| filter.apply(batch.text(index))) {
            Kept::Nothing => return None,
            Kept::All => None,
            Kept::Part(json) => Some(json),
        };
        let element = batch.element(index);
        let is_unquoted = job.info_type.delivery == Delivery::Message && job.info_type.is_json;
        // A message that is not the JSON that its type promises stays a string, or it would spoil the array.
        let is_json = || serde_json::from_slice::<IgnoredAny>(batch.text(index)).is_ok();
        Some(match part {
            Some(json) if !job.sends_arrays() || is_unquoted || !element.starts_with(b"\"") => json.into(),
            Some(json) => serde_json::Value::String(json).to_string().into(),
            None if !job.sends_arrays() || (is_unquoted && is_json()) => batch.text(index).clone(),
            None => batch.body.slice_ref(element),
        })
    }
}
