//! The file that a task works on. It comes inside the message, or is put in the staging folder or on an FTP server
//! before or after the message is sent.

mod check;
mod ftp;
mod parts;
mod signature;
mod staging;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

pub use staging::{take_staged, unstage};

use super::Context;
use super::hooks::AnyInputServer;
use crate::formats::eagleml::value;
use crate::platform::arrivals::{Found, decoded_name};
use crate::platform::payloads::Payload;
use crate::queue::{self, Fault, Lease};

pub const POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// The [watch] wakes a task when its file appears in staging. In case it does not, the task looks by itself this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_ftp: bool,
    /// The FTP server that has the file, unless that is the endpoint named `ftp`.
    #[serde(rename = "link", skip_serializing_if = "Option::is_none")]
    pub(super) server: Option<AnyInputServer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) expires_at: Option<DateTime<Utc>>,
    /// The task key that keeps a later task from loading this name again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_key: Option<String>,
    /// The input is this many staged files, and `name` is that of the zip which is made of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parts: Option<u64>,
    /// The name of the OpenPGP key that must have signed the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) signed_by: Option<String>,
}

pub(super) enum Arrival {
    Here(Payload),
    LookAgainIn(Duration),
}

impl Input {
    /// The name without its folders, and without the ending that marks it as base64.
    pub fn file_name(&self) -> &str {
        let name = self.name.rsplit('/').next().unwrap_or_default();
        decoded_name(name).unwrap_or(name)
    }

    /// Whether the file comes with its message, or else is put in staging under its name.
    pub fn is_sent_or_staged(&self) -> bool {
        !self.by_ftp && self.parts.is_none()
    }

    /// Returns the task's payload. If the task has none yet, this looks for the file and commits it as the payload.
    pub(super) async fn arrival(&self, context: &Arc<Context>, lease: &Lease) -> Result<Arrival, Fault> {
        let task = &lease.task;
        if let Some(payload) = &task.payload {
            self.check_signature(context, task, payload).await?;
            return Ok(Arrival::Here(payload.clone()));
        }
        // If the task has failed and was retried, another task may have taken the name in between.
        if let Some(key) = &self.name_key
            && !queue::regain_key(lease.pool(), task.id, key).await?
        {
            return Err(Fault::Permanent(format!(
                "a later task has used the archive name {}, so this one is not needed",
                self.name
            )));
        }
        let started = Instant::now();
        let (name, definitions) = (&self.name, context.definitions());
        let deadline = self.expires_at.unwrap_or(task.accepted_at + definitions.archive_grace);
        if let Some(total) = self.parts {
            return parts::arrival(context, lease, total, deadline).await;
        }
        let server = if self.by_ftp { Some(self.ftp_endpoint(&definitions).await?) } else { None };
        let (found, folder, poll) = match &server {
            Some(server) => (ftp::fetch(context, lease, server, name).await?, server.location(""), SLOWEST_POLL),
            None => {
                (take_staged(context, lease.pool(), name).await?, context.staging_folder.display().to_string(), POLL)
            }
        };
        let problem = match found {
            Found::Ready(copy, original) => {
                let payload = copy.keep().await?;
                lease.attach_with_key(&payload, &original.key).await?;
                unstage(lease.pool(), task.id, original).await;
                if let Some(server) = &server
                    && let Err(error) = ftp::remove(context, server, name.clone()).await
                {
                    tracing::warn!(%error, "could not take a file off the FTP server");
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
                let deadline = value::timestamp(deadline);
                format!("{name} did not arrive in {folder} by {deadline}. Put it there and retry the task")
            }
            Found::Unusable(problem) => format!("{name} in {folder} cannot be used: {problem}"),
        };
        Err(Fault::Permanent(problem))
    }
}
