//! Every change of a record goes through here. A round looks up the stored rows, applies the edits in memory one at a
//! time, and writes the result with COPY.
//!
//! What an edit replaces goes into the [versions](super::versions) of the task that made the edit.

mod copy;
mod edit;
mod look_up;
mod source_dates;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use sqlx::PgConnection;

pub(super) use copy::copy_rows;
pub(super) use edit::{Change, Edit, Effect};

use super::chunk_size;
use super::feed::SECURITIES;
use super::row::{Stamp, Version, moment};
use super::versions::{Blocks, Replaced, older};
use look_up::LookUp;

/// A round ends at either of these limits or at that of its [`LookUp`], so that it needs little memory and its
/// transaction is never idle for long.
const MAX_EDITS: usize = 8_000;
const MAX_MERGE_TIME: Duration = Duration::from_millis(200);

/// Writes the changes of one transaction.
pub struct Writer {
    /// No record may grow beyond this size, or an extract of it could not be loaded.
    pub(super) record_size: u64,
    zone: Tz,
    /// The last round was large and had only new rows, as in a first load or a new day's prices. The next round is
    /// probably the same.
    expects_new: bool,
    first_stamp: Option<Stamp>,
    changed_feeds: BTreeSet<String>,
    changing_rounds: usize,
}

/// One row of the store while a round edits it.
struct RowState<'a> {
    /// The first edit of this row.
    edit: &'a Edit<'a>,
    /// The physical address of the stored row, if there is one.
    ctid: Option<String>,
    version: Option<Version<'a>>,
    /// The row as it was before the current task. It is set once that task has changed the row.
    before_task: Option<Option<Version<'a>>>,
    /// The records that the current task has moved here from other keys.
    moved: Vec<Replaced<'a>>,
    must_write: bool,
}

impl Writer {
    pub fn new(record_size: u64, zone: Tz) -> Self {
        Self {
            record_size,
            zone,
            expects_new: false,
            first_stamp: None,
            changed_feeds: BTreeSet::new(),
            changing_rounds: 0,
        }
    }

