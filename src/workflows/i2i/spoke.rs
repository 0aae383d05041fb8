//! The spoke's part: the load of an archive that it was sent, or that it has asked for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::exchange::{Exchange, ExchangeResult};
use super::{keep_copy, read_route};
use crate::formats::eagleml::{Code, ExtractDetails, Reason, Report, Severity};
use crate::platform::payloads::Payload;
use crate::queue::{self, End, Fault, Lease, Step, Task};
use crate::records::{RemoteMarks, Run};
use crate::workflows::hooks::LoadHook;
use crate::workflows::i2i::links::LinkName;
use crate::workflows::input::Input;
use crate::workflows::job::JobKind;
use crate::workflows::lane::LaneJob;
use crate::workflows::load::Load;
use crate::workflows::{Context, status};

/// Asks the hub for an extract, and loads the archive.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pull {
    pub exchange: Exchange,
    /// The reasons of the ACK, which the TSR repeats.
    pub notes: Vec<Reason>,
}

/// Once it has the archive, a pull goes into the lane as this load.
#[derive(Serialize, Deserialize)]
struct Progress {
    load: Load,
}

impl JobKind for Pull {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        if let Some(archive) = &lease.task.payload {
            return saved_load(&lease.task)?.line_up(context, archive).await;
        }
        let Some(ExchangeResult { task_id, end, report }) = Exchange::result(lease).await? else {
            return self.exchange.start(lease).await;
        };
        let mut reasons = [report.reasons, self.notes].concat();
        let Some(mut details) = report.extract_details.filter(|_| end != End::Failed) else {
            return Ok(Step::Finish(status::outcome(End::Failed, &Report { reasons, ..Report::default() })?));
        };
        // The name of the file alone decides whether there is a load, so the hub's errors become warnings.
        reasons.iter_mut().filter(|reason| reason.is_error()).for_each(|reason| reason.severity = Severity::Warning);
        let marks = details.i2i_marks.take().and_then(|text| RemoteMarks::parse(&text)).unwrap_or_default();
        details.is_inline = false;

        let Some(archive) = queue::payload(lease.pool(), task_id).await? else {
            let mut transaction = lease.begin().await?;
            marks.store(&mut transaction, true).await?;
            let report = Report { reasons, extract_details: Some(details), ..Report::default() };
            return Ok(Step::FinishWith(transaction, status::outcome(End::NoData, &report)?));
        };
        let input = Input { name: details.extract_file_name.clone(), ..Input::default() };
        let from_hub = FromHub { link: self.exchange.link, marks, extract: Some(details) };
        let progress =
            Progress { load: Load { input, notes: reasons, hook: Some(Box::new(from_hub)), ..Load::default() } };
        let archive = context.arrivals.payloads.copy(&archive).await?.keep().await?;
        lease.attach(&archive, &progress).await?;
        progress.load.line_up(context, &archive).await
    }

    fn subject(&self) -> String {
        String::new()
    }

    fn loaded_file(&self, report: &Report) -> Option<String> {
        Some(report.extract_details.as_ref()?.extract_file_name.clone())
    }

    fn into_lane_job(self, task: &Task) -> Result<LaneJob, Fault> {
        saved_load(task).map(LaneJob::Load)
    }
}

fn saved_load(pull: &Task) -> Result<Load, Fault> {
    Ok(serde_json::from_str::<Progress>(pull.progress.as_deref().unwrap_or_default())?.load)
}

/// The hook of a load whose archive comes from a hub. It keeps the spoke's copy of the hub's marks.
#[derive(Debug, Serialize, Deserialize)]
pub struct FromHub {
    pub(super) link: LinkName,
    /// The marks that the archive reaches.
    #[serde(rename = "positions")]
    pub(super) marks: RemoteMarks,
    /// The details of the hub's extract, which the TSR of a pull repeats.
    pub(super) extract: Option<ExtractDetails>,
}

impl LoadHook for FromHub {
    const FOOTPRINT: &str = "the hub marks";

    async fn before_lane(&self, context: &Context, file_name: &str, archive: &Payload) -> Result<(), Fault> {
        keep_copy(context, read_route(context, &self.link).await?.to_folder, file_name, archive).await
    }

    /// A pull that failed before it had an archive fetches a new one when it is retried. So it takes a new place too.
    fn adjust_run(&self, run: &mut Run, task: &Task) {
        if task.first_turn == Some(task.id) {
            run.order = task.turn.unwrap_or(task.id);
        }
    }

    async fn before_load(&self, db: &mut PgConnection) -> sqlx::Result<Option<Reason>> {
        if self.marks.are_overtaken(db).await? {
            let text = "Nothing was loaded: a later run has brought newer records, which this one would undo. Start a new run.";
            return Ok(Some(Reason::error(Code::Overtaken, text)));
        }
        self.marks.store(db, false).await.map(|()| None)
    }

    async fn after_load(self, db: &mut PgConnection, end: End, report: &mut Report) -> sqlx::Result<()> {
        report.extract_details = self.extract;
        if end == End::Failed { Ok(()) } else { self.marks.store(db, true).await }
    }
}
