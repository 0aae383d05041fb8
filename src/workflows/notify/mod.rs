//! Delivers an ACK, and then the TSR of the parent task when that has ended.

mod check;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use check::{Notifications, ReplyRoute};

use super::delivery::Delivery;
use super::job::JobKind;
use super::{Context, Definitions, Job, status_response};
use crate::delivery::profiles::{OnClash, Sink};
use crate::delivery::transport::MessageIds;
use crate::formats::eagleml::{Acknowledgement, Code, Reason, Reply};
use crate::formats::soap::{Form, Version};
use crate::platform::payloads::Payload;
use crate::queue::{self, End, Fault, Identity, Lease, NewTask, Outcome, Step};

pub const STREAM: &str = "eaglegate_notify";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Notify {
    /// The start of the files' names. It is the correlation id, if that can be part of a file name.
    pub stem: String,
    pub acknowledgement: Option<(Destination, Acknowledgement)>,
    pub status: Option<Destination>,
    pub only_on_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// A folder under `data/msgcenter`.
    Folder(String),
    /// The name of an endpoint in the settings, with the key and the value that the message has set in its `cfg`.
    Endpoint(String, Option<(String, String)>),
    /// The name of an HTTP endpoint, to which a SOAP message is posted.
    Callback(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    #[serde(default)]
    acknowledged: bool,
}

impl Destination {
    fn name(&self) -> &str {
        let (Self::Folder(name) | Self::Endpoint(name, _) | Self::Callback(name)) = self;
        name
    }

    async fn sink(&self, context: &Context, definitions: &Arc<Definitions>) -> Result<Sink, Fault> {
        let (name, setting) = match self.clone() {
            Self::Folder(folder) => return context.folder_sink(&folder),
            Self::Endpoint(name, setting) => (name, setting),
            Self::Callback(name) => (name, Some(("method".into(), "POST".into()))),
        };
        definitions
            .with_profiles(move |profiles| {
                profiles.endpoint(&name, setting.as_ref().map(|(key, value)| (&**key, &**value)))
            })
            .await
    }

    /// Returns false if the name is taken and `replace` is not set.
    async fn send(
        &self,
        context: &Arc<Context>,
        reply: &Reply,
        name: &str,
        replace: bool,
        lease: &Lease,
    ) -> Result<bool, Fault> {
        let version = matches!(self, Self::Callback(_)).then_some(Version::Soap11);
        let payload = Payload::Inline(Form { version, mtom: false }.reply(reply).1.into());
        let on_clash = if replace { OnClash::Replace } else { OnClash::Fail };
        let sink = Sink { on_clash, ..self.sink(context, &context.definitions()).await? };
        let task = &lease.task;
        // After an operator's retry the TSR has the same name, and must not pass for a resend of the one before.
        // A failed attempt leaves this number as it is, and a retry raises it.
        let round = if let Reply::Status(_) = reply { task.attempt - task.failures } else { 0 };
        let occasion = format!("{} {} {name} {round}", task.id, task.accepted_at);
        let ids = MessageIds::new(&reply.task().correlation_id, &occasion);
        // A file that replaces itself can be sent twice without harm. So it needs no lease, which saves a commit.
        let delivery = Delivery { context, sink: &sink, payload: &payload, lease: (!replace).then_some(lease) };
        Ok(delivery.send_with_ids(name, ids).await?.is_some())
    }
}

impl Notify {
    /// Names the folders and endpoints that the job sends to.
    pub fn places(&self) -> String {
        let destinations = self.acknowledgement.iter().map(|(destination, _)| destination).chain(&self.status);
        let mut names: Vec<&str> = destinations.map(Destination::name).collect();
        names.dedup();
        names.join(", ")
    }

    /// Makes the task that runs this job, as a child of the task with this identity.
    pub fn into_task(self, identity: &Identity) -> NewTask {
        NewTask { follows_parent: true, ..Job::Notify(self).task_for(identity, STREAM) }
    }
}

impl JobKind for Notify {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (done, stem) = (Step::Finish(Outcome::new(End::Succeeded, None)), self.stem);
        if let Some((destination, acknowledgement)) = self.acknowledgement
            && !lease.progress::<Progress>()?.acknowledged
        {
            let is_repeat = acknowledgement.reasons.iter().any(|reason| reason.has(Code::Duplicate));
            let reply = Reply::Acknowledgement(acknowledgement);
            for number in 1_u64.. {
                let name = if is_repeat { format!("{stem}_DUP{number}_ACK.xml") } else { format!("{stem}_ACK.xml") };
                if destination.send(context, &reply, &name, !is_repeat, lease).await? {
                    break;
                }
            }
            if self.status.is_some() {
                lease.save(&Progress { acknowledged: true }).await?;
            }
        }

        let (Some(destination), Some(parent)) = (self.status, lease.task.parent_id) else { return Ok(done) };
        let parent = queue::status(lease.pool(), parent).await?;
        match parent.end() {
            None => return Ok(Step::AwaitParent),
            // A success is still sent after a retry, because its TSR must replace the one that reported the failure.
            Some(End::Succeeded | End::NoData) if self.only_on_failure && lease.task.earlier_report.is_none() => {
                return Ok(done);
            }
            Some(_) => {}
        }
        destination
            .send(context, &Reply::Status(status_response(parent)), &format!("{stem}_TSR.xml"), true, lease)
            .await?;
        Ok(Step::Finish(super::status::outcome(End::Succeeded, &Default::default())?))
    }

    fn subject(&self) -> String {
        let sent = match (&self.acknowledgement, &self.status) {
            (Some(_), Some(_)) => "ACK and TSR",
            (Some(_), None) => "ACK",
            (None, Some(_)) => "TSR",
            (None, None) => "",
        };
        sent.into()
    }

    fn ack_reasons(&self) -> Option<&[Reason]> {
        self.acknowledgement.as_ref().map(|(_, acknowledgement)| acknowledgement.reasons.as_slice())
    }
}
