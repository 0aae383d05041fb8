//! The signature that a collected file must have.

use std::sync::Arc;

use super::Input;
use crate::formats::archive::Error;
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Task};
use crate::workflows::load::unpack;
use crate::workflows::{Context, Definitions};

impl Input {
    /// The name of the key that must have signed the file. The stream's present `signed_by` goes before the one that
    /// the task began with, so that a task can be retried after the partner has changed its key.
    pub(in crate::workflows) fn signer(&self, definitions: &Definitions, task: &Task) -> Option<String> {
        let at_first = self.signed_by.as_ref()?;
        let stream = definitions.streams.collecting().find(|stream| stream.name == task.stream);
        stream.map_or(Some(at_first), |stream| stream.signed_by.as_ref()).cloned()
    }

    /// Keeps a workflow from using a file that lacks its signature. A load finds that out as it reads the file.
    pub(super) async fn check_signature(
        &self,
        context: &Arc<Context>,
        task: &Task,
        file: &Payload,
    ) -> Result<(), Fault> {
        let definitions = context.definitions();
        let Some(signer) = self.signer(&definitions, task) else { return Ok(()) };
        let (file, limits) = (context.arrivals.payloads.open(file)?, context.arrivals.limits);
        let check = move || {
            unpack::for_each_file(file, "", &limits, &definitions.profiles, Some(&signer), |_, content| {
                content.map(drop).map_err(Error::Unusable)
            })
        };
        tokio::task::spawn_blocking(check).await?.map_err(|error| match error {
            Error::Io(error) => error.into(),
            problem => Fault::Permanent(format!("{} cannot be used: {problem}", self.name)),
        })
    }
}
