//! Chooses the tasks that may run now. A task may run if it conflicts with no earlier unfinished task, and with no
//! admitted task.
//!
//! Usually no task blocks another, and no [`Footprint`] is needed. A task that cannot run is *held back*, which means
//! that it is parked with its footprint. Held tasks with the same footprint wait behind the first of them. So a round
//! looks at one task for each footprint, however long the backlog is.

use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgConnection, PgPool, Row};

use super::Footprint;
use crate::queue::{Fault, Task, Worker};

/// A batch takes no further task once its payloads exceed this size, so that it finishes soon.
const MAX_BATCH_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Choice {
    /// Small tasks, to be applied together.
    pub batch: Vec<Task>,
    /// The first task is shown as running, which means that its node has died or has lost the database.
    pub was_interrupted: bool,
    pub has_admitted: bool,
    pub has_more: bool,
    /// Some task may be waiting only because the footprint of a large task is unknown.
    pub needs_scan: bool,
}

/// The held and admitted tasks that have the same footprint.
#[derive(FromRow)]
struct FootprintGroup {
    footprint: String,
    has_admitted: bool,
    /// This and `is_ready` describe the first task that is held back.
    turn: Option<i64>,
    is_ready: Option<bool>,
}

struct Candidate {
    task: Task,
    footprint: Option<Footprint>,
    is_held: bool,
    /// The task is neither paused nor in backoff.
    is_ready: bool,
    was_interrupted: bool,
}

/// Each barrier is a footprint and a turn. It blocks the later tasks that conflict with the footprint.
#[derive(Default)]
struct Barriers(Vec<(Footprint, i64)>);

impl Barriers {
    fn block(&self, footprint: &Footprint, turn: i64) -> bool {
        self.0.iter().any(|(barrier, from)| *from < turn && barrier.conflicts_with(footprint))
    }

    fn add(&mut self, footprint: &Footprint, from: i64) {
        if !self.0.iter().any(|(barrier, earlier)| barrier == footprint && *earlier <= from) {
            self.0.push((footprint.clone(), from));
        }
    }
}

/// `db` must hold the lane's lock. The tasks that this holds back or admits are committed together with the batch.
pub(super) async fn choose(
    db: &mut PgConnection,
    pool: &PgPool,
    worker: &impl Worker,
    min_turn: i64,
    limit: usize,
) -> Result<Choice, Fault> {
    let (mut choice, mut barriers) = (Choice::default(), Barriers::default());
    // Usually no task is held back or admitted, and this first query is the only one.
    let mut candidates = read_candidates(db, min_turn, limit, None).await?;
    if candidates.is_empty() {
        let unblocked = find_barriers(db, &mut barriers, &mut choice).await?;
        candidates = read_candidates(db, min_turn, limit, Some(&unblocked)).await?;
    }
    choice.has_more = candidates.len() == limit;

    let blocks_others = |candidate: &Candidate| !candidate.is_ready || is_large(&candidate.task);
    if !barriers.0.is_empty() || candidates.iter().any(blocks_others) {
        let (unknown, tasks): (Vec<_>, Vec<_>) = candidates
            .iter_mut()
            .filter(|each| each.footprint.is_none() && !has_large_input(&each.task))
            .map(|each| (&mut each.footprint, &each.task))
            .unzip();
        unknown.into_iter().zip(worker.footprints(pool, &tasks).await?).for_each(|(slot, found)| *slot = Some(found));
    }

    let (mut changes, mut bytes) = (Vec::new(), 0);
    for Candidate { task, footprint, is_held, is_ready, was_interrupted } in candidates {
        let (footprint, turn) = (footprint.unwrap_or(Footprint::Unknown), task.turn.unwrap_or_default());
        // A task that has failed before runs alone, so that its next fault costs no other task an attempt.
        let runs_alone = |task: &Task| task.failures > 0;
        if !is_ready || barriers.block(&footprint, turn) {
            barriers.add(&footprint, turn);
            changes.extend((!is_held).then(|| (task.id, footprint.to_string(), false)));
        } else if is_large(&task) && !was_interrupted {
            barriers.add(&footprint, i64::MIN);
            changes.push((task.id, footprint.to_string(), true));
            choice.has_admitted = true;
        } else if choice.batch.first().is_some_and(|first| {
            choice.was_interrupted
                || was_interrupted
                || runs_alone(first)
                || runs_alone(&task)
                || bytes > MAX_BATCH_BYTES
        }) {
            choice.has_more = true;
            break;
        } else {
            bytes += task.payload.as_ref().and_then(|payload| payload.inline()).map_or(0, <[u8]>::len);
            choice.was_interrupted = was_interrupted;
            choice.batch.push(task);
        }
    }
    if !changes.is_empty() {
        choice.has_more = true;
        sqlx::query(include_str!("sql/hold_or_admit.sql"))
            .bind(changes.iter().map(|(id, ..)| *id).collect::<Vec<_>>())
            .bind(changes.iter().map(|(_, footprint, _)| footprint.as_str()).collect::<Vec<_>>())
            .bind(changes.iter().map(|(.., is_admitted)| *is_admitted).collect::<Vec<_>>())
            .execute(db)
            .await?;
    }
    Ok(choice)
}

