//! Records which keys each load has written or deleted, even if that changed nothing.
//!
//! A retry or an undo is applied after later loads, and asks the journal what those have done. The records cannot tell
//! that: a load that repeats a stored value, or deletes a missing record, leaves no trace in them. The journal keeps a
//! key as a hash, which takes about ten bytes.

use std::collections::{BTreeMap, HashMap, HashSet};

use borsh::{BorshDeserialize, BorshSerialize};
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use sqlx::{PgConnection, PgExecutor};

use super::row::Columns;
use super::versions::packing;
use super::{Feed, InputPlace, KeyedBy, Run, key};

/// What a write was aimed at: all rows under a key, or one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Target {
    group: u64,
    /// The hash of one row, or 0 for all rows.
    row: u64,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Write {
    target: Target,
    place: InputPlace,
    is_deletion: bool,
}

/// The writes of one load. The table `journal` holds lists of these in Borsh's encoding, so their fields must never
/// change.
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
            KeyedBy::Batch => Self::all(feed, key).with_row(columns.identity_hash(feed)),
            KeyedBy::Transaction | KeyedBy::Content => {
                Self::all(feed, key).with_row(key::hash(&[&feed.name, key, &seq.to_string()]))
            }
        }
    }

    /// The rows of a batch that have this security. A `row_id` narrows them to one side or lot.
    pub fn holding(feed: &Feed, key: &str, security: &str, row_id: Option<&str>) -> Self {
        Self::all(feed, key).with_row(key::hash(&[&feed.name, key, security, row_id.unwrap_or_default()]))
    }

    pub fn with_row(self, row: u64) -> Self {
        Self { row, ..self }
    }

    fn row_or_group(self) -> u64 {
        if self.row == 0 { self.group } else { self.row }
    }
}

/// Writes that are not in the table yet, by feed.
#[derive(Default)]
pub(super) struct PendingWrites(BTreeMap<String, Vec<LoadWrites>>);

impl PendingWrites {
    pub fn add(&mut self, run: &Run, feed: &Feed, target: Target, place: InputPlace, is_deletion: bool) {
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

/// What has been written since a load, for the targets that the caller [wants](Self::want).
///
/// The writes of loads that have been undone are left out.
#[derive(Default)]
pub(super) struct LaterWrites {
    /// The wanted feeds, each with whether it has batches. Writes of whole batches are few, so all of them are read.
    feeds: BTreeMap<String, bool>,
    wanted: HashSet<u64>,
    whole_feeds: HashSet<String>,
    /// By target: the last place at which the load itself wrote it, or [`InputPlace::END`] if a later load did.
    last_write: HashMap<u64, InputPlace>,
    /// The batches and single rows that the load itself has stored, each with the last place at which it did.
    stored_by_load: HashMap<u64, InputPlace>,
}

impl LaterWrites {
    pub fn want(&mut self, feed: &Feed, target: Target) {
        if !self.feeds.contains_key(&feed.name) {
            self.feeds.insert(feed.name.clone(), feed.keyed_by == KeyedBy::Batch);
        }
        self.wanted.extend([target.group, target.row_or_group()]);
    }

    /// Wants every write to the feed. A single row needs that, since its batch and side are not known until it is
    /// applied.
    pub fn want_all(&mut self, feed: &Feed) {
        self.whole_feeds.insert(feed.name.clone());
    }

    /// Reads the journal for the targets that have been wanted since the last call.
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
                            .for_each(|write| self.add_write(write, load.task_id == task_id, has_batches));
                    }
                }
            }
            sqlx::raw_sql("CLOSE journal_pages").execute(&mut *db).await?;
        }
        Ok(())
    }

    fn add_write(&mut self, write: &Write, is_own: bool, has_batches: bool) {
        let raise = |places: &mut HashMap<u64, InputPlace>, place: InputPlace| {
            let last = places.entry(write.target.row_or_group()).or_default();
            *last = place.max(*last);
        };
        let is_stored_by_load = is_own && has_batches && !write.is_deletion;
        if is_stored_by_load {
            raise(&mut self.stored_by_load, write.place);
        }
        raise(&mut self.last_write, if is_own { write.place } else { InputPlace::END });
    }

    /// Whether the target, or everything under its key, was written after this place in the load.
    pub fn supersedes(&self, target: Target, place: InputPlace) -> bool {
        [target.group, target.row].iter().any(|hash| self.last_write.get(hash).is_some_and(|last| *last > place))
    }

    /// The place at which an earlier run of the load stored this batch or single row, unless the load deleted it
    /// afterwards.
    pub fn stored_by_load(&self, target: Target) -> Option<InputPlace> {
        let hash = target.row_or_group();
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

/// Deletes some journal rows that were written before this time, and before the earliest load that can still be
/// retried. Returns whether there may be more.
pub async fn prune(
    db: impl PgExecutor<'_>,
    feed: &str,
    before: DateTime<Utc>,
    earliest_retry: i64,
) -> sqlx::Result<bool> {
    let query = sqlx::query(include_str!("sql/prune_journal.sql")).bind(feed).bind(before).bind(earliest_retry);
    Ok(query.execute(db).await?.rows_affected() > 0)
}
