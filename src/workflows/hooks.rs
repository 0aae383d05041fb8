//! The points at which one workflow extends the others.
//!
//! i2i builds on loads and extracts, and is the only user of these hooks. Other modules reach it through this file
//! alone, and know only what the traits say. A hook is stored inside the JSON of its job.

use sqlx::PgConnection;

use super::Context;
use crate::delivery::profiles::{Profiles, Sink};
use crate::formats::eagleml::{Reason, Report};
use crate::platform::payloads::Payload;
use crate::queue::{End, Fault, Task};
use crate::records::{Run, Selection};

pub(super) use super::i2i::{FromHub as AnyLoadHook, SpokeRun as AnyExtractHook};
pub(crate) use super::i2i::{default_parameters, job_for_reply};
pub(super) use super::i2i::{links::LinkName as AnyInputServer, replacement_check};

/// Adds work of its own to a load. The methods are called in this order.
pub(super) trait LoadHook {
    /// What the hook writes, as a name in the lane's footprints. Loads with this hook then keep their order.
    const FOOTPRINT: &str;

    /// Is called when the input has arrived, before the load takes its turn in the lane.
    async fn before_lane(&self, context: &Context, file_name: &str, input: &Payload) -> Result<(), Fault>;

    /// May change the load's place among the other loads.
    fn adjust_run(&self, run: &mut Run, task: &Task);

    /// Is called in the lane's transaction. If it returns a reason, the input is not read and the load fails.
    async fn before_load(&self, db: &mut PgConnection) -> sqlx::Result<Option<Reason>>;

    /// Is called in the same transaction, and may add to the report.
    async fn after_load(self, db: &mut PgConnection, end: End, report: &mut Report) -> sqlx::Result<()>;
}

/// Changes what an extract selects.
pub(super) trait ExtractHook {
    /// Is called in the transaction that opens the delta marks of `delta_uid`, before it does so.
    async fn before_marks(&self, db: &mut PgConnection, delta_uid: &str) -> sqlx::Result<()>;

    /// Is called once each selection has its mark.
    fn adjust_selections(&self, selections: &mut [Selection]);
}

/// Names the FTP server on which an input waits, in place of the endpoint named `ftp`.
pub(super) trait InputServer {
    /// Reads files, and so blocks.
    fn folder(&self, profiles: &Profiles) -> anyhow::Result<Sink>;
}
