//! Turns a job's part of the backlog into the bodies of its POSTs. It filters the messages, and groups them as the job
//! asks: singly, by batch, or by buffer.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use serde::de::IgnoredAny;
use tokio::time::{Instant, timeout_at};

use super::backlog::{Next, NumberedBatch};
use super::config::Delivery;
use super::filter::Filtered;
use super::job_sender::JobSender;

/// A buffer that holds this many bytes is sent, whatever its `maxSize`.
const MAX_BUFFER: usize = 16 << 20;

/// One POST, which covers a job's messages up to the position `end`. The messages that are neither in the body nor
/// missed were filtered out.
#[derive(Default)]
pub(super) struct Post {
    pub body: Bytes,
    pub messages: usize,
    /// The number of messages that had already been trimmed from the backlog.
    pub missed: i64,
    pub end: i64,
}

pub(super) struct PostBuilder<'a> {
    sender: &'a JobSender,
    position: i64,
    current: Option<NumberedBatch>,
}

impl<'a> PostBuilder<'a> {
    pub fn new(sender: &'a JobSender, position: i64) -> Self {
        Self { sender, position, current: None }
    }

    /// The stream ends when the backlog is closed.
    pub fn posts(self) -> BoxStream<'a, Post> {
        Box::pin(stream::unfold(self, |mut builder| async { Some((builder.next().await?, builder)) }))
    }

    async fn next(&mut self) -> Option<Post> {
        let (job, start) = (&self.sender.job, self.position);
        let (mut post, mut array, mut deadline) = (Post::default(), Vec::new(), None);
        let max_messages =
            job.buffering.map_or(if job.sends_arrays() { usize::MAX } else { 1 }, |buffer| buffer.max_size);
        while post.messages < max_messages && (deadline.is_none() || array.len() < MAX_BUFFER) {
            let Some(current) = self.current.as_ref().filter(|current| self.position < current.end.messages) else {
                self.current = None;
                let is_complete = self.position > start && deadline.is_none();
                if is_complete || !self.read(deadline, &mut post).await {
                    break;
                }
                continue;
            };
            if job.takes_whole_batches() && self.position == current.start() {
                (post.body, post.messages) = (current.batch.body.clone(), current.batch.count());
                self.position = current.end.messages;
                break;
            }
            if let Some(message) = self.message(current) {
                post.messages += 1;
                deadline = deadline.or_else(|| job.buffering.map(|buffer| Instant::now() + buffer.max_time()));
                if job.sends_arrays() {
                    array.push(if array.is_empty() { b'[' } else { b',' });
                    array.extend_from_slice(&message);
                } else {
                    post.body = message;
                }
            }
            self.position += 1;
            // Filtering a long batch must not keep the other jobs from this thread.
            tokio::task::coop::consume_budget().await;
        }
        if !array.is_empty() {
            array.push(b']');
            post.body = array.into();
        }
        (self.position > start).then_some(Post { end: self.position, ..post })
    }

    /// Reads the next batch or gap. Returns false if the deadline has passed, or if the backlog has ended.
    async fn read(&mut self, deadline: Option<Instant>, post: &mut Post) -> bool {
        let next = self.sender.read(self.position);
        let next = match deadline {
            // The deadline is tested first, because a busy topic always has a batch ready and the timeout would never
            // fire.
            Some(deadline) if deadline <= Instant::now() => None,
            Some(deadline) => timeout_at(deadline, next).await.ok().flatten(),
            None => next.await,
        };
        match next {
            Some(Next::Batch(current)) => self.current = Some(current),
            Some(Next::Gap(end)) => post.missed += end - std::mem::replace(&mut self.position, end),
            None => return false,
        }
        true
    }

    /// Returns the message at the current position in the form in which it is sent, or `None` if it is filtered out.
    fn message(&self, current: &NumberedBatch) -> Option<Bytes> {
        let (job, batch, index) = (&self.sender.job, &current.batch, (self.position - current.start()) as usize);
        let part = match job.filter.as_ref().map_or(Filtered::All, |filter| filter.apply(batch.text(index))) {
            Filtered::Nothing => return None,
            Filtered::All => None,
            Filtered::Part(json) => Some(json),
        };
        let element = batch.element(index);
        let is_unquoted = job.info_type.delivery == Delivery::Message && job.info_type.is_json;
        // If a message of a JSON type is not valid JSON, it stays a string, so that the array remains valid.
        let is_json = || serde_json::from_slice::<IgnoredAny>(batch.text(index)).is_ok();
        Some(match part {
            Some(json) if !job.sends_arrays() || is_unquoted || !element.starts_with(b"\"") => json.into(),
            Some(json) => serde_json::Value::String(json).to_string().into(),
            None if !job.sends_arrays() || (is_unquoted && is_json()) => batch.text(index).clone(),
            None => batch.body.slice_ref(element),
        })
    }
}