fn has_large_input(task: &Task) -> bool {
    task.payload.as_ref().is_some_and(|payload| payload.inline().is_none())
}

fn is_large(task: &Task) -> bool {
    task.is_large || has_large_input(task)
}

/// Adds the barriers of the admitted and the held tasks. Returns the footprints whose held tasks may now run.
async fn find_barriers(
    db: &mut PgConnection,
    barriers: &mut Barriers,
    choice: &mut Choice,
) -> sqlx::Result<Vec<String>> {
    let groups: Vec<FootprintGroup> = sqlx::query_as(include_str!("sql/footprint_groups.sql")).fetch_all(db).await?;
    let groups: Vec<(Footprint, FootprintGroup)> =
        groups.into_iter().map(|group| (Footprint::parse(&group.footprint), group)).collect();
    groups.iter().filter(|(_, group)| group.has_admitted).for_each(|(footprint, _)| barriers.add(footprint, i64::MIN));
    let (has_unknown, mut unblocked) =
        (groups.iter().any(|(footprint, _)| *footprint == Footprint::Unknown), Vec::new());
    for (footprint, group) in groups {
        let Some((turn, is_ready)) = group.turn.zip(group.is_ready) else { continue };
        if is_ready && !barriers.block(&footprint, turn) {
            unblocked.push(group.footprint);
        } else {
            // If a task of unknown footprint is paused, others of unknown footprint may be ready behind it.
            choice.needs_scan |= has_unknown && (is_ready || footprint == Footprint::Unknown);
            barriers.add(&footprint, turn);
        }
    }
    Ok(unblocked)
}

/// Without `unblocked`, this returns nothing if any task is held back or admitted.
async fn read_candidates(
    db: &mut PgConnection,
    min_turn: i64,
    limit: usize,
    unblocked: Option<&[String]>,
) -> sqlx::Result<Vec<Candidate>> {
    let rows = sqlx::query(include_str!("sql/next_in_lane.sql"))
        .bind(limit as i64)
        .bind(min_turn)
        .bind(unblocked)
        .fetch_all(db)
        .await?;
    let candidate = |row: &PgRow| {
        let footprint = row.try_get::<Option<&str>, _>("footprint")?.map(Footprint::parse);
        let (is_ready, was_interrupted) = (row.try_get("is_ready")?, row.try_get("was_interrupted")?);
        Ok(Candidate { task: Task::from_row(row)?, is_held: footprint.is_some(), footprint, is_ready, was_interrupted })
    };
    rows.iter().map(candidate).collect()
}
