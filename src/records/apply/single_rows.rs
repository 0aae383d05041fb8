//! A position or lot without a `batchKey` inserts, merges or deletes one row, in whichever batch that is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::TryStreamExt;
use sqlx::{PgConnection, Row};

use super::plan::{Decision, Plan};
use super::{Entry, Step};
use crate::records::journal::{self, LaterWrites, Target};
use crate::records::members::Member;
use crate::records::row::{Columns, has_row_id};
use crate::records::{Action, KeyedBy, Record};

/// The rows that the load has written, by identity.
#[derive(Default)]
pub(super) struct Seen(HashSet<u64>);

#[derive(Default)]
pub(super) struct Stored {
    /// By [holding](Columns::holding): the rows, each with the key of its batch.
    rows: HashMap<u64, Vec<(Arc<str>, Member)>>,
    /// By feed and by the key that a record derives: the batch that a new row joins.
    homes: HashMap<(String, String), Arc<str>>,
    /// By feed and batch.
    next_seqs: HashMap<(String, Arc<str>), i32>,
}

pub(super) fn is_single_row(record: &Record) -> bool {
    record.keyed_by == KeyedBy::Batch && !record.has_batch_key
}

/// How many of these steps can be planned on one reading of the batches that new rows join.
///
/// A deletion may empty a batch, which changes that choice if the day has a batch with a key of its own.
pub(super) async fn independent_steps(db: &mut PgConnection, steps: &[&Step]) -> sqlx::Result<usize> {
    // By feed and derived key: whether the day has been looked at since its first deletion.
    let mut deleted_from = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        let Step::Apply(entry) = step else { continue };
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

impl Stored {
    pub async fn read(db: &mut PgConnection, entries: &[&Entry]) -> sqlx::Result<Self> {
        let is_needed =
            |Entry { run, record, .. }: &Entry| is_single_row(record) && (record.problem.is_none() || run.is_retry);
        let records = || entries.iter().filter(|entry| is_needed(entry)).map(|entry| &entry.record);
        let mut stored = Self::default();
        if records().next().is_none() {
            return Ok(stored);
        }
        let holdings: HashMap<u64, &Record> =
            records().map(|record| (record.row.columns.holding(&record.feed), record)).collect();
        let (holdings, records_of_holdings): (Vec<u64>, Vec<&Record>) = holdings.into_iter().unzip();
        let mut rows = query(include_str!("../sql/single_rows.sql"), &records_of_holdings).fetch(&mut *db);
        while let Some(row) = rows.try_next().await? {
            let index = row.try_get::<i64, _>(8)? as usize - 1;
            let feed = &records_of_holdings[index].feed;
            if Columns::read(&row)?.holding(feed) == holdings[index] {
                let found = (row.try_get::<&str, _>(7)?.into(), Member::read(feed, &row)?);
                stored.rows.entry(holdings[index]).or_default().push(found);
            }
        }
        drop(rows);
        stored.rows.values_mut().for_each(|rows| rows.sort_unstable_by(|a, b| (&a.0, a.1.seq).cmp(&(&b.0, b.1.seq))));

        let days: HashMap<_, &Record> = records().map(|record| ((&record.feed.name, &record.key), record)).collect();
        let days: Vec<&Record> = days.into_values().collect();
        for row in query(include_str!("../sql/batch_for_single_rows.sql"), &days).fetch_all(db).await? {
            let (record, home) =
                (days[row.try_get::<i64, _>(2)? as usize - 1], Arc::<str>::from(row.try_get::<&str, _>(0)?));
            stored.next_seqs.insert((record.feed.name.clone(), home.clone()), row.try_get(1)?);
            stored.homes.insert((record.feed.name.clone(), record.key.clone()), home);
        }
        Ok(stored)
    }

    pub fn decide(
        &mut self,
        entry: &mut Entry,
        seen: &mut Seen,
        later: &LaterWrites,
        journal: &mut journal::Pending,
        plan: &mut Plan,
    ) -> Decision {
        let Entry { run, place, record, .. } = entry;
        let (feed, columns) = (record.feed.clone(), &record.row.columns);
        let (rows, sent) = (self.rows.entry(columns.holding(&feed)).or_default(), Member::new(&feed, 0, true, columns));
        let found = find(rows, &sent);
        let index = found.unwrap_or_default();
        let home = &self.homes[&(feed.name.clone(), record.key.clone())];
        let (key, identity) =
            index.map_or((home.clone(), sent.identity), |index| (rows[index].0.clone(), rows[index].1.identity));
        let target = Target::all(&feed, &key).narrowed(identity);
        let of_security = |row_id| Some(Target::holding(&feed, &key, columns.security.as_ref()?, row_id));
        let targets = || [Some(target), of_security(None), of_security(columns.row_id.as_deref())];
        if run.is_retry && targets().into_iter().flatten().any(|target| later.supersede(target, *place)) {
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
        if record.action == Action::Delete {
            seen.0.remove(&identity);
            journal.add(run, &feed, target, *place, true);
            let Some((_, row)) = index.map(|index| &mut rows[index]) else {
                return Decision::Delete { found_rows: false };
            };
            row.is_live = false;
            plan.remove(run, *place, &feed, key, row.seq, false);
            return Decision::Delete { found_rows: true };
        }
        if later.stored_by_load(target).is_some() || !seen.0.insert(identity) {
            return Decision::bad_record(
                "An earlier row of this load has the same entity, day, source and security, so it is unclear whether \
                 this one corrects it or adds to it. Send them as a batch, with a batchKey.",
            );
        }
        // A row that comes back goes on with the history that it had.
        let former = || rows.iter().position(|(own_key, row)| *own_key == key && row.identity == identity);
        let index = index.or_else(former).unwrap_or_else(|| {
            let next_seq = self.next_seqs.entry((feed.name.clone(), key.clone())).or_default();
            rows.push((key.clone(), Member { seq: std::mem::replace(next_seq, *next_seq + 1), ..sent }));
            rows.len() - 1
        });
        let row = &mut rows[index].1;
        (row.is_live, record.seq, record.key) = (true, row.seq, key.to_string());
        Decision::Put(Some(target))
    }
}

/// The live row that a record means, or else how many it could mean. A side or lot that it leaves out fits any.
fn find(rows: &[(Arc<str>, Member)], sent: &Member) -> Result<Option<usize>, usize> {
    let live = || rows.iter().enumerate().filter(|(_, (_, row))| row.is_live);
    let mut fitting: Vec<usize> =
        live().filter(|(_, (_, row))| row.identity == sent.identity).map(|(index, _)| index).collect();
    if fitting.is_empty() {
        fitting = live()
            .filter(|(_, (_, row))| has_row_id(row.row_id.as_deref(), sent.row_id.as_deref()))
            .map(|(index, _)| index)
            .collect();
    }
    if fitting.len() > 1 { Err(fitting.len()) } else { Ok(fitting.pop()) }
}

fn query<'a>(
    sql: &'static str,
    records: &[&'a Record],
) -> sqlx::query::Query<'a, sqlx::Postgres, sqlx::postgres::PgArguments> {
    let columns = || records.iter().map(|record| &record.row.columns);
    // The indexes by security and by entity serve only a feed whose batches go by entity and day.
    let is_by_day = |record: &&Record| {
        ["entityId", "effectiveDate"].iter().all(|name| record.feed.key_fields().any(|field| field == *name))
    };
    sqlx::query(sql)
        .bind(records.iter().map(|record| record.feed.name.as_str()).collect::<Vec<_>>())
        .bind(records.iter().map(|record| record.key.as_str()).collect::<Vec<_>>())
        .bind(
            records
                .iter()
                .map(|record| record.row.columns.entity_id.as_deref().filter(|_| is_by_day(record)))
                .collect::<Vec<_>>(),
        )
        .bind(columns().map(|columns| columns.effective_date).collect::<Vec<_>>())
        .bind(columns().map(|columns| columns.source_name.as_deref()).collect::<Vec<_>>())
        .bind(columns().map(|columns| columns.security.as_deref()).collect::<Vec<_>>())
}
