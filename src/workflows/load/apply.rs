//! Applies loads in the lane's transaction, while a thread reads their inputs.

use std::sync::Arc;

use sqlx::{PgConnection, PgPool};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::commands::{Command, CommandSender};
use super::failures::Applied;
use super::read::{self, LoadInput};
use super::{Load, failures, report};
use crate::formats::limits::Exceeded;
use crate::queue::{self, Fault, Outcome, Task};
use crate::records::{self, Applier, Writer, journal};
use crate::workflows::hooks::LoadHook;
use crate::workflows::lane::run_of;
use crate::workflows::{Context, Definitions};

/// Has the same effect as applying the loads one after the other, but small loads share their statements.
pub async fn apply_all(
    context: &Arc<Context>,
    definitions: &Arc<Definitions>,
    db: &mut PgConnection,
    pool: &PgPool,
    writer: &mut Writer,
    mut loads: Vec<(&Task, Load)>,
) -> Result<Vec<Outcome>, Fault> {
    let mut outcomes = Vec::with_capacity(loads.len());
    while let Some(index) = loads.iter().position(|(_, load)| load.is_dry_run) {
        let (before, dry_run) = (loads.drain(..index).collect(), loads.drain(..1).collect());
        outcomes.extend(apply_together(context, definitions, db, pool, writer, before).await?);
        sqlx::raw_sql("SAVEPOINT dry_run").execute(&mut *db).await?;
        outcomes.extend(apply_together(context, definitions, db, pool, writer, dry_run).await?);
        sqlx::raw_sql("ROLLBACK TO dry_run; RELEASE dry_run").execute(&mut *db).await?;
    }
    outcomes.extend(apply_together(context, definitions, db, pool, writer, loads).await?);
    Ok(outcomes)
}

async fn apply_together(
    context: &Arc<Context>,
    definitions: &Arc<Definitions>,
    db: &mut PgConnection,
    pool: &PgPool,
    writer: &mut Writer,
    loads: Vec<(&Task, Load)>,
) -> Result<Vec<Outcome>, Fault> {
    if loads.is_empty() {
        return Ok(Vec::new());
    }
    let mut inputs = Vec::with_capacity(loads.len());
    for (task, load) in &loads {
        inputs.push(prepare(db, definitions, task, load).await?);
    }

    let (sender, mut chunks) = mpsc::channel(2);
    let reading = tokio::task::spawn_blocking({
        let (context, definitions) = (context.clone(), definitions.clone());
        move || read::read_all(&context.arrivals, &definitions, inputs, CommandSender::new(sender))
    });
    let mut applier = Applier::new(&definitions.feeds, writer, pool);
    loop {
        match timeout(context.heartbeat, chunks.recv()).await {
            Ok(Some(commands)) => {
                let applied =
                    commands.iter().filter(|command| matches!(command, Command::Records(records::LoadStep::Apply(_))));
                // Progress is shown only for a long load, and such a load is alone in its batch.
                loads[0].0.meter.count_records(applied.count());
                apply_chunk(db, &mut applier, commands).await?;
                let limit = context.arrivals.limits.failed_records;
                if applier.most_failures() > limit {
                    return Err(Fault::Permanent(format!(
                        "nothing was loaded, since {}",
                        Exceeded::FailedRecords(limit)
                    )));
                }
            }
            Ok(None) => break,
            // A statement now and then shows that the transaction is alive while the reading is slow.
            Err(_) => _ = sqlx::query("SELECT").execute(&mut *db).await?,
        }
    }

    let mut outcomes = Vec::with_capacity(loads.len());
    for ((task, load), summary) in loads.into_iter().zip(reading.await??) {
        outcomes.push(report::outcome(db, task, load, summary, applier.take_counts(task.id)).await?);
    }
    Ok(outcomes)
}

async fn prepare(
    db: &mut PgConnection,
    definitions: &Definitions,
    task: &Task,
    load: &Load,
) -> Result<LoadInput, Fault> {
    let payload = task.payload.clone().ok_or_else(|| Fault::Permanent("its input is no longer kept".into()))?;
    let mut run = run_of(task, load.input.file_name());
    // A dry run has stored nothing, so its retry starts afresh.
    run.is_retry &= !load.is_dry_run;
    run.is_forced = task.first_turn.is_some() && queue::is_forced(&mut *db, task.id).await?;
    if run.is_retry && journal::undone_tasks(&mut *db).await?.contains(&task.id) {
        return Err(Fault::Permanent(
            "it has been undone, so its failed records are not wanted; send it anew if they are".into(),
        ));
    }
    let (applied, mut refusal) =
        (if load.is_dry_run { Applied::default() } else { failures::begin_run(db, task).await? }, None);
    if let Some(hook) = &load.hook {
        hook.adjust_run(&mut run, task);
        refusal = hook.before_load(db).await?;
    }
    Ok(LoadInput {
        run: Arc::new(run),
        name: load.input.name.clone(),
        payload,
        signed_by: load.input.signer(definitions, task),
        deletes: load.deletes,
        mapping: load.mapping.clone(),
        object_type: load.object_type.clone(),
        is_dry_run: load.is_dry_run,
        applied,
        refusal,
    })
}

async fn apply_chunk(db: &mut PgConnection, applier: &mut Applier<'_>, commands: Vec<Command>) -> sqlx::Result<()> {
    for command in commands {
        let (statement, damaged) = match command {
            Command::Records(step) => {
                applier.push(db, step).await?;
                continue;
            }
            Command::BeginFile => ("SAVEPOINT file", None),
            Command::KeepFile => ("RELEASE file", None),
            Command::UndoFile { task_id, file } => ("ROLLBACK TO file; RELEASE file", Some((task_id, file))),
        };
        let failed = applier.flush(db).await?;
        failures::store(db, &failed).await?;
        sqlx::raw_sql(statement).execute(&mut *db).await?;
        damaged.into_iter().for_each(|(task_id, file)| applier.forget_file(task_id, file));
    }
    let failed = applier.flush(db).await?;
    failures::store(db, &failed).await
}
