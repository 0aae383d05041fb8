//! Accepts and routes messages. Every entrance hands its messages to [`Gateway::accept`].
//!
//! What a message's parameters mean is for its [workflow](crate::workflows) to say.

mod accept;
mod ack;
mod data;
mod new_task;
mod reply;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context as _;
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

pub use crate::workflows::request::{Denied, Dropped};
pub use data::BadQuery;

use crate::formats::eagleml::{Code, Message, Reason, Reply, Status, StatusResponse, value};
use crate::platform::calendar::BusinessDay;
use crate::platform::payloads::Spool;
use crate::platform::users::User;
use crate::queue::{Queue, TaskStatus, Watch};
use crate::workflows::request::ids;
use crate::workflows::{Context, Definitions, status_response};

pub struct Gateway {
    pub context: Arc<Context>,
    pub queue: Arc<Queue>,
    /// The pool for reads on behalf of callers, so that they cannot take the workers' connections.
    pub pool: PgPool,
    pub sync_wait: Duration,
    /// What the last check of readiness found, so that only a change is logged.
    pub was_ready: AtomicBool,
    /// Is cancelled when the node begins to stop. From then on no message is accepted.
    pub stopping: CancellationToken,
    /// Is cancelled once no task will end on this node any more. Callers that wait for a task are then answered.
    pub stopped: CancellationToken,
}

/// A message as an entrance hands it over.
pub struct Submission {
    pub message: Message,
    /// The records or the decoded `Data`, which [`Message::read`] wrote out instead of keeping them in memory.
    pub bulk: Spool,
    pub sender: User,
    pub dropped: Option<Dropped>,
    /// The name of the file that holds the message, if it was not dropped and the caller has given one.
    pub file_name: Option<String>,
    /// The day of the tick, if a schedule sends the message.
    pub day: Option<BusinessDay>,
}

impl Gateway {
    /// The definitions that are in force now.
    pub fn definitions(&self) -> Arc<Definitions> {
        self.context.definitions()
    }

    /// Accepts a message and answers with its ACK, or with its TSR if the call is synchronous.
    ///
    /// `synchronous` is what the entrance was told. The message's own `synchronousExecution` overrides it.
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
                Some(task_status) => response = status_response(task_status),
                None => response.status = Status::InProgress,
            }
        }
        Ok(Reply::Status(response))
    }

    /// Returns the task if `user` may see it. It first waits up to `wait` for the task to end.
    pub async fn find(&self, user: &User, correlation_id: &str, wait: Duration) -> Result<Option<TaskStatus>, Denied> {
        if ids::problem(correlation_id).is_some() {
            return Ok(None);
        }
        let mut watch = (!wait.is_zero()).then(|| self.queue.watch(correlation_id));
        let found = self.queue.poll(correlation_id).await.map_err(|error| Denied::database(&error))?;
        let found = found.filter(|task_status| user.sees_tasks_of(&task_status.identity.owner));
        match (&found, &mut watch) {
            (Some(task_status), Some(watch)) if task_status.end().is_none() => {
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
            self.context.arrivals.payloads.check_free_space().await.context("the home takes no payload")?;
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

    async fn end_within(&self, wait: Duration, watch: &mut Watch<'_>) -> Option<TaskStatus> {
        tokio::select! {
            biased;
            task_status = watch.ended() => task_status,
            () = self.stopped.cancelled() => None,
            () = tokio::time::sleep(wait) => None,
        }
    }
}

/// The TSR for an id that names no task that the caller may see.
pub fn unknown_task(correlation_id: &str) -> StatusResponse {
    let correlation_id = format!("{correlation_id:.200}");
    let text = format!("No task that you may see has the correlationId \"{correlation_id}\".");
    let task = crate::formats::eagleml::TaskIdentifier { correlation_id, ..Default::default() };
    StatusResponse::failed(task, vec![Reason::error(Code::UnknownTask, text)])
}
