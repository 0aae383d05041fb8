//! An input that is put in the staging folder, before or after its control message.

mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use super::{Context, fetch};
use crate::platform::arrivals::{Found, Original, decoded_name};
use crate::platform::home::confine;
use crate::platform::payloads::Payload;
use crate::queue::{self, Fault, Lease};
use crate::workflows::i2i::links::LinkName;

pub const POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// The [watch] wakes a task when its file appears in staging. This stands behind that.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct Staging {
    pub folder: PathBuf,
    /// On the endpoint named `ftp`.
    pub ftp_folder: String,
    /// How long a task without an `expiryTimestamp` waits for its input to appear.
    pub grace: Duration,
}

/// The file that a task works on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_ftp: bool,
    /// Whose FTP server it is on, if not the endpoint named `ftp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<DateTime<Utc>>,
    /// The task key that keeps a later task from loading this name again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_key: Option<String>,
}

pub(super) enum Arrival {
    Here(Payload),
    LookAgainIn(Duration),
}

impl Context {
    /// A task that takes the file must commit its [`Original::key`] too, and then call [`unstage`].
    pub async fn take_staged(self: &Arc<Self>, pool: &PgPool, name: &str) -> Result<Found, Fault> {
        let (context, name) = (self.clone(), name.to_owned());
        let take = move || match confine(&context.staging.folder, &name) {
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
        // Its task has it already, and was killed before it could remove it.
        unstage(pool, owner.id, original).await;
        Ok(Found::Missing)
    }
}

/// Removes a file whose copy the task has committed.
pub async fn unstage(pool: &PgPool, task_id: i64, original: Original) {
    let remove = move || {
        original.remove();
        original.key
    };
    if let Ok(key) = tokio::task::spawn_blocking(remove).await {
        _ = queue::release_key(pool, task_id, &key).await;
    }
}

impl Input {
    /// Without its folders, and without the ending that says base64.
    pub fn file_name(&self) -> &str {
        let name = self.name.rsplit('/').next().unwrap_or_default();
        decoded_name(name).unwrap_or(name)
    }

    /// The task's payload. If it has none yet, it is taken out of staging and committed.
    pub(super) async fn arrival(&self, context: &Arc<Context>, lease: &Lease) -> Result<Arrival, Fault> {
        let task = &lease.task;
        if let Some(payload) = &task.payload {
            return Ok(Arrival::Here(payload.clone()));
        }
        // While it stood as failed, the name was free for others.
        if let Some(key) = &self.name_key
            && !queue::regain_key(lease.pool(), task.id, key).await?
        {
            return Err(Fault::Permanent(format!(
                "a later task has used the archive name {}, so this one is not needed",
                self.name
            )));
        }
        let started = Instant::now();
        let deadline = self.expires_at.unwrap_or(task.accepted_at + context.staging.grace);
        let (name, staging) = (&self.name, &context.staging);
        let server = if self.by_ftp { Some(self.server(context).await?) } else { None };
        let (found, folder, poll) = match &server {
            Some(server) => (fetch::fetch(context, lease, server, name).await?, server.location(""), SLOWEST_POLL),
            None => (context.take_staged(lease.pool(), name).await?, staging.folder.display().to_string(), POLL),
        };
        let problem = match found {
            Found::Ready(copy, original) => {
                let payload = copy.keep().await?;
                lease.attach_with_key(&payload, &original.key).await?;
                unstage(lease.pool(), task.id, original).await;
                if let Some(server) = &server {
                    let name = name.clone();
                    let removed = async {
                        context
                            .connections
                            .to(server)
                            .await?
                            .run(move |transport| transport.folder()?.remove(&name))
                            .await
                    };
                    removed
                        .await
                        .unwrap_or_else(|error| tracing::warn!(%error, "could not take a file off the FTP server"));
                }
                return Ok(Arrival::Here(payload));
            }
            // Each look reads all of the file, so a large one is looked at less often.
            Found::Unfinished => return Ok(Arrival::LookAgainIn(poll.max(started.elapsed() * 4))),
            Found::Missing if task.now < deadline => {
                let left = (deadline - task.now).to_std().unwrap_or_default();
                return Ok(Arrival::LookAgainIn(if self.by_ftp { poll } else { left.min(LONGEST_SLEEP) }));
            }
            Found::Missing => {
                let deadline = crate::formats::eagleml::value::timestamp(deadline);
                format!("{name} did not arrive in {folder} by {deadline}. Put it there and retry the task")
            }
            Found::Unusable(problem) => format!("{name} in {folder} cannot be used: {problem}"),
        };
        Err(Fault::Permanent(problem))
    }
}
