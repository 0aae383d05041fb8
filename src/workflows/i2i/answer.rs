//! Carries a TSR back through a folder or a queue. [`Answer`] sends it, and [`Answered`] receives it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::peer::{Peer, PeerResponse, status_of};
use super::read_route;
use crate::formats::eagleml::{Acknowledgement, Code, Reason, Reply, Status, StatusResponse};
use crate::queue::{self, End, Fault, Lease, NewTask, Outcome, Step};
use crate::workflows::i2i::links::{Link, LinkName};
use crate::workflows::job::JobKind;
use crate::workflows::notify::ReplyRoute;
use crate::workflows::{Context, Job, status_response};

/// Sends the TSR of the task with this correlation id, or the refusal of its RTR.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    link: LinkName,
    acknowledgement: Acknowledgement,
}

/// Stores a TSR that has arrived, under a task key by which the exchange finds it. So only the first TSR counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answered(StatusResponse);

impl Answer {
    /// Has a request answered over `link`, by a task on `stream`.
    pub(super) fn reply_route(link: LinkName, stream: String) -> ReplyRoute {
        Box::new(move |identity, acknowledgement| {
            let answer = Self { link: link.clone(), acknowledgement: acknowledgement.clone() };
            NewTask { follows_parent: true, ..Job::Answer(Box::new(answer)).task_for(identity, &stream) }
        })
    }
}

impl JobKind for Answer {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (task, done) = (&lease.task, Step::Finish(Outcome::new(End::Succeeded, None)));
        let (id, stream, link) = (&task.identity.correlation_id, task.stream.clone(), self.link);
        let (mut reply, mut archive) = (Reply::Acknowledgement(self.acknowledgement), None);
        // The RTR was accepted, now or earlier. If it was sent again, the TSR was lost or the task has not ended yet.
        if status_of(reply.clone()).is_none() {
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
        let route = read_route(context, &link).await?;
        let sink =
            context.with_profiles(move |profiles| Link::read(&profiles.home, &link)?.for_replies(profiles, &stream));
        let peer = Peer { context, sink: sink.await? };
        let (kind, has_archive) = (if let Reply::Status(_) = reply { "TSR" } else { "ACK" }, archive.is_some());
        match peer.send_as_file(id, kind, reply.to_document(), archive).await {
            // The archive may be too large for a queue, and the other side should not wait for it.
            Err(Fault::Permanent(problem)) if has_archive => {
                let reason = Reason::error(Code::OtherSide, format!("The archive could not be sent: {problem}."));
                let failed = Reply::Status(StatusResponse::failed(reply.task().clone(), vec![reason]));
                peer.send_as_file(id, kind, failed.to_document(), None).await.and(Err(Fault::Permanent(problem)))
            }
            // The other side asks again for as long as it waits.
            Err(Fault::Transient(problem)) if task.now > task.accepted_at + route.deadline => {
                Err(Fault::Permanent(problem))
            }
            sent => sent.map(|()| done),
        }
    }

    fn subject(&self) -> String {
        String::new()
    }

    fn ack_reasons(&self) -> Option<&[Reason]> {
        Some(&self.acknowledgement.reasons)
    }
}

/// The job that stores a reply of the other side, and its task key. A reply that ends no task needs no job.
pub fn job_for_reply(reply: Reply) -> Option<(Job, String)> {
    let response = status_of(reply).filter(|response| response.status != Status::InProgress)?;
    let key = key(&response.task.correlation_id);
    Some((Job::Answered(Box::new(Answered(response))), key))
}

impl JobKind for Answered {
    async fn run(self, _context: &Arc<Context>, _lease: &Lease) -> Result<Step, Fault> {
        Ok(Step::Finish(Outcome::new(End::Succeeded, Some(serde_json::to_string(&self.0)?))))
    }

    fn subject(&self) -> String {
        String::new()
    }
}

impl Answered {
    /// Returns the TSR for the task `id` of the other side, if it has arrived.
    pub(super) async fn find(context: &Context, lease: &Lease, id: &str) -> Result<Option<PeerResponse>, Fault> {
        let holder = queue::key_holder(lease.pool(), &key(id)).await?;
        let Some((task_id, report)) = holder.and_then(|holder| Some((holder.id, holder.report?))) else {
            return Ok(None);
        };
        let mut archive = None;
        if let Some(payload) = queue::payload(lease.pool(), task_id).await? {
            archive = Some(context.arrivals.payloads.copy(&payload).await?);
        }
        Ok(Some(PeerResponse { response: serde_json::from_str(&report)?, archive }))
    }
}

fn key(correlation_id: &str) -> String {
    format!("answer to {correlation_id:.200}")
}
