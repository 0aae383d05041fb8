//! `LocalFileFolder`: loads nothing, and puts the decoded file into a folder.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::staging::{Arrival, Input};
use super::{Context, delivery, status};
use crate::arrivals::decoded_name;
use crate::eagleml::{Reason, Report};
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
        let name = self.input.name.rsplit('/').next().unwrap_or_default();
        let name = decoded_name(name).unwrap_or(name).to_owned();
        let (folder, content) = (context.folder(&self.folder)?, context.arrivals.payloads.open(&payload)?);
        delivery::under_name(lease, folder, name, content).await?;
        Ok(Step::Finish(status::outcome(End::Succeeded, &Report { reasons: self.warnings, ..Report::default() })?))
    }
}
