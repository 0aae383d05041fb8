//! Delivers an ACK, and then the TSR of the parent task when that has ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::{Context, status_response};
use crate::delivery::profiles::{OnClash, Sink};
use crate::delivery::transport::MessageIds;
use crate::formats::eagleml::{Acknowledgement, Code, Reply};
use crate::formats::soap::{Form, Version};
use crate::platform::payloads::Payload;
use crate::queue::{self, End, Fault, Lease, Outcome, Step};

pub const STREAM: &str = "eaglegate_notify";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Notify {
    /// What the files are named after: the correlation id, if that can be a file name.
    pub stem: String,
    pub acknowledgement: Option<(Destination, Acknowledgement)>,
    pub status: Option<Destination>,
    pub only_on_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// Under `data/msgcenter`.
    Folder(String),
    /// An endpoint of the settings, and the key of its `cfg` that the message has set.
    Endpoint(String, Option<(String, String)>),
    /// An HTTP endpoint that is posted a SOAP message.
    Callback(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    #[serde(default)]
    acknowledged: bool,
}

impl Destination {
    pub async fn sink(&self, context: &Arc<Context>) -> Result<Sink, Fault> {
        let (name, setting) = match self.clone() {
            Self::Folder(folder) => return context.folder(&folder),
            Self::Endpoint(name, setting) => (name, setting),
            Self::Callback(name) => (name, Some(("method".into(), "POST".into()))),
        };
        context
            .configured(move |profiles| {
                profiles.endpoint(&name, setting.as_ref().map(|(key, value)| (&**key, &**value)))
            })
            .await
    }

    /// False if the name is taken, and `replace` is not set.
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
        let sink =
            Sink { on_clash: if replace { OnClash::Replace } else { OnClash::Fail }, ..self.sink(context).await? };
        let task = &lease.task;
        // After an operator's retry the TSR has the same name, and must not pass for a resend of the one before.
        // A failed attempt leaves this number as it is, and a retry raises it.
        let round = if let Reply::Status(_) = reply { task.attempt - task.failures } else { 0 };
        let occasion = format!("{} {} {name} {round}", task.id, task.accepted_at);
        let ids = MessageIds::new(&reply.task().correlation_id, &occasion);
        // What replaces itself may be sent again without harm, which saves a commit.
        Ok(Delivery { context, sink: &sink, payload: &payload, lease: (!replace).then_some(lease) }
            .with_ids(name, ids)
            .await?
            .is_some())
    }
}

impl Notify {
    pub(super) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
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
        let parent = queue::standing(lease.pool(), parent).await?;
        match parent.end() {
            None => return Ok(Step::AwaitParent),
            // After a retry, the new TSR must replace the failed one.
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
}
