//! A batch replaces the stored one whole or not at all, and takes effect where its first record stands.
//!
//! Each of its rows takes the place of the stored row with the same key. So a position has one history from batch to
//! batch, and a row that is sent again unchanged is not written.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use sqlx::PgConnection;

use super::plan::{Decision, Plan};
use super::{Entry, Step, retry};
use crate::formats::eagleml::{Code, Reason};
use crate::records::journal::{self, LaterWrites, Target};
use crate::records::members::{self, Member};
use crate::records::row::has_row_id;
use crate::records::{Action, KeyedBy, Place, Record};

/// A task, a feed and a key.
type BatchId = (i64, String, String);

/// The batches that have been vetted, until their last rows are planned.
#[derive(Default)]
pub(super) struct Batches {
    vetted: HashMap<BatchId, Batch>,
    /// Those of which some rows are lined up, and others still to come.
    begun: HashSet<BatchId>,
}

struct Batch {
    first: Place,
    last: Place,
    /// The [days](crate::records::row::Columns::day) of its rows.
    days: HashSet<u64>,
    /// Why the stored batch must stay.
    failure: Option<String>,
    /// Single rows and deletions that stand between its rows, and so apply after it.
    waiting: Vec<Step>,
    /// The stored rows, by identity. Of those with the same, live ones come first, and those that are taken before all.
    stored: Vec<(Member, bool)>,
    /// Negative until the stored rows have been read.
    next_seq: i32,
    length: i32,
    /// An earlier run has stored the batch without these rows, whose fund it did not know. They only join it.
    is_stored_already: bool,
}

pub(super) fn is_batch_row(record: &Record) -> bool {
    record.has_batch_key && record.action != Action::Delete && !record.key_is_missing()
}

fn id_of(Entry { run, record, .. }: &Entry) -> BatchId {
    (run.task_id, record.feed.name.clone(), record.key.clone())
}

impl Batches {
    pub fn vet(&mut self, entry: &Entry, later: &LaterWrites) {
        let Entry { place, record, .. } = entry;
        if !is_batch_row(record) {
            return;
        }
        let batch = self.vetted.entry(id_of(entry)).or_insert_with(|| {
            let stored_at = later.stored_by_load(Target::all(&record.feed, &record.key));
            Batch {
                first: stored_at.unwrap_or(*place),
                last: *place,
                days: HashSet::new(),
                failure: None,
                waiting: Vec::new(),
                stored: Vec::new(),
                next_seq: -1,
                length: 0,
                is_stored_already: stored_at.is_some(),
            }
        });
        match &record.problem {
            // The rows of a damaged file are vetted, but never applied.
            Some(problem) if problem.has(Code::DamagedFile) => {
                batch.failure.get_or_insert_with(|| problem.description.clone());
                return;
            }
            Some(_) if !retry::is_superseded(record, batch.first, later) => {
                batch.failure.get_or_insert_with(|| format!("its record {:.200} failed.", record.identifier().1));
            }
            _ => {}
        }
        batch.last = *place;
        batch.days.insert(record.row.columns.day(&record.feed));
    }

    /// Adds the step to the queue, unless it must wait for the rest of a batch.
    pub fn line_up(&mut self, step: Step, queue: &mut VecDeque<Step>) {
        let Some(entry) = step.entry().filter(|entry| entry.record.keyed_by == KeyedBy::Batch) else {
            return queue.push_back(step);
        };
        let (id, record) = (id_of(entry), &entry.record);
        if let Some(batch) = self.vetted.get_mut(&id).filter(|_| is_batch_row(record)) {
            let waiting = (entry.place == batch.last).then(|| std::mem::take(&mut batch.waiting));
            queue.push_back(step);
            match waiting {
                Some(waiting) => {
                    self.begun.remove(&id);
                    waiting.into_iter().for_each(|step| self.line_up(step, queue));
                }
                None => _ = self.begun.insert(id),
            }
            return;
        }
        let day = record.row.columns.day(&record.feed);
        let is_affected = |begun: &&BatchId| {
            let batch = &self.vetted[*begun];
            batch.first < entry.place && (**begun == id || !record.has_batch_key && batch.days.contains(&day))
        };
        let last_to_end = self.begun.iter().filter(is_affected).max_by_key(|begun| self.vetted[*begun].last);
        match last_to_end.and_then(|begun| self.vetted.get_mut(begun)) {
            Some(batch) => batch.waiting.push(step),
            None => queue.push_back(step),
        }
    }

