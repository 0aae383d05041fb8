//! `eagle_wrf_generic_load` puts the records of a file, an archive or a data message into the record store.
//!
//! A thread [reads](read) the inputs and sends [commands], which the lane [applies](apply). Parsing and Postgres so
//! each have a core. Records that refer to nothing are applied at once. The others are [deferred] on disk until the
//! whole input has been read, and then follow in the order of their feeds.

mod apply;
mod check;
mod commands;
mod deferred;
mod dry_run;
pub mod failures;
mod read;
mod repeats;
mod report;
mod row_sums;
pub(super) mod unpack;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(super) use apply::apply_all;
pub use check::{ACQUIRE, DELETE, DRY_RUN, MAPPING_NAME, OBJECT_TYPE, WORKFLOW};
pub(super) use report::failures_route;

use super::Context;
use super::hooks::{AnyLoadHook, LoadHook};
use super::input::{Arrival, Input};
use super::job::JobKind;
use super::lane::LaneJob;
use crate::formats::eagleml::{Reason, Report};
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Lease, Step, Task};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub(super) input: Input,
    /// The reasons of the ACK, which the TSR repeats.
    #[serde(rename = "warnings", default, skip_serializing_if = "Vec::is_empty")]
    pub(super) notes: Vec<Reason>,
    #[serde(rename = "from_hub", skip_serializing_if = "Option::is_none")]
    pub(super) hook: Option<Box<AnyLoadHook>>,
    /// Each record is deleted, whatever action it has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) deletes: bool,
    /// The mapping for its tables. Without one, each file's name chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) mapping: Option<String>,
    /// The type of the rows of a table that does not say it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) object_type: Option<String>,
    /// A dry run only reports what it would do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_dry_run: bool,
}

impl Load {
    /// A load with a hook cannot go straight to the lane when it is accepted, because the hook must run first.
    pub fn has_hook(&self) -> bool {
        self.hook.is_some()
    }

    /// Asks for a turn in the lane, now that the input has arrived.
    pub(super) async fn line_up(&self, context: &Context, payload: &Payload) -> Result<Step, Fault> {
        if let Some(hook) = &self.hook {
            hook.before_lane(context, self.input.file_name(), payload).await?;
        }
        Ok(Step::LineUp)
    }
}

impl JobKind for Load {
    /// Most loads go straight to the lane. This runs only if the input was not there yet, or if there is a hook.
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        Ok(match self.input.arrival(context, lease).await? {
            Arrival::Here(payload) => self.line_up(context, &payload).await?,
            Arrival::LookAgainIn(delay) => Step::Sleep(delay),
        })
    }

    fn subject(&self) -> String {
        let before = if self.deletes { "deletes the records of " } else { "" };
        [before, &self.input.name, if self.is_dry_run { " (dry run)" } else { "" }].concat()
    }

    fn input(&self) -> Option<&Input> {
        Some(&self.input)
    }

    fn loaded_file(&self, _report: &Report) -> Option<String> {
        (!self.is_dry_run).then(|| self.input.file_name().into())
    }

    fn into_lane_job(self, _task: &Task) -> Result<LaneJob, Fault> {
        Ok(LaneJob::Load(self))
    }
}
