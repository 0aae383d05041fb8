//! Delivers an ACK, and then the TSR of the parent task when that has ended.

use serde::{Deserialize, Serialize};

use super::{Context, delivery, status_response};
use crate::eagleml::{Acknowledgement, Code, Reply};
use crate::queue::{self, End, Fault, Lease, Outcome, Step};
use crate::transport::Transport;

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
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    #[serde(default)]
    acknowledged: bool,
}

impl Destination {
    fn open(&self, context: &Context) -> Result<Box<dyn Transport>, Fault> {
        match self {
            Self::Folder(folder) => context.folder(folder),
        }
    }
}

impl Notify {
    pub(super) async fn run(self, context: &Context, lease: &Lease) -> Result<Step, Fault> {
        let done = Step::Finish(Outcome::new(End::Succeeded, None));
        let stem = self.stem;
        if let Some((destination, acknowledgement)) = self.acknowledgement
            && !lease.progress::<Progress>()?.acknowledged
        {
            let transport = destination.open(context)?;
            let is_repeat = acknowledgement.reasons.iter().any(|reason| reason.has(Code::Duplicate));
            let document = Reply::Acknowledgement(acknowledgement).to_document();
            if is_repeat {
                let names = (1_u64..).map(move |number| format!("{stem}_DUP{number}_ACK.xml"));
                return delivery::once(lease, transport, names, std::io::Cursor::new(document)).await.map(|_| done);
            }
            delivery::replace(transport, format!("{stem}_ACK.xml"), document).await?;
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
        let document = Reply::Status(status_response(parent)).to_document();
        delivery::replace(destination.open(context)?, format!("{stem}_TSR.xml"), document).await?;
        Ok(Step::Finish(super::status::outcome(End::Succeeded, &Default::default())?))
    }
}
