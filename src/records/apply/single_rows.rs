//! A position or lot without a `batchKey` is a single row. It inserts, merges or deletes one row, in whichever batch
//! holds that row.
//!
//! A stored row never changes its identity, because the journal and the next batch know it by that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::TryStreamExt;
use sqlx::{PgConnection, Row};

use super::plan::{Decision, Plan};
use super::{InputRecord, LoadStep};
use crate::records::fields::{Fields, KeyField};
use crate::records::journal::{self, LaterWrites, Target};
use crate::records::members::Member;
use crate::records::row::{Columns, has_row_id};
use crate::records::{Action, KeyedBy, Record, key, nil, types};

/// The identity hashes of the single rows that the load has written.
#[derive(Default)]
pub(super) struct WrittenRows(HashSet<u64>);

#[derive(Default)]
pub(super) struct StoredSingleRows {
    /// The rows by their [holding hash](Columns::holding_hash), each with the key of its batch.
    rows: HashMap<u64, Vec<(Arc<str>, Member)>>,
    /// The key of the batch that a new row joins, by feed and by the key that the row's own fields give.
    batch_to_join: HashMap<(String, String), Arc<str>>,
    /// The next free `seq`, by feed and batch.
    next_seqs: HashMap<(String, Arc<str>), i32>,
}

pub(super) fn is_single_row(record: &Record) -> bool {
    record.keyed_by == KeyedBy::Batch && !record.has_batch_key
}

/// Counts the steps at the front that can be planned from one read of the batches that new rows join.
///
/// A deletion may empty a batch. If the day also has a batch under another key, new rows then join a different batch.
pub(super) async fn independent_steps(db: &mut PgConnection, steps: &[&LoadStep]) -> sqlx::Result<usize> {
    // The days that have had a deletion, by feed and derived key. The value says whether the day has been checked for
    // another batch since.
    let mut deleted_from = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        let LoadStep::Apply(entry) = step else { continue };
        let record = &entry.record;
        if !is_single_row(record) {
            continue;
        }
        let day = (&record.feed.name, &record.key);
        if record.action == Action::Delete {
            deleted_from.entry(day).or_insert(false);
        } else if deleted_from.get_mut(&day).is_some_and(|is_known| !std::mem::replace(is_known, true)) {
            let other_batch = query(include_str!("../sql/day_in_other_batch.sql"), &[record]).fetch_optional(&mut *db);
            if other_batch.await?.is_some() {
                return Ok(index);
            }
        }
    }
    Ok(steps.len())
}

impl StoredSingleRows {
    pub async fn read(db: &mut PgConnection, entries: &[&InputRecord]) -> sqlx::Result<Self> {
        let is_needed = |InputRecord { run, record, .. }: &InputRecord| {
            is_single_row(record) && (record.problem.is_none() || run.is_retry)
        };
        let records = || entries.iter().filter(|entry| is_needed(entry)).map(|entry| &entry.record);
        let mut stored = Self::default();
        if records().next().is_none() {
            return Ok(stored);
        }
        let holdings: HashMap<u64, &Record> =
            records().map(|record| (record.row.columns.holding_hash(&record.feed), record)).collect();
        let (holdings, records_of_holdings): (Vec<u64>, Vec<&Record>) = holdings.into_iter().unzip();
        let mut rows = query(include_str!("../sql/single_rows.sql"), &records_of_holdings).fetch(&mut *db);
        while let Some(row) = rows.try_next().await? {
            let index = row.try_get::<i64, _>(8)? as usize - 1;
            let feed = &records_of_holdings[index].feed;
            if Columns::read(&row)?.holding_hash(feed) == holdings[index] {
                let found = (row.try_get::<&str, _>(7)?.into(), Member::read(feed, &row)?);
                stored.rows.entry(holdings[index]).or_default().push(found);
            }
        }
        drop(rows);
        stored.rows.values_mut().for_each(|rows| rows.sort_unstable_by(|a, b| (&a.0, a.1.seq).cmp(&(&b.0, b.1.seq))));

        let days: HashMap<_, &Record> = records().map(|record| ((&record.feed.name, &record.key), record)).collect();
        let days: Vec<&Record> = days.into_values().collect();
        for row in query(include_str!("../sql/batch_for_single_rows.sql"), &days).fetch_all(db).await? {
            let (record, batch_key) =
                (days[row.try_get::<i64, _>(2)? as usize - 1], Arc::<str>::from(row.try_get::<&str, _>(0)?));
            stored.next_seqs.insert((record.feed.name.clone(), batch_key.clone()), row.try_get(1)?);
            stored.batch_to_join.insert((record.feed.name.clone(), record.key.clone()), batch_key);
        }
        Ok(stored)
    }

