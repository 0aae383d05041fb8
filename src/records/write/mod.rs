//! The one way in which records change: a look-up, the edits in memory and one at a time, then a COPY of the result.
//!
//! What an edit replaces goes into the [versions](super::versions) of the task that made it.

mod copy;
mod edit;
mod source_dates;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use futures_util::TryStreamExt;
use sqlx::{PgConnection, Row as _};

pub(super) use copy::copy_rows;
pub(super) use edit::{Change, Edit, Effect};

use super::chunk_size;
use super::feed::SECURITIES;
use super::row::{Stamp, Version, moment, version_columns};
use super::versions::{Blocks, Replaced, older};

/// A round ends at the first of these, so that it needs little memory and Postgres soon hears from the lane again.
const MOST_EDITS: usize = 8_000;
const MOST_STORED_BYTES: usize = 8 << 20;
const LONGEST_MERGING: Duration = Duration::from_millis(200);

/// Writes the changes of one transaction.
pub struct Writer {
    /// No record may grow beyond this, or its extract would not load.
    pub(super) record_size: u64,
    zone: Tz,
    /// The last round was large and all new, as in a first load or a new day's prices, so the next may well be.
    expects_new: bool,
    first_stamp: Option<Stamp>,
    changed_feeds: BTreeSet<String>,
    changing_rounds: usize,
}

