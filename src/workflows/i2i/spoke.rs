//! The spoke's part: the load of an archive that it was sent, or that it has asked for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::exchange::{Ended, Exchange};
use crate::formats::eagleml::{Code, ExtractDetails, Reason, Report, Severity};
use crate::queue::{self, End, Fault, Lease, Step, Task};
use crate::records::Positions;
use crate::workflows::i2i::links::LinkName;
use crate::workflows::load::Load;
use crate::workflows::staging::Input;
use crate::workflows::{Context, status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Pull {
    pub exchange: Exchange,
    /// From acceptance, to be repeated in the TSR.
    pub notes: Vec<Reason>,
}

/// What a load knows of an archive that comes from a hub.
#[derive(Debug, Serialize, Deserialize)]
pub struct FromHub {
    pub link: LinkName,
    pub positions: Positions,
    /// For the TSR of a pull.
    pub extract: Option<ExtractDetails>,
}

/// Once it has the archive, a pull goes into the lane as this load.
#[derive(Serialize, Deserialize)]
struct Progress {
    load: Load,
}

impl Pull {
    pub(in crate::workflows) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        if let Some(archive) = &lease.task.payload {
            return Self::load_of(&lease.task)?.line_up(context, archive).await;
        }
        let Some(Ended { task_id, end, report }) = Exchange::ended(lease).await? else {
            return self.exchange.start(lease).await;
        };
        let mut reasons = [report.reasons, self.notes].concat();
        let Some(mut details) = report.extract_details.filter(|_| end != End::Failed) else {
            return Ok(Step::Finish(status::outcome(End::Failed, &Report { reasons, ..Report::default() })?));
        };
        // Whatever else the hub says, the name of the file alone decides whether there is a load.
        reasons.iter_mut().filter(|reason| reason.is_error()).for_each(|reason| reason.severity = Severity::Warning);
        let positions = details.i2i_marks.take().and_then(|text| Positions::parse(&text)).unwrap_or_default();
        details.is_inline = false;

        let Some(archive) = queue::payload(lease.pool(), task_id).await? else {
            let mut transaction = lease.begin().await?;
            positions.store(&mut transaction, true).await?;
            let report = Report { reasons, extract_details: Some(details), ..Report::default() };
            return Ok(Step::FinishWith(transaction, status::outcome(End::NoData, &report)?));
        };
        let input = Input { name: details.extract_file_name.clone(), ..Input::default() };
        let from_hub = FromHub { link: self.exchange.link, positions, extract: Some(details) };
        let progress = Progress { load: Load { input, warnings: reasons, from_hub: Some(Box::new(from_hub)) } };
        let archive = context.arrivals.payloads.copy(&archive).await?.keep().await?;
        lease.attach(&archive, &progress).await?;
        progress.load.line_up(context, &archive).await
    }

    pub(in crate::workflows) fn load_of(task: &Task) -> Result<Load, Fault> {
        Ok(serde_json::from_str::<Progress>(task.progress.as_deref().unwrap_or_default())?.load)
    }
}

impl FromHub {
    /// To be called in the lane before the archive is read. Says why it must not be.
    pub(in crate::workflows) async fn begin(&self, db: &mut PgConnection) -> sqlx::Result<Option<Reason>> {
        if self.positions.are_overtaken(db).await? {
            let text = "Nothing was loaded: a later run has brought newer records, which this one would undo. Start a new run.";
            return Ok(Some(Reason::error(Code::Overtaken, text)));
        }
        self.positions.store(db, false).await.map(|()| None)
    }
}
