//! Which keys each load has written or deleted, also where that changed nothing.
//!
//! A retry and an undo apply out of turn, and ask the journal what later loads have done. The records cannot tell them:
//! a load that repeats the stored value, or deletes what is not there, leaves no trace in the store. A key is kept as a
//! hash, which takes about ten bytes.

use std::collections::{BTreeMap, HashMap, HashSet};

use borsh::{BorshDeserialize, BorshSerialize};
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use sqlx::{PgConnection, PgExecutor};

use super::row::Columns;
use super::versions::packing;
use super::{Feed, KeyedBy, Place, Run, key};

/// All records under a key, or one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Target {
    group: u64,
    /// 0 for all.
    row: u64,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Write {
    target: Target,
    place: Place,
    is_deletion: bool,
}

/// The writes of one load. The table holds lists of these, so their fields must never change.
#[derive(BorshSerialize, BorshDeserialize)]
struct LoadWrites {
    task_id: i64,
    order: i64,
    writes: Vec<Write>,
}

impl Target {
    pub fn all(feed: &Feed, key: &str) -> Self {
        Self { group: key::hash(&[&feed.name, key]), row: 0 }
    }

    pub fn row(feed: &Feed, key: &str, seq: i32, columns: &Columns) -> Self {
        match feed.keyed_by_for(key) {
            KeyedBy::Fields => Self::all(feed, key),
            KeyedBy::Batch => Self::all(feed, key).narrowed(columns.identity(feed)),
            KeyedBy::Transaction | KeyedBy::Content => {
                Self::all(feed, key).narrowed(key::hash(&[&feed.name, key, &seq.to_string()]))
            }
        }
    }

    /// The rows of a batch that have a security, and perhaps a side or a lot's id.
    pub fn holding(feed: &Feed, key: &str, security: &str, row_id: Option<&str>) -> Self {
        Self::all(feed, key).narrowed(key::hash(&[&feed.name, key, security, row_id.unwrap_or_default()]))
    }

    pub fn narrowed(self, row: u64) -> Self {
        Self { row, ..self }
    }

    fn narrowest(self) -> u64 {
        if self.row == 0 { self.group } else { self.row }
    }
}

/// Writes that are not in the table yet, by feed.
#[derive(Default)]
pub(super) struct Pending(BTreeMap<String, Vec<LoadWrites>>);

impl Pending {
    pub fn add(&mut self, run: &Run, feed: &Feed, target: Target, place: Place, is_deletion: bool) {
        let loads = match self.0.get_mut(&feed.name) {
            Some(loads) => loads,
            None => self.0.entry(feed.name.clone()).or_default(),
        };
        let write = Write { target, place, is_deletion };
        match loads.last_mut().filter(|load| (load.task_id, load.order) == (run.task_id, run.order)) {
            Some(load) => load.writes.push(write),
            None => loads.push(LoadWrites { task_id: run.task_id, order: run.order, writes: vec![write] }),
        }
    }

    pub async fn store(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let by_feed = std::mem::take(&mut self.0);
        if by_feed.is_empty() {
            return Ok(());
        }
        let bodies = by_feed.values().map(|loads| packing::pack(&borsh::to_vec(loads)?));
        sqlx::query(
            "INSERT INTO journal (feed, last_order, body) SELECT * FROM unnest($1::text[], $2::bigint[], $3::bytea[])",
        )
        .bind(by_feed.keys().collect::<Vec<_>>())
        .bind(by_feed.values().map(|loads| loads.iter().map(|load| load.order).max()).collect::<Vec<_>>())
        .bind(bodies.collect::<std::io::Result<Vec<_>>>()?)
        .execute(db)
        .await
        .map(drop)
    }
}

/// What has been written since a load, as far as it concerns the targets that were asked for.
///
/// Loads that have been undone do not count.
#[derive(Default)]
pub(super) struct LaterWrites {
    /// By feed: whether it has batches. The replacements of those are few, and are all read.
    feeds: BTreeMap<String, bool>,
    wanted: HashSet<u64>,
    whole_feeds: HashSet<String>,
    /// The last place at which the load itself wrote it, or [`Place::END`] if a later load did.
    last_write: HashMap<u64, Place>,
    /// The batches and single rows that the load itself has stored, and where it last did.
    stored_by_load: HashMap<u64, Place>,
}

