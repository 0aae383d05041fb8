//! The one way in. Every entrance hands its messages to [`Gateway::accept`].

mod accept;
mod acceptance;
mod data;
mod distribution;
mod draft;
mod extract;
mod filters;
mod i2i;
mod ids;
mod load;
mod notification;
mod parameters;
mod route;
mod undo;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context as _;
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

pub use data::BadQuery;

use crate::formats::eagleml::{Code, Message, Reason, Reply, Status, StatusResponse, value};
use crate::platform::payloads::Spool;
use crate::platform::users::User;
use crate::queue::{Queue, Refusal, Standing, Watch};
use crate::workflows::streams::Streams;
use crate::workflows::{Context, status_response};

pub struct Gateway {
    pub streams: Streams,
    pub context: Arc<Context>,
    pub queue: Arc<Queue>,
    /// For reading on behalf of callers, so that they cannot starve the workers of connections.
    pub pool: PgPool,
    pub sync_wait: Duration,
    pub reuse_archive_names: bool,
    /// What the last check of readiness found, so that only a change is logged.
    pub was_ready: AtomicBool,
    /// Ends intake.
    pub stopping: CancellationToken,
    /// Sends waiting callers away, once no task will end on this node any more.
    pub stopped: CancellationToken,
}

pub struct Submission {
    pub message: Message,
    /// What [`Message::read`] streamed away.
    pub bulk: Spool,
    pub sender: User,
    pub dropped: Option<Dropped>,
    /// What the file that holds the message is called, if it was not dropped and the caller has said so.
    pub file_name: Option<String>,
}

/// A file that was dropped in a stream's folder.
#[derive(Clone)]
pub struct Dropped {
    pub stream: String,
    /// Committed with its task, so that one file is one task however often it is offered.
    pub token: String,
    pub name: String,
}

/// Why a message got no ACK at all.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Denied {
    fn database(error: &sqlx::Error) -> Self {
        Self::Unavailable(format!("the database is not available: {error}"))
    }
}

impl From<sqlx::Error> for Denied {
    fn from(error: sqlx::Error) -> Self {
        Self::database(&error)
    }
}

impl From<Refusal> for Denied {
    fn from(refusal: Refusal) -> Self {
        Self::Unavailable(refusal.to_string())
    }
}

impl From<std::io::Error> for Denied {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("the input cannot be stored: {error}"))
    }
}

impl Gateway {
    /// Accepts a message and answers with its ACK, or with its TSR if the call is synchronous.
    ///
    /// `synchronous` is what the transport says, and holds unless the message says otherwise.
    pub async fn call(&self, mut submission: Submission, synchronous: bool) -> Result<Reply, Denied> {
        let message = &mut submission.message;
        let implied = synchronous || message.declared_type.as_deref() == Some("RunTaskRequestSync");
        if !message.synchronous_execution.as_deref().and_then(value::flag).unwrap_or(implied) {
            return self.accept(submission).await.map(Reply::Acknowledgement);
        }
        ids::complete(message, None);
        let mut watch = self.queue.watch(message.correlation_id.as_deref().unwrap_or_default());
        let acknowledgement = self.accept(submission).await?;
        let mut response = StatusResponse::failed(acknowledgement.task, acknowledgement.reasons);
        if !acknowledgement.is_negative {
            match self.end_within(self.sync_wait, &mut watch).await {
                Some(standing) => response = status_response(standing),
                None => response.status = Status::InProgress,
            }
        }
        Ok(Reply::Status(response))
    }

    /// The task, if `user` may see it, after waiting at most `wait` for its end.
    pub async fn find(&self, user: &User, correlation_id: &str, wait: Duration) -> Result<Option<Standing>, Denied> {
        if ids::problem(correlation_id).is_some() {
            return Ok(None);
        }
        let mut watch = (!wait.is_zero()).then(|| self.queue.watch(correlation_id));
        let found = self.queue.poll(correlation_id).await.map_err(|error| Denied::database(&error))?;
        let found = found.filter(|standing| user.sees_tasks_of(&standing.identity.owner));
        match (&found, &mut watch) {
            (Some(standing), Some(watch)) if standing.end().is_none() => {
                Ok(self.end_within(wait, watch).await.or(found))
            }
            _ => Ok(found),
        }
    }

    /// Whether a message could be accepted now. Only the log says why not, since anyone may ask.
    pub async fn is_ready(&self) -> bool {
        if self.stopping.is_cancelled() {
            return false;
        }
        let checked = async {
            self.context.arrivals.payloads.check_room().await.context("the home takes no payload")?;
            self.queue.check_ready().await
        };
        let checked = checked.await;
        match (&checked, self.was_ready.swap(checked.is_ok(), Relaxed)) {
            (Err(problem), true) => tracing::warn!("not ready: {problem:#}"),
            (Ok(()), false) => tracing::info!("ready again"),
            _ => {}
        }
        checked.is_ok()
    }

    async fn end_within(&self, wait: Duration, watch: &mut Watch<'_>) -> Option<Standing> {
        tokio::select! {
            biased;
            standing = watch.ended() => standing,
            () = self.stopped.cancelled() => None,
            () = tokio::time::sleep(wait) => None,
        }
    }
}

/// The TSR for an id that names no task, or none that the caller may see.
pub fn unknown_task(correlation_id: &str) -> StatusResponse {
    let correlation_id = format!("{correlation_id:.200}");
    let text = format!("No task that you may see has the correlationId \"{correlation_id}\".");
    let task = crate::formats::eagleml::TaskIdentifier { correlation_id, ..Default::default() };
    StatusResponse::failed(task, vec![Reason::error(Code::UnknownTask, text)])
}