    pub fn decide(
        &mut self,
        entry: &mut InputRecord,
        written: &mut WrittenRows,
        later: &LaterWrites,
        journal: &mut journal::PendingWrites,
        plan: &mut Plan,
    ) -> Decision {
        let InputRecord { run, place, record, .. } = entry;
        let (feed, columns) = (record.feed.clone(), &record.row.columns);
        let (rows, sent) =
            (self.rows.entry(columns.holding_hash(&feed)).or_default(), Member::new(&feed, 0, true, columns));
        let found = find(rows, &sent);
        let index = found.unwrap_or_default();
        let batch_key = &self.batch_to_join[&(feed.name.clone(), record.key.clone())];
        let (key, identity) =
            index.map_or((batch_key.clone(), sent.identity), |index| (rows[index].0.clone(), rows[index].1.identity));
        let target = Target::all(&feed, &key).with_row(identity);
        // A REINSERT that lacks the side or lot id of the row that it finds removes that row, and adds one without them.
        let successor = (record.action == Action::Replace && identity != sent.identity).then_some(sent.identity);
        let successor_target = successor.map(|identity| target.with_row(identity));
        let of_security = |row_id| Some(Target::holding(&feed, &key, columns.security.as_ref()?, row_id));
        let targets = || [Some(target), successor_target, of_security(None), of_security(columns.row_id.as_deref())];
        if run.is_retry && targets().into_iter().flatten().any(|target| later.supersedes(target, *place)) {
            return Decision::Superseded;
        }
        if let Some(problem) = &record.problem {
            return Decision::Fail(problem.clone());
        }
        if let Err(count) = found {
            return Decision::bad_record(format!(
                "It fits {count} stored rows. Give its side or its lot's id, or send the whole batch with its batchKey."
            ));
        }
        if record.action != Action::Delete {
            let is_written = |identity: u64| {
                written.0.contains(&identity) || later.stored_by_load(target.with_row(identity)).is_some()
            };
            if is_written(identity) || successor.is_some_and(is_written) {
                return Decision::bad_record(
                    "An earlier row of this load has the same entity, day, source and security, so it is unclear \
                     whether this one corrects it or adds to it. Send them as a batch, with a batchKey.",
                );
            }
            let checked = match index {
                Some(_) if successor.is_some() => types::check_required(&feed, record.body()),
                Some(index) => check_keeps_identity(record, &rows[index].1),
                None => Ok(()),
            };
            if let Err(problem) = checked {
                return Decision::bad_record(problem);
            }
        }
        if record.action == Action::Delete || successor.is_some() {
            written.0.remove(&identity);
            journal.add(run, &feed, target, *place, true);
            if let Some(index) = index {
                rows[index].1.is_live = false;
                plan.remove(run, *place, &feed, key.clone(), rows[index].1.seq, false);
            }
            if successor.is_none() {
                return Decision::Delete { found_rows: index.is_some() };
            }
        }
        let (index, identity) = (index.filter(|_| successor.is_none()), successor.unwrap_or(identity));
        written.0.insert(identity);
        // A row that was deleted and is sent again gets its former `seq`, and so continues its history.
        let former = || rows.iter().position(|(own_key, row)| *own_key == key && row.identity == identity);
        let index = index.or_else(former).unwrap_or_else(|| {
            let next_seq = self.next_seqs.entry((feed.name.clone(), key.clone())).or_default();
            rows.push((key.clone(), Member { seq: std::mem::replace(next_seq, *next_seq + 1), ..sent }));
            rows.len() - 1
        });
        let row = &mut rows[index].1;
        (row.is_live, record.seq, record.key) = (true, row.seq, key.to_string());
        Decision::Put(Some(target.with_row(identity)))
    }
}

/// Refuses a record that would clear the side or the lot id of the row that it is merged into.
fn check_keeps_identity(record: &Record, row: &Member) -> Result<(), String> {
    let (Some(with_nils), Some(row_id)) = (&record.with_nils, &row.row_id) else { return Ok(()) };
    let sent = Fields::of(with_nils);
    let is_cleared = |field: &KeyField| {
        sent.key_value(field).is_none() && field.paths.iter().any(|path| sent.all(&path[0]).any(nil::is_nil))
    };
    let mut parts = record.feed.row_key.iter().rev().zip(key::parts(row_id).into_iter().rev());
    parts.find(|(field, stored)| !stored.is_empty() && is_cleared(field)).map_or(Ok(()), |(field, stored)| {
        Err(format!(
            "It would clear the {} {stored:.100}, which identifies the stored row. Send it with REINSERT to replace \
             that row.",
            field.name
        ))
    })
}

/// Finds the live row that a record means. If it could mean several, the error is their number. A record that leaves
/// out its side or lot id matches any.
fn find(rows: &[(Arc<str>, Member)], sent: &Member) -> Result<Option<usize>, usize> {
    let live = || rows.iter().enumerate().filter(|(_, (_, row))| row.is_live);
    let mut matching: Vec<usize> =
        live().filter(|(_, (_, row))| row.identity == sent.identity).map(|(index, _)| index).collect();
    if matching.is_empty() {
        matching = live()
            .filter(|(_, (_, row))| has_row_id(row.row_id.as_deref(), sent.row_id.as_deref()))
            .map(|(index, _)| index)
            .collect();
    }
    if matching.len() > 1 { Err(matching.len()) } else { Ok(matching.pop()) }
}

fn query<'a>(
    sql: &'static str,
    records: &[&'a Record],
) -> sqlx::query::Query<'a, sqlx::Postgres, sqlx::postgres::PgArguments> {
    let columns = || records.iter().map(|record| &record.row.columns);
    // The indexes by security and by entity can be used only if the feed's batches are keyed by entity and day.
    let has_entity_and_day = |record: &&Record| {
        ["entityId", "effectiveDate"].iter().all(|name| record.feed.key_fields().any(|field| field == *name))
    };
    sqlx::query(sql)
        .bind(records.iter().map(|record| record.feed.name.as_str()).collect::<Vec<_>>())
        .bind(records.iter().map(|record| record.key.as_str()).collect::<Vec<_>>())
        .bind(
            records
                .iter()
                .map(|record| record.row.columns.entity_id.as_deref().filter(|_| has_entity_and_day(record)))
                .collect::<Vec<_>>(),
        )
        .bind(columns().map(|columns| columns.effective_date).collect::<Vec<_>>())
        .bind(columns().map(|columns| columns.source_name.as_deref()).collect::<Vec<_>>())
        .bind(columns().map(|columns| columns.security.as_deref()).collect::<Vec<_>>())
}