    /// Reads the stored rows of the batches that begin among these entries.
    pub async fn open(&mut self, db: &mut PgConnection, entries: &[&Entry], later: &LaterWrites) -> sqlx::Result<()> {
        let mut opening: Vec<&Entry> = entries.iter().copied().filter(|entry| is_batch_row(&entry.record)).collect();
        opening.dedup_by(|a, b| {
            a.run.task_id == b.run.task_id && a.record.key == b.record.key && a.record.feed.name == b.record.feed.name
        });
        opening.retain(|entry| {
            let batch = self.vetted.get_mut(&id_of(entry)).filter(|batch| batch.next_seq < 0);
            batch.is_some_and(|batch| {
                batch.next_seq = 0;
                batch.failure.is_none() && !batch.is_superseded(&entry.record, later)
            })
        });
        let groups: Vec<_> = opening.iter().map(|entry| (&*entry.record.feed, entry.record.key.as_str())).collect();
        for (entry, mut members) in opening.iter().zip(members::of(db, &groups).await?) {
            let Some(batch) = self.vetted.get_mut(&id_of(entry)) else { continue };
            batch.next_seq = members.last().map_or(0, |member| member.seq + 1);
            if batch.is_stored_already {
                (batch.length, members) = (batch.next_seq, Vec::new());
            }
            members.sort_unstable_by_key(|member| (member.identity, !member.is_live, member.seq));
            batch.stored = members.into_iter().map(|member| (member, false)).collect();
        }
        Ok(())
    }

    pub fn place(&mut self, entry: &mut Entry, later: &LaterWrites) -> Decision {
        let (batch, record) = (self.vetted.get_mut(&id_of(entry)).expect("a batch is vetted first"), &mut entry.record);
        if retry::is_superseded(record, batch.first, later) {
            batch.length += 1;
            return Decision::Superseded;
        }
        if let Some(cause) = &batch.failure {
            let kept = || {
                Reason::error(
                    Code::BatchKept,
                    format!("The stored batch {:.200} stays as it was, because {cause}", record.key),
                )
            };
            return Decision::Fail(record.problem.clone().unwrap_or_else(kept));
        }
        let identity = record.row.columns.identity(&record.feed);
        let next = batch.stored.partition_point(|(member, is_taken)| (member.identity, !is_taken) < (identity, true));
        record.seq = match batch.stored.get_mut(next).filter(|(member, _)| member.identity == identity) {
            Some((member, is_taken)) => {
                *is_taken = true;
                member.seq
            }
            None => {
                batch.next_seq += 1;
                batch.next_seq - 1
            }
        };
        record.row.place = Some(batch.length).filter(|place| *place != record.seq);
        batch.length += 1;
        Decision::Put(None)
    }

    /// After the last row of a batch, removes the stored rows that it did not have, unless later loads wrote them.
    pub fn close_after(&mut self, entry: &Entry, later: &LaterWrites, journal: &mut journal::Pending, plan: &mut Plan) {
        let Entry { run, place, record, .. } = entry;
        if !is_batch_row(record) {
            return;
        }
        let std::collections::hash_map::Entry::Occupied(batch) = self.vetted.entry(id_of(entry)) else { return };
        if batch.get().last != *place {
            return;
        }
        let (batch, whole, key) =
            (batch.remove(), Target::all(&record.feed, &record.key), Arc::<str>::from(record.key.as_str()));
        if batch.failure.is_some() || batch.is_superseded(record, later) {
            return;
        }
        for (member, _) in batch.stored.iter().filter(|(member, is_taken)| member.is_live && !is_taken) {
            if !later.supersede(whole.narrowed(member.identity), batch.first) {
                plan.remove(run, *place, &record.feed, key.clone(), member.seq, true);
            }
        }
        journal.add(run, &record.feed, whole, batch.first, false);
    }
}

