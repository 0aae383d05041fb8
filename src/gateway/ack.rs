//! Makes the ACK of a checked message, and refuses the message if it is invalid or a duplicate.

use super::{Denied, Dropped, Gateway};
use crate::formats::eagleml::{Acknowledgement, Code, Reason, TaskIdentifier, value};
use crate::queue::{self, Conflict, Identity};
use crate::workflows::notify::{Notifications, Notify};
use crate::workflows::request::ids;

/// What is needed to answer a message, whether it becomes a task or not.
pub(super) struct PendingAck<'a> {
    pub gateway: &'a Gateway,
    pub identity: Identity,
    pub dropped: Option<Dropped>,
    pub notifications: Notifications,
    pub reasons: Vec<Reason>,
}

impl PendingAck<'_> {
    /// Returns the negative ACK. If that must also be delivered somewhere, this commits the task that does so.
    pub async fn refuse(mut self) -> Result<Acknowledgement, Denied> {
        let (pool, id) = (&self.gateway.pool, self.identity.correlation_id.clone());
        if let Some(file) = &self.dropped
            && let Some(holder) = queue::key_holder(pool, &file_key(file)).await?
        {
            // This file was answered before a crash. If it was accepted then, it is not refused now.
            self.reasons.retain(|_| !holder.identity.from_client);
            return Ok(self.acknowledgement());
        }
        // A repeated id is reported whatever else is wrong, so that this ACK cannot pass for that of the first task.
        if !self.reasons.iter().any(|reason| reason.has(Code::Duplicate))
            && ids::problem(&id).is_none()
            && let Some(holder) = queue::find(pool, &id).await?
        {
            self.reasons.push(conflict_reason(&Conflict { key: None, holder }));
        }
        self.reasons.sort_by_key(|reason| (!reason.has(Code::Duplicate), !reason.is_error()));
        let acknowledgement = self.acknowledgement();
        tracing::warn!(correlationId = id, user = self.identity.owner, reason = self.reasons[0].description, "refused");

        let mut notification = self.notifications.tasks(&self.identity, &acknowledgement).pop();
        if let Some(file) = &self.dropped {
            notification.get_or_insert_with(|| Notify::default().into_task(&self.identity)).keys.push(file_key(file));
        }
        if let Some(notification) = notification {
            self.gateway
                .queue
                .submit(notification)
                .await
                .map_err(|refusal| Denied::Unavailable(refusal.to_string()))?;
        }
        Ok(acknowledgement)
    }

    pub fn acknowledgement(&self) -> Acknowledgement {
        Acknowledgement::new(TaskIdentifier::from(self.identity.clone()), self.reasons.clone())
    }
}

/// The task key that makes one dropped file one task, however often it is offered.
pub(super) fn file_key(file: &Dropped) -> String {
    format!("file {}", file.token)
}

pub(super) fn conflict_reason(Conflict { key, holder }: &Conflict) -> Reason {
    let (id, at) = (&holder.identity.correlation_id, value::timestamp(holder.accepted_at));
    match key.as_deref().map(|key| (key, key.strip_prefix("archive "))) {
        None => Reason::error(
            Code::Duplicate,
            format!("correlationId {id} was already accepted at {at}. Poll it for its status, or send a new id."),
        ),
        Some((_, Some(name))) => Reason::error(
            Code::ArchiveNameUsed,
            format!(
                "The archive name {name} was already used by {id} at {at}. Use a new name, or set reuse_archive_names."
            ),
        ),
        Some((key, None)) => {
            Reason::error(Code::Duplicate, format!("{key} was already accepted at {at}. Send a new id."))
        }
    }
}
