//! A load with `LocalFileFolder`, which loads nothing and puts the decoded file into that folder.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::input::{Arrival, Input};
use super::job::JobKind;
use super::request::Request;
use super::{Context, Job, status};
use crate::formats::eagleml::{Code, Reason, Report};
use crate::platform::users::Role;
use crate::queue::{End, Fault, Lease, Step};

#[derive(Debug, Serialize, Deserialize)]
pub struct Place {
    input: Input,
    /// The folder under `data/msgcenter`.
    folder: String,
    /// The reasons of the ACK, which the TSR repeats.
    #[serde(rename = "warnings")]
    notes: Vec<Reason>,
}

/// The checks of a load have taken the parameters already.
pub(super) fn check(request: &mut Request<'_>, input: Input, folder: String) -> Job {
    let name = input.file_name();
    let is_named_like_a_reply = ["_ACK.XML", "_TSR.XML"].iter().any(|end| name.to_uppercase().ends_with(end));
    // The folder may be the CustomReplyLocation of another user's task.
    if is_named_like_a_reply && request.sender.role != Role::Admin {
        let text = format!("{name} is named like a reply, so LocalFileFolder takes the role admin for it.");
        request.parameters.refuse(Code::NotAllowed, text);
    }
    Job::Place(Place { input, folder, notes: request.notes() })
}

impl JobKind for Place {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let payload = match self.input.arrival(context, lease).await? {
            Arrival::Here(payload) => payload,
            Arrival::LookAgainIn(delay) => return Ok(Step::Sleep(delay)),
        };
        let sink = context.folder_sink(&self.folder)?;
        let delivery = Delivery { context, sink: &sink, payload: &payload, lease: Some(lease) };
        delivery.send_as_new_file(self.input.file_name()).await?;
        Ok(Step::Finish(status::outcome(End::Succeeded, &Report { reasons: self.notes, ..Report::default() })?))
    }

    fn subject(&self) -> String {
        self.input.name.clone()
    }

    fn input(&self) -> Option<&Input> {
        Some(&self.input)
    }
}
