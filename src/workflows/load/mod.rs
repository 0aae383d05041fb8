//! `eagle_wrf_generic_load`.
//!
//! A thread [reads](read) the inputs into [steps](step) while the lane [applies](Applier) them, so that parsing and
//! Postgres each have a core. Records that refer to nothing go straight through. The others are [held](held) on
//! disk until the whole input has been read, and then follow in feed order.

pub mod failures;
mod held;
mod read;
mod repeats;
mod report;
mod step;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Context, run_of};
pub(super) use report::failures_route;

use super::i2i::FromHub;
use super::staging::{Arrival, Input};
use crate::formats::eagleml::Reason;
use crate::formats::limits::Exceeded;
use crate::platform::payloads::Payload;
use crate::queue::{Fault, Lease, Outcome, Step, Task};
use crate::records::{self, Applier, Run, Writer, journal};

#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    pub input: Input,
    /// From acceptance, to be repeated in the TSR.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_hub: Option<Box<FromHub>>,
}

impl Load {
    /// For a load that was accepted before its archive was there, or that comes from a hub.
    pub(super) async fn await_input(&self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        Ok(match self.input.arrival(context, lease).await? {
            Arrival::Here(payload) => self.line_up(context, &payload).await?,
            Arrival::LookAgainIn(delay) => Step::Sleep(delay),
        })
    }

    pub(super) async fn line_up(&self, context: &Arc<Context>, payload: &Payload) -> Result<Step, Fault> {
        if let Some(from_hub) = &self.from_hub {
            let folder = context.route(&from_hub.link).await?.to_folder;
            context.keep_copy(folder, self.input.file_name(), payload).await?;
        }
        Ok(Step::LineUp)
    }

    /// A pull that failed before it had an archive has fetched a new one, and so has no earlier place to go back to.
    fn run_as(&self, task: &Task) -> Run {
        let run = run_of(task, self.input.file_name());
        let is_fetched_anew = self.from_hub.is_some() && task.first_turn == Some(task.id);
        if is_fetched_anew { Run { order: task.turn.unwrap_or(task.id), ..run } } else { run }
    }
}

/// Has the effect of applying the loads one after the other, though small ones share their statements.
pub(super) async fn apply_all(
    context: &Arc<Context>,
    db: &mut PgConnection,
    pool: &PgPool,
    writer: &mut Writer,
    loads: Vec<(&Task, Load)>,
) -> Result<Vec<Outcome>, Fault> {
    if loads.is_empty() {
        return Ok(Vec::new());
    }
    let mut sources = Vec::with_capacity(loads.len());
    for (task, load) in &loads {
        let payload = task.payload.clone().ok_or_else(|| Fault::Permanent("its input is no longer kept".into()))?;
        let run = Arc::new(load.run_as(task));
        if run.is_retry && journal::undone_tasks(&mut *db).await?.contains(&task.id) {
            return Err(Fault::Permanent(
                "it has been undone, so its failed records are not wanted; send it anew if they are".into(),
            ));
        }
        let applied = failures::reopen(db, task).await?;
        let refusal = match &load.from_hub {
            Some(from_hub) => from_hub.begin(db).await?,
            None => None,
        };
        sources.push(read::Source { run, name: load.input.name.clone(), payload, applied, refusal });
    }

    let (sender, mut chunks) = mpsc::channel(2);
    let reading = tokio::task::spawn_blocking({
        let context = context.clone();
        move || read::read_all(&context, sources, step::Sender::new(sender))
    });
    let mut applier = Applier::new(&context.feeds, writer, pool);
    loop {
        match timeout(context.heartbeat, chunks.recv()).await {
            Ok(Some(steps)) => {
                let applied = steps.iter().filter(|step| matches!(step, step::Step::Records(records::Step::Apply(_))));
                // A load that lasts is alone in its batch.
                loads[0].0.meter.count_records(applied.count());
                apply_chunk(db, &mut applier, steps).await?;
                let limit = context.arrivals.limits.failed_records;
                if applier.most_failures() > limit {
                    return Err(Fault::Permanent(format!(
                        "nothing was loaded, since {}",
                        Exceeded::FailedRecords(limit)
                    )));
                }
            }
            Ok(None) => break,
            Err(_) => _ = sqlx::query("SELECT").execute(&mut *db).await?,
        }
    }

    let mut outcomes = Vec::with_capacity(loads.len());
    for ((task, load), reading) in loads.into_iter().zip(reading.await??) {
        outcomes.push(report::conclude(db, task, load, reading, applier.take_tally(task.id)).await?);
    }
    Ok(outcomes)
}

async fn apply_chunk(db: &mut PgConnection, applier: &mut Applier<'_>, steps: Vec<step::Step>) -> sqlx::Result<()> {
    for step in steps {
        let (statement, damaged) = match step {
            step::Step::Records(step) => {
                applier.push(db, step).await?;
                continue;
            }
            step::Step::BeginFile => ("SAVEPOINT file", None),
            step::Step::KeepFile => ("RELEASE file", None),
            step::Step::UndoFile { task_id, file } => ("ROLLBACK TO file; RELEASE file", Some((task_id, file))),
        };
        let failed = applier.flush(db).await?;
        failures::store(db, &failed).await?;
        sqlx::raw_sql(statement).execute(&mut *db).await?;
        damaged.into_iter().for_each(|(task_id, file)| applier.forget_file(task_id, file));
    }
    let failed = applier.flush(db).await?;
    failures::store(db, &failed).await
}
