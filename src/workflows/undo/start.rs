//! Starts an undo. An operator asks for it directly, so it has no RTR and no parameters.

use sqlx::PgPool;

use super::{STREAM, Undo};
use crate::formats::eagleml::value;
use crate::platform::audit;
use crate::platform::database::with_short_deadline;
use crate::platform::users::User;
use crate::queue::{self, Identity, NewTask, Queue, TaskStatus};
use crate::workflows::Job;
use crate::workflows::request::Denied;

/// Returns the new task. The inner error says why `task` cannot be undone.
pub async fn start(
    queue: &Queue,
    pool: &PgPool,
    task: &TaskStatus,
    by: &User,
    is_dry_run: bool,
) -> Result<Result<TaskStatus, String>, Denied> {
    let id = &task.identity.correlation_id;
    if task.end().is_none() {
        return Ok(Err(format!("{id} has not ended; cancel it, or wait for its end")));
    }
    if queue::first_run_in_lane(pool, task.id).await?.is_none() {
        return Ok(Err(format!("{id} has loaded no records, so there is nothing to undo")));
    }
    let identity = Identity {
        correlation_id: format!("UNDO_{}", value::token()),
        owner: by.name.clone(),
        from_client: true,
        ..Identity::default()
    };
    // The audit trail is written first, so that no undo can run without its line there.
    if !is_dry_run {
        with_short_deadline("audit an undo", audit::record(pool, &by.name, "undid", id)).await?;
    }
    let job = Job::Undo(Undo { task_id: task.id, correlation_id: id.clone(), is_dry_run });
    let undo = NewTask { identity: identity.clone(), in_lane: true, ..job.task_for(&identity, STREAM) };
    Ok(Ok(queue::status(pool, queue.submit(undo).await?).await?))
}
