//! Undoes a load, or an earlier undo. It runs in the lane, like a load.

mod start;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

pub use start::start;

use super::job::JobKind;
use super::lane::{LaneJob, run_of};
use super::load::{failures, failures_route};
use super::{Context, status};
use crate::formats::eagleml::{Changes, Code, Reason, Report};
use crate::queue::{self, End, Fault, Lease, Outcome, Step, Task};
use crate::records::versions::{self, undo};
use crate::records::{Feeds, Writer, stored_feeds};

pub(super) const STREAM: &str = "eaglegate_undo";
/// The TSR names at most this many of the records that the undo has left as they are.
const MOST_LISTED: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Undo {
    /// The task to undo.
    pub(super) task_id: i64,
    correlation_id: String,
    /// A dry run only reports what it would do.
    is_dry_run: bool,
}

impl JobKind for Undo {
    async fn run(self, _context: &Arc<Context>, _lease: &Lease) -> Result<Step, Fault> {
        Ok(Step::LineUp)
    }

    fn subject(&self) -> String {
        self.correlation_id.clone() + if self.is_dry_run { " (dry run)" } else { "" }
    }

    fn into_lane_job(self, _task: &Task) -> Result<LaneJob, Fault> {
        Ok(LaneJob::Undo(self))
    }
}

impl Undo {
    pub(super) async fn apply(
        &self,
        feeds: &Feeds,
        db: &mut PgConnection,
        writer: &mut Writer,
        task: &Task,
    ) -> Result<Outcome, Fault> {
        let (id, run) = (&self.correlation_id, run_of(task, ""));
        let too_old =
            || Fault::Permanent(format!("the versions that {id} replaced are not kept (setting retention.versions)"));
        let stored = stored_feeds(&mut *db).await?;
        let earliest =
            versions::earliest_moment(&mut *db, &stored.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        if queue::first_run_in_lane(&mut *db, self.task_id).await?.is_none_or(|first_run| first_run < earliest) {
            return Err(too_old());
        }

        sqlx::raw_sql("SAVEPOINT undo").execute(&mut *db).await?;
        let mut undo = undo::Undo::begin(db, &run, feeds, self.task_id).await?.ok_or_else(too_old)?;
        let mut listed = Vec::new();
        while let Some(left) = undo.next(db, writer).await? {
            failures::store(db, &left).await?;
            listed.extend(left.into_iter().take(MOST_LISTED - listed.len()).map(|left| {
                let ((feed, key), cause) = (left.identifier, left.reason.description);
                Reason::warning(Code::LeftByUndo, format!("{feed} {key:.200} was left as it is. {cause}"))
            }));
        }
        sqlx::raw_sql(if self.is_dry_run { "ROLLBACK TO undo" } else { "RELEASE undo" }).execute(db).await?;

        let changes = undo.changes;
        let mut reasons = vec![Reason::info(Code::Undone, self.summary(changes))];
        if changes.superseded > MOST_LISTED as u64 {
            let all = if self.is_dry_run { String::new() } else { format!(" GET {} gives all.", failures_route(task)) };
            reasons.push(Reason::info(
                Code::ListCut,
                format!("Only {MOST_LISTED} of the records that were left are listed.{all}"),
            ));
        }
        reasons.extend(listed);
        let end = if changes == Changes::default() { End::NoData } else { End::Succeeded };
        status::outcome(end, &Report { reasons, changes: Some(changes), ..Report::default() })
    }

    fn summary(&self, changes: Changes) -> String {
        let (id, done, left) = (&self.correlation_id, Changes { superseded: 0, ..changes }, changes.superseded);
        let left = if left > 0 {
            format!(" {left} records stay as they are, for the sake of later loads.")
        } else {
            String::new()
        };
        match self.is_dry_run {
            true => format!("This was a dry run, and changed nothing. Undoing {id} would give: {done}.{left}"),
            false => format!("Undid {id}: {done}.{left}"),
        }
    }
}
