//! Applies the jobs that change the record store. The queue's lane calls this in order, inside its transaction.

mod footprint;

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{PgConnection, PgExecutor, PgPool};
use tokio::time::timeout;

pub(super) use footprint::footprints;

use super::load::{self, Load};
use super::undo::Undo;
use super::{Context, Definitions, Job};
use crate::queue::{self, Fault, Outcome, Task};
use crate::records::{Feeds, Run, Writer, rekey};

/// After a reload has rekeyed the records, a load waits this long for its node to take up the new definitions.
const RELOAD_WAIT: Duration = Duration::from_millis(700);

/// What a task does once it has its turn in the lane.
#[expect(clippy::large_enum_variant, reason = "nearly all of them are loads")]
pub(super) enum LaneJob {
    Load(Load),
    Undo(Undo),
}

impl LaneJob {
    fn of(task: &Task) -> Result<Self, Fault> {
        Job::of(task)?.into_lane_job(task)
    }
}

/// Returns one outcome for each task. Loads that follow each other are applied together.
pub(super) async fn apply(
    context: &Arc<Context>,
    db: &mut PgConnection,
    pool: &PgPool,
    tasks: &[Task],
) -> Result<Vec<Outcome>, Fault> {
    let outdated =
        || Fault::Outage("another node has other feed definitions or mappings; run `eaglegate reload`".into());
    let definitions = &context.definitions_of_store(&mut *db).await?.ok_or_else(outdated)?;
    let mut writer = context.writer(definitions);
    let (mut outcomes, mut loads) = (Vec::with_capacity(tasks.len()), Vec::new());
    for task in tasks {
        match LaneJob::of(task)? {
            LaneJob::Load(load) => loads.push((task, load)),
            LaneJob::Undo(undo) => {
                outcomes.extend(load::apply_all(context, definitions, db, pool, &mut writer, take(&mut loads)).await?);
                outcomes.push(undo.apply(&definitions.feeds, db, &mut writer, task).await?);
            }
        }
    }
    outcomes.extend(load::apply_all(context, definitions, db, pool, &mut writer, loads).await?);
    writer.finish(db).await?;
    Ok(outcomes)
}

/// Describes a task of the lane to the record store.
pub(super) fn run_of(task: &Task, file_name: &str) -> Run {
    Run {
        task_id: task.id,
        order: task.first_turn.or(task.turn).unwrap_or(task.id),
        is_retry: task.first_turn.is_some(),
        is_forced: false,
        correlation_id: task.identity.correlation_id.clone(),
        file_name: file_name.into(),
        sender: task.identity.owner.clone(),
    }
}

impl Context {
    /// Gives the stored records the keys that this node's feeds define. Call it before the node runs any load.
    pub async fn follow_feed_definitions(&self, pool: &PgPool) -> sqlx::Result<()> {
        let mut transaction = pool.begin().await?;
        self.rekey(&mut transaction, &self.definitions()).await?;
        transaction.commit().await
    }

    /// Gives the stored records the keys that `definitions` define, in the caller's transaction. It waits for the loads
    /// that are running on any node, and holds up all others.
    pub async fn rekey(&self, db: &mut PgConnection, definitions: &Definitions) -> sqlx::Result<()> {
        if definitions.feeds.have_rules(&Feeds::stored_rules(&mut *db).await?) {
            return Ok(());
        }
        queue::lock_lane(db).await?;
        let retryable = queue::retryable_turns(&mut *db).await?;
        rekey::follow_definitions(db, &definitions.feeds, self.writer(definitions), retryable).await
    }

    /// Returns this node's definitions, provided that the stored records are keyed by them.
    async fn definitions_of_store(&self, db: impl PgExecutor<'_>) -> sqlx::Result<Option<Arc<Definitions>>> {
        let (rules, mut current) = (Feeds::stored_rules(db).await?, self.current_definitions.clone());
        let matching = timeout(RELOAD_WAIT, current.wait_for(|definitions| definitions.feeds.have_rules(&rules))).await;
        Ok(matching.ok().and_then(Result::ok).map(|definitions| definitions.clone()))
    }

    fn writer(&self, definitions: &Definitions) -> Writer {
        Writer::new(self.arrivals.limits.record_size, definitions.time_zone)
    }
}
