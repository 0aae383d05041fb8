//! Accepts an ACK or a TSR that another gateway has sent to a stream's endpoint.

use super::{Denied, Gateway};
use crate::formats::eagleml::{Acknowledgement, Reply};
use crate::platform::payloads::Spool;
use crate::platform::users::User;
use crate::queue::{Identity, NewTask, Refusal};
use crate::workflows::job_for_reply;

impl Gateway {
    /// Stores the reply for the task that waits for it. A reply that is repeated, late or unasked for changes nothing.
    pub(super) async fn accept_reply(
        &self,
        reply: Reply,
        bulk: Spool,
        sender: &User,
        stream: &str,
    ) -> Result<Acknowledgement, Denied> {
        let taken = Acknowledgement::new(reply.task().clone(), Vec::new());
        let has_data = reply.wants_data();
        let Some((job, key)) = job_for_reply(reply) else { return Ok(taken) };
        let payload = if has_data { Some(bulk.keep().await?) } else { None };
        let correlation_id = format!("{:.200}", taken.task.correlation_id);
        let identity = Identity { correlation_id, owner: sender.name.clone(), ..Identity::default() };
        let task = NewTask { payload: payload.clone(), keys: vec![key], ..job.task_for(&identity, stream) };
        let refusal = self.queue.submit(task).await.err();
        // After a commit whose answer was lost, the task may exist and need its payload.
        if let (Some(payload), Some(Refusal::Conflict(_) | Refusal::Full)) = (&payload, &refusal) {
            self.context.arrivals.payloads.discard(payload);
        }
        match refusal {
            None | Some(Refusal::Conflict(_)) => Ok(taken),
            Some(refusal) => Err(refusal.into()),
        }
    }
}
