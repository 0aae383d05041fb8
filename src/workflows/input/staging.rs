//! Takes a file out of the staging folder, so that it becomes the input of exactly one task.

use std::sync::Arc;

use sqlx::PgPool;

use crate::platform::arrivals::{Found, SourceFile};
use crate::platform::home::confine;
use crate::queue::{self, Fault};
use crate::workflows::Context;

/// Copies a staged file. A task that keeps the copy must commit its [`Original::key`] too, and then call [`unstage`].
pub async fn take_staged(context: &Arc<Context>, pool: &PgPool, name: &str) -> Result<Found, Fault> {
    let (context, name) = (context.clone(), name.to_owned());
    let take = move || match confine(&context.staging_folder, &name) {
        Ok(path) => context.arrivals.take(&path, None),
        Err(problem) => Ok(Found::Unusable(problem.into())),
    };
    let (copy, original) = match tokio::task::spawn_blocking(take).await?? {
        Found::Ready(copy, original) => (copy, original),
        other => return Ok(other),
    };
    let Some(owner) = queue::key_holder(pool, &original.key).await? else {
        return Ok(Found::Ready(copy, original));
    };
    // Another task has committed this file, and its node was killed before it could remove the file.
    unstage(pool, owner.id, original).await;
    Ok(Found::Missing)
}

/// Removes a file whose copy the task has committed.
pub async fn unstage(pool: &PgPool, task_id: i64, original: SourceFile) {
    let remove = move || {
        original.remove();
        original.key
    };
    if let Ok(key) = tokio::task::spawn_blocking(remove).await {
        _ = queue::release_key(pool, task_id, &key).await;
    }
}