/// One row of the store, as it is and as it will be.
struct Slot<'a> {
    /// The first that is meant for this row.
    edit: &'a Edit<'a>,
    /// Where Postgres has it.
    address: Option<String>,
    version: Option<Version<'a>>,
    /// What it was before the task whose edits are being applied, once that has changed it.
    before_task: Option<Option<Version<'a>>>,
    /// The records of other keys that this task has moved here.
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
            let round = &edits[effects.len()..edits.len().min(effects.len() + chunk_size(MOST_EDITS))];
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

    /// Dates all changes of the transaction to now, so that no moment in the past shows a part of a load.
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

    /// Saves the look-up, which is a fifth of Postgres's work, by letting the primary key say whether it was needed.
    async fn write_if_all_new(
        &mut self,
        db: &mut PgConnection,
        edits: &[Edit<'_>],
    ) -> sqlx::Result<Option<Vec<Effect>>> {
        // Only a record that is sure to be inserted gives the key a chance to object.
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

    /// Applies the first edit at least.
    async fn write_round(
        &mut self,
        db: &mut PgConnection,
        edits: &[Edit<'_>],
        looks_up: bool,
    ) -> sqlx::Result<Vec<Effect>> {
        let (mut slots, mut slot_of_edit) = slots_for(edits);
        if looks_up {
            let known = read_stored(db, &mut slots).await?;
            slot_of_edit.truncate(slot_of_edit.iter().take_while(|slot| **slot < known).count());
            self.expects_new = slots.len() >= 500 && slots.iter().all(|slot| slot.version.is_none());
        }
        let mut blocks = Blocks::reserve(db, edits).await?;
        self.first_stamp.get_or_insert(blocks.first_stamp());

        let (mut effects, mut changed, started) = (Vec::with_capacity(edits.len()), Vec::new(), Instant::now());
        for (index, (edit, &slot)) in edits.iter().zip(&slot_of_edit).enumerate() {
            let was_changed = slots[slot].before_task.is_some();
            effects.push(self.apply(edit, &mut slots[slot], blocks.stored_at()));
            changed.extend((!was_changed && slots[slot].before_task.is_some()).then_some(slot));
            let is_last = index + 1 == slot_of_edit.len() || started.elapsed() > LONGEST_MERGING;
            if is_last || edits[index + 1].run.task_id != edit.run.task_id {
                changed.drain(..).try_for_each(|slot| slots[slot].remember(edit, &mut blocks))?;
            }
            if is_last {
                break;
            }
        }
        let older = edits.iter().zip(&effects).filter(|(_, effect)| matches!(effect, Effect::Older));
        older::keep(db, older.map(|(edit, _)| edit).collect(), &mut blocks).await?;
        slots.retain(|slot| slot.must_write);
        self.replace_rows(db, slots, blocks).await.map(|()| effects)
    }

    /// Postgres updates a row by deleting and inserting it, and COPY is by far its fastest way to insert.
    async fn replace_rows(
        &mut self,
        db: &mut PgConnection,
        mut slots: Vec<Slot<'_>>,
        blocks: Blocks<'_>,
    ) -> sqlx::Result<()> {
        let (stored_at, blocks) = (blocks.stored_at(), blocks.finish()?);
        if slots.is_empty() && blocks.is_empty() {
            return Ok(());
        }
        self.changed_feeds.extend(blocks.iter().map(|block| block.feed.to_owned()));
        self.changing_rounds += 1;
        let needs_alias = |slot: &Slot<'_>| {
            slot.edit.feed.name == SECURITIES && slot.version.as_ref().is_some_and(|each| each.alias.is_none())
        };
        let mut last_alias: i64 = sqlx::query_scalar(include_str!("../sql/delete_replaced_rows.sql"))
            .bind(slots.iter().filter_map(|slot| slot.address.as_deref()).collect::<Vec<_>>())
            .bind(slots.iter().filter(|slot| needs_alias(slot)).count() as i64)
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
        for version in slots.iter_mut().filter(|slot| needs_alias(slot)).filter_map(|slot| slot.version.as_mut()) {
            last_alias += 1;
            version.alias = Some(last_alias);
        }
        let rows = slots.iter().filter_map(|slot| Some((slot.edit.address(), slot.version.as_ref()?)));
        copy_rows(db, "records", &rows.collect::<Vec<_>>()).await
    }
}

impl<'a> Slot<'a> {
    /// Ends a task's edits of this row: all of them together are one version, or none if the row is as it was.
    fn remember(&mut self, last_edit: &'a Edit<'a>, blocks: &mut Blocks<'a>) -> std::io::Result<()> {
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

/// A slot for each row, in the order in which the edits first name them, and the slot of each edit.
fn slots_for<'a>(edits: &'a [Edit<'a>]) -> (Vec<Slot<'a>>, Vec<usize>) {
    let (mut slots, mut by_address) = (Vec::with_capacity(edits.len()), HashMap::with_capacity(edits.len()));
    let slot_of_edit = edits.iter().map(|edit| {
        *by_address.entry(edit.address()).or_insert_with(|| {
            slots.push(Slot {
                edit,
                address: None,
                version: None,
                before_task: None,
                moved: Vec::new(),
                must_write: false,
            });
            slots.len() - 1
        })
    });
    let slot_of_edit = slot_of_edit.collect();
    (slots, slot_of_edit)
}

/// Returns how many slots, from the first on, are now known.
async fn read_stored(db: &mut PgConnection, slots: &mut [Slot<'_>]) -> sqlx::Result<usize> {
    let mut rows =
        sqlx::query(concat!("SELECT ", version_columns!(), "\n", include_str!("../sql/rows_by_address.sql")))
            .bind(slots.iter().map(|slot| slot.edit.key).collect::<Vec<_>>())
            .bind(slots.iter().map(|slot| slot.edit.feed.name.as_str()).collect::<Vec<_>>())
            .bind(slots.iter().map(|slot| slot.edit.seq).collect::<Vec<_>>())
            .bind(MOST_STORED_BYTES as i64)
            .fetch(db);
    let (mut bytes, mut last) = (0, 0);
    while let Some(row) = rows.try_next().await? {
        let version = Version::read(&row)?;
        (bytes, last) = (bytes + version.row.body.len(), row.try_get::<i64, _>(14)? as usize);
        (slots[last - 1].version, slots[last - 1].address) = (Some(version), row.try_get(15)?);
    }
    Ok(if bytes < MOST_STORED_BYTES { slots.len() } else { last })
}