impl Batch {
    fn is_superseded(&self, row: &Record, later: &LaterWrites) -> bool {
        later.supersede(Target::all(&row.feed, &row.key), self.first)
    }
}

/// How many steps from the front can be planned on one reading of the stored rows.
///
/// A batch needs its rows as the steps before it left them, and so does a single row after a batch.
pub(super) fn independent_steps<'a>(queue: &'a VecDeque<Step>) -> usize {
    // By feed and key: the task whose rows go there, or `None` for deletions. By feed: whether it has single rows.
    let (mut users, mut has_single_rows) = (HashMap::new(), HashMap::new());
    let is_independent = |step: &&'a Step| match step {
        Step::Apply(entry) if entry.record.keyed_by == KeyedBy::Batch => {
            let Entry { run, record, .. } = &**entry;
            let (feed, user) = (record.feed.name.as_str(), is_batch_row(record).then_some(run.task_id));
            *has_single_rows.entry(feed).or_insert(!record.has_batch_key) != record.has_batch_key
                && (!record.has_batch_key || *users.entry((feed, record.key.as_str())).or_insert(user) == user)
        }
        _ => true,
    };
    queue.iter().take_while(is_independent).count()
}

/// The live rows of the batches that some records delete from, by feed and key, and in the order of their securities.
pub(super) struct ToDeleteFrom(HashMap<(String, String), Vec<Member>>);

impl ToDeleteFrom {
    pub async fn read(db: &mut PgConnection, entries: &[&Entry]) -> sqlx::Result<Self> {
        let deletions = entries
            .iter()
            .map(|entry| &entry.record)
            .filter(|record| record.has_batch_key && record.action == Action::Delete);
        let by_key: HashMap<_, _> =
            deletions.map(|record| ((record.feed.name.clone(), record.key.clone()), &*record.feed)).collect();
        let groups: Vec<_> = by_key.iter().map(|((_, key), feed)| (*feed, key.as_str())).collect();
        let mut members = members::of(db, &groups).await?;
        members.iter_mut().for_each(|members| members.sort_by_key(|member| member.security));
        Ok(Self(by_key.into_keys().zip(members).collect()))
    }

    /// Deletes the batch, or only its rows of the security that the record names.
    pub fn delete(
        &mut self,
        Entry { run, place, record, .. }: &Entry,
        later: &LaterWrites,
        plan: &mut Plan,
    ) -> Decision {
        let (feed, columns, key) = (&record.feed, &record.row.columns, Arc::<str>::from(record.key.as_str()));
        let mut members =
            self.0.get_mut(&(feed.name.clone(), record.key.clone())).map_or(&mut [][..], Vec::as_mut_slice);
        let named = Member::new(feed, 0, true, columns);
        if columns.security.is_some() {
            let start = members.partition_point(|member| member.security < named.security);
            let end = members.partition_point(|member| member.security <= named.security);
            members = &mut members[start..end];
        }
        let (whole, mut found_rows) = (Target::all(feed, &key), false);
        for member in members.iter_mut().filter(|member| member.is_live) {
            let is_named = columns.security.is_none() || has_row_id(member.row_id.as_deref(), named.row_id.as_deref());
            if is_named && !later.supersede(whole.narrowed(member.identity), *place) {
                plan.remove(run, *place, feed, key.clone(), member.seq, false);
                (member.is_live, found_rows) = (false, true);
            }
        }
        Decision::Delete { found_rows }
    }
}