impl LaterWrites {
    pub fn want(&mut self, feed: &Feed, target: Target) {
        if !self.feeds.contains_key(&feed.name) {
            self.feeds.insert(feed.name.clone(), feed.keyed_by == KeyedBy::Batch);
        }
        self.wanted.extend([target.group, target.narrowest()]);
    }

    /// For a single row, whose batch and side are not known until it is applied.
    pub fn want_all(&mut self, feed: &Feed) {
        self.whole_feeds.insert(feed.name.clone());
    }

    /// Reads the journal for all that has been wanted since the last reading.
    pub async fn read(&mut self, db: &mut PgConnection, task_id: i64, order: i64) -> sqlx::Result<()> {
        let (wanted, undone) = (std::mem::take(&mut self.wanted), undone_tasks(&mut *db).await?);
        for (feed, has_batches) in std::mem::take(&mut self.feeds) {
            let wants_all = self.whole_feeds.remove(&feed);
            // A cursor keeps each statement short, however much has been loaded since.
            let declare =
                "DECLARE journal_pages CURSOR FOR SELECT body FROM journal WHERE feed = $1 AND last_order >= $2";
            sqlx::query(declare).bind(&feed).bind(order).execute(&mut *db).await?;
            let mut has_more = true;
            while std::mem::take(&mut has_more) {
                let mut bodies = sqlx::query_scalar::<_, Vec<u8>>("FETCH 200 FROM journal_pages").fetch(&mut *db);
                while let Some(body) = bodies.try_next().await? {
                    has_more = true;
                    let loads: Vec<LoadWrites> = borsh::from_slice(&packing::unpack(&body)?)?;
                    for load in loads.iter().filter(|load| load.order >= order && !undone.contains(&load.task_id)) {
                        let is_wanted = |Write { target, .. }: &&Write| {
                            wants_all
                                || wanted.contains(&target.group)
                                || wanted.contains(&target.row)
                                || has_batches && target.row == 0
                        };
                        load.writes
                            .iter()
                            .filter(is_wanted)
                            .for_each(|write| self.note(write, load.task_id == task_id, has_batches));
                    }
                }
            }
            sqlx::raw_sql("CLOSE journal_pages").execute(&mut *db).await?;
        }
        Ok(())
    }

    fn note(&mut self, write: &Write, is_own: bool, has_batches: bool) {
        let raise = |places: &mut HashMap<u64, Place>, place: Place| {
            let last = places.entry(write.target.narrowest()).or_default();
            *last = place.max(*last);
        };
        let is_stored_by_load = is_own && has_batches && !write.is_deletion;
        if is_stored_by_load {
            raise(&mut self.stored_by_load, write.place);
        }
        raise(&mut self.last_write, if is_own { write.place } else { Place::END });
    }

    /// Whether the target, or all under its key, was written after this place in the load.
    pub fn supersede(&self, target: Target, place: Place) -> bool {
        [target.group, target.row].iter().any(|hash| self.last_write.get(hash).is_some_and(|last| *last > place))
    }

    /// Where an earlier run of the load has stored this batch or single row, unless the load then deleted it.
    pub fn stored_by_load(&self, target: Target) -> Option<Place> {
        let hash = target.narrowest();
        self.stored_by_load.get(&hash).copied().filter(|place| self.last_write.get(&hash) == Some(place))
    }

    pub fn is_empty(&self) -> bool {
        self.last_write.is_empty()
    }
}

/// The tasks that have an undo which has not itself been undone.
pub async fn undone_tasks(db: impl PgExecutor<'_>) -> sqlx::Result<HashSet<i64>> {
    let query = sqlx::query_as("SELECT task_id, undone_task_id FROM undos ORDER BY task_id DESC");
    let (undos, mut undone): (Vec<(i64, i64)>, _) = (query.fetch_all(db).await?, HashSet::new());
    for (undo, task) in undos {
        if !undone.contains(&undo) {
            undone.insert(task);
        }
    }
    Ok(undone)
}

/// Forgets a batch of what was written before this time, and before the earliest load that can still be retried.
pub async fn prune(
    db: impl PgExecutor<'_>,
    feed: &str,
    before: DateTime<Utc>,
    earliest_retry: i64,
) -> sqlx::Result<bool> {
    let query = sqlx::query(include_str!("sql/prune_journal.sql")).bind(feed).bind(before).bind(earliest_retry);
    Ok(query.execute(db).await?.rows_affected() > 0)
}
