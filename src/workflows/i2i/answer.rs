//! A TSR's way back through a folder or a queue.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::post::{Heard, Post, verdict};
use crate::formats::eagleml::{Acknowledgement, Code, Reason, Reply, Status, StatusResponse};
use crate::queue::{self, End, Fault, Lease, Outcome, Step};
use crate::workflows::i2i::links::{Link, LinkName};
use crate::workflows::{Context, Job, status_response};

/// Sends the TSR of the task with this correlation id, or the refusal of its RTR.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub link: LinkName,
    pub acknowledgement: Acknowledgement,
}

/// Keeps a TSR that has come, under a key by which the exchange finds it. So only the first one counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answered(StatusResponse);

impl Answer {
    pub(in crate::workflows) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (task, done) = (&lease.task, Step::Finish(Outcome::new(End::Succeeded, None)));
        let (id, stream, link) = (&task.identity.correlation_id, task.stream.clone(), self.link);
        let (mut reply, mut archive) = (Reply::Acknowledgement(self.acknowledgement), None);
        // A repeated RTR means that the TSR was lost, or is not due yet.
        if verdict(reply.clone()).is_none() {
            match queue::find(lease.pool(), id).await?.filter(|found| found.identity.owner == task.identity.owner) {
                Some(found) if found.end().is_some() => {
                    let task_id = found.id;
                    reply = Reply::Status(status_response(found));
                    archive = if reply.wants_data() { queue::payload(lease.pool(), task_id).await? } else { None };
                }
                _ if task.parent_id.is_some() => return Ok(Step::AwaitParent),
                _ => return Ok(done),
            }
        }
        let route = context.route(&link).await?;
        let sink =
            context.configured(move |profiles| Link::read(&profiles.home, &link)?.for_replies(profiles, &stream));
        let post = Post { context, sink: sink.await? };
        let (kind, has_archive) = (if let Reply::Status(_) = reply { "TSR" } else { "ACK" }, archive.is_some());
        match post.drop_off(id, kind, reply.to_document(), archive).await {
            // The archive may be too large for a queue, and the other side should not wait for it.
            Err(Fault::Permanent(problem)) if has_archive => {
                let reason = Reason::error(Code::OtherSide, format!("The archive could not be sent: {problem}."));
                let failed = Reply::Status(StatusResponse::failed(reply.task().clone(), vec![reason]));
                post.drop_off(id, kind, failed.to_document(), None).await.and(Err(Fault::Permanent(problem)))
            }
            // The other side asks again for as long as it waits.
            Err(Fault::Transient(problem)) if task.now > task.accepted_at + route.deadline => {
                Err(Fault::Permanent(problem))
            }
            sent => sent.map(|()| done),
        }
    }
}

impl Answered {
    /// The job and its key, unless the reply decides nothing.
    pub fn of(reply: Reply) -> Option<(Job, String)> {
        let response = verdict(reply).filter(|response| response.status != Status::InProgress)?;
        let key = key(&response.task.correlation_id);
        Some((Job::Answered(Box::new(Self(response))), key))
    }

    pub(in crate::workflows) fn run(self) -> Result<Step, Fault> {
        Ok(Step::Finish(Outcome::new(End::Succeeded, Some(serde_json::to_string(&self.0)?))))
    }

    pub(super) async fn find(context: &Context, lease: &Lease, id: &str) -> Result<Option<Heard>, Fault> {
        let holder = queue::key_holder(lease.pool(), &key(id)).await?;
        let Some((task_id, report)) = holder.and_then(|holder| Some((holder.id, holder.report?))) else {
            return Ok(None);
        };
        let mut archive = None;
        if let Some(payload) = queue::payload(lease.pool(), task_id).await? {
            archive = Some(context.arrivals.payloads.copy(&payload).await?);
        }
        Ok(Some(Heard { response: serde_json::from_str(&report)?, archive }))
    }
}

fn key(correlation_id: &str) -> String {
    format!("answer to {correlation_id:.200}")
}
