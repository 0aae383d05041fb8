//! `LocalFileFolder`: loads nothing, and puts the decoded file into a folder.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::staging::{Arrival, Input};
use super::{Context, status};
use crate::formats::eagleml::{Reason, Report};
use crate::queue::{End, Fault, Lease, Step};

#[derive(Debug, Serialize, Deserialize)]
pub struct Place {
    pub input: Input,
    /// Under `data/msgcenter`.
    pub folder: String,
    pub warnings: Vec<Reason>,
}

impl Place {
    pub(super) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let payload = match self.input.arrival(context, lease).await? {
            Arrival::Here(payload) => payload,
            Arrival::LookAgainIn(delay) => return Ok(Step::Sleep(delay)),
        };
        let sink = context.folder(&self.folder)?;
        Delivery { context, sink: &sink, payload: &payload, lease: Some(lease) }
            .under_free_name(self.input.file_name())
            .await?;
        Ok(Step::Finish(status::outcome(End::Succeeded, &Report { reasons: self.warnings, ..Report::default() })?))
    }
}