    /// Applies the edits in their order, and gives the effect of each.
    pub(super) async fn write(&mut self, db: &mut PgConnection, edits: &[Edit<'_>]) -> sqlx::Result<Vec<Effect>> {
        let mut effects = Vec::with_capacity(edits.len());
        while effects.len() < edits.len() {
            let round = &edits[effects.len()..edits.len().min(effects.len() + chunk_size(MAX_EDITS))];
            effects.extend(match self.write_if_all_new(db, round).await? {
                Some(effects) => effects,
                None => self.write_round(db, round, true).await?,
            });
        }
        Ok(effects)
    }

    pub(super) fn has_changed(&self, feed: &str) -> bool {
        self.changed_feeds.contains(feed)
    }

    /// Gives all changes of the transaction the same `stored_at`, so that a read as of a past moment never shows part
    /// of a load.
    pub async fn finish(self, db: &mut PgConnection) -> sqlx::Result<()> {
        if self.changing_rounds > 1 {
            let query = "UPDATE version_blocks SET stored_at = (SELECT reserve_stamps(1)) WHERE feed = ANY ($1) AND changed_at >= $2";
            sqlx::query(query)
                .bind(Vec::from_iter(self.changed_feeds))
                .bind(self.first_stamp.map(moment))
                .execute(db)
                .await?;
        }
        Ok(())
    }

    /// Tries to write without the look-up, which is a fifth of Postgres's work. Returns `None` if the rows are not
    /// expected to be new, or if the primary key shows that one was not.
    async fn write_if_all_new(
        &mut self,
        db: &mut PgConnection,
        edits: &[Edit<'_>],
    ) -> sqlx::Result<Option<Vec<Effect>>> {
        // The primary key reveals a wrong guess only if every edit is sure to insert a row.
        let inserts = |edit: &Edit<'_>| matches!(edit.change, Change::Put(_)) && edit.feed.required.is_empty();
        if !self.expects_new || !edits.iter().all(inserts) {
            return Ok(None);
        }
        sqlx::raw_sql("SAVEPOINT guess").execute(&mut *db).await?;
        match self.write_round(db, edits, false).await {
            Ok(effects) => sqlx::raw_sql("RELEASE guess").execute(db).await.map(|_| Some(effects)),
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
                sqlx::raw_sql("ROLLBACK TO guess; RELEASE guess").execute(db).await.map(|_| None)
            }
            Err(error) => Err(error),
        }
    }

    /// Applies as many edits as fit into one round, and at least the first. Returns their effects.
    async fn write_round(
        &mut self,
        db: &mut PgConnection,
        edits: &[Edit<'_>],
        looks_up: bool,
    ) -> sqlx::Result<Vec<Effect>> {
        let (mut states, state_of_edit) = row_states(edits);
        let mut blocks = Blocks::reserve(db, edits).await?;
        self.first_stamp.get_or_insert(blocks.first_stamp());

        let mut stored = if looks_up { LookUp::start(db, &states) } else { LookUp::none() };
        let (mut effects, mut changed, mut merge_time) = (Vec::with_capacity(edits.len()), Vec::new(), Duration::ZERO);
        stored.read_up_to(0, &mut states).await?;
        for (index, (edit, &state)) in edits.iter().zip(&state_of_edit).enumerate() {
            let (was_changed, started) = (states[state].before_task.is_some(), Instant::now());
            effects.push(self.apply(edit, &mut states[state], blocks.stored_at()));
            changed.extend((!was_changed && states[state].before_task.is_some()).then_some(state));
            merge_time += started.elapsed();
            let is_last = match state_of_edit.get(index + 1) {
                Some(&next) if merge_time <= MAX_MERGE_TIME => !stored.read_up_to(next, &mut states).await?,
                _ => true,
            };
            if is_last || edits[index + 1].run.task_id != edit.run.task_id {
                changed.drain(..).try_for_each(|state| states[state].add_version(edit, &mut blocks))?;
            }
            if is_last {
                break;
            }
        }
        if looks_up {
            self.expects_new = states.len() >= 500 && stored.has_found_nothing();
        }
        drop(stored);
        let older = edits.iter().zip(&effects).filter(|(_, effect)| matches!(effect, Effect::Older));
        older::keep(db, older.map(|(edit, _)| edit).collect(), &mut blocks).await?;
        states.retain(|state| state.must_write);
        self.replace_rows(db, states, blocks).await.map(|()| effects)
    }

    /// Postgres updates a row by deleting and inserting it, and COPY is by far its fastest way to insert.
    async fn replace_rows(
        &mut self,
        db: &mut PgConnection,
        mut states: Vec<RowState<'_>>,
        blocks: Blocks<'_>,
    ) -> sqlx::Result<()> {
        let (stored_at, blocks) = (blocks.stored_at(), blocks.finish()?);
        if states.is_empty() && blocks.is_empty() {
            return Ok(());
        }
        self.changed_feeds.extend(blocks.iter().map(|block| block.feed.to_owned()));
        self.changing_rounds += 1;
        let needs_alias = |state: &RowState<'_>| {
            state.edit.feed.name == SECURITIES && state.version.as_ref().is_some_and(|each| each.alias.is_none())
        };
        let mut last_alias: i64 = sqlx::query_scalar(include_str!("../sql/delete_replaced_rows.sql"))
            .bind(states.iter().filter_map(|state| state.ctid.as_deref()).collect::<Vec<_>>())
            .bind(states.iter().filter(|state| needs_alias(state)).count() as i64)
            .bind(moment(stored_at))
            .bind(blocks.iter().map(|block| moment(block.changed_at)).collect::<Vec<DateTime<Utc>>>())
            .bind(blocks.iter().map(|block| block.oldest_replaced.map(moment)).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.run.task_id).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.run.order).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.versions).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.feed).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.run.correlation_id.as_str()).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.run.file_name.as_str()).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.run.sender.as_str()).collect::<Vec<_>>())
            .bind(blocks.iter().map(|block| block.body.as_slice()).collect::<Vec<_>>())
            .fetch_one(&mut *db)
            .await?;
        for version in states.iter_mut().filter(|state| needs_alias(state)).filter_map(|state| state.version.as_mut()) {
            last_alias += 1;
            version.alias = Some(last_alias);
        }
        let rows = states.iter().filter_map(|state| Some((state.edit.address(), state.version.as_ref()?)));
        copy_rows(db, "records", &rows.collect::<Vec<_>>()).await
    }
}

impl<'a> RowState<'a> {
    /// Turns all of a task's edits of this row into one version, or into none if the row is as it was.
    fn add_version(&mut self, last_edit: &'a Edit<'a>, blocks: &mut Blocks<'a>) -> std::io::Result<()> {
        let (before, moved) = (self.before_task.take().flatten(), std::mem::take(&mut self.moved));
        let Some(after) = &mut self.version else { return Ok(()) };
        let is_as_before = match (before.as_ref().and_then(Version::live), after.live()) {
            (Some(before), Some(after)) => before.has_content_of(after) && before.source_dates == after.source_dates,
            (before, after) => before.is_none() && after.is_none(),
        };
        if is_as_before && moved.is_empty() && after.restores.is_none() {
            self.version = before;
            return Ok(());
        }
        let own = before.map_or(Replaced::Nothing, Replaced::Version);
        let replaced = [own].into_iter().chain(moved).collect();
        after.changed_at = blocks.add(last_edit.run, self.edit, after.restores, replaced)?;
        self.must_write = true;
        Ok(())
    }
}

/// Returns a state for each row, in the order in which the edits first name the rows, and the index of each edit's
/// state.
fn row_states<'a>(edits: &'a [Edit<'a>]) -> (Vec<RowState<'a>>, Vec<usize>) {
    let (mut states, mut by_address) = (Vec::with_capacity(edits.len()), HashMap::with_capacity(edits.len()));
    let state_of_edit = edits.iter().map(|edit| {
        *by_address.entry(edit.address()).or_insert_with(|| {
            states.push(RowState {
                edit,
                ctid: None,
                version: None,
                before_task: None,
                moved: Vec::new(),
                must_write: false,
            });
            states.len() - 1
        })
    });
    let state_of_edit = state_of_edit.collect();
    (states, state_of_edit)
}
